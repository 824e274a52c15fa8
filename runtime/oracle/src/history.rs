//! How each Check's status has changed, and the limit on how long that is kept.

use std::collections::BTreeSet;

use rimm_error::Result;
use serde::{Deserialize, Serialize};

use crate::CURRENT_BOOT;
use crate::sql::{Row, sql};
use crate::{BaselineKey, Oracle, rows};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub at_ms: i64,
    pub node: String,
    pub subject: String,
    pub status: String,
    pub detail: String,
}

/// How many rows one statement deletes, so that a backlog does not outlast its deadline.
const BATCH: u64 = 10_000;
/// However young they are, only so many of a node's entries with one subject and status are kept,
/// and so many of its resolved alerts with one kind and subject. So what flaps pushes out nothing else.
const KEPT_ALIKE: u64 = 100;
/// The same for a Check's baselines of past boots.
const KEPT_BOOTS: u64 = 8;

impl Oracle {
    pub async fn record_history(&self, entries: &[HistoryEntry]) -> Result<()> {
        const INSERT: &str =
            "INSERT INTO history (at, node, subject, status, detail) VALUES ($1, $2, $3, $4, $5)";
        let mut tx = self.begin().await?;
        for entry in entries {
            let insert = sql(INSERT).bind(entry.at_ms).bind(&entry.node).bind(&entry.subject);
            tx.write(insert.bind(&entry.status).bind(entry.detail.replace('\0', "\\0"))).await?;
        }
        let alike = "FROM history WHERE node = $1 AND subject = $2 AND status = $3";
        let trim = format!(
            "DELETE {alike} AND id <= (SELECT id {alike} ORDER BY id DESC LIMIT 1 OFFSET {KEPT_ALIKE})"
        );
        let kinds = entries.iter().map(|entry| (&entry.node, &entry.subject, &entry.status));
        for (node, subject, status) in BTreeSet::from_iter(kinds) {
            tx.write(sql(&trim).bind(node).bind(subject).bind(status)).await?;
        }
        tx.commit().await
    }

    /// A node's newest `limit` entries, newest first.
    pub async fn history(&self, node: &str, limit: u32) -> Result<Vec<HistoryEntry>> {
        let select = sql("SELECT * FROM history WHERE node = $1 ORDER BY id DESC LIMIT $2");
        let entry = |row: &Row| {
            Ok(HistoryEntry {
                at_ms: row.get("at")?,
                node: row.get("node")?,
                subject: row.get("subject")?,
                status: row.get("status")?,
                detail: row.get("detail")?,
            })
        };
        self.read(select.bind(node).bind(i64::from(limit))).await?.iter().map(entry).collect()
    }

    /// Deletes what ended before `before_ms`: history, resolved alerts, escalations, dead daemons,
    /// and the baselines of a boot that a later one has replaced. Also what there is too much of.
    pub async fn prune(&self, before_ms: i64) -> Result<u64> {
        let history = format!(
            "DELETE FROM history WHERE id IN (SELECT id FROM history WHERE at < $1 LIMIT {BATCH})"
        );
        let mut deleted = 0;
        for text in [
            history.as_str(),
            "DELETE FROM alerts WHERE resolved_at <> 0 AND resolved_at < $1",
            "DELETE FROM escalations WHERE ends_at < $1",
            "DELETE FROM daemons WHERE expires_at < $1",
        ] {
            let mut batch = BATCH;
            while batch == BATCH {
                batch = self.write(sql(text).bind(before_ms)).await?;
                deleted += batch;
            }
        }
        let surplus = format!(
            "DELETE FROM alerts WHERE id IN (SELECT id FROM (
               SELECT id, ROW_NUMBER() OVER (PARTITION BY node, kind, subject ORDER BY id DESC) AS n
               FROM alerts WHERE resolved_at <> 0) numbered WHERE n > {KEPT_ALIKE})"
        );
        deleted += self.write(sql(surplus).slow()).await?;
        Ok(deleted + self.prune_baselines(before_ms).await?)
    }

    /// The clock says only how long to wait. Which boot is the later is told by the order of their
    /// baselines, and the node's current boot is spared whatever that says.
    async fn prune_baselines(&self, before_ms: i64) -> Result<u64> {
        let replaced = sql(format!(
            "
            SELECT old.* FROM baselines_taken old
            JOIN node_state state ON state.node = old.node AND state.name = $2
            WHERE old.boot NOT IN ('', state.value) AND (EXISTS (
              SELECT 1 FROM baselines_taken later
              JOIN baselines USING (node, kernel, boot, pack, check_name, fingerprint)
              WHERE later.node = old.node AND later.pack = old.pack
                AND later.check_name = old.check_name AND later.boot <> old.boot
                AND later.id > old.id AND origin = 'first seen' AND later.fingerprint <> $3
                AND recorded_at < $1)
              OR {KEPT_BOOTS} <= (
              SELECT COUNT(DISTINCT later.boot) FROM baselines_taken later
              WHERE later.node = old.node AND later.pack = old.pack
                AND later.check_name = old.check_name AND later.boot NOT IN ('', old.boot)
                AND later.id > old.id))"
        ));
        let replaced = replaced.bind(before_ms).bind(CURRENT_BOOT).bind(BaselineKey::BOUNDS);
        let replaced = self.read(replaced).await?;
        for row in &replaced {
            let mut tx = self.begin().await?;
            rows::delete(&mut tx, &rows::key(row)?).await?;
            tx.commit().await?;
        }
        Ok(replaced.len() as u64)
    }
}
