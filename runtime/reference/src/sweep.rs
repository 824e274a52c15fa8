//! Judges a set of pages, measuring again those that may have been caught in mid-change.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use rimm_error::{Error, Result};

use crate::facts::NodeFacts;
use crate::node::{Entry, Module, Node};
use crate::page::{INT3, Inspection, Page, SuspectSite};
use crate::site::Claim;
use crate::validated::{Known, ValidatedPages};
use rimm_bundle::Registry;
use rimm_measure::confirm::{Confirmation, Limits, Observation, Verdict};

/// A page that keeps changing, or looks half patched, gets this many rounds and this much time.
const ROUNDS: u32 = 12;
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// So many inspections keep a Bin full.
const AT_ONCE: usize = 96;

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

impl PendingPage {
    fn new(
        known: &ValidatedPages,
        page: Page,
        found: Result<Inspection>,
        was_foreign: bool,
    ) -> Self {
        let last = FailedPage { has_passed: known.has_passed(&page), page, found };
        Self { last, confirmation: Confirmation::default(), was_foreign }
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

/// Settles the pages that pass at first sight, and gives the others. Only a few are inspected at a
/// time, as an inspection holds far more memory than its result.
async fn first_look(
    node: &Node<'_>,
    known: &mut ValidatedPages,
    mut pages: impl Iterator<Item = (Page, Vec<u8>)>,
    swept: &mut SweepResult,
) -> Vec<PendingPage> {
    let (mut waiting, mut inspections) = (Vec::new(), FuturesUnordered::new());
    loop {
        while inspections.len() < AT_ONCE
            && let Some((page, digest)) = pages.next()
        {
            match known.get(&page, &digest) {
                Known::Valid => swept.count(&page),
                Known::Relying(found) => {
                    waiting.push(PendingPage::new(known, page, Ok(found.clone()), false));
                }
                Known::Nothing if page.is_plain(&digest) => {
                    swept.count(&page);
                    known.insert(&page, Inspection { digest, ..Inspection::default() });
                }
                Known::Nothing => {
                    let was_foreign = !digest.is_empty() && !page.has_sites();
                    inspections
                        .push(async move { (page.inspect(node, &[]).await, page, was_foreign) });
                }
            }
        }
        match inspections.next().await {
            Some((Ok(found), page, false)) if found.is_clean() => {
                swept.count(&page);
                known.insert(&page, found);
            }
            Some((found, page, was_foreign)) => {
                waiting.push(PendingPage::new(known, page, found, was_foreign));
            }
            None => return waiting,
        }
    }
}

/// Each page comes with its digest, if it could be read.
pub async fn sweep(
    node: &Node<'_>,
    known: &mut ValidatedPages,
    pages: impl Iterator<Item = (Page, Vec<u8>)>,
) -> SweepResult {
    let mut swept = SweepResult::default();
    let mut waiting = first_look(node, known, pages, &mut swept).await;
    let patience = node.job.context.patience;
    let limits = Limits { settle: Duration::ZERO, tries: ROUNDS, time: TIME_LIMIT, patience };
    // Patching waits for every CPU, and one may have interrupts off for seconds.
    let half_patched = Limits { time: TIME_LIMIT.max(patience / 4), ..limits };
    let (mut probes, mut probed, mut first_round) = (Vec::new(), false, true);
    while !waiting.is_empty() {
        let began = Instant::now();
        let inspected = waiting.iter().map(|one| inspect(node, &one.last, &probes, first_round));
        let inspected = join_all(inspected.collect::<Vec<_>>()).await;
        let facts = facts_for(node, &waiting, &inspected).await;
        let during = began..Instant::now();
        for (mut one, inspected) in std::mem::take(&mut waiting).into_iter().zip(inspected) {
            known.forget(&one.last.page);
            one.last.found = inspected.as_ref().map_err(Error::clone).and_then(|found| {
                Ok(Inspection { suspect_sites: refuted(&facts, found)?, ..found.clone() })
            });
            one.was_foreign |= one.last.is_foreign();
            let limits = if one.was_foreign { limits } else { half_patched };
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
                    known.insert(&one.last.page, found);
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
    known.end_sweep();
    swept.faults.sort_by_key(|fault| fault.page.span.start);
    swept
}

impl SweepResult {
    pub fn count(&mut self, page: &Page) {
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

/// In the first round, a page that has been inspected needs only its claims to be settled.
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
