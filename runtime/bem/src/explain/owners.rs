//! Names an address by the image, or else by the kernel's own lists of what it has loaded.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use rimm_bundle::OwnerList;
use rimm_measure::{Item, Job, Named};
use rimm_reference::FunctionNames;

pub const KERNEL: &str = "kernel";
pub const NOBODY: &str = "none";
/// A list that is caught in mid-update is read again, this many times in all.
const READINGS: usize = 3;

struct Part<'a> {
    list: &'a OwnerList,
    owner: String,
    name: &'a str,
    length: u64,
}

pub struct Owners<'a> {
    job: &'a Job,
    /// By their first addresses.
    parts: BTreeMap<u64, Part<'a>>,
    /// Every list was read to its end, so what is in none of them has no owner.
    whole: bool,
    functions: FunctionNames<'a>,
}

impl<'a> Owners<'a> {
    pub fn new(job: &'a Job) -> Self {
        let functions = FunctionNames::new(&job.context.bundle);
        Self { job, parts: BTreeMap::new(), whole: false, functions }
    }

    /// Whether loaded code may lie there.
    pub fn may_own(&self, address: u64) -> bool {
        let recipe = self.job.context.bundle.plan.owners.as_ref();
        self.job.offset_of(address).is_none() && recipe.is_some_and(|all| all.may_own(address))
    }

    /// Reads the lists, if naming any of these addresses needs them.
    pub async fn prepare(&mut self, addresses: Vec<u64>) {
        let job = self.job;
        let Some(recipe) = &job.context.bundle.plan.owners else { return };
        if !addresses.into_iter().any(|address| self.may_own(address)) {
            return;
        }
        let read = recipe.lists.iter().map(|list| members(job, list));
        let read = join_all(read.collect::<Vec<_>>()).await;
        self.whole = read.iter().all(Option::is_some);
        for (list, members) in recipe.lists.iter().zip(read) {
            for member in members.into_iter().flatten() {
                let owner = if member.label_withheld { "(name withheld)" } else { &member.label };
                for (index, name) in list.parts.iter().enumerate() {
                    let bounds = member.word(2 * index).zip(member.word(2 * index + 1));
                    if let Some((start, length @ 1..)) = bounds {
                        self.parts.insert(start, Part { list, owner: owner.into(), name, length });
                    }
                }
            }
        }
    }

    pub fn name(&self, address: u64) -> Named {
        let (name, owner) = if self.job.offset_of(address).is_some() {
            (self.job.symbol_at(address), Some(KERNEL.into()))
        } else if let Some((start, part)) = self.parts.range(..=address).next_back()
            && address - start < part.length
        {
            let owner = format!("{} {}", part.list.kind, part.owner);
            (Some(self.within(part, address - start)), Some(owner))
        } else {
            let has_lists = self.job.context.bundle.plan.owners.is_some();
            let is_sure = has_lists && (self.whole || !self.may_own(address));
            (None, is_sure.then(|| NOBODY.into()))
        };
        Named { address, name, owner }
    }

    fn within(&self, part: &Part, offset: u64) -> String {
        let Part { list, owner, name, .. } = part;
        let section = list.sections.as_ref().filter(|_| name.is_empty());
        let function = section.and_then(|all| self.functions.at(&format!("{all}{owner}"), offset));
        match function {
            Some((function, 0)) => format!("{owner}::{function}"),
            Some((function, offset)) => format!("{owner}::{function}+{offset:#x}"),
            None if name.is_empty() => format!("{owner}+{offset:#x}"),
            None => format!("{owner}[{name}]+{offset:#x}"),
        }
    }

    /// The first bytes at an address, if they are mapped and the firmware reveals them.
    pub async fn read(&self, address: u64) -> Option<Vec<u8>> {
        let steps = &self.job.context.bundle.plan.owners.as_ref()?.read;
        let run = self.job.context.run_given(steps, None, None, Some(address)).await;
        Some(run.complete().ok()?.items().first()?.value.clone())
    }
}

async fn members(job: &Job, list: &OwnerList) -> Option<Vec<Item>> {
    for _ in 0..READINGS {
        if let Ok(mut run) = job.context.run(&list.steps, None, None).await.complete() {
            return run.steps.pop().map(|last| Arc::unwrap_or_clone(last).items);
        }
    }
    None
}
