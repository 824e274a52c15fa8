//! A Check's bounds: the values from the monitored system that decide whether it runs, and how much
//! it covers.

use serde::Deserialize;

use crate::{Expr, Step};

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Bound {
    /// What findings call it.
    pub name: String,
    #[serde(flatten)]
    pub rule: Rule,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Rule {
    /// A Check that this step has let through must not be skipped by it: ever, or in that boot.
    Guard {
        step: usize,
        #[serde(default)]
        one_boot: bool,
    },
    /// What this step found may go. `witness` is given its key, and has a record if it has not.
    Presence { step: usize, witness: Vec<Step> },
    /// A length or a count, which may grow and must not shrink.
    Least { value: Expr },
    /// A word that must stay as it is.
    Fixed { value: Expr },
}
