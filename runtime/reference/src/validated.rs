//! The pages that have passed on one node. A daemon keeps this for every node, so it is small.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use openssl::sha::sha256;
use rimm_measure::Mark;

use crate::node::PAGE;
use crate::page::{Inspection, Page};
use crate::placed::Placed;

#[derive(Default)]
pub struct ValidatedPages {
    /// By the base of the kernel or the module.
    units: HashMap<u64, Unit>,
}

struct Unit {
    placed: Arc<Placed>,
    /// Each page that has passed in this boot, in order, whatever it has held since.
    passed: Vec<Passed>,
    /// Digests of the sites that cross a page's start and its end, for each page that has one.
    edges: BTreeMap<u32, [u64; 2]>,
    /// What was found in each page that passed only because of something outside it.
    relying: BTreeMap<u32, Inspection>,
}

struct Passed {
    /// From the unit's base.
    offset: u32,
    /// That of its last fully validated content, or [`Mark::NONE`] if it has held something else.
    /// A digest is of one length alone, so the length is not kept.
    mark: Mark,
}

/// What is known of a page with a certain digest.
pub enum Known<'a> {
    Valid,
    /// It is valid for as long as its suspect sites are allowed.
    Relying(&'a Inspection),
    Nothing,
}

impl Unit {
    fn find(&self, offset: u32) -> Result<usize, usize> {
        self.passed.binary_search_by_key(&offset, |passed| passed.offset)
    }

    fn forget(&mut self, offset: u32) {
        if let Ok(index) = self.find(offset) {
            self.passed[index].mark = Mark::NONE;
        }
        self.edges.remove(&offset);
        self.relying.remove(&offset);
    }

    /// Two pages that were validated with different forms of the site between them could be
    /// joined into a form that is neither.
    fn forget_mismatched_neighbours(&mut self) {
        let edge = |page: &Passed, end: usize| self.edges.get(&page.offset).map_or(0, |x| x[end]);
        let number = |page: &Passed| self.placed.base().wrapping_add(page.offset.into()) / PAGE;
        let mismatched = self.passed.windows(2).filter(|pair| {
            pair.iter().all(|page| page.mark != Mark::NONE)
                && number(&pair[1]) == number(&pair[0]) + 1
                && edge(&pair[0], 1) != edge(&pair[1], 0)
        });
        let stale: Vec<_> = mismatched.flatten().map(|page| page.offset).collect();
        stale.into_iter().for_each(|offset| self.forget(offset));
    }
}

impl ValidatedPages {
    pub fn get(&self, page: &Page, digest: &[u8]) -> Known<'_> {
        let is_it = |(_, passed): &(_, &Passed)| {
            passed.mark != Mark::NONE && Some(passed.mark) == Mark::of(digest)
        };
        match self.passed(page).filter(is_it) {
            Some((unit, passed)) => {
                unit.relying.get(&passed.offset).map_or(Known::Valid, Known::Relying)
            }
            None => Known::Nothing,
        }
    }

    pub fn has_passed(&self, page: &Page) -> bool {
        self.passed(page).is_some()
    }

    pub fn insert(&mut self, page: &Page, found: Inspection) {
        let Some(offset) = offset_of(page) else { return };
        let fresh = || {
            let (passed, edges, relying) = Default::default();
            Unit { placed: page.placed.clone(), passed, edges, relying }
        };
        let unit = self.units.entry(page.placed.base()).or_insert_with(fresh);
        if unit.placed != page.placed {
            *unit = fresh();
        }
        unit.forget(offset);
        let passed = Passed { offset, mark: Mark::of(&found.digest).unwrap_or(Mark::NONE) };
        match unit.find(offset) {
            Ok(index) => unit.passed[index] = passed,
            Err(index) => unit.passed.insert(index, passed),
        }
        if found.edges.iter().any(|bytes| !bytes.is_empty()) {
            unit.edges.insert(offset, found.edges.each_ref().map(|bytes| edge_digest(bytes)));
        }
        if !found.suspect_sites.is_empty() {
            unit.relying.insert(offset, found);
        }
    }

    /// Forgets the page's content, but not that it has passed.
    pub fn forget(&mut self, page: &Page) {
        if let Some((unit, offset)) = self.units.get_mut(&page.placed.base()).zip(offset_of(page)) {
            unit.forget(offset);
        }
    }

    pub fn keep_only(&mut self, units: &[Arc<Placed>]) {
        let listed: HashMap<_, _> = units.iter().map(|placed| (placed.base(), placed)).collect();
        self.units.retain(|base, unit| listed.get(base).is_some_and(|now| **now == unit.placed));
    }

    pub fn end_sweep(&mut self) {
        for unit in self.units.values_mut() {
            unit.forget_mismatched_neighbours();
            unit.passed.shrink_to_fit();
        }
    }

    fn passed(&self, page: &Page) -> Option<(&Unit, &Passed)> {
        let unit = self.units.get(&page.placed.base()).filter(|unit| unit.placed == page.placed)?;
        Some((unit, &unit.passed[unit.find(offset_of(page)?).ok()?]))
    }
}

fn offset_of(page: &Page) -> Option<u32> {
    page.placed.offsets(&page.span).start.try_into().ok()
}

/// It is 0 only for no bytes.
fn edge_digest(bytes: &[u8]) -> u64 {
    if bytes.is_empty() { 0 } else { u64::from_le_bytes(sha256(bytes).as_chunks().0[0]) | 1 }
}
