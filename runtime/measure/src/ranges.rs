//! A table of ranges that is too long to go with every Task.
//!
//! It is kept here, in order and with neighbours joined, and each Task gets a part. So no number of
//! ranges is too many, and what a Task costs does not grow with their number.

use std::cmp::Reverse;
use std::ops::Range;

use rimm_bundle::LongRanges;
use rimm_wire::{Record, RecordKind, Task};

use crate::Entries;

/// A row is a start and a length.
const ROW: usize = 16;
/// A table of so few rows goes whole, and a Task that seldom needs any gets so many.
const FEW: usize = 16;
const MOST: usize = 256;

#[derive(Debug, PartialEq, Eq)]
pub struct Ranges {
    /// Where the rows go in a Task's data, and where their size goes in its parameters.
    place: usize,
    size_at: usize,
    rows: Vec<Range<u64>>,
    /// The finding that the rows excuse, and the rows that are likeliest to.
    excusing: Option<(usize, Vec<Range<u64>>)>,
    /// With these, the rows excuse no address inside a function, so a Task cannot be given them.
    entries: Option<Entries>,
}

impl Ranges {
    /// The code that a finding gets if it lies in a row, and inside a function.
    pub const INSIDE_A_FUNCTION: u8 = u8::MAX;

    /// The most that a part adds to a Task.
    pub fn most_bytes(&self) -> usize {
        ROW * if self.entries.is_some() { Entries::RECENT } else { MOST }
    }

    /// Takes the table out of `data`, unless it is short and the Inspector can judge by it.
    pub fn take(
        rule: &LongRanges,
        parameters: &[u8],
        data: &mut Vec<u8>,
        entries: Option<Entries>,
    ) -> Option<Self> {
        let size = |at: &usize| Some(u32::from_le_bytes(*parameters.get(*at..)?.first_chunk()?));
        let (size_at, before) = rule.sizes.split_last()?;
        let place: usize = before.iter().map(|at| Some(size(at)? as usize)).sum::<Option<_>>()?;
        let table = place..place + size(size_at)? as usize;
        let (rows, []) = data.get(table.clone())?.as_chunks::<ROW>() else { return None };
        if rows.len() <= FEW && entries.is_none() {
            return None;
        }
        let rows = joined(rows.iter().map(|row| {
            let [start, length] = [0, 1].map(|n| u64::from_le_bytes(row.as_chunks().0[n]));
            start..start.saturating_add(length)
        }));
        data.drain(table);
        data.shrink_to_fit();
        let excusing = rule.excuses.map(|code| {
            let mut longest = rows.clone();
            longest.sort_by_key(|row| Reverse(row.end - row.start));
            longest.truncate(MOST);
            (code, longest)
        });
        Some(Self { place, size_at: *size_at, rows, excusing, entries })
    }

    /// Gives a Task its part. One that needs a later part stops, and gets it when it is resumed.
    pub fn supply(&self, task: &mut Task) {
        let recent = self.entries.as_ref().map(Entries::recent);
        let part = match &self.excusing {
            Some((_, longest)) => recent.as_ref().unwrap_or(longest),
            None => {
                let from = task.start >> task.granule_shift << task.granule_shift;
                let rest = self.ending_after(from);
                let seldom = task.flags & Task::DIFFERENCES_ONLY != 0 && task.cursor.is_empty();
                let count = rest.len().min(if seldom { FEW } else { MOST });
                if count < rest.len() {
                    task.flags |= Task::MORE_RANGES;
                }
                &rest[..count]
            }
        };
        let words = part.iter().flat_map(|row| [row.start, row.end - row.start]);
        task.data.splice(self.place..self.place, words.flat_map(u64::to_le_bytes));
        let size = (part.len() * ROW) as u32;
        task.parameters[self.size_at..][..4].copy_from_slice(&size.to_le_bytes());
    }

    /// Whether this is a finding that a Task with the whole table would not have made.
    pub fn excuses(&self, record: &Record) -> bool {
        let Some(word) = self.address_in_a_row(record) else { return false };
        let Some(entries) = &self.entries else { return true };
        let is_entry = !entries.is_inside_a_function(word);
        if is_entry {
            entries.note(word);
        }
        is_entry
    }

    /// The code of a record that is not excused.
    pub fn code_of(&self, record: &Record) -> u8 {
        self.address_in_a_row(record).map_or(record.code, |_| Self::INSIDE_A_FUNCTION)
    }

    /// Whether this finding might be excused, if the firmware had revealed its value.
    pub fn cannot_judge(&self, record: &Record) -> bool {
        record.value_withheld && self.may_excuse(record)
    }

    fn may_excuse(&self, record: &Record) -> bool {
        let has_code = |(code, _): &(usize, _)| usize::from(record.code) == *code;
        record.kind == RecordKind::Finding && self.excusing.as_ref().is_some_and(has_code)
    }

    fn address_in_a_row(&self, record: &Record) -> Option<u64> {
        let word = u64::from_le_bytes(*record.value.first_chunk()?);
        let is_in_a_row = self.ending_after(word).first().is_some_and(|row| row.contains(&word));
        (self.may_excuse(record) && is_in_a_row).then_some(word)
    }

    fn ending_after(&self, address: u64) -> &[Range<u64>] {
        &self.rows[self.rows.partition_point(|row| row.end <= address)..]
    }
}

/// The same addresses in ascending ranges that do not touch.
fn joined(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut rows: Vec<_> = ranges.filter(|row| !row.is_empty()).collect();
    rows.sort_unstable_by_key(|row| row.start);
    rows.dedup_by(|next, row| {
        let touches = next.start <= row.end;
        if touches {
            row.end = row.end.max(next.end);
        }
        touches
    });
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A table of three bytes, 1,000 ranges of 0x800 bytes in descending order, and a last byte.
    fn thousand(excuses: Option<usize>) -> (Ranges, Task) {
        let rows = (1..=1000u64).rev().flat_map(|n| [n << 13, 0x800]).flat_map(u64::to_le_bytes);
        let mut data: Vec<u8> = [1, 2, 3].into_iter().chain(rows).chain([4]).collect();
        let parameters = [3u32, 16_000].map(u32::to_le_bytes).concat();
        let rule = LongRanges { sizes: vec![0, 4], excuses };
        let ranges = Ranges::take(&rule, &parameters, &mut data, None).unwrap();
        (ranges, Task { granule_shift: 12, parameters, data, ..Task::default() })
    }

    #[test]
    fn a_task_gets_the_ranges_from_its_first_granule_on_and_is_told_of_more() {
        let (ranges, task) = thousand(None);
        for (first, count, flags) in [(5, MOST, Task::MORE_RANGES), (991, 10, 0)] {
            let mut task = Task { start: first << 13 | 0x900, ..task.clone() };
            ranges.supply(&mut task);
            assert_eq!(task.parameters[4..], (count as u32 * 16).to_le_bytes());
            assert_eq!(task.data[3..11], (first << 13).to_le_bytes());
            assert_eq!((&task.data[3 + count * 16..], task.flags), (&[4][..], flags));
        }
    }

    #[test]
    fn only_the_named_finding_is_excused_and_only_inside_a_range() {
        let excused = |code, word: u64| {
            thousand(Some(1)).0.excuses(&Record {
                kind: RecordKind::Finding,
                code,
                value_withheld: false,
                label_withheld: false,
                key: 0,
                value: word.to_le_bytes().into(),
                label: Vec::new(),
            })
        };
        let last = 1000 << 13;
        let around = [last - 1, last, last + 0x7ff, last + 0x800];
        assert_eq!(around.map(|word| excused(1, word)), [false, true, true, false]);
        assert!(!excused(0, last));
    }

    #[test]
    fn ranges_that_touch_or_nest_become_one() {
        assert_eq!(joined([9..12, 0..8, 2..3, 8..8, 12..13].into_iter()), [0..8, 9..13]);
    }
}
