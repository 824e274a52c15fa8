//! Statements, rows and transactions, the same for both databases.

use std::sync::Arc;
use std::time::Duration;

use rimm_wire::Result;

use crate::Oracle;
use crate::fault::{Fault, Kind};
use crate::pool::{Lease, PATIENCE};

#[derive(Debug, Clone)]
pub(crate) enum Cell {
    Null,
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

pub(crate) struct Statement {
    pub text: String,
    pub cells: Vec<Cell>,
    pub patience: Duration,
}

/// A statement whose `$1`, `$2` and so on are bound in order.
pub(crate) fn sql(text: impl Into<String>) -> Statement {
    Statement { text: text.into(), cells: Vec::new(), patience: PATIENCE }
}

impl Statement {
    pub fn bind(mut self, cell: impl Into<Cell>) -> Self {
        self.cells.push(cell.into());
        self
    }

    /// For work that grows with the whole Oracle, and that no daemon does while it watches.
    pub fn patient(self) -> Self {
        Self { patience: Duration::from_secs(600), ..self }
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
            Fault::new(Kind::Damaged, format!("a row has no usable `{column}`")).of(&self.oracle)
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

/// Dropping it rolls it back.
pub(crate) struct Transaction(Lease);

impl Transaction {
    pub async fn rows(&mut self, statement: Statement) -> Result<Vec<Row>> {
        self.0.rows(&statement).await
    }

    /// Gives the number of rows that it changed.
    pub async fn write(&mut self, statement: Statement) -> Result<u64> {
        self.0.write(&statement).await
    }

    /// Runs several statements that bind nothing.
    pub async fn script(&mut self, statements: Statement) -> Result<()> {
        self.0.script(&statements).await
    }

    /// If this fails for want of an answer, the transaction may have committed all the same.
    pub async fn commit(mut self) -> Result<()> {
        self.script(sql("COMMIT")).await?;
        self.0.release();
        Ok(())
    }
}

impl Oracle {
    /// Runs a `SELECT`. It does not wait for SQLite's write lock.
    pub(crate) async fn read(&self, statement: Statement) -> Result<Vec<Row>> {
        let mut lease = self.0.readers.lease().await?;
        let rows = lease.rows(&statement).await?;
        lease.release();
        Ok(rows)
    }

    /// Even one statement gets a transaction: a server that wakes after its deadline must not
    /// apply it behind later ones.
    pub(crate) async fn write(&self, statement: Statement) -> Result<u64> {
        let mut tx = self.begin().await?;
        let changed = tx.write(statement).await?;
        tx.commit().await.map(|()| changed)
    }

    pub(crate) async fn begin(&self) -> Result<Transaction> {
        // Neither a frozen daemon nor an abandoned statement may keep its locks. The settings are
        // local, as a pooler may give each transaction another connection.
        const POSTGRES: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s';
                                SET LOCAL lock_timeout = '8s'";
        // Asking for the write lock later can fail without waiting.
        const SQLITE: &str = "BEGIN IMMEDIATE";
        let mut tx = Transaction(self.0.writers.lease().await?);
        tx.script(sql(if self.is_shared() { POSTGRES } else { SQLITE })).await?;
        Ok(tx)
    }
}
