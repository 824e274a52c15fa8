//! Checks that a detection has made urgent. They are stored so that every daemon follows them.

use rimm_wire::Result;
use serde::{Deserialize, Serialize};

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
        let query = sqlx::query(
            "INSERT INTO escalations VALUES ($1, $2, $3) ON CONFLICT (node, subject)
             DO UPDATE SET ends_at = excluded.ends_at WHERE escalations.ends_at < excluded.ends_at",
        );
        let query = query.bind(&escalation.node).bind(&escalation.subject);
        query.bind(escalation.ends_at_ms).execute(&self.pool).await.map(drop).map_err(self.failed())
    }

    /// Those in force.
    pub async fn escalations(&self) -> Result<Vec<Escalation>> {
        let query =
            sqlx::query_as("SELECT node, subject, ends_at FROM escalations WHERE ends_at > $1");
        let rows = query.bind(now_ms()).fetch_all(&self.pool).await.map_err(self.failed())?;
        Ok(rows
            .into_iter()
            .map(|(node, subject, ends_at_ms)| Escalation { node, subject, ends_at_ms })
            .collect())
    }
}
