//! What the CPUs' runs of one measurement do only once, so that its cost is the sum of what the
//! kernel holds and what each CPU holds, and not their product.

use std::sync::{Arc, OnceLock};

use futures_util::lock::Mutex;
use rimm_bundle::{Check, Judge, Primitive, Root, Step};

use crate::{Measured, Ranges};

/// A request's data, and the long table that was taken out of it.
pub(crate) type Table = (Vec<u8>, Option<Arc<Ranges>>);

#[derive(Default)]
pub(crate) struct Sharing {
    /// For each step that no CPU has a bearing on, its records once the first run has them.
    records: Vec<Option<Mutex<Option<Arc<Measured>>>>>,
    /// The same for each table that is made from such steps alone.
    tables: Vec<Option<OnceLock<Table>>>,
    /// The CPUs' last steps measure only differences, and leave the rest to a run with no CPU.
    pub leaves_common: bool,
}

impl Sharing {
    /// `steps` are the Check's, or its first few.
    pub fn of(check: &Check, steps: &[Step], primitives: &[Primitive]) -> Self {
        let mut sharing = Self::default();
        let Some(last) = steps.last().filter(|_| check.per_cpu) else { return sharing };
        for (index, step) in steps.iter().enumerate() {
            let all_shared = |needs: Vec<usize>| {
                !step.uses_cpu_number() && needs.iter().all(|n| sharing.records(*n).is_some())
            };
            // The last step names its CPU, so that one that holds nothing of the kernel is noticed.
            let is_shared = index + 1 < steps.len()
                && primitives[step.primitive].cpuless
                && matches!(step.root, Root::Kernel)
                && all_shared(step.needs());
            let has_one_table = step.each.is_none() && all_shared(step.table_needs());
            sharing.records.push(is_shared.then(Mutex::default));
            sharing.tables.push(has_one_table.then(OnceLock::new));
        }
        sharing.leaves_common = primitives[last.primitive].common
            && matches!((&check.judge, &last.root), (Some(Judge::Verdict), Root::Kernel));
        sharing
    }

    pub fn records(&self, step: usize) -> Option<&Mutex<Option<Arc<Measured>>>> {
        self.records.get(step)?.as_ref()
    }

    pub fn table(&self, step: usize) -> Option<&OnceLock<Table>> {
        self.tables.get(step)?.as_ref()
    }
}
