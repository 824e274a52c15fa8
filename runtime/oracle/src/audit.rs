//! Who changed what, and when. The database itself refuses to alter or delete an entry.

use rimm_wire::Result;
use serde::{Deserialize, Serialize};
use sqlx::AnyConnection;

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
        let mut connection = self.pool.acquire().await.map_err(self.failed())?;
        self.audit_in(&mut connection, [actor, action, subject, detail]).await
    }

    /// Logs several actions, each with its subject and detail, all or none.
    pub async fn audit_all(&self, actor: &str, entries: &[[String; 3]]) -> Result<()> {
        let mut tx = self.begin().await?;
        for [action, subject, detail] in entries {
            self.audit_in(&mut tx, [actor, action, subject, detail]).await?;
        }
        tx.commit().await.map_err(self.failed())
    }

    /// Logs actor, action, subject and detail in the transaction that makes the change.
    pub(crate) async fn audit_in(&self, tx: &mut AnyConnection, entry: [&str; 4]) -> Result<()> {
        let insert =
            "INSERT INTO audit (at, actor, action, subject, detail) VALUES ($1, $2, $3, $4, $5)";
        // PostgreSQL's text cannot hold a zero byte.
        let query = entry.iter().fold(sqlx::query(insert).bind(now_ms()), |query, text| {
            query.bind(text.replace('\0', "\\0"))
        });
        query.execute(tx).await.map_err(self.failed())?;
        Ok(())
    }

    /// The newest `limit` entries, oldest first.
    pub async fn audit_log(&self, limit: u32) -> Result<Vec<AuditEntry>> {
        let select =
            "SELECT id, at, actor, action, subject, detail FROM audit ORDER BY id DESC LIMIT $1";
        let rows = sqlx::query_as(select).bind(i64::from(limit)).fetch_all(&self.pool).await;
        let entries = rows.map_err(self.failed())?.into_iter().rev();
        Ok(entries
            .map(|(id, at_ms, actor, action, subject, detail)| AuditEntry {
                id,
                at_ms,
                actor,
                action,
                subject,
                detail,
            })
            .collect())
    }
}
