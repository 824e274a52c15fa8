//! Names for offsets from the kernel base.

use nom::number::complete::le_u32;
use nom::{combinator::rest, multi::length_count};
use rimm_error::{Error, Result};
use rimm_wire::whole;

use crate::validate::RECOMPILE;

#[derive(Debug, Default)]
pub struct Symbols {
    /// Offset from the kernel base, ascending, and where the name starts in `names`.
    entries: Vec<(u32, u32)>,
    names: Vec<u8>,
}

impl Symbols {
    pub(crate) fn parse(section: &[u8]) -> Result<Self> {
        match whole("symbols", section, (length_count(le_u32, (le_u32, le_u32)), rest)) {
            Ok((entries, names)) if entries.is_sorted_by_key(|entry| entry.0) => {
                Ok(Self { entries, names: names.to_vec() })
            }
            _ => Err(Error::damaged("the Bundle's symbols are malformed", RECOMPILE)),
        }
    }

    /// The symbol that holds `offset`, as `name` or `name+0x10`.
    pub fn describe(&self, offset: u64) -> Option<String> {
        let (start, name) = self.holding(offset)?;
        Some(if start == offset { name } else { format!("{name}+{:#x}", offset - start) })
    }

    /// The start and name of the last symbol at or before `offset`.
    pub fn holding(&self, offset: u64) -> Option<(u64, String)> {
        let (start, name) = *self.entries[..self.count_up_to(offset)].last()?;
        Some((start.into(), self.name(name)))
    }

    /// The names of all symbols that have a byte in the `length` bytes from `offset`.
    pub fn overlapping(&self, offset: u64, length: u64) -> Vec<String> {
        let before = &self.entries[..self.count_up_to(offset)];
        let first = before.last().map_or(0, |last| before.partition_point(|e| e.0 < last.0));
        let end = self.count_up_to(offset.saturating_add(length.max(1) - 1));
        self.entries[first..end].iter().map(|entry| self.name(entry.1)).collect()
    }

    fn count_up_to(&self, offset: u64) -> usize {
        self.entries.partition_point(|entry| u64::from(entry.0) <= offset)
    }

    fn name(&self, at: u32) -> String {
        let tail = self.names.get(at as usize..).unwrap_or_default();
        String::from_utf8_lossy(tail.split(|byte| *byte == 0).next().unwrap_or_default()).into()
    }
}
