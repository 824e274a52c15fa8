//! Who changed what, and when. The database itself refuses to alter or delete an entry.

use rimm_wire::Result;
use serde::{Deserialize, Serialize};

use crate::sql::*;
use crate::{Oracle, now_ms};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditEntry {
    pub id: i64,
    pub at_ms: i64,
    pub actor: String,
    pub action: String,
    pub subject: String,
    pub detail: String,
}

impl Oracle {
    pub async fn audit(
        &self,
        actor: &str,
        action: &str,
        subject: &str,
        detail: &str,
    ) -> Result<()> {
        self.audit_all(actor, &[[action, subject, detail].map(String::from)]).await
    }

    /// Logs several actions, each with its subject and detail, all or none.
    pub async fn audit_all(&self, actor: &str, entries: &[[String; 3]]) -> Result<()> {
        let mut tx = self.begin().await?;
        for [action, subject, detail] in entries {
            self.audit_in(&mut tx, [actor, action, subject, detail]).await?;
        }
        tx.commit().await
    }

    /// Logs actor, action, subject and detail in the transaction that makes the change.
    pub(crate) async fn audit_in(&self, tx: &mut Transaction, entry: [&str; 4]) -> Result<()> {
        let insert =
            "INSERT INTO audit (at, actor, action, subject, detail) VALUES ($1, $2, $3, $4, $5)";
        // PostgreSQL's text cannot hold a zero byte.
        let query = entry
            .iter()
            .fold(sql(insert).bind(now_ms()), |query, text| query.bind(text.replace('\0', "\\0")));
        tx.write(query).await?;
        Ok(())
    }

    /// The newest `limit` entries, oldest first.
    pub async fn audit_log(&self, limit: u32) -> Result<Vec<AuditEntry>> {
        let select =
            "SELECT id, at, actor, action, subject, detail FROM audit ORDER BY id DESC LIMIT $1";
        let rows = self.read(sql(select).bind(i64::from(limit))).await;
        let entries = rows?.into_iter().rev();
        entries
            .map(|row| {
                Ok(AuditEntry {
                    id: row.get("id")?,
                    at_ms: row.get("at")?,
                    actor: row.get("actor")?,
                    action: row.get("action")?,
                    subject: row.get("subject")?,
                    detail: row.get("detail")?,
                })
            })
            .collect()
    }
}
