//! Statements and rows, the same for both databases.

use std::sync::Arc;
use std::time::Duration;

use rimm_error::Result;

use crate::db_error::{DbError, Kind};
use crate::deadline::TIMEOUT;

#[derive(Debug, Clone)]
pub(crate) enum Cell {
    Null,
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

#[derive(Clone)]
pub(crate) struct Statement {
    pub text: String,
    pub cells: Vec<Cell>,
    pub timeout: Duration,
}

/// A statement whose `$1`, `$2` and so on are bound in order.
pub(crate) fn sql(text: impl Into<String>) -> Statement {
    Statement { text: text.into(), cells: Vec::new(), timeout: TIMEOUT }
}

impl Statement {
    pub fn bind(mut self, cell: impl Into<Cell>) -> Self {
        self.cells.push(cell.into());
        self
    }

    /// For work that grows with the whole Oracle, and that no daemon does while it watches.
    pub fn slow(self) -> Self {
        Self { timeout: Duration::from_secs(600), ..self }
    }
}

pub(crate) struct Row {
    pub oracle: Arc<str>,
    pub cells: Vec<(String, Cell)>,
}

impl Row {
    pub fn get<T: TryFrom<Cell>>(&self, column: &str) -> Result<T> {
        let found = self.cells.iter().find(|(name, _)| name == column);
        found.and_then(|(_, cell)| cell.clone().try_into().ok()).ok_or_else(|| {
            DbError::new(Kind::Damaged, format!("a row has no usable `{column}`")).of(&self.oracle)
        })
    }
}

macro_rules! cell {
    ($variant:ident holds $held:ty, and takes $($taken:ty),+) => {
        $(impl From<$taken> for Cell {
            fn from(value: $taken) -> Self {
                Self::$variant(value.into())
            }
        })+

        impl TryFrom<Cell> for $held {
            type Error = ();

            fn try_from(cell: Cell) -> Result<Self, ()> {
                if let Cell::$variant(value) = cell { Ok(value) } else { Err(()) }
            }
        }
    };
}

cell!(Integer holds i64, and takes i64);
cell!(Text holds String, and takes String, &String, &str);
cell!(Bytes holds Vec<u8>, and takes Vec<u8>, &[u8]);
