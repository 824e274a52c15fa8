//! Judges a set of pages, measuring again those that may have been caught in mid-change.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rimm_error::{Error, Result};

use crate::facts::NodeFacts;
use crate::node::{Entry, Module, Node};
use crate::page::{INT3, Inspection, Page, SuspectSite};
use crate::placed::Placed;
use crate::site::Claim;
use rimm_bundle::Registry;
use rimm_measure::confirm::{Confirmation, Limits, Observation, Verdict};

/// A page that keeps changing, or looks half patched, gets this many rounds and this much time.
const ROUNDS: u32 = 12;
const TIME_LIMIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct ValidatedPages {
    /// The last fully validated content of each page, by address, and what that relied on.
    current: HashMap<u64, (Page, Inspection)>,
    /// Each page that has passed in this boot, whatever it has held since.
    passed: HashMap<u64, Arc<Placed>>,
}

/// A page that did not pass. The suspect sites of its inspection are those that nothing allows.
pub struct FailedPage {
    pub page: Page,
    pub found: Result<Inspection>,
    /// Whether it passed in an earlier sweep.
    pub has_passed: bool,
}

/// A page that has no verdict yet.
struct PendingPage {
    last: FailedPage,
    /// Its keys are the page's digests.
    confirmation: Confirmation<Vec<u8>>,
    /// Whether it has held what no patching by the kernel explains, even half done.
    was_foreign: bool,
}

#[derive(Default)]
pub struct SweepResult {
    pub faults: Vec<FailedPage>,
    /// Why the registry of probes could not be read. It then excuses nothing.
    pub probes_unknown: Option<Error>,
    /// Pages that held something foreign, and passed when they were measured again.
    pub recovered: Vec<Page>,
    /// Pages that did not pass, of modules that are no longer listed where they were.
    pub moved: Vec<Page>,
    /// What was judged, as right or as wrong.
    pub pages: u64,
    pub bytes: u64,
}

impl ValidatedPages {
    fn get(&self, page: &Page, digest: &[u8]) -> Option<&Inspection> {
        let (known, inspection) = self.current.get(&page.span.start)?;
        let same = known.span == page.span && known.placed == page.placed;
        (same && inspection.digest == digest).then_some(inspection)
    }

    fn insert(&mut self, page: Page, inspection: Inspection) {
        self.passed.insert(page.span.start, page.placed.clone());
        self.current.insert(page.span.start, (page, inspection));
    }

    pub fn keep_only(&mut self, units: &[Arc<Placed>]) {
        self.passed.retain(|_, placed| units.contains(placed));
        self.current.retain(|_, (page, _)| units.contains(&page.placed));
    }

    /// Two pages that were validated with different forms of the site between them could be
    /// joined into a form that is neither.
    fn forget_mismatched_neighbours(&mut self) {
        let mut stale = Vec::new();
        for (page, inspection) in self.current.values() {
            let next = self.current.get(&page.span.end);
            if next.is_some_and(|(_, next)| next.edges[0] != inspection.edges[1]) {
                stale.extend([page.span.start, page.span.end]);
            }
        }
        stale.iter().for_each(|address| drop(self.current.remove(address)));
    }
}

impl FailedPage {
    fn observation(&self) -> Observation<Vec<u8>> {
        // Patching puts a breakpoint in first, and updates a registry before or after the code.
        let half_done = |suspect: &SuspectSite| {
            let listed =
                |claim: &Claim| matches!(claim, Claim::Registered { destination: None, .. });
            suspect.bytes.first() == Some(&INT3) || suspect.options.iter().flatten().any(listed)
        };
        match &self.found {
            Err(_) => Observation::Failed,
            Ok(found) if found.is_clean() => Observation::Clean,
            Ok(found) => {
                let key =
                    (!found.suspect_sites.iter().any(half_done)).then(|| found.digest.clone());
                Observation::Wrong { keys: Vec::from_iter(key), whole: true, raced: false }
            }
        }
    }

    fn is_foreign(&self) -> bool {
        let formless = |suspect: &SuspectSite| {
            suspect.options.is_empty() && suspect.bytes.first() != Some(&INT3)
        };
        (self.found.as_ref()).is_ok_and(|found| {
            found.differs_from.is_some() || found.suspect_sites.iter().any(formless)
        })
    }
}

/// Each page comes with its digest, if it could be read.
pub async fn sweep(
    node: &Node<'_>,
    known: &mut ValidatedPages,
    pages: Vec<(Page, Vec<u8>)>,
) -> SweepResult {
    let mut swept = SweepResult::default();
    let mut waiting = Vec::new();
    for (page, digest) in pages {
        match known.get(&page, &digest) {
            Some(found) if found.suspect_sites.is_empty() => swept.count(&page),
            None if page.is_plain(&digest) => {
                swept.count(&page);
                known.insert(page, Inspection { digest, ..Inspection::default() });
            }
            found => {
                let was_foreign = found.is_none() && !digest.is_empty() && !page.has_sites();
                let uninspected = || Error::unmeasured("the page has not been inspected", "");
                let has_passed = known.passed.get(&page.span.start) == Some(&page.placed);
                let last =
                    FailedPage { page, found: found.cloned().ok_or_else(uninspected), has_passed };
                waiting.push(PendingPage {
                    last,
                    confirmation: Confirmation::default(),
                    was_foreign,
                });
            }
        }
    }

    let limits = Limits { settle: Duration::ZERO, tries: ROUNDS, time: TIME_LIMIT };
    let (mut probes, mut probed, mut first_round) = (Vec::new(), false, true);
    while !waiting.is_empty() {
        let began = Instant::now();
        let inspected = waiting.iter().map(|one| inspect(node, &one.last, &probes, first_round));
        let inspected = join_all(inspected.collect::<Vec<_>>()).await;
        let facts = facts_for(node, &waiting, &inspected).await;
        let during = began..Instant::now();
        for (mut one, inspected) in std::mem::take(&mut waiting).into_iter().zip(inspected) {
            let start = one.last.page.span.start;
            known.current.remove(&start);
            one.last.found = inspected.as_ref().map_err(Error::clone).and_then(|found| {
                Ok(Inspection { suspect_sites: refuted(&facts, found)?, ..found.clone() })
            });
            one.was_foreign |= one.last.is_foreign();
            match (
                one.confirmation.observe(one.last.observation(), during.clone(), limits),
                inspected,
            ) {
                (Some(Verdict::Clean), Ok(found)) => {
                    swept.count(&one.last.page);
                    // A probe may lie anywhere, and is foreign only until the registry is read.
                    if one.was_foreign && !probed {
                        swept.recovered.push(one.last.page.clone());
                    }
                    known.insert(one.last.page, found);
                }
                _ if has_moved(&facts, &one.last.page) => swept.moved.push(one.last.page),
                (None, _) => waiting.push(one),
                (Some(_), _) => swept.fault(one.last),
            }
        }
        if !waiting.is_empty() {
            let read = node.registry(Registry::PROBES).await;
            swept.probes_unknown = read.as_ref().err().cloned();
            probes = read.unwrap_or_default();
            probed |= !probes.is_empty();
        }
        first_round = false;
    }
    known.forget_mismatched_neighbours();
    swept.faults.sort_by_key(|fault| fault.page.span.start);
    swept
}

impl SweepResult {
    fn count(&mut self, page: &Page) {
        self.pages += 1;
        self.bytes += page.length();
    }

    fn fault(&mut self, fault: FailedPage) {
        if fault.found.is_ok() {
            self.count(&fault.page);
        }
        self.faults.push(fault);
    }

    pub fn append(&mut self, other: Self) {
        self.faults.extend(other.faults);
        self.probes_unknown = self.probes_unknown.take().or(other.probes_unknown);
        self.recovered.extend(other.recovered);
        self.moved.extend(other.moved);
        self.pages += other.pages;
        self.bytes += other.bytes;
    }
}

/// In the first round, a page that is known needs only its claims to be settled again.
async fn inspect(
    node: &Node<'_>,
    last: &FailedPage,
    probes: &[Entry],
    first_round: bool,
) -> Result<Inspection> {
    match &last.found {
        Ok(found) if first_round => Ok(found.clone()),
        _ => last.page.inspect(node, probes).await,
    }
}

async fn facts_for(
    node: &Node<'_>,
    pending: &[PendingPage],
    inspected: &[Result<Inspection>],
) -> NodeFacts {
    let suspect_sites = inspected.iter().flatten().flat_map(|found| &found.suspect_sites);
    let claims =
        suspect_sites.flat_map(|suspect| suspect.options.iter().flatten().copied()).collect();
    let of_modules = pending.iter().any(|one| one.last.page.placed.module.is_some());
    NodeFacts::read(node, claims, of_modules).await
}

/// Whether the page is of a module that has gone, or whose parts or imports are now elsewhere.
fn has_moved(facts: &NodeFacts, page: &Page) -> bool {
    let is_this = |module: &Module| module.placed.as_ref() == Some(&page.placed);
    page.placed.module.is_some() && facts.modules.as_ref().is_ok_and(|all| !all.iter().any(is_this))
}

/// The suspect sites that nothing allows. One that cannot be settled matters only if all else is well.
fn refuted(facts: &NodeFacts, found: &Inspection) -> Result<Vec<SuspectSite>> {
    let (mut refuted, mut unknown) = (Vec::new(), None);
    for suspect in &found.suspect_sites {
        match facts.allow(&suspect.options) {
            Ok(true) => {}
            Ok(false) => refuted.push(suspect.clone()),
            Err(error) => {
                unknown =
                    Some(error.context(format!("the {} at {:#x}", suspect.kind, suspect.address)))
            }
        }
    }
    unknown.filter(|_| refuted.is_empty() && found.differs_from.is_none()).map_or(Ok(refuted), Err)
}
