//! Reads the bytes around a change, so that a finding can show them beside the Reference's.
//!
//! They leave SMM as the bytes of patch sites do, and so only where the firmware reveals those.

use std::ops::Range;

use futures_util::future::join_all;
use rimm_measure::{Excerpt, Explanation};

use crate::node::Node;
use crate::page::{Inspection, Page, SuspectSite};
use crate::site::MeasuredSite;

/// A decoder that starts inside an instruction finds its step well within this many bytes.
const LEAD: u64 = 96;
const TRAIL: u64 = 24;
/// Of a longer change, only the start is shown.
const LONGEST: u64 = 128;
const EXCERPTS_OF_A_PAGE: usize = 4;
const WORD: u64 = 8;

/// A page that did not pass.
pub struct Excerpts<'a> {
    pub node: &'a Node<'a>,
    pub page: &'a Page,
    pub inspection: &'a Inspection,
}

impl Excerpts<'_> {
    pub async fn at_site(&self, suspect: &SuspectSite) -> Option<Explanation> {
        let end = suspect.address.saturating_add(suspect.bytes.len() as u64);
        explanation(Vec::from_iter(self.around(suspect.address..end).await))
    }

    /// `blocks` are the parts of the page that differ.
    pub async fn in_blocks(&self, mut blocks: Vec<Range<u64>>) -> Option<Explanation> {
        blocks.sort_by_key(|block| block.start);
        blocks.dedup_by(|next, run| (next.start == run.end).then(|| run.end = next.end).is_some());
        let excerpts = blocks.iter().take(EXCERPTS_OF_A_PAGE).map(|run| async move {
            let expected = self.inspection.differs_from.as_ref()?;
            let expected = expected.get(run.start.checked_sub(self.page.span.start)? as usize..)?;
            let found =
                self.read(&(run.start..run.end.min(run.start.saturating_add(LONGEST)))).await?;
            let pairs = run.clone().zip(found.iter().zip(expected));
            let mut changed = pairs.filter_map(|(at, (a, b))| (a != b).then_some(at));
            let first = changed.next()?;
            self.around(first..changed.last().unwrap_or(first) + 1).await
        });
        explanation(join_all(excerpts.collect::<Vec<_>>()).await.into_iter().flatten().collect())
    }

    async fn around(&self, changed: Range<u64>) -> Option<Excerpt> {
        let (placed, span) = (&self.page.placed, &self.page.span);
        let function = self.function_start(changed.start);
        let start = match function {
            Some(start) => start.max(changed.start.saturating_sub(LEAD)),
            None => (changed.start & !(WORD - 1)).saturating_sub(WORD).max(span.start),
        };
        let end = changed.end.min(changed.start.saturating_add(LONGEST));
        let last = placed.base().saturating_add(placed.object.content.len() as u64);
        let mut window = start..(end.saturating_add(TRAIL) & !(WORD - 1)).min(last).max(end);
        let found = match self.read(&window).await {
            Some(found) => found,
            // The pages on either side need not be mapped.
            None => {
                window = window.start.max(span.start)..window.end.min(span.end);
                self.read(&window).await?
            }
        };
        let expected = self.expected(&window, &found);
        Some(Excerpt { address: window.start, code: function.is_some(), expected, found })
    }

    async fn read(&self, window: &Range<u64>) -> Option<Vec<u8>> {
        let length = u8::try_from(window.end.checked_sub(window.start)?).ok()?;
        self.node.bytes(window.start, length).await.ok()?
    }

    /// None if `address` lies in data.
    fn function_start(&self, address: u64) -> Option<u64> {
        let placed = &self.page.placed;
        let offset = address.wrapping_sub(placed.base());
        let start = match placed.module {
            Some(_) => placed.object.functions_in(&(offset..offset + 1)).next()?.0,
            None => self.node.job.context.bundle.symbols.holding(offset)?.0,
        };
        placed.object.is_function(start, false).then(|| placed.base().wrapping_add(start))
    }

    /// The Reference's bytes, in which a site that passed holds what was found in it.
    fn expected(&self, window: &Range<u64>, found: &[u8]) -> Vec<u8> {
        let placed = &*self.page.placed;
        let mut bytes = placed.expected(window);
        let mut put = |start: u64, part: &[u8]| {
            let inside = (start..=u64::MAX).zip(part).filter(|(at, _)| window.contains(at));
            inside.for_each(|(at, byte)| bytes[(at - window.start) as usize] = *byte);
        };
        if let Some(page) = &self.inspection.differs_from {
            put(self.page.span.start, page);
        }
        for site in placed.object.sites_in(&placed.offsets(window)) {
            let address = placed.base().wrapping_add(site.at.into());
            let extent = address..address.saturating_add(placed.object.shape(site).length as u64);
            let mut suspects = self.inspection.suspect_sites.iter();
            if let Some(suspect) = suspects.find(|suspect| suspect.address == address) {
                let bytes = &Vec::from_iter(suspect.bytes.iter().copied().map(Some));
                let seen = MeasuredSite { kernel: &self.node.kernel, placed, site, bytes };
                put(address, &seen.nearest_form().unwrap_or_else(|| placed.expected(&extent)));
            } else {
                let start = address.max(window.start);
                let rest = &found[(start - window.start) as usize..];
                put(start, &rest[..rest.len().min((extent.end - start) as usize)]);
            }
        }
        bytes
    }
}

fn explanation(excerpts: Vec<Excerpt>) -> Option<Explanation> {
    (!excerpts.is_empty()).then(|| Explanation { excerpts, ..Explanation::default() })
}
