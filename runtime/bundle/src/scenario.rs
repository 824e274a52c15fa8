//! A pack's `test` blocks, and the drills that the compiler works out for each Check.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::{Expr, Probe, Span, Step};

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Test {
    pub pack: String,
    pub name: String,
    pub skipped: Option<String>,
    /// Why it could not be compiled for this kernel. It outranks `skipped`.
    pub error: Option<String>,
    /// Its tampers would crash a running kernel.
    #[serde(default)]
    pub snapshot_only: bool,
    #[serde(default)]
    pub given: Vec<Precondition>,
    /// Where it is 0, the test is skipped. Its name is the reason.
    pub when: Option<Probe>,
    #[serde(default)]
    pub tampers: Vec<Tamper>,
    #[serde(default)]
    pub expect: Vec<Expectation>,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Precondition {
    pub module: Option<String>,
    /// The names of the preconditions that this release does not know.
    #[serde(flatten)]
    #[cfg_attr(test, schemars(skip))]
    pub other: BTreeMap<String, IgnoredAny>,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Tamper {
    #[serde(default)]
    pub cpu: u16,
    #[serde(default)]
    pub steps: Vec<Step>,
    pub changes: Vec<Change>,
}

/// A way to make any one of the things that a Check measures wrong.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Drill {
    pub check: usize,
    /// What it changes, in words.
    pub name: String,
    /// Whether a Check that does not find it is at fault. Otherwise the drill may be.
    #[serde(default)]
    pub sure: bool,
    /// It zeroes a word that decides what the Check covers, and must hide no other drill.
    #[serde(default)]
    pub blinding: bool,
    #[serde(default)]
    pub steps: Vec<Step>,
    /// The step whose records are the elements. Without it there is one.
    pub each: Option<usize>,
    /// A step whose keys are the only elements that the Check looks at.
    pub among: Option<usize>,
    /// The part of each element from which the drill is given one address.
    pub span: Option<Span>,
    /// Parts of the span that the Check leaves out.
    #[serde(default)]
    pub spare: Vec<SpareRange>,
    /// The distance between the addresses that may be given.
    #[serde(default)]
    pub unit: u64,
    /// Whether only addresses that are mapped may be given.
    #[serde(default)]
    pub mapped: bool,
    /// Each is a list of changes. They are tried in order until one is found.
    pub ways: Vec<Vec<Change>>,
}

/// A range of addresses; with `each`, one for each record of that step.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SpareRange {
    pub start: Expr,
    pub length: Expr,
    pub each: Option<usize>,
}

/// Leaves `((old & !clear) | set) ^ xor` in `place`.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Change {
    #[serde(flatten)]
    pub place: Place,
    #[serde(default)]
    pub clear: Expr,
    #[serde(default)]
    pub set: Expr,
    #[serde(default)]
    pub xor: Expr,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Place {
    Memory { address: Expr, width: u8 },
    Physical { address: Expr, width: u8 },
    Register { name: String },
    Msr { index: Expr },
    Page { address: Expr },
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum Expectation {
    Check { check: usize, status: ExpectedOfCheck },
    Trigger { trigger: usize, status: ExpectedOfTrigger },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum ExpectedOfCheck {
    Changed,
    Unchanged,
    Error,
    Skipped,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum ExpectedOfTrigger {
    Detected,
    Clear,
    Error,
}
