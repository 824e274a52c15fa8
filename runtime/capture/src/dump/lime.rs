//! LiME's format, which AVML writes too: each range of memory follows a header of its own.

use rimm_error::{Error, Result};

use super::memory::{Extent, Extents, MAX_RANGES, Plain, too_many_ranges};
use super::source::{Source, damaged, number};

pub const MAGIC: &[u8] = b"EMiL";
pub const HEADER_SIZE: u64 = 32;

/// The range whose header lies at `at`, and has this magic number and version.
pub fn range_at(source: &dyn Source, at: u64, magic: &[u8], version: u64) -> Result<Extent> {
    let header = source.read(at, HEADER_SIZE, "the header of a range")?;
    let (first, last) = (number::<8>(&header, 8), number::<8>(&header, 16));
    if !header.starts_with(magic) {
        return Err(damaged(format!("no range begins at byte {at}, so one has lost bytes")));
    }
    if number::<4>(&header, 4) != version {
        let cause = format!("the dump is of version {}, not {version}", number::<4>(&header, 4));
        return Err(Error::unsupported(cause, "Convert it to LiME's format of version 1."));
    }
    let length = last.checked_sub(first).map(|less_one| less_one.saturating_add(1));
    let backwards = || damaged(format!("its range at {first:#x} ends before it starts"));
    Extent::new(first, length.ok_or_else(backwards)?, at + HEADER_SIZE)
}

pub fn open(source: Box<dyn Source>) -> Result<Plain> {
    let (mut all, mut at) = (Vec::new(), 0);
    // On a disk of its own, zeros follow the last range.
    while source.read(at, HEADER_SIZE.min(source.size() - at), "")?.iter().any(|byte| *byte != 0) {
        let range = range_at(&*source, at, MAGIC, 1)?;
        let length = range.end - range.start;
        source.require(range.offset, length, &format!("the memory at {:#x}", range.start))?;
        if all.len() == MAX_RANGES {
            return Err(too_many_ranges());
        }
        all.push(range);
        at = range.offset + length;
    }
    Ok(Plain { source, layers: vec![Extents::new(all)?] })
}
