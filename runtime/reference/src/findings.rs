//! Turns the pages that did not pass into findings.

use std::collections::HashSet;
use std::ops::Range;

use openssl::sha::sha256;

use crate::excerpt::Excerpts;
use crate::node::{Module, Node, PAGE};
use crate::page::{INT3, Page, SuspectSite};
use crate::sweep::SweepResult;
use crate::unknown_forms;
use rimm_measure::Outcome;
use rimm_measure::{Finding, Request};

/// More faulty pages than this have one cause, and get one finding and a few examples.
const FLOOD: usize = 256;
const EXAMPLES: usize = 8;
/// A page that differs is measured again in blocks of this size, to say where.
const BLOCK: u64 = 64;
/// So many findings in pages, and as many at sites, show the bytes that differ.
const WITH_BYTES: usize = 20;

/// Names for addresses in the kernel and in its modules.
pub struct AddressNames<'a> {
    pub node: &'a Node<'a>,
    pub modules: &'a [Module],
}

impl AddressNames<'_> {
    pub fn module(&self, address: u64) -> Option<&Module> {
        self.modules.iter().find(|module| module.code.contains(&address))
    }

    /// The function that holds `address`, and how far into it that is.
    pub fn function(&self, address: u64) -> Option<(String, u64)> {
        if let Some(offset) = self.node.job.offset_of(address) {
            let (start, name) = self.node.job.context.bundle.symbols.holding(offset)?;
            return Some((name, offset - start));
        }
        let module = self.module(address)?;
        let offset = address - module.code.start;
        let named = module.placed.as_ref().and_then(|placed| {
            let (start, name) = placed.object.functions_in(&(offset..offset + 1)).next()?;
            Some((format!("{}::{name}", module.name), offset - start))
        });
        named.or_else(|| Some((module.name.clone(), offset)))
    }

    pub fn describe(&self, address: u64) -> String {
        match self.function(address) {
            Some((name, 0)) => name,
            Some((name, offset)) => format!("{name}+{offset:#x}"),
            None => format!("{address:#x}"),
        }
    }

    fn functions(&self, page: &Page, addresses: &Range<u64>) -> Vec<String> {
        let offsets = page.placed.offsets(addresses);
        let Some(module) = &page.placed.module else {
            let symbols = &self.node.job.context.bundle.symbols;
            return symbols.overlapping(offsets.start, offsets.end - offsets.start);
        };
        let functions = page.placed.object.functions_in(&offsets);
        functions.map(|(_, name)| format!("{module}::{name}")).collect()
    }

    /// A finding with the functions of the page, those at `changed` first.
    fn finding(&self, page: &Page, address: u64, changed: &Range<u64>, message: String) -> Finding {
        let mut symbols = [changed, &page.span].map(|at| self.functions(page, at)).concat();
        let mut seen = HashSet::new();
        symbols.retain(|name| seen.insert(name.clone()));
        let label = page.placed.module.clone();
        Finding { symbols, label, ..self.node.job.finding_at(address, 1, message) }
    }

    fn at_site(&self, page: &Page, suspect: &SuspectSite) -> Finding {
        let (kind, place) = (&suspect.kind, self.describe(suspect.address));
        let fault = match suspect.operand {
            _ if suspect.bytes.first() == Some(&INT3) => "stays half patched".into(),
            Some(operand) => format!("leads to {}, which nothing allows", self.describe(operand)),
            None => "holds none of its legal forms".into(),
        };
        let message =
            format!("the {kind} at {place}, in page {:#x}, {fault}", suspect.address & !(PAGE - 1));
        let bytes = suspect.address..suspect.address.saturating_add(suspect.bytes.len() as u64);
        Finding {
            site: Some(kind.clone()),
            found: Some(hex::encode(&suspect.bytes)),
            ..self.finding(page, suspect.address, &bytes, message)
        }
    }

    async fn in_page(&self, fault: Excerpts<'_>, expected: &[u8], with_bytes: bool) -> Finding {
        let (page, digest) = (fault.page, &fault.inspection.digest);
        let request =
            Request { granule: BLOCK, split: true, ..self.node.request(page.span.clone()) };
        let blocks = self.node.job.context.measure(request).await.items;
        let differing = blocks.iter().filter(|block| {
            let start = block.key.wrapping_sub(page.span.start) as usize;
            let bytes = expected.get(start..).and_then(|rest| rest.get(..block.length as usize));
            bytes.is_some_and(|bytes| sha256(bytes)[..] != block.value)
        });
        let differing = Vec::from_iter(differing.map(|block| block.key..block.key + block.length));
        let changed = (differing.iter().cloned())
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
            .unwrap_or(page.span.clone());
        let message = format!(
            "page {:#x} differs from the {}, within {} bytes from {}",
            page.span.start & !(PAGE - 1),
            if page.placed.module.is_some() { "module's file" } else { "image" },
            changed.end - changed.start,
            self.describe(changed.start),
        );
        let found = Some(hex::encode(digest));
        let explanation = if with_bytes { fault.in_blocks(differing).await } else { None };
        let first = explanation.as_ref().and_then(|known| known.excerpts.first());
        let exact = first.and_then(|one| Some(one.address + one.first_change()? as u64));
        let changed = exact.unwrap_or(changed.start).clamp(changed.start, changed.end)..changed.end;
        Finding { found, explanation, ..self.finding(page, page.span.start, &changed, message) }
    }

    pub async fn report(&self, mut swept: SweepResult, outcome: &mut Outcome) {
        outcome.errors.extend(unknown_forms::set_aside(self.node, &mut swept.faults).await);
        (outcome.records, outcome.tally.elements) = (swept.pages, swept.pages);
        outcome.tally.bytes.measured = swept.bytes;
        outcome.transient.extend(swept.recovered.iter().map(|page| {
            let message =
                format!("page {:#x} differed for a moment", page.span.start & !(PAGE - 1));
            self.finding(page, page.span.start, &page.span, message)
        }));
        let mut faults = Vec::new();
        for fault in &swept.faults {
            match &fault.found {
                Ok(found) => faults.push((&fault.page, found)),
                Err(error) => outcome.errors.push(error.cause.clone()),
            }
        }
        if let Some(reason) = swept.probes_unknown.as_ref().filter(|_| !faults.is_empty()) {
            outcome.errors.push(format!("whether a probe explains this is unknown: {reason}"));
        }
        if faults.len() > FLOOD {
            let message = format!(
                "{} of {} pages differ, of which the first follow: either this is another build, \
                 or it patches itself in a way that the compiler does not know, or it was rewritten",
                faults.len(),
                swept.pages
            );
            let severity = self.node.job.check().severity;
            outcome.findings.push(Finding { message, severity, ..Finding::default() });
            faults.truncate(EXAMPLES);
        }
        // A site that crosses the edge of a page is a fault of both.
        let mut reported = HashSet::new();
        let mut in_pages = Vec::new();
        let mut at_sites = 0;
        for (page, found) in faults {
            let fault = Excerpts { node: self.node, page, inspection: found };
            let fresh =
                found.suspect_sites.iter().filter(|suspect| reported.insert(suspect.address));
            for suspect in fresh.take(EXAMPLES).collect::<Vec<_>>() {
                at_sites += 1;
                let explanation =
                    if at_sites <= WITH_BYTES { fault.at_site(suspect).await } else { None };
                outcome.findings.push(Finding { explanation, ..self.at_site(page, suspect) });
            }
            if let Some(bytes) = &found.differs_from {
                in_pages.push(self.in_page(fault, bytes, in_pages.len() < WITH_BYTES));
            }
        }
        outcome.findings.extend(futures_util::future::join_all(in_pages).await);
    }
}
