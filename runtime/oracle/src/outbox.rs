//! Messages that wait for delivery. No clock has a say in their order.
//!
//! - A message leaves only when its sink has taken it, so a crash can repeat one but not lose it.
//! - It is given out only when every earlier message of its alert has left.
//! - The daemon that was given it holds it, until it lets go or is no longer among the daemons.

use rimm_error::Result;
use serde_json::{Map, Value, json};

use crate::sql::sql;
use crate::transaction::Transaction;
use crate::{Alert, Oracle, now_ms};

/// A message's id is random, since a restored backup would repeat a count. It has as many bits
/// as every reader of JSON keeps.
const IDS: std::ops::Range<i64> = 1 << 32..1 << 53;
/// Whether the daemon `$2` may take a message.
const FREE: &str =
    "CASE WHEN holder = $2 THEN aside = 0 ELSE holder NOT IN (SELECT id FROM daemons) END";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    /// Its place in the outbox.
    pub row: i64,
    pub body: String,
}

impl Oracle {
    pub(crate) async fn announce(
        &self,
        tx: &mut Transaction,
        event: Value,
        alert: &Alert,
        sinks: &[&str],
    ) -> Result<()> {
        let count = "UPDATE alerts SET messages = messages + 1 WHERE id = $1 RETURNING messages";
        let sequence: i64 = tx.rows(sql(count).bind(alert.id)).await?[0].get("messages")?;
        let body = json!({
            "format": 1, "id": rand::random_range(IDS), "sequence": sequence, "event": event,
            "at_ms": now_ms(), "alert": alert,
        });
        for sink in sinks {
            let insert = sql("INSERT INTO outbox (sink, body, alert) VALUES ($1, $2, $3)");
            tx.write(insert.bind(*sink).bind(body.to_string()).bind(alert.id)).await?;
        }
        Ok(())
    }

    /// The oldest message for `sink` that `daemon` may send, which then holds it.
    pub async fn next_message(&self, sink: &str, daemon: &str) -> Result<Option<Message>> {
        let oldest = format!(
            "SELECT id, alert, body FROM outbox this WHERE sink = $1 AND {FREE} AND NOT EXISTS
               (SELECT 1 FROM outbox WHERE sink = $1 AND alert = this.alert AND id < this.id)
             ORDER BY id LIMIT 1"
        );
        let take = format!("UPDATE outbox SET holder = $2, aside = 0 WHERE id = $1 AND {FREE}");
        while let Some(found) = self.read(sql(&oldest).bind(sink).bind(daemon)).await?.pop() {
            let message = Message { row: found.get("id")?, body: found.get("body")? };
            if found.get::<i64>("alert")? == 0 {
                self.label(&message).await?;
            } else if self.write(sql(&take).bind(message.row).bind(daemon)).await? == 1 {
                return Ok(Some(message));
            }
        }
        Ok(None)
    }

    /// Completes the migration of a message from schema 2, which SQL cannot: it names its alert
    /// only inside its body, and its id is its row.
    async fn label(&self, message: &Message) -> Result<()> {
        let mut body: Map<_, _> = serde_json::from_str(&message.body).unwrap_or_default();
        let alert = body.get("alert").and_then(|alert| alert["id"].as_i64()).unwrap_or(-1);
        body.insert("id".into(), message.row.into());
        let update = sql("UPDATE outbox SET alert = $2, body = $3 WHERE id = $1").bind(message.row);
        self.write(update.bind(alert).bind(json!(body).to_string())).await.map(drop)
    }

    pub async fn delivered(&self, row: i64) -> Result<()> {
        self.write(sql("DELETE FROM outbox WHERE id = $1").bind(row)).await.map(drop)
    }

    /// Lets other alerts' messages pass this one, until it is released.
    pub async fn set_aside(&self, row: i64) -> Result<()> {
        self.write(sql("UPDATE outbox SET aside = 1 WHERE id = $1").bind(row)).await.map(drop)
    }

    /// Gives a message that `daemon` holds back to all.
    pub async fn release(&self, row: i64, daemon: &str) -> Result<()> {
        let update = sql("UPDATE outbox SET holder = '' WHERE id = $1 AND holder = $2");
        self.write(update.bind(row).bind(daemon)).await.map(drop)
    }

    /// How many messages wait, for each sink that has any.
    pub async fn backlog(&self) -> Result<Vec<(String, i64)>> {
        let rows = self.read(sql("SELECT sink, COUNT(*) AS n FROM outbox GROUP BY sink")).await?;
        rows.iter().map(|row| Ok((row.get("sink")?, row.get("n")?))).collect()
    }
}
