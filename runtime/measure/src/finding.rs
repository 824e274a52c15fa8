//! One thing that a judge found wrong.

use rimm_bundle::Severity;
use serde::{Deserialize, Serialize};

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
}
