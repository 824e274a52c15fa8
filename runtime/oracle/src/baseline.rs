//! Baselines. Only `accept_baseline` and `import_baselines` ever replace one.

use std::fmt;

use rimm_wire::Result;
use serde::{Deserialize, Serialize};
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, Row};

use crate::values::{decode, encode};
use crate::{Oracle, Values, now_ms};

/// `boot` is empty for node scope, and `node` too for kernel scope.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BaselineKey {
    pub node: String,
    pub kernel: String,
    pub boot: String,
    pub pack: String,
    pub check: String,
    pub fingerprint: String,
}

impl BaselineKey {
    /// Stands for the fingerprint in the record of a Check's guards and bounds, which outlives edits.
    pub const BOUNDS: &str = "bounds";

    pub fn scope(&self) -> &'static str {
        match (self.boot.is_empty(), self.node.is_empty()) {
            (false, _) => "boot",
            (true, false) => "node",
            (true, true) => "kernel",
        }
    }

    /// A statement whose `$1` to `$6` are this key.
    fn query<'q>(&'q self, sql: &'q str) -> Query<'q, Any, AnyArguments<'q>> {
        [&self.node, &self.kernel, &self.boot, &self.pack, &self.check, &self.fingerprint]
            .into_iter()
            .fold(sqlx::query(sql), |query, part| query.bind(part.as_str()))
    }
}

impl fmt::Display for BaselineKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let node = if self.node.is_empty() { "every node" } else { &self.node };
        write!(f, "{}.{} on {node}", self.pack, self.check)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Baseline {
    pub key: BaselineKey,
    pub values: Values,
    /// `first seen`, `accepted` or `imported`.
    pub origin: String,
    pub recorded_by: String,
    pub recorded_at_ms: i64,
    /// What was last measured instead, and when.
    pub observed: Option<(Values, i64)>,
}

/// Which baselines. A node's include those of kernel scope.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub node: Option<String>,
    /// Only those that the last measurement differed from.
    pub differing: bool,
}

const KEY: &str = "node = $1 AND kernel = $2 AND boot = $3 AND pack = $4 AND check_name = $5 \
                   AND fingerprint = $6";
const INSERT: &str = "INSERT INTO baselines VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, 0) \
                      ON CONFLICT (node, kernel, boot, pack, check_name, fingerprint)";

impl Oracle {
    pub async fn baseline(&self, key: &BaselineKey) -> Result<Option<Values>> {
        let sql = format!("SELECT entries FROM baselines WHERE {KEY}");
        let row = key.query(&sql).fetch_optional(&self.pool).await.map_err(self.failed())?;
        row.map(|row| decode(&row.try_get::<Vec<u8>, _>(0).map_err(self.failed())?)).transpose()
    }

    /// Records first values, and logs that. A baseline that exists stays as it is.
    pub async fn record_baseline(&self, key: &BaselineKey, values: &Values) -> Result<()> {
        let entry = [(key.clone(), values.clone())];
        self.insert_baselines(&entry, "DO NOTHING", "first seen", "rimmd").await.map(drop)
    }

    /// Replaces the record of a Check's guards and bounds. It is not logged.
    pub async fn hold_bounds(&self, key: &BaselineKey, values: &Values) -> Result<()> {
        let sql = format!(
            "{INSERT} DO UPDATE SET entries = excluded.entries, observed = excluded.observed,
               observed_at = 0"
        );
        let query = key.query(&sql).bind(encode(values)).bind("first seen").bind("rimmd");
        let query = query.bind(now_ms()).bind(Vec::<u8>::new());
        query.execute(&self.pool).await.map(drop).map_err(self.failed())
    }

    /// Keeps the whole of a measurement that differs from the baseline, for an operator to accept.
    pub async fn record_observed(&self, key: &BaselineKey, values: &Values) -> Result<()> {
        let sql = format!(
            "UPDATE baselines SET observed = $7, observed_at = $8
             WHERE {KEY} AND observed <> $7 AND entries <> $7"
        );
        let query = key.query(&sql).bind(encode(values)).bind(now_ms());
        query.execute(&self.pool).await.map(drop).map_err(self.failed())
    }

    /// Adds entries to a baseline that may grow. It does nothing unless the baseline is still
    /// `old` and `grown` holds all of that, so it cannot alter a value. It is not logged.
    pub async fn extend_baseline(
        &self,
        key: &BaselineKey,
        old: &Values,
        grown: &Values,
    ) -> Result<()> {
        if old.iter().any(|(name, value)| grown.get(name) != Some(value)) {
            return Ok(());
        }
        let sql = format!("UPDATE baselines SET entries = $8 WHERE {KEY} AND entries = $7");
        let query = key.query(&sql).bind(encode(old)).bind(encode(grown));
        query.execute(&self.pool).await.map(drop).map_err(self.failed())
    }

    /// Forgets a difference that has gone, so that nobody can accept it later.
    pub async fn clear_observed(&self, key: &BaselineKey) -> Result<()> {
        let sql = format!(
            "UPDATE baselines SET observed = $7, observed_at = 0 WHERE {KEY} AND observed_at <> 0"
        );
        let query = key.query(&sql).bind(Vec::<u8>::new());
        query.execute(&self.pool).await.map(drop).map_err(self.failed())
    }

    /// Makes `seen` the baseline. Returns false, and changes nothing, if something else has been
    /// observed since the operator looked.
    pub async fn accept_baseline(
        &self,
        key: &BaselineKey,
        seen: &Values,
        actor: &str,
        detail: &str,
    ) -> Result<bool> {
        let sql = format!(
            "UPDATE baselines SET entries = observed, observed = $8, observed_at = 0,
               origin = 'accepted', recorded_by = $9, recorded_at = $10 WHERE {KEY} AND observed = $7"
        );
        let query = key.query(&sql).bind(encode(seen)).bind(Vec::<u8>::new());
        let mut tx = self.begin().await?;
        let done = query.bind(actor).bind(now_ms()).execute(&mut *tx).await;
        let accepted = done.map_err(self.failed())?.rows_affected() == 1;
        if accepted {
            self.audit_in(&mut tx, [actor, "baseline accepted", &key.to_string(), detail]).await?;
        }
        tx.commit().await.map_err(self.failed())?;
        Ok(accepted)
    }

    /// Stores all or none, replacing those that differ. Returns how many it changed.
    pub async fn import_baselines(
        &self,
        all: &[(BaselineKey, Values)],
        actor: &str,
    ) -> Result<u64> {
        let replace = "DO UPDATE SET entries = excluded.entries, origin = excluded.origin,
              recorded_by = excluded.recorded_by, recorded_at = excluded.recorded_at,
              observed = excluded.observed, observed_at = 0
            WHERE baselines.entries <> excluded.entries";
        self.insert_baselines(all, replace, "imported", actor).await
    }

    async fn insert_baselines(
        &self,
        all: &[(BaselineKey, Values)],
        on_conflict: &str,
        origin: &str,
        actor: &str,
    ) -> Result<u64> {
        let (sql, action) = (format!("{INSERT} {on_conflict}"), format!("baseline {origin}"));
        let mut tx = self.begin().await?;
        let mut changed = 0;
        for (key, values) in all {
            let query = key.query(&sql).bind(encode(values)).bind(origin).bind(actor);
            let done = query.bind(now_ms()).bind(Vec::<u8>::new()).execute(&mut *tx).await;
            if done.map_err(self.failed())?.rows_affected() == 1 {
                let detail = format!("{} values, {} scope", values.len(), key.scope());
                self.audit_in(&mut tx, [actor, &action, &key.to_string(), &detail]).await?;
                changed += 1;
            }
        }
        tx.commit().await.map_err(self.failed())?;
        Ok(changed)
    }

    pub async fn baselines(&self, selection: &Selection) -> Result<Vec<Baseline>> {
        let rows = sqlx::query(
            "SELECT * FROM baselines WHERE ($1 = '' OR node = $1 OR node = '') AND observed_at >= $2
             ORDER BY node, pack, check_name, recorded_at",
        )
        .bind(selection.node.as_deref().unwrap_or(""))
        .bind(i64::from(selection.differing))
        .fetch_all(&self.pool)
        .await;
        rows.map_err(self.failed())?.iter().map(|row| self.read_baseline(row)).collect()
    }

    fn read_baseline(&self, row: &AnyRow) -> Result<Baseline> {
        let text = |name| row.try_get::<String, _>(name).map_err(self.failed());
        let time = |name| row.try_get::<i64, _>(name).map_err(self.failed());
        let values = |name| decode(&row.try_get::<Vec<u8>, _>(name).map_err(self.failed())?);
        Ok(Baseline {
            key: BaselineKey {
                node: text("node")?,
                kernel: text("kernel")?,
                boot: text("boot")?,
                pack: text("pack")?,
                check: text("check_name")?,
                fingerprint: text("fingerprint")?,
            },
            values: values("entries")?,
            origin: text("origin")?,
            recorded_by: text("recorded_by")?,
            recorded_at_ms: time("recorded_at")?,
            observed: match time("observed_at")? {
                0 => None,
                at => Some((values("observed")?, at)),
            },
        })
    }
}
