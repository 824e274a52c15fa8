//! Checks that a detection has made urgent. They are stored so that every daemon follows them.

use rimm_error::Result;
use serde::{Deserialize, Serialize};

use crate::Oracle;
use crate::sql::{Row, sql};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Escalation {
    /// Empty for the whole fleet.
    pub node: String,
    pub subject: String,
    pub ends_at_ms: i64,
    /// How long it had left when it was written. Each daemon times that for itself.
    #[serde(skip)]
    pub for_ms: i64,
    /// It differs at each write.
    #[serde(skip)]
    pub serial: i64,
}

impl Oracle {
    /// Starts an escalation, or prolongs it.
    pub async fn escalate(&self, one: &Escalation) -> Result<()> {
        let insert = sql("INSERT INTO escalations (node, subject, ends_at, for_ms, serial)
             VALUES ($1, $2, $3, $4, $5) ON CONFLICT (node, subject) DO UPDATE
             SET ends_at = excluded.ends_at, for_ms = excluded.for_ms, serial = excluded.serial");
        let insert = insert.bind(&one.node).bind(&one.subject).bind(one.ends_at_ms);
        self.write(insert.bind(one.for_ms).bind(one.serial)).await.map(drop)
    }

    /// Removes an escalation whose time is up, unless it has been written since.
    pub async fn end_escalation(&self, one: &Escalation) -> Result<()> {
        let delete =
            sql("DELETE FROM escalations WHERE node = $1 AND subject = $2 AND serial = $3");
        self.write(delete.bind(&one.node).bind(&one.subject).bind(one.serial)).await.map(drop)
    }

    pub async fn escalations(&self) -> Result<Vec<Escalation>> {
        let escalation = |row: &Row| {
            Ok(Escalation {
                node: row.get("node")?,
                subject: row.get("subject")?,
                ends_at_ms: row.get("ends_at")?,
                for_ms: row.get("for_ms")?,
                serial: row.get("serial")?,
            })
        };
        self.read(sql("SELECT * FROM escalations")).await?.iter().map(escalation).collect()
    }
}
