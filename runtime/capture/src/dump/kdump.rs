//! The compressed kdump format of makedumpfile and QEMU: two headers, a bitmap of RAM, a bitmap of
//! the pages that were kept, a descriptor for each of those, and then the pages.

use std::io::Read;
use std::ops::Range;

use flate2::bufread::ZlibDecoder;
use rimm_error::{Error, Result};
use ruzstd::decoding::StreamingDecoder;

use super::memory::Memory;
use super::notes::Notes;
use super::source::{AGAIN, Source, damaged, number};
use crate::capture::{PAGE, Page};

pub const MAGIC: &[u8] = b"KDUMP   ";

// In `disk_dump_header`.
const VERSION: usize = 8;
const MACHINE: usize = 12 + 4 * 65;
const STATUS: usize = 424;
const BLOCK_SIZE: usize = 428;
const SUB_HEADER_BLOCKS: usize = 432;
const BITMAP_BLOCKS: usize = 436;
// In `kdump_sub_header`, each with the version that brought it.
const SPLIT: (usize, u64) = (12, 2);
const VMCOREINFO: (usize, u64) = (32, 3);
const NOTES: (usize, u64) = (48, 4);
const ERASED: (usize, u64) = (64, 5);

const ZLIB: u64 = 1;
const LZO: u64 = 2;
const SNAPPY: u64 = 4;
const INCOMPLETE: u64 = 8;
const ZSTD: u64 = 0x20;

const DESCRIPTOR_SIZE: u64 = 24;
/// Pages are counted in parts of the bitmap this long.
const PART: u64 = 512;
/// So many of the last descriptors are searched for the end of the pages.
const LAST_DESCRIPTORS: u64 = 1 << 16;

pub struct Kdump {
    source: Box<dyn Source>,
    /// Where the first bitmap lies. The second follows it.
    bitmaps: u64,
    bitmap_size: u64,
    /// How many pages were kept before each part of the second bitmap.
    kept_before: Vec<u64>,
    /// makedumpfile was told to overwrite some of the kernel's data.
    pub is_filtered: bool,
}

fn ones(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let in_words = words.iter().map(|word| u64::from_le_bytes(*word).count_ones());
    in_words.chain(rest.iter().map(|byte| byte.count_ones())).map(u64::from).sum()
}

impl Kdump {
    /// `stored` is the size of the file, which a flattened source does not have.
    pub fn open(source: Box<dyn Source>, stored: u64) -> Result<(Self, Notes)> {
        let header = source.read(0, BITMAP_BLOCKS as u64 + 4, "its header")?;
        let field = |at| number::<4>(&header, at);
        let machine = header[MACHINE..].split(|byte| *byte == 0).next().unwrap_or_default();
        if !matches!(machine, b"x86_64" | b"") || field(BLOCK_SIZE) != PAGE {
            let cause = "this kdump file is not of an x86-64 machine";
            return Err(Error::unsupported(cause, "Only x86-64 can be scanned."));
        }
        if field(STATUS) & INCOMPLETE != 0 {
            return Err(Error::damaged("the dump is truncated: it is marked as incomplete", AGAIN));
        }
        let sub_header = source.read(PAGE, 80, "its second header")?;
        if field(VERSION) >= SPLIT.1 && number::<4>(&sub_header, SPLIT.0) != 0 {
            let cause = "this is one part of a dump that was split";
            return Err(Error::invalid(cause, "Join the parts with `makedumpfile --reassemble`."));
        }
        let area = |(at, since): (usize, u64)| {
            let (offset, size) = (number::<8>(&sub_header, at), number::<8>(&sub_header, at + 8));
            (field(VERSION) >= since && size != 0).then_some((offset, size))
        };
        let mut notes = Notes::default();
        area(NOTES).map_or(Ok(()), |(at, size)| notes.read(&*source, at, size))?;
        area(VMCOREINFO).map_or(Ok(()), |(at, size)| notes.read_claims(&*source, at, size))?;

        let bitmaps = (1 + field(SUB_HEADER_BLOCKS)) * PAGE;
        let bitmap_size = field(BITMAP_BLOCKS) * PAGE / 2;
        source.require(bitmaps, 2 * bitmap_size, "its bitmaps")?;
        if bitmap_size > stored {
            return Err(damaged("its bitmaps are larger than the file"));
        }
        let is_filtered = area(ERASED).is_some();
        let mut dump = Self { source, bitmaps, bitmap_size, kept_before: Vec::new(), is_filtered };
        let kept = dump.count_pages()?;
        dump.require_last_pages(kept)?;
        Ok((dump, notes))
    }

    fn count_pages(&mut self) -> Result<u64> {
        let (mut kept, second) = (0, self.bitmaps + self.bitmap_size);
        for done in (0..self.bitmap_size).step_by(1 << 20) {
            let length = (self.bitmap_size - done).min(1 << 20);
            let bitmap = self.source.read(second + done, length, "its bitmaps")?;
            for part in bitmap.chunks(PART as usize) {
                self.kept_before.push(kept);
                kept += if *part == [0; PART as usize] { 0 } else { ones(part) };
            }
        }
        Ok(kept)
    }

    fn descriptors(&self, numbers: Range<u64>) -> Result<Vec<u8>> {
        let first = self.bitmaps + 2 * self.bitmap_size + numbers.start * DESCRIPTOR_SIZE;
        let length = (numbers.end - numbers.start) * DESCRIPTOR_SIZE;
        self.source.read(first, length, "its list of pages")
    }

    /// Pages are stored in order, except that all pages of zeros share the first one.
    fn require_last_pages(&self, kept: u64) -> Result<()> {
        let last = self.descriptors(kept.saturating_sub(LAST_DESCRIPTORS)..kept)?;
        let places = last.chunks(DESCRIPTOR_SIZE as usize);
        let furthest = places.map(|one| (number::<8>(one, 0), number::<4>(one, 8))).max();
        furthest.map_or(Ok(()), |(at, size)| self.source.require(at, size, "its last page"))
    }
}

impl Memory for Kdump {
    fn page(&mut self, address: u64) -> Result<Page> {
        let (byte, bit) = (address / PAGE / 8, 1 << (address / PAGE % 8));
        if byte >= self.bitmap_size {
            return Ok(Page::Lacking);
        }
        let start = self.bitmaps + self.bitmap_size + byte - byte % PART;
        let mut part = self.source.read(start, byte % PART + 1, "its bitmaps")?;
        let own = part.pop().unwrap_or_default();
        if own & bit == 0 {
            let is_ram = self.source.read(self.bitmaps + byte, 1, "its bitmaps")?[0] & bit != 0;
            return Ok(if is_ram { Page::Lacking } else { Page::NotRam });
        }
        part.push(own & (bit - 1));
        let index = self.kept_before[(byte / PART) as usize] + ones(&part);
        let descriptor = self.descriptors(index..index + 1)?;
        let broken = || damaged(format!("the page at {address:#x} cannot be read"));
        let (at @ 1.., size @ 1..=PAGE) =
            (number::<8>(&descriptor, 0), number::<4>(&descriptor, 8))
        else {
            return Err(broken());
        };
        let stored = self.source.read(at, size, "one of its pages")?;
        decompress(number::<4>(&descriptor, 12), stored).map(Page::Held).ok_or_else(broken)
    }

    fn ranges(&self) -> Vec<Range<u64>> {
        std::iter::once(0..self.bitmap_size * 8 * PAGE).collect()
    }
}

fn decompress(method: u64, stored: Vec<u8>) -> Option<Vec<u8>> {
    let mut page = vec![0; PAGE as usize];
    // Reading on to the end is what tests a stream's checksum.
    let mut whole = |stream: &mut dyn Read| {
        stream.read_exact(&mut page).ok()?;
        Some(PAGE as usize + stream.read(&mut [0]).ok()?)
    };
    let length = match method {
        0 => return Some(stored).filter(|page| page.len() as u64 == PAGE),
        ZLIB => whole(&mut ZlibDecoder::new(&stored[..]))?,
        ZSTD => whole(&mut StreamingDecoder::new(&stored[..]).ok()?)?,
        LZO => lzo::decompress_into(&stored, &mut page).ok()?,
        SNAPPY => snap::raw::Decoder::new().decompress(&stored, &mut page).ok()?,
        _ => return None,
    };
    (length as u64 == PAGE).then_some(page)
}
