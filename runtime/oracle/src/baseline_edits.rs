//! What an operator does with baselines: list, accept and import them.

use rimm_error::{Error, Result};

use crate::released::drop_cpu_counts;
use crate::sql::sql;
use crate::{Baseline, BaselineKey, Oracle, Values, rows};

impl Oracle {
    /// A node's baselines with those of kernel scope, or all, in the order in which they were taken.
    pub async fn baselines(&self, node: Option<&str>) -> Result<Vec<Baseline>> {
        let select = match node {
            Some(node) => rows::select("node IN ($1, '')").bind(node),
            None => rows::select("1 = 1").slow(),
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
                    return Err(Error::exists(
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
        self.note_baselines();
        self.fold_log().await;
    }
}
