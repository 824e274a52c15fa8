//! Judges a set of pages, measuring again those that may have been caught in mid-change.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::facts::Facts;
use super::forms::Claim;
use super::members::Registry;
use super::node::{Entry, Node};
use super::page::{Doubt, INT3, Inspection, Page};
use super::placed::Placed;

/// A fault counts once the page has shown the same content this many times in a row.
const SIGHTINGS: u32 = 3;
/// A page that keeps changing, or looks half patched, gets this many rounds and this much time.
const ROUNDS: u32 = 12;
pub const PATIENCE: Duration = Duration::from_secs(3);

/// The last fully validated content of each page, by address, and what that relied on.
#[derive(Default)]
pub struct Validated(HashMap<u64, (Page, Inspection)>);

/// A page that did not pass. The doubts of its inspection are those that nothing allows.
pub struct Fault {
    pub page: Page,
    pub found: Result<Inspection, String>,
    sightings: u32,
}

#[derive(Default)]
pub struct Swept {
    pub faults: Vec<Fault>,
    /// Why the registry of probes could not be read. It then excuses nothing.
    pub probes_unknown: Option<String>,
    pub pages: u64,
    pub bytes: u64,
}

impl Validated {
    fn get(&self, page: &Page, digest: &[u8]) -> Option<&Inspection> {
        let (known, inspection) = self.0.get(&page.span.start)?;
        let same = known.span == page.span && known.placed == page.placed;
        (same && inspection.digest == digest).then_some(inspection)
    }

    pub fn keep_only(&mut self, units: &[Arc<Placed>]) {
        self.0.retain(|_, (page, _)| units.contains(&page.placed));
    }

    /// Two pages that were validated with different forms of the site between them could be
    /// joined into a form that is neither.
    fn forget_mismatched_neighbours(&mut self) {
        let mut stale = Vec::new();
        for (page, inspection) in self.0.values() {
            let next = self.0.get(&page.span.end);
            if next.is_some_and(|(_, next)| next.edges[0] != inspection.edges[1]) {
                stale.extend([page.span.start, page.span.end]);
            }
        }
        stale.iter().for_each(|address| drop(self.0.remove(address)));
    }
}

impl Fault {
    /// Patching puts a breakpoint in first, and updates a registry before or after the code.
    fn may_be_half_done(&self) -> bool {
        let half_done = |doubt: &Doubt| {
            let listed =
                |claim: &Claim| matches!(claim, Claim::Registered { destination: None, .. });
            doubt.bytes.first() == Some(&INT3) || doubt.options.iter().flatten().any(listed)
        };
        self.found.as_ref().is_ok_and(|found| found.doubts.iter().any(half_done))
    }

    fn digest(&self) -> Option<&[u8]> {
        self.found.as_ref().ok().map(|found| &found.digest[..])
    }
}

/// Each page comes with its digest, if it could be read.
pub async fn sweep(node: &Node<'_>, known: &mut Validated, pages: Vec<(Page, Vec<u8>)>) -> Swept {
    let mut swept = Swept::default();
    let mut waiting = Vec::new();
    for (page, digest) in pages {
        match known.get(&page, &digest) {
            Some(found) if found.doubts.is_empty() => swept.count(&page),
            None if page.is_plain(&digest) => {
                swept.count(&page);
                known.0.insert(
                    page.span.start,
                    (page, Inspection { digest, ..Inspection::default() }),
                );
            }
            found => {
                let found = found.cloned().ok_or_else(String::new);
                waiting.push(Fault { page, found, sightings: 0 })
            }
        }
    }

    let (mut probes, mut since) = (Vec::new(), None);
    for round in 1.. {
        if waiting.is_empty() {
            break;
        }
        let measured = waiting.into_iter().map(|fault| measure(node, fault, &probes, round == 1));
        let measured = join_all(measured.collect::<Vec<_>>()).await;
        let faults = settle(node, known, measured, &mut swept).await;
        let expired =
            round >= ROUNDS && since.get_or_insert_with(Instant::now).elapsed() > PATIENCE;
        let lasting = |fault: &Fault| match fault.found {
            Ok(_) => fault.sightings >= SIGHTINGS && !fault.may_be_half_done(),
            Err(_) => fault.sightings >= ROUNDS,
        };
        let done: Vec<_>;
        (done, waiting) = faults.into_iter().partition(|fault| expired || lasting(fault));
        done.iter().filter(|fault| fault.found.is_ok()).for_each(|fault| swept.count(&fault.page));
        swept.faults.extend(done);
        if !waiting.is_empty() {
            let read = node.registry(Registry::PROBES).await;
            swept.probes_unknown = read.as_ref().err().cloned();
            probes = read.unwrap_or_default();
        }
    }
    known.forget_mismatched_neighbours();
    swept.faults.sort_by_key(|fault| fault.page.span.start);
    swept
}

impl Swept {
    fn count(&mut self, page: &Page) {
        self.pages += 1;
        self.bytes += page.span.end - page.span.start;
    }
}

/// In the first round, a page that is known needs only its claims to be settled again.
async fn measure(node: &Node<'_>, last: Fault, probes: &[Entry], first_round: bool) -> Fault {
    if first_round && last.found.is_ok() {
        return last;
    }
    let found = last.page.inspect(node, probes).await;
    let mut fault = Fault { page: last.page.clone(), found, sightings: 1 };
    if fault.digest() == last.digest() {
        fault.sightings += last.sightings;
    }
    fault
}

/// Remembers the pages that pass, drops those of modules that have gone, and returns the rest.
async fn settle(
    node: &Node<'_>,
    known: &mut Validated,
    measured: Vec<Fault>,
    swept: &mut Swept,
) -> Vec<Fault> {
    let doubts = measured.iter().flat_map(|fault| &fault.found).flat_map(|found| &found.doubts);
    let claims = doubts.flat_map(|doubt| doubt.options.iter().flatten().copied()).collect();
    let of_modules = measured.iter().any(|fault| fault.page.placed.module.is_some());
    let facts = Facts::read(node, claims, of_modules).await;

    let mut faults = Vec::new();
    for Fault { page, found, sightings } in measured {
        let found = match found.and_then(|found| Ok((refuted(&facts, &found)?, found))) {
            Ok((refuted, found)) if refuted.is_empty() && found.differs_from.is_none() => {
                swept.count(&page);
                known.0.insert(page.span.start, (page, found));
                continue;
            }
            result => result.map(|(doubts, found)| Inspection { doubts, ..found }),
        };
        known.0.remove(&page.span.start);
        let is_this = |placed: &Option<_>| placed.as_ref() == Some(&page.placed);
        let unlisted =
            facts.modules.as_ref().is_ok_and(|all| !all.iter().any(|m| is_this(&m.placed)));
        if !(unlisted && page.placed.module.is_some()) {
            faults.push(Fault { page, found, sightings });
        }
    }
    faults
}

/// The doubts that nothing allows. One that cannot be settled matters only if all else is well.
fn refuted(facts: &Facts, found: &Inspection) -> Result<Vec<Doubt>, String> {
    let (mut refuted, mut unknown) = (Vec::new(), None);
    for doubt in &found.doubts {
        match facts.allow(&doubt.options) {
            Ok(true) => {}
            Ok(false) => refuted.push(doubt.clone()),
            Err(reason) => {
                unknown = Some(format!("the {} at {:#x}: {reason}", doubt.kind, doubt.address))
            }
        }
    }
    unknown.filter(|_| refuted.is_empty() && found.differs_from.is_none()).map_or(Ok(refuted), Err)
}
