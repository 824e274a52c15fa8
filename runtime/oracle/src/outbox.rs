//! Messages that wait for delivery. One leaves only when its sink has taken it, so a crash can
//! repeat a message but not lose one.

use rimm_wire::Result;

use crate::Oracle;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    pub id: i64,
    pub body: String,
}

impl Oracle {
    /// The oldest message that is due for `sink`. Nobody else is given it for `hold_ms`.
    pub async fn next_message(&self, sink: &str, hold_ms: i64) -> Result<Option<Message>> {
        let now = self.clock();
        let sql = format!(
            "UPDATE outbox SET due_at = {now} + $2 WHERE due_at <= {now} AND id =
               (SELECT MIN(id) FROM outbox WHERE sink = $1 AND due_at <= {now}) RETURNING id, body"
        );
        // Read to the end: SQLite commits, and can fail, only after the last row.
        let rows = sqlx::query_as(&sql).bind(sink).bind(hold_ms).fetch_all(&self.pool).await;
        Ok(rows.map_err(self.failed())?.pop().map(|(id, body)| Message { id, body }))
    }

    pub async fn delivered(&self, id: i64) -> Result<()> {
        let query = sqlx::query("DELETE FROM outbox WHERE id = $1").bind(id);
        query.execute(&self.pool).await.map(drop).map_err(self.failed())
    }

    pub async fn postpone(&self, id: i64, for_ms: i64) -> Result<()> {
        let sql = format!("UPDATE outbox SET due_at = {} + $2 WHERE id = $1", self.clock());
        let query = sqlx::query(&sql).bind(id).bind(for_ms);
        query.execute(&self.pool).await.map(drop).map_err(self.failed())
    }

    /// Makes every message due. For a daemon that knows that it is alone, when it starts.
    pub async fn release_messages(&self) -> Result<()> {
        let query = sqlx::query("UPDATE outbox SET due_at = 0 WHERE due_at <> 0");
        query.execute(&self.pool).await.map(drop).map_err(self.failed())
    }

    /// How many messages wait, for each sink that has any.
    pub async fn backlog(&self) -> Result<Vec<(String, i64)>> {
        let query = sqlx::query_as("SELECT sink, COUNT(*) FROM outbox GROUP BY sink");
        query.fetch_all(&self.pool).await.map_err(self.failed())
    }
}
