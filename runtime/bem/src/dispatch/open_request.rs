//! A request that has not been answered yet, and the splitting of its span into Tasks.

use std::ops::Range;

use futures_channel::oneshot::Sender;
use rand::RngExt;
use rand::seq::SliceRandom;
use rimm_measure::{Hashing, Submission};
use rimm_wire::TAG_RUN;

use crate::cost::Class;
use rimm_measure::{Gap, Measured};

/// Spans are measured in chunks of this many granules, taken in random order.
const CHUNK_GRANULES: u64 = 128;
/// The Inspector hashes this many granules at once.
const LANES: u64 = 4;
/// A span of more chunks than this gets larger ones, so that any span costs little memory here.
const MAX_CHUNKS: u64 = 4096;

pub struct OpenRequest {
    pub submission: Submission,
    /// The Check and the way back of each request that has joined this one.
    pub joined: Vec<(Option<usize>, Sender<Measured>)>,
    /// Those that the Inspector has left unrun do not count.
    pub tasks_sent: u64,
    pub class: Class,
    /// The parts of the span that are not yet Tasks.
    pub chunks: Vec<Range<u64>>,
    /// How many of its Tasks are queued, and what they cost.
    pub queued: usize,
    pub queued_ns: u64,
    pub resumptions: u32,
    pub barren: u32,
    pub measured: Measured,
}

impl OpenRequest {
    pub fn new(submission: Submission, hashing: Hashing) -> Self {
        let request = &submission.request;
        let splits = request.split && request.span.is_some();
        let class = Class {
            primitive: request.primitive,
            has_data: !request.data.is_empty(),
            differences_only: request.differences_only,
            hashing,
            check: submission.check.filter(|_| !splits),
        };
        let span = request.span.clone().unwrap_or_default();
        let mut measured = Measured::default();
        measured.tally.bytes.asked = span.end - span.start;
        let chunks = if splits {
            shuffled_chunks(span, request.granule, grain(request.granule, hashing))
        } else {
            vec![span]
        };
        Self {
            submission,
            joined: Vec::new(),
            tasks_sent: 0,
            class,
            chunks,
            queued: 0,
            queued_ns: 0,
            resumptions: 0,
            barren: 0,
            measured,
        }
    }

    pub fn splits(&self) -> bool {
        self.submission.request.split && self.submission.request.span.is_some()
    }

    /// Cuts the span of the next Task: about `bytes` long, and at least one granule.
    pub fn cut(&mut self, bytes: u64) -> Option<Range<u64>> {
        let chunk = self.chunks.pop()?;
        self.measured.tally.tasks.asked += 1;
        if !self.splits() {
            return Some(chunk);
        }
        let grain = grain(self.submission.request.granule, self.class.hashing);
        let count = (bytes / grain).max(1);
        let in_lanes = self.class.hashing == Hashing::Digests && grain <= TAG_RUN / LANES;
        let count = if in_lanes { whole_lanes(count) } else { count };
        let end = (chunk.start & !(grain - 1)).saturating_add(count * grain).min(chunk.end);
        if end < chunk.end {
            self.chunks.push(end..chunk.end);
        }
        Some(chunk.start..end)
    }

    pub fn finish(mut self) {
        if let Some(reason) =
            self.measured.tally.shortfall().filter(|_| self.measured.gaps.is_empty())
        {
            self.measured.gaps.push(Gap::because(reason));
        }
        if self.splits() {
            self.measured.items.sort_by_key(|item| item.key);
            self.measured.gaps.sort_by_key(|gap| gap.address);
        }
        // The program may have been dropped; then nobody wants the answer.
        for (_, reply) in self.joined {
            let _ = reply.send(self.measured.clone());
        }
        let _ = self.submission.reply.send(self.measured);
    }
}

/// A span is cut only at multiples of this. A run must be the same in every sweep to be known again.
fn grain(granule: u64, hashing: Hashing) -> u64 {
    if hashing == Hashing::Digests { granule } else { TAG_RUN }
}

/// Without SHA-NI, two granules take as long as four. Tasks of two would seem dear, and stay small.
fn whole_lanes(count: u64) -> u64 {
    if count == 1 { 1 } else { (count - count % LANES).max(LANES) }
}

fn shuffled_chunks(span: Range<u64>, granule: u64, grain: u64) -> Vec<Range<u64>> {
    let mut random = rand::rng();
    let grains =
        (CHUNK_GRANULES / (grain / granule)).max((span.end - span.start) / grain / MAX_CHUNKS);
    let mut chunks = Vec::new();
    let mut start = span.start;
    // A first chunk of random length moves every boundary, unless one chunk holds it all.
    let small = span.end - span.start <= grains * grain;
    let mut count = if small { grains + 1 } else { random.random_range(1..=grains) };
    while start < span.end {
        let end = (start & !(grain - 1)).saturating_add(count * grain).min(span.end);
        chunks.push(start..end);
        (start, count) = (end, grains);
    }
    chunks.shuffle(&mut random);
    chunks
}
