//! Messages that wait for delivery. One leaves only when its sink has taken it, so a crash can
//! repeat a message but not lose one.

use rimm_wire::Result;

use crate::Oracle;
use crate::sql::*;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    pub id: i64,
    pub body: String,
}

impl Oracle {
    /// The oldest message that is due for `sink`. Nobody else is given it for `hold_ms`.
    pub async fn next_message(&self, sink: &str, hold_ms: i64) -> Result<Option<Message>> {
        let now = self.clock();
        let text = format!(
            "UPDATE outbox SET due_at = {now} + $2 WHERE due_at <= {now} AND id =
               (SELECT MIN(id) FROM outbox WHERE sink = $1 AND due_at <= {now}) RETURNING id, body"
        );
        // Read to the end: SQLite commits, and can fail, only after the last row.
        let rows = self.returning(sql(&text).bind(sink).bind(hold_ms)).await;
        rows?
            .pop()
            .map(|row| Ok(Message { id: row.get("id")?, body: row.get("body")? }))
            .transpose()
    }

    pub async fn delivered(&self, id: i64) -> Result<()> {
        let query = sql("DELETE FROM outbox WHERE id = $1").bind(id);
        self.write(query).await.map(drop)
    }

    pub async fn postpone(&self, id: i64, for_ms: i64) -> Result<()> {
        let text = format!("UPDATE outbox SET due_at = {} + $2 WHERE id = $1", self.clock());
        let query = sql(&text).bind(id).bind(for_ms);
        self.write(query).await.map(drop)
    }

    /// Makes every message due. For a daemon that knows that it is alone, when it starts.
    pub async fn release_messages(&self) -> Result<()> {
        let query = sql("UPDATE outbox SET due_at = 0 WHERE due_at <> 0");
        self.write(query).await.map(drop)
    }

    /// How many messages wait, for each sink that has any.
    pub async fn backlog(&self) -> Result<Vec<(String, i64)>> {
        let query = sql("SELECT sink, COUNT(*) AS n FROM outbox GROUP BY sink");
        self.read(query).await?.iter().map(|row| Ok((row.get("sink")?, row.get("n")?))).collect()
    }
}
