//! Where the functions of the kernel or of a module start, and where its data points to functions.
//!
//! A section is searched where it lies, so a node costs no memory for it.

use serde::Deserialize;

use crate::{DataPart, Entries};

pub const KERNEL_FUNCTIONS: &str = "functions/kernel";
/// A module's name follows.
pub const MODULE_FUNCTIONS: &str = "functions/module/";
const VERSION: u32 = 1;
const NO_EXIT: u32 = u32::MAX;
/// A place is an offset, and above it the number of the part that it lies in.
const PART_SHIFT: u32 = 30;

/// Each function pointer in static data is null, or leads to a function's entry `within` the ranges.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SlotsJudge {
    /// The data is that of the loaded modules, and not the kernel's.
    pub of_modules: bool,
    /// The primitive that returns bytes.
    pub primitive: usize,
    pub entries: Entries,
    pub within: Vec<DataPart>,
}

type Column<'a> = &'a [[u8; 4]];

#[derive(Debug, Clone, Copy)]
pub struct Functions<'a> {
    pub code_size: u64,
    /// The offset of a module's exit function.
    pub exit: Option<u64>,
    entries: Column<'a>,
    slots: Column<'a>,
    variables: Column<'a>,
    names: &'a [u8],
}

fn number(word: &[u8; 4]) -> u32 {
    u32::from_le_bytes(*word)
}

impl<'a> Functions<'a> {
    /// None if it is malformed, or of another version.
    pub fn parse(section: &'a [u8]) -> Option<Self> {
        let (header, mut rest) = section.as_chunks().0.split_first_chunk::<6>()?;
        let [version, code_size, exit, counts @ ..] = header.each_ref().map(number);
        let [entries, slots, variables] = counts.map(|count| rest.split_off(..count as usize));
        let names = section.len() - section.len() % 4 - 4 * rest.len();
        (version == VERSION).then_some(Self {
            code_size: code_size.into(),
            exit: (exit != NO_EXIT).then_some(exit.into()),
            entries: entries?,
            slots: slots?,
            variables: variables?,
            names: &section[names..],
        })
    }

    /// A file with no list of functions, as one that was stripped, lets any offset pass.
    pub fn may_start_at(&self, offset: u64) -> bool {
        let search = |offset| self.entries.binary_search_by_key(&offset, number).is_ok();
        self.entries.is_empty() || u32::try_from(offset).is_ok_and(search)
    }

    /// The part and the offset of each function pointer, in ascending order.
    pub fn slots(&self) -> impl Iterator<Item = (usize, u64)> + use<'a> {
        let offset = |place: u32| u64::from(place % (1 << PART_SHIFT));
        self.slots.iter().map(number).map(move |at| ((at >> PART_SHIFT) as usize, offset(at)))
    }

    /// The variable that holds the slot with this index, as `name` or `name+0x10`.
    pub fn variable_of(&self, slot: usize) -> Option<String> {
        let place = number(self.slots.get(slot)?);
        let index = self.variables.partition_point(|at| number(at) <= place).checked_sub(1)?;
        let name = String::from_utf8_lossy(self.names.split(|byte| *byte == 0).nth(index)?);
        Some(match place - number(&self.variables[index]) {
            0 => name.into(),
            offset => format!("{name}+{offset:#x}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn section(version: u32) -> Vec<u8> {
        let data = 1 << PART_SHIFT;
        let words = [version, 4096, 0x40, 2, 2, 2, 0x10, 0x40, 8, data + 0x28, 8, data + 0x20];
        words.into_iter().flat_map(u32::to_le_bytes).chain(*b"hook\0table\0").collect()
    }

    #[test]
    fn a_section_gives_entries_slots_and_their_names() {
        let bytes = section(VERSION);
        let functions = Functions::parse(&bytes).unwrap();
        assert_eq!((functions.code_size, functions.exit), (4096, Some(0x40)));
        let starts = [0x10, 0x11, 0x40, 1 << 32 | 0x40].map(|at| functions.may_start_at(at));
        assert_eq!(starts, [true, false, true, false]);
        assert_eq!(Vec::from_iter(functions.slots()), [(0, 8), (1, 0x28)]);
        assert_eq!([0, 1].map(|n| functions.variable_of(n).unwrap()), ["hook", "table+0x8"]);
    }

    #[test]
    fn one_that_is_cut_short_or_newer_is_refused() {
        assert!((0..48).all(|length| Functions::parse(&section(VERSION)[..length]).is_none()));
        assert!(Functions::parse(&section(VERSION + 1)).is_none());
    }
}
