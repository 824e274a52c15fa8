//! One thing that a judge found wrong.

use rimm_bundle::Severity;
use serde::{Deserialize, Serialize};

use crate::{Approval, Explanation};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    pub message: String,
    pub address: Option<String>,
    pub symbols: Vec<String>,
    pub cpu: Option<u16>,
    pub severity: Severity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The kind of patch site, for a finding inside one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    /// None for a finding that cannot be approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// The judge's words, where `message` is the Check's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// With this, `owner` is a hint that was looked up after the verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explanation: Option<Explanation>,
    /// The value that was found, as words.
    #[serde(skip)]
    pub words: Vec<u64>,
    /// It is about how much the Check covers, and not about what the Check measures.
    #[serde(skip)]
    pub of_a_bound: bool,
}

impl Finding {
    /// Without what was added for its reader. That may come and go, so it must identify nothing.
    pub fn as_judged(&self) -> Self {
        Self {
            message: self.cause.as_ref().unwrap_or(&self.message).clone(),
            owner: self.owner.clone().filter(|_| self.explanation.is_none()),
            cause: None,
            explanation: None,
            ..self.clone()
        }
    }
}
