//! Which baseline a Check has in the Oracle, and what is written back.

use std::collections::HashSet;

use rimm_bundle::{BaselineScope, Check, Judge};
use rimm_oracle::{BaselineKey, Oracle, Values};
use rimm_wire::Result;

use crate::judge::baseline::outlives_reboot;
use crate::judge::{Bounds, Outcome};

/// One boot of one node, as the Oracle knows it.
pub struct Baselines {
    pub oracle: Oracle,
    pub node: String,
    pub kernel: String,
    pub boot: String,
    pub cpus: u16,
    /// The Checks that are known to have no differing values waiting to be accepted.
    pub settled: HashSet<String>,
}

/// The scopes in which a Check's baseline may lie, the longest-lived first.
fn scopes(check: &Check) -> Vec<BaselineScope> {
    match check.judge {
        Some(Judge::Baseline { scope: BaselineScope::Auto, .. }) => {
            vec![BaselineScope::Node, BaselineScope::Boot]
        }
        Some(Judge::Baseline { scope, .. }) => vec![scope],
        Some(Judge::Reference(_)) => vec![BaselineScope::Boot],
        _ => Vec::new(),
    }
}

impl Baselines {
    pub async fn load(&self, check: &Check) -> Result<Option<(BaselineScope, Values)>> {
        for scope in scopes(check) {
            if let Some(values) = self.oracle.baseline(&self.key(check, scope)).await? {
                return Ok(Some((scope, values)));
            }
        }
        Ok(None)
    }

    pub async fn load_bounds(&self, check: &Check) -> Result<Option<Values>> {
        if check.has_bounds() {
            self.oracle.baseline(&self.bounds_key(check)).await
        } else {
            Ok(None)
        }
    }

    fn bounds_key(&self, check: &Check) -> BaselineKey {
        BaselineKey {
            fingerprint: BaselineKey::BOUNDS.into(),
            ..self.key(check, BaselineScope::Node)
        }
    }

    /// Stores a first baseline, or the differing values beside the baseline of scope `stored`.
    pub async fn save(
        &mut self,
        check: &Check,
        stored: Option<BaselineScope>,
        outcome: &Outcome,
    ) -> Result<()> {
        match &outcome.bounds {
            Some(Bounds::Held(values)) => {
                self.oracle.hold_bounds(&self.bounds_key(check), values).await?;
            }
            Some(Bounds::Broken(values)) => {
                self.oracle.record_observed(&self.bounds_key(check), values).await?;
            }
            None => {}
        }
        let name = format!("{}/{}", check.pack, check.name);
        if let (Some(scope), Some(values)) = (stored, &outcome.revision.observed) {
            self.settled.remove(&name);
            return self.oracle.record_observed(&self.key(check, scope), values).await;
        }
        if let (Some(scope), Some((old, grown))) = (stored, &outcome.revision.grown) {
            self.oracle.extend_baseline(&self.key(check, scope), old, grown).await?;
        }
        // A change that has been undone must not be there to accept.
        if let Some(scope) = stored
            && outcome.is_complete()
            && check.sample.is_none_or(|percent| percent == 100.0)
            && self.settled.insert(name)
        {
            return self.oracle.clear_observed(&self.key(check, scope)).await;
        }
        let Some(values) = &outcome.revision.first_seen else { return Ok(()) };
        let scopes = scopes(check);
        match if outlives_reboot(values) { scopes.first() } else { scopes.last() } {
            Some(scope) => self.oracle.record_baseline(&self.key(check, *scope), values).await,
            None => Ok(()),
        }
    }

    fn key(&self, check: &Check, scope: BaselineScope) -> BaselineKey {
        let unless = |omit: bool, text: &str| if omit { String::new() } else { text.to_owned() };
        // With another number of CPUs it is another measurement, and no change.
        let cpus = unless(!check.per_cpu, &format!("/{}cpus", self.cpus));
        BaselineKey {
            node: unless(scope == BaselineScope::Kernel, &self.node),
            kernel: self.kernel.clone(),
            boot: unless(scope != BaselineScope::Boot, &self.boot),
            pack: check.pack.clone(),
            check: check.name.clone(),
            fingerprint: format!("{}{cpus}", check.fingerprint),
        }
    }
}
