//! A request to the Inspector, and the records and gaps that come back.

use std::ops::Range;
use std::sync::Arc;

use rimm_error::Error;
use rimm_wire::{NO_CPU, Record, RecordKind, Status, Task};

use crate::Ranges;
use crate::tally::Tally;

/// Sees records as they come, and says of each whether it has dealt with it. Such a record is
/// counted and not kept, so a request may have any number of them.
pub type Sieve = Arc<dyn Fn(&Item) -> bool + Send + Sync>;

/// One use of a primitive, with every relocation made. It may become many Tasks.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Request {
    /// Index into the Bundle's primitives.
    pub primitive: usize,
    pub cpu: Option<u16>,
    pub root: u64,
    pub granule: u64,
    pub span: Option<Range<u64>>,
    /// Whether the span may be cut at granule boundaries.
    pub split: bool,
    pub parameters: Vec<u8>,
    pub data: Vec<u8>,
    /// A table that is not in `data`, as it is long.
    pub ranges: Option<Arc<Ranges>>,
    /// Another request measures what this CPU has in common with the others.
    pub differences_only: bool,
    /// The span is looked up in the page tables, and not read.
    pub translates: bool,
    /// A [`Mark`](crate::Mark) may come in the place of a digest that has come before.
    pub marked: bool,
}

impl Request {
    /// The Task for a part of the span. `primitive` is the Inspector's index.
    pub fn task(&self, primitive: u16, span: &Range<u64>, cursor: &[u8]) -> Task {
        let mut task = Task {
            primitive,
            cpu: self.cpu.unwrap_or(NO_CPU),
            granule_shift: self.granule.trailing_zeros() as u8,
            flags: if self.differences_only { Task::DIFFERENCES_ONLY } else { 0 },
            root: self.root,
            start: span.start,
            length: span.end - span.start,
            parameters: self.parameters.clone(),
            data: self.data.clone(),
            cursor: cursor.into(),
        };
        self.ranges.iter().for_each(|ranges| ranges.supply(&mut task));
        task
    }

    /// The most bytes that one of its Tasks has besides its header.
    pub fn largest_task(&self) -> usize {
        let part = self.ranges.as_ref().map_or(0, |ranges| ranges.most_bytes());
        self.parameters.len() + self.data.len() + part + Task::MAX_CURSOR
    }

    /// The end of the granule that holds `address`, within the span if that holds it too.
    pub fn granule_end(&self, address: u64) -> u64 {
        let end = (address | (self.granule - 1)).saturating_add(1);
        self.span.as_ref().filter(|span| span.contains(&address)).map_or(end, |s| end.min(s.end))
    }

    /// The span's granules, of which the first and last may be short.
    pub fn granules(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        let span = self.span.clone().unwrap_or_default();
        let granule = move |start: u64| (start < span.end).then(|| start..self.granule_end(start));
        std::iter::successors(granule(span.start), move |last| granule(last.end))
    }
}

/// One record. A run of digests becomes one item for each granule.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Item {
    pub kind: RecordKind,
    /// The Bundle's primitive that gave it, and that primitive's finding code.
    pub primitive: usize,
    pub code: u8,
    pub cpu: Option<u16>,
    pub key: u64,
    /// For a digest, how many bytes it covers.
    pub length: u64,
    pub value: Vec<u8>,
    pub label: String,
    pub value_withheld: bool,
    pub label_withheld: bool,
}

impl Item {
    /// A value record with no label.
    pub fn bare(key: u64, value: Vec<u8>) -> Self {
        Self {
            kind: RecordKind::Value,
            primitive: 0,
            code: 0,
            cpu: None,
            key,
            length: 0,
            value,
            label: String::new(),
            value_withheld: false,
            label_withheld: false,
        }
    }

    /// The `index`th little-endian word of the value. A short last word is zero-extended.
    pub fn word(&self, index: usize) -> Option<u64> {
        let bytes = self.value.chunks(8).nth(index)?;
        Some(bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)))
    }
}

/// Something that was not measured.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gap {
    /// The Inspector's reason, when it was the Inspector that refused.
    pub status: Option<Status>,
    pub address: u64,
    pub reason: String,
}

impl Gap {
    pub fn because(reason: impl Into<String>) -> Self {
        Self { status: None, address: 0, reason: reason.into() }
    }

    pub fn error(&self) -> Error {
        Error::unmeasured(&self.reason, "")
    }

    pub fn refused(status: Status, address: u64) -> Self {
        Self { status: Some(status), address, reason: status.describe(address) }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Measured {
    pub items: Vec<Item>,
    pub gaps: Vec<Gap>,
    pub tally: Tally,
}

impl Measured {
    pub fn failed(reason: impl Into<String>) -> Self {
        Self { gaps: vec![Gap::because(reason)], ..Self::default() }
    }

    /// It has neither a record nor a gap.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty() && self.gaps.is_empty()
    }

    pub fn append(&mut self, other: Self) {
        self.items.extend(other.items);
        self.gaps.extend(other.gaps);
        self.tally += other.tally;
    }

    pub fn add(&mut self, request: &Request, record: Record, sieve: Option<&Sieve>) {
        let code = match &request.ranges {
            Some(ranges) if ranges.excuses(&record) => return,
            Some(ranges) if ranges.cannot_judge(&record) => {
                let reason = "the firmware withheld the pointers that this Check judges";
                return self.gaps.extend(self.gaps.is_empty().then(|| Gap::because(reason)));
            }
            Some(ranges) => ranges.code_of(&record),
            None => record.code,
        };
        let label = record.label.split(|byte| *byte == 0).next().unwrap_or_default();
        let item = |key, length, value| Item {
            kind: record.kind,
            primitive: request.primitive,
            code,
            cpu: request.cpu,
            key,
            length,
            value,
            label: String::from_utf8_lossy(label).into_owned(),
            value_withheld: record.value_withheld,
            label_withheld: record.label_withheld,
        };
        match record.kind {
            RecordKind::Gap => self.gaps.push(Gap::refused(Status(record.code.into()), record.key)),
            RecordKind::Digests => {
                let mut start = record.key;
                for digest in record.value.chunks(32) {
                    let end = request.granule_end(start);
                    self.keep(item(start, end - start, digest.to_vec()), sieve);
                    start = end;
                }
            }
            _ => self.keep(item(record.key, 0, record.value), sieve),
        }
    }

    /// The first record is always kept, so a request that gave any does not look empty.
    fn keep(&mut self, item: Item, sieve: Option<&Sieve>) {
        if !self.items.is_empty() && sieve.is_some_and(|sieve| sieve(&item)) {
            self.tally.sifted += 1;
        } else {
            self.items.push(item);
        }
    }
}
