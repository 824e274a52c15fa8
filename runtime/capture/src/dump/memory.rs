//! What every format's reader gives, and the memory of those that store it uncompressed.

use std::ops::Range;

use rimm_error::{Error, Result};

use super::source::{AGAIN, Source, damaged};
use crate::capture::{PAGE, Page};

/// The most physical memory that x86-64 has.
const ADDRESS_SPACE: u64 = 1 << 52;
pub const MAX_RANGES: usize = 1 << 22;

pub trait Memory: Send {
    fn page(&mut self, address: u64) -> Result<Page>;
    /// It holds nothing outside these.
    fn ranges(&self) -> Vec<Range<u64>>;
}

/// A range of physical memory, and where the file has it.
#[derive(Debug, Clone, Copy)]
pub struct Extent {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
}

impl Extent {
    pub fn new(start: u64, length: u64, offset: u64) -> Result<Self> {
        match start.checked_add(length) {
            Some(end @ ..=ADDRESS_SPACE) => Ok(Self { start, end, offset }),
            _ => Err(damaged(format!("its range at {start:#x} goes past all physical memory"))),
        }
    }
}

pub fn too_many_ranges() -> Error {
    Error::limit(format!("the dump is over the limit of {MAX_RANGES} ranges"), AGAIN)
}

/// Extents that ascend and are apart.
pub struct Extents(Vec<Extent>);

impl Extents {
    pub fn new(mut all: Vec<Extent>) -> Result<Self> {
        all.sort_by_key(|extent| extent.start);
        if let Some([a, b]) = all.windows(2).find(|pair| pair[1].start < pair[0].end) {
            let cause = format!(
                "the dump's ranges overlap: {:#x} to {:#x}, and {:#x} to {:#x}",
                a.start, a.end, b.start, b.end
            );
            return Err(Error::damaged(cause, "Take a new dump, in a file of its own."));
        }
        Ok(Self(all))
    }

    pub fn holding(&self, address: u64) -> Option<Extent> {
        let next = self.0.get(self.0.partition_point(|extent| extent.end <= address));
        next.filter(|extent| extent.start <= address).copied()
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|extent| extent.start..extent.end)
    }
}

/// Puts a page together. `piece` gives up to so many bytes at an address, or none if it lacks them.
pub fn assemble(address: u64, mut piece: impl FnMut(u64, u64) -> Result<Vec<u8>>) -> Result<Page> {
    let mut page = piece(address, PAGE)?;
    while let held @ 1..PAGE = page.len() as u64 {
        match piece(address + held, PAGE - held)? {
            more if more.is_empty() => break,
            more => page.extend(more),
        }
    }
    Ok(if page.is_empty() { Page::Lacking } else { Page::Held(page) })
}

/// Memory that lies in the file as it is. The first layer that holds an address gives it.
pub struct Plain {
    pub source: Box<dyn Source>,
    pub layers: Vec<Extents>,
}

impl Memory for Plain {
    fn page(&mut self, address: u64) -> Result<Page> {
        assemble(address, |at, most| match self.layers.iter().find_map(|all| all.holding(at)) {
            Some(Extent { start, end, offset }) => {
                self.source.read(offset + (at - start), most.min(end - at), "a page")
            }
            None => Ok(Vec::new()),
        })
    }

    fn ranges(&self) -> Vec<Range<u64>> {
        self.layers.iter().flat_map(Extents::ranges).collect()
    }
}
