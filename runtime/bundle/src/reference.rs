//! The members of a `reference` judge, which compares code with the bytes of its image.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::Step;

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum ReferenceJudge {
    /// The compiler could make no Reference, so the Check ends as an error with this reason.
    Refused {
        problem: String,
        #[serde(default)]
        summary: Vec<String>,
    },
    Ready(ReferenceRules),
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ReferenceRules {
    pub subject: Subject,
    /// The primitive that returns digests and site bytes.
    pub primitive: usize,
    /// The section with the kernel's Reference.
    pub kernel: String,
    /// Whether the Reference can be moved from the link address.
    pub relocatable: bool,
    /// Names that are no finding. A final `*` stands for any ending.
    #[serde(default)]
    pub allow: Vec<String>,
    /// None if the kernel's lists cannot be read.
    pub lists: Option<KernelLists>,
    /// Lines for `rimm inspect`.
    #[serde(default)]
    pub summary: Vec<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Image,
    Modules,
    /// The modules' read-only data.
    Data,
    Registrations,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct KernelLists {
    pub modules: Option<ModuleList>,
    pub registries: Vec<Registry>,
}

/// The last step gives a record for each module, labelled with its name. Its words are 0 while
/// it is being linked or freed, the size of its code, and the bases of its five spaces.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ModuleList {
    pub steps: Vec<Step>,
    /// With a module's name, the name of its section.
    pub sections: String,
    /// Why a module that has a file has no section.
    #[serde(default)]
    pub problems: BTreeMap<String, String>,
}

/// The last step gives a record for each entry: its site (0 for any), destination and owner.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Registry {
    /// Forms refer to a registry by this. Several may share one.
    pub number: u8,
    /// What to call its entries, if they are to be reported.
    pub kind: Option<String>,
    /// The handler through which its entries are also those of a registry that names no owners.
    pub via: Option<String>,
    /// Its entries replace functions, each with the one that is its owner.
    #[serde(default)]
    pub replaces: bool,
    pub steps: Vec<Step>,
}

impl Registry {
    /// A breakpoint, or a jump to the destination, may lie at the site, wherever that is.
    pub const PROBES: u8 = 3;
    /// The owners of entries that name none.
    pub const OWNERS: u8 = 4;
    /// The record's label names the code at its destination.
    pub const NAMES: u8 = 5;
}

impl ReferenceRules {
    pub fn allows(&self, name: &str) -> bool {
        self.allow.iter().any(|allowed| match allowed.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == allowed,
        })
    }

    pub fn step_lists(&self) -> impl Iterator<Item = &[Step]> {
        self.lists.iter().flat_map(|lists| {
            let modules = lists.modules.iter().map(|list| &list.steps[..]);
            modules.chain(lists.registries.iter().map(|registry| &registry.steps[..]))
        })
    }
}
