//! How each Check's status has changed, and the limit on how long that is kept.

use rimm_wire::Result;
use serde::{Deserialize, Serialize};

use crate::Oracle;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub at_ms: i64,
    pub node: String,
    pub subject: String,
    pub status: String,
    pub detail: String,
}

impl Oracle {
    pub async fn record_history(&self, entries: &[HistoryEntry]) -> Result<()> {
        let mut tx = self.begin().await?;
        for entry in entries {
            sqlx::query("INSERT INTO history (at, node, subject, status, detail) VALUES ($1, $2, $3, $4, $5)")
                .bind(entry.at_ms)
                .bind(&entry.node)
                .bind(&entry.subject)
                .bind(&entry.status)
                .bind(entry.detail.replace('\0', "\\0"))
                .execute(&mut *tx)
                .await
                .map_err(self.failed())?;
        }
        tx.commit().await.map_err(self.failed())
    }

    /// A node's newest `limit` entries, newest first.
    pub async fn history(&self, node: &str, limit: u32) -> Result<Vec<HistoryEntry>> {
        let sql = "SELECT at, node, subject, status, detail FROM history WHERE node = $1
                   ORDER BY id DESC LIMIT $2";
        let rows =
            sqlx::query_as(sql).bind(node).bind(i64::from(limit)).fetch_all(&self.pool).await;
        let rows = rows.map_err(self.failed())?.into_iter();
        Ok(rows
            .map(|(at_ms, node, subject, status, detail)| HistoryEntry {
                at_ms,
                node,
                subject,
                status,
                detail,
            })
            .collect())
    }

    /// Deletes what ended before `before_ms`: history, resolved alerts, escalations, dead daemons,
    /// and the baselines of a boot that a later one has replaced.
    pub async fn prune(&self, before_ms: i64) -> Result<u64> {
        let mut deleted = 0;
        for sql in [
            "DELETE FROM history WHERE at < $1",
            "DELETE FROM alerts WHERE resolved_at <> 0 AND resolved_at < $1",
            "DELETE FROM escalations WHERE ends_at < $1",
            "DELETE FROM daemons WHERE expires_at < $1",
            "DELETE FROM baselines WHERE boot <> '' AND EXISTS (SELECT 1 FROM baselines later
               WHERE later.node = baselines.node AND later.boot NOT IN ('', baselines.boot)
               AND later.origin = 'first seen' AND later.recorded_at > baselines.recorded_at
               AND later.recorded_at < $1)",
        ] {
            let done = sqlx::query(sql).bind(before_ms).execute(&self.pool).await;
            deleted += done.map_err(self.failed())?.rows_affected();
        }
        Ok(deleted)
    }
}
