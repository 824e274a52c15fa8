//! A pack's `test` blocks.

use serde::Deserialize;

use crate::{Expr, Step};

#[derive(Debug, Clone, Deserialize)]
pub struct Test {
    pub pack: String,
    pub name: String,
    pub skipped: Option<String>,
    /// Its tampers would crash a running kernel.
    #[serde(default)]
    pub snapshot_only: bool,
    #[serde(default)]
    pub given: Vec<Given>,
    #[serde(default)]
    pub tampers: Vec<Tamper>,
    #[serde(default)]
    pub expect: Vec<Expectation>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Given {
    pub module: Option<String>,
    /// The other kinds of precondition, by name.
    #[serde(flatten)]
    pub other: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Tamper {
    #[serde(default)]
    pub cpu: u16,
    #[serde(default)]
    pub steps: Vec<Step>,
    pub changes: Vec<Change>,
}

/// Leaves `((old & !clear) | set) ^ xor` in `place`.
#[derive(Debug, Clone, Deserialize)]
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
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Place {
    Memory { address: Expr, width: u8 },
    Physical { address: Expr, width: u8 },
    Register { name: String },
    Msr { index: u32 },
    Page { address: Expr },
}

#[derive(Debug, Clone, Deserialize)]
#[serde(untagged)]
pub enum Expectation {
    Check { check: usize, status: String },
    Trigger { trigger: usize, status: String },
}
