//! Validates one page: every site holds one of its forms, and the rest is the Reference's.
//!
//! The Inspector returns the page's digest and the bytes of its sites, taken from one copy. The
//! Reference with those bytes put in must give that digest, so no byte goes unchecked.

use std::ops::Range;
use std::sync::Arc;

use openssl::sha::sha256;
use rimm_error::{Error, Result};
use rimm_measure::{Mark, Measured, Request};
use rimm_wire::RecordKind;

use crate::node::{Entry, Node};
use crate::object::Site;
use crate::placed::Placed;
use crate::site::{Claim, MeasuredSite, Options};
use rimm_bundle::Registry;

pub const INT3: u8 = 0xcc;
pub const CALL: u8 = 0xe8;
pub const JUMP: u8 = 0xe9;
const JUMP_LENGTH: u64 = 5;

#[derive(Clone)]
pub struct Page {
    pub placed: Arc<Placed>,
    /// Less than a page at either end of a Check's range.
    pub span: Range<u64>,
}

/// A site whose bytes are legal only if one of `options` holds.
#[derive(Clone)]
pub struct SuspectSite {
    pub address: u64,
    pub kind: String,
    pub bytes: Vec<u8>,
    pub operand: Option<u64>,
    pub options: Options,
}

#[derive(Clone, Default)]
pub struct Inspection {
    pub digest: Vec<u8>,
    pub suspect_sites: Vec<SuspectSite>,
    /// What the page should hold, given its sites, if it holds something else.
    pub differs_from: Option<Vec<u8>>,
    /// The bytes of the sites that cross its start and its end.
    pub edges: [Vec<u8>; 2],
}

/// A page's bytes and a few beyond: the Reference's, and in `runs` the node's.
#[derive(Clone)]
struct Window {
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    fn index(&self, addresses: &Range<u64>) -> Range<usize> {
        (addresses.start - self.start) as usize..(addresses.end - self.start) as usize
    }

    fn get(&self, addresses: &Range<u64>) -> &[u8] {
        &self.bytes[self.index(addresses)]
    }

    /// Puts in the bytes that the node has in `runs`, and gives the digest that came with them.
    fn fill(&mut self, runs: &[Range<u64>], measured: Measured) -> Result<Option<Vec<u8>>> {
        if let Some(gap) = measured.gaps.first() {
            return Err(gap.error());
        }
        let of_kind = |kind| measured.items.iter().filter(move |item| item.kind == kind);
        let returned =
            Vec::from_iter(of_kind(RecordKind::Value).map(|item| &item.value[..])).concat();
        let mut rest = &returned[..];
        for run in runs {
            let (place, withheld) = (self.index(run), "the firmware withheld patch-site bytes");
            let bytes =
                rest.split_off(..place.len()).ok_or_else(|| Error::unmeasured(withheld, ""))?;
            self.bytes[place].copy_from_slice(bytes);
        }
        Ok(of_kind(RecordKind::Digests).next().map(|item| item.value.clone()))
    }
}

/// Where a page may differ from the Reference.
struct Places<'a> {
    sites: &'a [Site],
    /// One for each site.
    extents: Vec<Range<u64>>,
    /// Each with its destination.
    probes: Vec<(Range<u64>, u64)>,
    /// All of those, merged.
    runs: Vec<Range<u64>>,
    /// The page and its runs.
    reach: Range<u64>,
}

impl Page {
    pub fn length(&self) -> u64 {
        self.span.end - self.span.start
    }

    /// Whether `digest` is that of the Reference, on a page where that is all there is to check.
    pub fn is_plain(&self, digest: &[u8]) -> bool {
        !self.has_sites()
            && Mark::of(&sha256(&self.placed.expected(&self.span))) == Mark::of(digest)
    }

    pub fn has_sites(&self) -> bool {
        !self.placed.object.sites_in(&self.placed.offsets(&self.span)).is_empty()
    }

    /// `probes` is the node's registry of them, if it has just been read.
    pub async fn inspect(&self, node: &Node<'_>, probes: &[Entry]) -> Result<Inspection> {
        let request = {
            let Places { reach, runs, .. } = self.places(probes);
            Request { data: table(reach.start, &self.span, &runs), ..node.request(reach) }
        };
        let measured = node.job.context.measure(request).await;
        // Worked out twice, as it is large and many inspections wait at once.
        let places = self.places(probes);
        let reference = self.reference(&places);
        let mut live = reference.clone();
        let digest = live.fill(&places.runs, measured)?;
        let digest = digest.ok_or_else(|| Error::unmeasured("the Inspector gave no digest", ""))?;
        let content = live.get(&self.span);
        let differs_from = (sha256(content)[..] != digest).then(|| content.to_vec());
        Ok(Inspection { digest, differs_from, ..self.examine(node, &places, &reference, &live) })
    }

    /// For a span of a few pages: reads only the sites, and gives what an inspection of each page
    /// would find if all its other bytes were the Reference's. It says nothing of whether they are.
    pub async fn predict(self, node: &Node<'_>) -> Result<Vec<(Page, Inspection)>> {
        let measured = match self.request_for_sites(node) {
            Some(request) => node.job.context.measure(request).await,
            None => Measured::default(),
        };
        // Worked out twice, as it is large and many predictions wait at once.
        let places = self.places(&[]);
        let mut all = self.reference(&places);
        all.fill(&places.runs, measured)?;
        let digests = node.job.context.tags.expect(self.span.start, all.get(&self.span));
        let predicted = |(span, digest): (_, [u8; 32])| {
            let page = Page { placed: self.placed.clone(), span };
            let places = page.places(&[]);
            let mut found = Inspection::default();
            if !places.sites.is_empty() {
                let live =
                    Window { start: places.reach.start, bytes: all.get(&places.reach).to_vec() };
                found = page.examine(node, &places, &live, &live);
            }
            (page, Inspection { digest: digest.into(), ..found })
        };
        Ok(node.request(self.span.clone()).granules().zip(digests).map(predicted).collect())
    }

    fn request_for_sites(&self, node: &Node) -> Option<Request> {
        let runs = self.places(&[]).runs;
        let Range { start, end } = hull(runs.iter());
        let data = table(start, &(start..start), &runs);
        (start < end).then(|| Request { data, ..node.request(start..end) })
    }

    fn reference(&self, places: &Places) -> Window {
        Window { start: places.reach.start, bytes: self.placed.expected(&places.reach) }
    }

    fn places(&self, probes: &[Entry]) -> Places<'_> {
        let (placed, span) = (&*self.placed, &self.span);
        let sites = placed.object.sites_in(&placed.offsets(span));
        let address = |offset| placed.base().saturating_add(offset);
        let extents = sites.iter().map(|site| placed.object.extent(site));
        let extents: Vec<_> = extents.map(|at| address(at.start)..address(at.end)).collect();
        let reach = hull(extents.iter().chain([span]));
        let probes: Vec<_> = (probes.iter())
            .map(|probe| (probe.site..probe.site.saturating_add(JUMP_LENGTH), probe.destination))
            .filter(|(at, _)| at.start < reach.end && reach.start < at.end)
            .filter(|(at, _)| at.start >= placed.base())
            .collect();
        let runs = merged(extents.iter().chain(probes.iter().map(|(at, _)| at)));

        let reach = hull(runs.iter().chain([span]));
        Places { sites, extents, probes, runs, reach }
    }

    /// Finds the suspect sites and the edges. `reference` matters only under probes.
    fn examine(
        &self,
        node: &Node<'_>,
        places: &Places,
        reference: &Window,
        live: &Window,
    ) -> Inspection {
        let (placed, span) = (&*self.placed, &self.span);
        let Places { sites, extents, probes, runs, .. } = places;
        let mut found = Inspection::default();
        let mut visible: Vec<_> = live.bytes.iter().copied().map(Some).collect();
        for (at, destination) in probes {
            let jumps =
                live.get(at)[0] == JUMP && branch(at.start, live.get(at)) == Some(*destination);
            if jumps || live.get(at)[0] == INT3 {
                visible[live.index(at)][..if jumps { 5 } else { 1 }].fill(None);
                let (registry, destination) = (Registry::PROBES, jumps.then_some(*destination));
                let claim = Claim::Registered { registry, site: at.start, destination };
                found.suspect_sites.push(SuspectSite::at(at, "probe", live, vec![vec![claim]]));
            }
        }
        for (at, _) in probes {
            let outside_sites = at.clone().filter(|byte| !extents.iter().any(|e| e.contains(byte)));
            let mut indexes = (outside_sites.filter(|byte| span.contains(byte)))
                .map(|byte| (byte - live.start) as usize);
            if indexes.any(|i| visible[i].is_some_and(|byte| byte != reference.bytes[i])) {
                found.suspect_sites.push(SuspectSite::at(at, "probe", live, Options::new()));
            }
        }
        for (site, at) in sites.iter().zip(extents) {
            let seen = MeasuredSite {
                kernel: &node.kernel,
                placed,
                site,
                bytes: &visible[live.index(at)],
            };
            if let Some(options) = seen.options() {
                let mut suspect =
                    SuspectSite::at(at, &placed.object.shape(site).kind, live, options);
                suspect.operand = suspect.operand.or_else(|| seen.operand());
                found.suspect_sites.push(suspect);
            }
        }
        found.edges = [span.start, span.end].map(|edge| {
            let crossing = runs.iter().filter(|run| run.start < edge && edge < run.end);
            let mut crossing =
                extents.iter().filter(|at| at.start < edge && edge < at.end).chain(crossing);
            crossing.next().map_or_else(Vec::new, |at| live.get(at).to_vec())
        });
        found
    }
}

impl Inspection {
    pub fn is_clean(&self) -> bool {
        self.suspect_sites.is_empty() && self.differs_from.is_none()
    }
}

impl SuspectSite {
    fn at(addresses: &Range<u64>, kind: &str, live: &Window, options: Options) -> Self {
        let (address, bytes) = (addresses.start, live.get(addresses).to_vec());
        Self { address, kind: kind.into(), operand: branch(address, &bytes), bytes, options }
    }
}

/// Where a call or jump at `address` leads, if `bytes` start with one.
fn branch(address: u64, bytes: &[u8]) -> Option<u64> {
    let (&[CALL | JUMP, a, b, c, d], _) = bytes.split_first_chunk()? else { return None };
    let distance = i32::from_le_bytes([a, b, c, d]);
    Some(address.wrapping_add(JUMP_LENGTH).wrapping_add_signed(distance.into()))
}

fn hull<'a>(ranges: impl Iterator<Item = &'a Range<u64>>) -> Range<u64> {
    ranges.cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
}

fn merged<'a>(ranges: impl Iterator<Item = &'a Range<u64>>) -> Vec<Range<u64>> {
    let mut runs: Vec<_> = ranges.cloned().collect();
    runs.sort_by_key(|run| run.start);
    runs.dedup_by(|next, run| {
        let joins = next.start <= run.end;
        if joins {
            run.end = run.end.max(next.end);
        }
        joins
    });
    runs
}

/// The Task's table: where the page is in the window, then pairs of bytes to pass over and return.
fn table(start: u64, page: &Range<u64>, runs: &[Range<u64>]) -> Vec<u8> {
    let header = [page.start - start, page.end - page.start];
    let mut table: Vec<u8> = header.iter().flat_map(|word| (*word as u16).to_le_bytes()).collect();
    let mut position = start;
    for run in runs {
        while position < run.end {
            let skip = run.start.saturating_sub(position).min(255);
            position += skip;
            let take = if position < run.start { 0 } else { (run.end - position).min(255) };
            position += take;
            table.extend([skip as u8, take as u8]);
        }
    }
    table
}
