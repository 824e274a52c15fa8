//! What the compiler took from a site file.

use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SiteCopy {
    pub name: String,
    pub text: String,
    /// The names of the parameters that it set.
    #[serde(default)]
    pub parameters: Vec<String>,
    /// The approved files that were built for this kernel.
    #[serde(default)]
    pub modules: Vec<ApprovedModule>,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ApprovedModule {
    pub name: String,
    /// That of its approval.
    pub content: String,
    /// The section with its Reference. There is none if it has a `problem`.
    pub section: String,
    pub problem: Option<String>,
    /// Tells this build from others of the same name, and proves nothing.
    pub build_id: Option<BuildId>,
    #[serde(default)]
    pub patches: Vec<Patch>,
}

/// Where a module's note of its build lies, up to the end of that page, and its digest.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct BuildId {
    pub space: usize,
    pub offset: u64,
    pub length: u64,
    pub digest: String,
}

/// A live patch's file replaces the function `old` with its own at the offset `new`.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Patch {
    pub old: String,
    pub new: u64,
}
