//! AVML's compressed format. Each range has a header like LiME's, then a stream of Snappy frames,
//! and then the length of that stream.

use std::collections::{HashMap, VecDeque};
use std::io::Read;
use std::ops::Range;

use rimm_error::{Error, Result};
use snap::read::FrameDecoder;

use super::lime::{HEADER_SIZE, range_at};
use super::memory::{Extent, Extents, MAX_RANGES, Memory, assemble, too_many_ranges};
use super::source::{AGAIN, Source, damaged, number};
use crate::capture::Page;

pub const MAGIC: &[u8] = b"AVML";
const VERSION: u64 = 2;
const TRAILER_SIZE: u64 = 8;
const STREAM_START: &[u8] = b"\xff\x06\0\0sNaPpY";
/// A frame's kind, its length and its checksum.
const FRAME_HEAD: usize = 8;
/// Snappy makes nothing smaller by more than this.
const BEST_RATIO: u64 = 32;
const FRAMES_KEPT: usize = 64;
const RANGES_KEPT: usize = 1024;

struct Frame {
    /// Of physical memory.
    start: u64,
    /// Where it lies in the file.
    bytes: Range<u64>,
}

pub struct Avml {
    source: Box<dyn Source>,
    ranges: Extents,
    /// Where each stream ends, by where it starts.
    stream_ends: HashMap<u64, u64>,
    /// The frames of the ranges that have been asked for, by the start of the range.
    frames: HashMap<u64, Vec<Frame>>,
    /// The latest frames that were decompressed, and their physical addresses.
    latest: VecDeque<(u64, Vec<u8>)>,
}

impl Avml {
    /// Goes from the last range to the first, as only a range's end says how long it is.
    pub fn open(source: Box<dyn Source>) -> Result<Self> {
        range_at(&*source, 0, MAGIC, VERSION)?;
        let (mut all, mut stream_ends, mut end) = (Vec::new(), HashMap::new(), source.size());
        while end != 0 {
            let cause = format!("the dump is truncated or damaged: no range ends at byte {end}");
            let cut = || Error::damaged(&cause, AGAIN);
            let trailer = end.checked_sub(TRAILER_SIZE).ok_or_else(cut)?;
            let length = number::<8>(&source.read(trailer, TRAILER_SIZE, "a range")?, 0);
            end = trailer.checked_sub(length.saturating_add(HEADER_SIZE)).ok_or_else(cut)?;
            let range = range_at(&*source, end, MAGIC, VERSION).map_err(|_| cut())?;
            if (range.end - range.start) / BEST_RATIO >= length {
                return Err(cut());
            }
            if all.len() == MAX_RANGES {
                return Err(too_many_ranges());
            }
            stream_ends.insert(range.offset, trailer);
            all.push(range);
        }
        let (frames, latest) = Default::default();
        Ok(Self { source, ranges: Extents::new(all)?, stream_ends, frames, latest })
    }

    fn list_frames(&self, range: Extent) -> Result<Vec<Frame>> {
        let broken = || damaged(format!("its range at {:#x} cannot be decompressed", range.start));
        let (mut frames, mut start) = (Vec::new(), range.start);
        let (mut at, end) = (range.offset, self.stream_ends[&range.offset]);
        while at < end {
            // The trailer follows, so this much is there.
            let head = self.source.read(at, (end + TRAILER_SIZE - at).min(16), "a frame")?;
            let bytes = at..at + 4 + number::<3>(&head, 1);
            let length = match head[0] {
                0 => snap::raw::decompress_len(&head[FRAME_HEAD..]).map_err(|_| broken())? as u64,
                1 => (bytes.end - at).checked_sub(FRAME_HEAD as u64).ok_or_else(broken)?,
                0x80.. => 0,
                _ => return Err(broken()),
            };
            at = bytes.end;
            frames.extend((length != 0).then_some(Frame { start, bytes }));
            start = start.saturating_add(length);
        }
        if (at, start) == (end, range.end) { Ok(frames) } else { Err(broken()) }
    }

    /// The frame that holds `address`, decompressed, and where it starts.
    fn frame(&mut self, range: Extent, address: u64) -> Result<&(u64, Vec<u8>)> {
        if !self.frames.contains_key(&range.start) {
            if self.frames.len() == RANGES_KEPT {
                self.frames.clear();
            }
            self.frames.insert(range.start, self.list_frames(range)?);
        }
        let frames = &self.frames[&range.start];
        let Frame { start, bytes } = &frames[frames.partition_point(|f| f.start <= address) - 1];
        if let Some(kept) = self.latest.iter().position(|(kept, _)| kept == start) {
            return Ok(&self.latest[kept]);
        }
        let frame = self.source.read(bytes.start, bytes.end - bytes.start, "a frame")?;
        let mut memory = Vec::new();
        FrameDecoder::new(STREAM_START.chain(&frame[..]))
            .read_to_end(&mut memory)
            .map_err(|_| damaged(format!("the memory at {start:#x} cannot be decompressed")))?;
        self.latest.truncate(FRAMES_KEPT - 1);
        self.latest.push_front((*start, memory));
        Ok(&self.latest[0])
    }
}

impl Memory for Avml {
    fn page(&mut self, address: u64) -> Result<Page> {
        assemble(address, |at, most| {
            let Some(range) = self.ranges.holding(at) else { return Ok(Vec::new()) };
            let (start, memory) = self.frame(range, at)?;
            let rest = memory.get((at - start) as usize..).unwrap_or_default();
            Ok(rest[..rest.len().min(most as usize)].to_vec())
        })
    }

    fn ranges(&self) -> Vec<Range<u64>> {
        self.ranges.ranges().collect()
    }
}
