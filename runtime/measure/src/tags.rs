//! Knows bytes again by their keyed tag, so that the Inspector need not hash them with SHA-256.
//!
//! A tag stands for the digests of a run of pages, and for no verdict: judges get those digests as
//! if they had been measured afresh, or their marks if that is all that they ask for.
//! `docs/threat-model.md` gives the argument, which needs this:
//!
//! - A tag is kept only with digests of the very same bytes. Either both are of one copy in SMRAM,
//!   or both are computed here. A tag that comes alone is compared, and never kept.
//! - No tag and no key leaves this file, and all end with their channel.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use openssl::sha::sha256;
use openssl::symm::{Cipher, encrypt_aead};
use rimm_wire::{TAG_RUN, TAG_SIZE, Tag, TaggedRun, Task};

use crate::mark::padded;
use crate::{Mark, Request};

const PAGE: u64 = 4096;
/// Of each kind. They cover 128 MiB, and take 1.25 MiB with digests. What does not fit is measured by digests.
const MAX_RUNS: usize = 8192;
const MAX_SPANS: usize = 4096;
/// What has gone unused for this long may be dropped, as its module or its Check may have gone.
const LIFETIME: Duration = Duration::from_secs(2 * 3600);
/// A daemon has a store for each node, so it grows by little at a time.
const GROWTH: usize = 64;
const PAGES_IN_A_RUN: usize = (TAG_RUN / PAGE) as usize;

type Digest = [u8; 32];

/// What a Task asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Hashing {
    Digests,
    Tags,
    /// Dearer than either, and so only for what is measured again and again.
    Both,
}

impl Hashing {
    pub fn task_flags(self) -> u8 {
        match self {
            Self::Digests => 0,
            Self::Tags => Task::TAGS,
            Self::Both => Task::TAGGED_DIGESTS,
        }
    }
}

/// One channel's store. The default is switched off, and keeps nothing.
#[derive(Clone, Default)]
pub struct Tags(Option<Arc<Mutex<Store>>>);

struct Store {
    key: [u8; 32],
    with_digests: Runs,
    with_marks: Runs,
    /// The spans that have given digests.
    seen: HashSet<Range<u64>>,
    purged: Instant,
}

struct Runs {
    marked: bool,
    /// In order of start and length.
    runs: Vec<KnownRun>,
    /// In the same order, what stands for each of a whole run's pages.
    pages: Vec<u8>,
}

struct KnownRun {
    start: u64,
    length: u16,
    /// Since the last purge.
    used: bool,
    tag: Tag,
}

impl Tags {
    pub fn new(key: [u8; 32]) -> Self {
        let [with_digests, with_marks] = [false, true].map(Runs::new);
        let (seen, purged) = (HashSet::new(), Instant::now());
        Self(Some(Arc::new(Mutex::new(Store { key, with_digests, with_marks, seen, purged }))))
    }

    /// A span gets digests the first time, as a scan measures it only once, and both the second.
    pub fn hashing_for(&self, request: &Request) -> Hashing {
        let Some((mut store, span)) = self.store().zip(taggable(request)) else {
            return Hashing::Digests;
        };
        if store.purged.elapsed() >= LIFETIME {
            store.purge();
        }
        let runs = store.runs_for(request);
        let (known, length) = (runs.bytes_known_in(span), span.end - span.start);
        let room = (MAX_RUNS - runs.runs.len()) as u64 * TAG_RUN;
        if known >= length.div_ceil(2) {
            Hashing::Tags
        } else if store.seen.contains(span) && room >= length / 2 {
            Hashing::Both
        } else {
            Hashing::Digests
        }
    }

    /// Notes that the request's primitive has given digests. A sample's single pages are not worth
    /// a tag each.
    pub fn note_digests(&self, request: &Request) {
        if let Some((mut store, span)) = self.store().zip(taggable(request))
            && span.end - span.start > PAGE
            && store.seen.len() < MAX_SPANS
        {
            store.seen.insert(span.clone());
        }
    }

    /// The digest of each page of a run that is expected to hold `bytes`. Its tag will stand for
    /// their marks.
    pub fn expect(&self, start: u64, bytes: &[u8]) -> Vec<Digest> {
        let (first, rest) = bytes.split_at(bytes.len().min((PAGE - start % PAGE) as usize));
        let pages = [first].into_iter().chain(rest.chunks(PAGE as usize));
        let digests: Vec<_> = pages.map(sha256).collect();
        if let Some(mut store) = self.store()
            && let Some(tag) = gmac(&store.key, start, bytes)
        {
            store.with_marks.keep(&(start..start + bytes.len() as u64), tag, &digests);
        }
        digests
    }

    /// The digests of the bytes that gave `run`, which covers `span`. None if they are not known.
    pub fn digests_of(
        &self,
        request: &Request,
        span: &Range<u64>,
        run: TaggedRun,
    ) -> Option<Vec<Digest>> {
        let mut store = self.store()?;
        let runs = store.runs_for(request);
        match run.digests.is_empty() {
            true => runs.recall(span, &run.tag),
            false => runs.keep(span, run.tag, &run.digests).then_some(run.digests),
        }
    }

    fn store(&self) -> Option<MutexGuard<'_, Store>> {
        Some(self.0.as_ref()?.lock().expect("nothing panics under this lock"))
    }
}

impl Store {
    fn runs_for(&mut self, request: &Request) -> &mut Runs {
        if request.marked { &mut self.with_marks } else { &mut self.with_digests }
    }

    fn purge(&mut self) {
        self.with_digests.purge();
        self.with_marks.purge();
        (self.seen, self.purged) = (HashSet::new(), Instant::now());
    }
}

impl Runs {
    fn new(marked: bool) -> Self {
        Self { marked, runs: Vec::new(), pages: Vec::new() }
    }

    /// How many bytes are kept for a page.
    fn width(&self) -> usize {
        if self.marked { Mark::SIZE } else { size_of::<Digest>() }
    }

    /// Where the pages of a run are.
    fn place(&self, index: usize) -> Range<usize> {
        let size = self.width() * PAGES_IN_A_RUN;
        index * size..(index + 1) * size
    }

    fn find(&self, span: &Range<u64>) -> Result<usize, usize> {
        let wanted = (span.start, span.end - span.start);
        self.runs.binary_search_by_key(&wanted, |run| (run.start, run.length.into()))
    }

    fn bytes_known_in(&self, span: &Range<u64>) -> u64 {
        let from = &self.runs[self.runs.partition_point(|run| run.start < span.start)..];
        let within = from.iter().take_while(|run| run.start < span.end);
        let lengths = within.map(|run| (run.start, u64::from(run.length)));
        lengths.filter(|(start, length)| *length <= span.end - start).map(|run| run.1).sum()
    }

    fn recall(&mut self, span: &Range<u64>, tag: &Tag) -> Option<Vec<Digest>> {
        let index = self.find(span).ok().filter(|index| self.runs[*index].tag == *tag)?;
        self.runs[index].used = true;
        let pages = self.pages[self.place(index)].chunks(self.width());
        Some(pages.take(pages_in(span)).map(padded).collect())
    }

    /// False if these cannot be the digests of one run.
    fn keep(&mut self, span: &Range<u64>, tag: Tag, digests: &[Digest]) -> bool {
        let (start, length) = (span.start, span.end - span.start);
        if length == 0 || start % TAG_RUN + length > TAG_RUN || digests.len() != pages_in(span) {
            return false;
        }
        let run = KnownRun { start, length: length as u16, used: true, tag };
        let index = match self.find(span) {
            Ok(index) => {
                self.runs[index] = run;
                index
            }
            Err(index) if self.runs.len() < MAX_RUNS => {
                let (more, place) = (GROWTH - self.runs.len() % GROWTH, self.place(index));
                self.runs.reserve_exact(more);
                self.pages.reserve_exact(more * place.len());
                self.runs.insert(index, run);
                self.pages.splice(place.start..place.start, place.map(|_| 0));
                index
            }
            Err(_) => return true,
        };
        let (place, width) = (self.place(index), self.width());
        for (kept, digest) in self.pages[place].chunks_mut(width).zip(digests) {
            let mark = self.marked.then(|| Mark::of(digest)).flatten();
            kept.copy_from_slice(&mark.map_or(*digest, Mark::padded)[..width]);
        }
        true
    }

    fn purge(&mut self) {
        let used = self.runs.iter().enumerate().filter(|(_, run)| run.used);
        self.pages = Vec::from_iter(used.map(|(index, _)| &self.pages[self.place(index)])).concat();
        self.runs.retain_mut(|run| std::mem::take(&mut run.used));
        self.runs.shrink_to_fit();
    }
}

/// Its span, if a run of it can be measured again by itself.
fn taggable(request: &Request) -> Option<&Range<u64>> {
    let plain = request.data.is_empty() && request.ranges.is_none() && !request.translates;
    request
        .span
        .as_ref()
        .filter(|span| !span.is_empty() && plain && request.split && request.granule == PAGE)
}

fn pages_in(span: &Range<u64>) -> usize {
    (span.end.div_ceil(PAGE) - span.start / PAGE) as usize
}

fn gmac(key: &[u8; 32], address: u64, bytes: &[u8]) -> Option<Tag> {
    let (nonce, mut tag) = ([&[0; 4][..], &address.to_le_bytes()].concat(), [0; TAG_SIZE]);
    encrypt_aead(Cipher::aes_256_gcm(), key, Some(&nonce), bytes, &[], &mut tag).ok()?;
    Some(tag.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: [u8; 32] = [9; 32];

    fn request(span: Range<u64>) -> Request {
        Request { granule: PAGE, span: Some(span), split: true, marked: true, ..Request::default() }
    }

    fn alone(start: u64, bytes: &[u8]) -> TaggedRun {
        TaggedRun { start, tag: gmac(&KEY, start, bytes).unwrap(), digests: Vec::new() }
    }

    #[test]
    fn a_tag_stands_only_for_the_bytes_that_it_was_computed_from() {
        let (tags, span, mut bytes) = (Tags::new(KEY), 4000..9000, vec![1; 5000]);
        let digests = [96, 4096, 808].map(|length| sha256(&vec![1; length])).to_vec();
        assert_eq!(tags.expect(4000, &bytes), digests);
        let (marked, plain) = (request(span.clone()), Request::default());
        let marks = digests.iter().map(|digest| Mark::of(digest).unwrap().padded()).collect();
        assert_eq!(tags.digests_of(&marked, &span, alone(4000, &bytes)), Some(marks));
        // Whoever needs the digests themselves never gets a mark.
        assert_eq!(tags.digests_of(&plain, &span, alone(4000, &bytes)), None);
        let both = TaggedRun { digests: digests.clone(), ..alone(4000, &bytes) };
        tags.digests_of(&plain, &span, both);
        assert_eq!(tags.digests_of(&plain, &span, alone(4000, &bytes)), Some(digests));
        bytes[4999] = 0;
        for request in [&marked, &marked, &plain, &plain] {
            assert_eq!(tags.digests_of(request, &span, alone(4000, &bytes)), None);
        }
        assert_eq!(format!("{:?}", alone(4000, &bytes).tag), "Tag");
    }

    #[test]
    fn the_store_is_bounded_and_drops_what_is_not_used() {
        let (tags, run) = (Tags::new(KEY), |n: u64| n * TAG_RUN..n * TAG_RUN + 1);
        for n in (0..10).rev().chain(10..MAX_RUNS as u64 + 10) {
            tags.expect(run(n).start, &[n as u8]);
        }
        assert_eq!(tags.store().unwrap().with_marks.runs.capacity(), MAX_RUNS);
        let more = request(1 << 40..(1 << 40) + TAG_RUN);
        tags.note_digests(&more);
        assert_eq!(tags.hashing_for(&more), Hashing::Digests);

        tags.store().unwrap().purge();
        for _ in 0..2 {
            let recalled = tags.digests_of(&more, &run(5), alone(run(5).start, &[5]));
            assert_eq!(recalled, Some(vec![Mark::of(&sha256(&[5])).unwrap().padded()]));
            tags.store().unwrap().purge();
        }
        assert_eq!(tags.hashing_for(&request(run(5))), Hashing::Tags);
        assert_eq!(tags.hashing_for(&request(run(6))), Hashing::Digests);
        tags.note_digests(&more);
        assert_eq!(tags.hashing_for(&more), Hashing::Both);
    }
}
