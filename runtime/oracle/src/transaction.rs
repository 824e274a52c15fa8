//! A transaction, the same for both databases.

use rimm_error::Result;

use crate::pool::PooledConnection;
use crate::sql::{Row, Statement, sql};

/// Dropping it rolls it back.
pub(crate) struct Transaction(pub PooledConnection);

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
