//! The audit log: who changed what, and when. The database refuses to alter or delete an entry.

use rimm_error::Result;
use serde::{Deserialize, Serialize};

use crate::sql::{Statement, sql};
use crate::transaction::Transaction;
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

fn insert(at_ms: i64, entry: [&str; 4]) -> Statement {
    let text = "INSERT INTO audit (at, actor, action, subject, detail) VALUES ($1, $2, $3, $4, $5)";
    entry.iter().fold(sql(text).bind(at_ms), |all, one| all.bind(storable(one)))
}

/// PostgreSQL's text cannot hold a zero byte.
fn storable(text: &str) -> String {
    text.replace('\0', "\\0")
}

impl Oracle {
    pub async fn audit(
        &self,
        actor: &str,
        action: &str,
        subject: &str,
        detail: &str,
    ) -> Result<()> {
        self.audit_past(now_ms(), [actor, action, subject, detail]).await
    }

    /// Logs actor, action, subject and detail of something that happened at an earlier time.
    pub async fn audit_past(&self, at_ms: i64, entry: [&str; 4]) -> Result<()> {
        self.write(insert(at_ms, entry)).await.map(drop)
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
        tx.write(insert(now_ms(), entry)).await.map(drop)
    }

    /// Whether the latest entry about `subject` has this detail.
    pub(crate) async fn is_last_detail(
        &self,
        tx: &mut Transaction,
        subject: &str,
        detail: &str,
    ) -> Result<bool> {
        let select = sql("SELECT detail FROM audit WHERE subject = $1 ORDER BY id DESC LIMIT 1");
        let last = tx.rows(select.bind(subject)).await?.first().map(|row| row.get("detail"));
        Ok(last.transpose()? == Some(storable(detail)))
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
