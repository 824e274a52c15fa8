//! Checks that a detection has made urgent. They are stored so that every daemon follows them.

use rimm_wire::Result;
use serde::{Deserialize, Serialize};

use crate::sql::*;
use crate::{Oracle, now_ms};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Escalation {
    /// Empty for the whole fleet.
    pub node: String,
    pub subject: String,
    pub ends_at_ms: i64,
}

impl Oracle {
    /// Starts an escalation, or prolongs it.
    pub async fn escalate(&self, escalation: &Escalation) -> Result<()> {
        let query = sql(
            "INSERT INTO escalations VALUES ($1, $2, $3) ON CONFLICT (node, subject)
             DO UPDATE SET ends_at = excluded.ends_at WHERE escalations.ends_at < excluded.ends_at",
        );
        let query = query.bind(&escalation.node).bind(&escalation.subject);
        self.write(query.bind(escalation.ends_at_ms)).await.map(drop)
    }

    /// Those in force.
    pub async fn escalations(&self) -> Result<Vec<Escalation>> {
        let query = sql("SELECT node, subject, ends_at FROM escalations WHERE ends_at > $1");
        let rows = self.read(query.bind(now_ms())).await?;
        rows.iter()
            .map(|row| {
                Ok(Escalation {
                    node: row.get("node")?,
                    subject: row.get("subject")?,
                    ends_at_ms: row.get("ends_at")?,
                })
            })
            .collect()
    }
}
