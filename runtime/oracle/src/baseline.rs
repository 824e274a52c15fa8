//! Baselines: what one is, and what an operator does with it.

use std::fmt;

use rimm_wire::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::released::drop_cpu_counts;
use crate::sql::sql;
use crate::{Oracle, Values, now_ms, rows};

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

    pub fn is_bounds(&self) -> bool {
        self.fingerprint == Self::BOUNDS
    }

    /// The name of the node state which says that this Check's last verdict was `changed`.
    pub fn mismatch(&self) -> String {
        format!("changed {}.{}", self.pack, self.check)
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
    /// Empty if there are none to trust.
    pub values: Values,
    /// How it came here, such as `first seen` or `accepted`; or else [`Self::LOST`] or [`Self::EDITED`].
    pub origin: String,
    pub recorded_by: String,
    pub recorded_at_ms: i64,
    /// What was last measured instead, and when.
    pub observed: Option<(Values, i64)>,
}

impl Baseline {
    /// It was taken, and its row is missing or damaged.
    pub const LOST: &str = "lost";
    /// Its Check was edited while it differed, so its first values wait for an operator.
    pub const EDITED: &str = "edited";

    pub(crate) fn new(key: BaselineKey, values: Values, origin: &str, actor: &str) -> Self {
        let (origin, recorded_by) = (origin.into(), actor.into());
        Self { key, values, origin, recorded_by, recorded_at_ms: now_ms(), observed: None }
    }

    pub fn trusted(&self) -> Option<&Values> {
        (self.origin != Self::LOST && self.origin != Self::EDITED).then_some(&self.values)
    }

    pub(crate) fn summary(&self) -> String {
        format!("{} values, {} scope", crate::measured(&self.values).count(), self.key.scope())
    }
}

impl Oracle {
    /// A node's baselines with those of kernel scope, or all, in the order in which they were taken.
    pub async fn baselines(&self, node: Option<&str>) -> Result<Vec<Baseline>> {
        let select = match node {
            Some(node) => rows::select("node IN ($1, '')").bind(node),
            None => rows::select("1 = 1").patient(),
        };
        rows::baselines(&self.read(select).await?)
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
        let mut tx = self.begin().await?;
        let observed = self.lock_baseline(&mut tx, key).await?.and_then(|old| old.observed);
        if observed.is_none_or(|(values, _)| values != *seen) {
            return Ok(false);
        }
        rows::put(&mut tx, &Baseline::new(key.clone(), seen.clone(), "accepted", actor)).await?;
        let forget = sql("DELETE FROM node_state WHERE name = $1 AND $2 IN (node, '')");
        tx.write(forget.bind(key.mismatch()).bind(&key.node)).await?;
        rows::announce(&mut tx, &key.node).await?;
        self.audit_in(&mut tx, [actor, "baseline accepted", &key.to_string(), detail]).await?;
        tx.commit().await?;
        self.secure_baselines().await;
        Ok(true)
    }

    /// Stores all or none, oldest first, and returns how many it changed. Without `replace` it
    /// refuses to alter a baseline.
    pub async fn import_baselines(
        &self,
        all: Vec<(BaselineKey, Values)>,
        replace: bool,
        actor: &str,
    ) -> Result<u64> {
        let new = |(key, values)| Baseline::new(key, values, "imported", actor);
        let mut all: Vec<_> = all.into_iter().map(new).collect();
        drop_cpu_counts(&mut all);
        let (mut tx, mut changed) = (self.begin().await?, 0);
        for one in &all {
            let key = &one.key;
            match self.lock_baseline(&mut tx, key).await?.as_ref().and_then(Baseline::trusted) {
                Some(old) if *old == one.values => continue,
                Some(_) if !replace => {
                    return Err(Error::new(
                        format!("{key} already has another baseline, so nothing was imported"),
                        "Add --replace if the file's is the one to trust.",
                    ));
                }
                _ => changed += 1,
            }
            rows::put(&mut tx, one).await?;
            rows::announce(&mut tx, &key.node).await?;
            let entry = [actor, "baseline imported", &key.to_string(), &one.summary()];
            self.audit_in(&mut tx, entry).await?;
        }
        tx.commit().await?;
        self.secure_baselines().await;
        Ok(changed)
    }

    /// What follows the commit of a new baseline, so that it cannot vanish without a trace.
    pub(crate) async fn secure_baselines(&self) {
        self.tell_home();
        self.fold_log().await;
    }
}
