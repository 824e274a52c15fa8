//! The drills that stand in one boot of a lab node. Its HCM keeps them, so anyone can undo them.

use serde::{Deserialize, Serialize};

use crate::drill::Applied;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Drill {
    /// None if nothing changed, so that there is nothing to undo.
    pub id: Option<u64>,
    pub changes: Vec<Applied>,
}

#[derive(Default)]
pub(crate) struct OpenDrills {
    pub open: Vec<Drill>,
    pub made: u64,
}
