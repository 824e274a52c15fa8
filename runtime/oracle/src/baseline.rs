//! A baseline: the values that a Check is compared with, and the key that they are kept under.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Values, now_ms};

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
    /// How it came here, such as `first seen` or `accepted`; or else why it has no values.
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
    /// Its first values broke the Check's rule, so they wait too.
    pub const REFUSED: &str = "refused";

    pub(crate) fn new(key: BaselineKey, values: Values, origin: &str, actor: &str) -> Self {
        let (origin, recorded_by) = (origin.into(), actor.into());
        Self { key, values, origin, recorded_by, recorded_at_ms: now_ms(), observed: None }
    }

    pub fn trusted(&self) -> Option<&Values> {
        (self.origin != Self::LOST && !self.is_held_back()).then_some(&self.values)
    }

    /// Whether it only holds what an operator may accept, and never was a baseline.
    pub fn is_held_back(&self) -> bool {
        [Self::EDITED, Self::REFUSED].contains(&self.origin.as_str())
    }

    pub(crate) fn summary(&self) -> String {
        format!("{} values, {} scope", crate::measured(&self.values).count(), self.key.scope())
    }
}
