//! How to learn who owns an address outside the image. It explains findings, and decides none.

use serde::Deserialize;

use crate::Step;

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Owners {
    /// All the code that the system loads lies in this range.
    pub start: u64,
    pub length: u64,
    pub lists: Vec<OwnerList>,
    /// They give the first bytes at the given address.
    pub read: Vec<Step>,
}

/// The last step gives a record for each owner, labelled with its name. It has two words for each
/// of `parts`: where that part starts, and its length.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct OwnerList {
    /// What such an owner is called, as in `module`.
    pub kind: String,
    /// The part with no name starts with the owner's code.
    pub parts: Vec<String>,
    pub steps: Vec<Step>,
    /// With an owner's name, the name of the section that may name its functions.
    pub sections: Option<String>,
}

impl Owners {
    pub fn may_own(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.length
    }

    pub(crate) fn step_lists(&self) -> impl Iterator<Item = &Vec<Step>> {
        self.lists.iter().map(|list| &list.steps).chain([&self.read])
    }
}
