//! The plaintext of a Result.

use nom::bytes::complete::take;
use nom::combinator::{all_consuming, map_opt, verify};
use nom::multi::{count, many0};
use nom::number::complete::{le_u8, le_u16, le_u32, le_u64};
use nom::{IResult, Parser};
use rimm_error::Result;

use crate::handshake::bytes;
use crate::{TaggedRun, Task, whole};

/// In the order of the Inspector's numbers for them.
const REGISTERS: [&str; 16] = [
    "CR0", "CR3", "CR4", "EFER", "IDTR", "IDTR", "GDTR", "GDTR", "LDTR", "LDTR", "DR6", "DR7",
    "RIP", "RSP", "RFLAGS", "CS",
];
const IDTR_LIMIT: u64 = 5;
const GDTR_LIMIT: u64 = 7;

/// How a Task ended, or why a gap could not be read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Status(pub u16);

impl Status {
    pub const OK: Self = Self(0);
    pub const PARTIAL: Self = Self(1);
    pub const NOT_RUN: Self = Self(2);
    pub const UNMAPPED: Self = Self(3);
    pub const WITHHELD: Self = Self(15);
    pub const INCOMPLETE: Self = Self(17);
    pub const CONFINED: Self = Self(18);
    pub const CPU_VACANT: Self = Self(20);
    pub const CPU_PARKED: Self = Self(21);
    pub const CPU_IN_GUEST: Self = Self(22);
    pub const FORBIDDEN: Self = Self(24);
    pub const NOT_SAVED: Self = Self(25);

    /// Whether the Task needed what a dump or a hypervisor does not give: a page, a register, an
    /// MSR or a leaf of CPUID.
    pub fn is_lack(self) -> bool {
        matches!(self.0, 19 | 64..=66)
    }

    /// The failure in words. `detail` is the address, MSR or CPU that it is about.
    pub fn describe(self, detail: u64) -> String {
        match self.0 {
            3 => format!("{detail:#x} is unmapped"),
            4 => format!("{detail:#x} lies in SMRAM, which is never read"),
            5 => format!("{detail:#x} is not RAM: MMIO and reserved memory are never read"),
            6 => format!("MSR {detail:#x} is not on the firmware's allow-list"),
            7 => format!("this CPU does not have MSR {detail:#x}"),
            8 => format!("CPU {detail} did not enter SMM"),
            9 => "the CPU is not in 64-bit mode with paging on".into(),
            10 => "the primitive refused its parameters".into(),
            11 => "the firmware does not have this primitive".into(),
            12 => "the Task is larger than the firmware's cap on bytes a Task".into(),
            13 if detail != 0 => "the walk was stopped at its step limit: give it a higher \
                                  `limit:`, or shorten it with `until:`, `depth:` or an outer \
                                  walk's `where:`"
                .into(),
            13 => "the primitive was stopped at the step limit".into(),
            14 => "the primitive overfilled its result".into(),
            15 => "withheld: the firmware does not allow what this primitive reveals".into(),
            16 => format!("the structure at {detail:#x} is cyclic, broken or in mid-update"),
            17 if detail != 0 => format!("the primitive stopped at {detail:#x}, before its end"),
            17 => "the primitive stopped before it had examined all that it was asked to".into(),
            18 => "the firmware's `reveals` let out only digests of whole pages, and this needs \
                   more"
                .into(),
            19 => format!("CPUID leaf {detail:#x} was not recorded at boot, or in this snapshot"),
            20 => "no CPU is plugged into this slot".into(),
            21 => "the CPU has not been started".into(),
            22 => "the CPU was running a guest, whose state is not the kernel's".into(),
            23 => format!(
                "the tree at {detail:#x} is deeper than the limit of 256 generations: give \
                 `descendants` a `depth:`, or leave that branch out with `where:`"
            ),
            24 => "the platform forbids SMM to read the memory of the OS".into(),
            25 => match (detail, REGISTERS.get(detail as usize)) {
                (IDTR_LIMIT | GDTR_LIMIT, Some(name)) => {
                    format!("this processor does not save the limit of {name}")
                }
                (_, name) => {
                    format!("the save state does not give {}", name.unwrap_or(&"this register"))
                }
            },
            64 => format!("the dump does not hold the memory at {detail:#x}"),
            65 => match REGISTERS.get(detail as usize) {
                Some(name) => format!("the dump does not hold the register {name}"),
                None => "the dump does not hold this register".into(),
            },
            66 => format!("MSR {detail:#x} was not captured: dumps and hypervisors give no MSRs"),
            other => format!("the Inspector gave status {other}"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RecordKind {
    Digests = 1,
    Value,
    Finding,
    Gap,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub kind: RecordKind,
    pub code: u8,
    pub value_withheld: bool,
    pub label_withheld: bool,
    pub key: u64,
    pub value: Vec<u8>,
    pub label: Vec<u8>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TaskResult {
    pub status: Status,
    pub worker: u16,
    pub elapsed_ns: u32,
    /// How many bytes of the span the Task covered in this Bin.
    pub done: u64,
    /// What it examined in this Bin: granules of a span, entries of a table, elements of a walk,
    /// or 1 for a single value. 0 if it failed.
    pub elements: u64,
    /// The address, MSR or CPU that a failure is about.
    pub detail: u64,
    pub cursor: Vec<u8>,
    pub records: Vec<Record>,
    pub tagged: Vec<TaggedRun>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BinResult {
    pub counter: u64,
    pub time_ns: u64,
    pub smis: u64,
    pub other_smis: u64,
    pub rejects: u64,
    pub elapsed_ns: u32,
    pub open_ns: u32,
    pub verify_ns: u32,
    pub translate_ns: u32,
    pub hash_ns: u32,
    pub last_seal_ns: u32,
    pub last_sign_ns: u32,
    pub last_total_ns: u32,
    pub tasks: Vec<TaskResult>,
}

impl BinResult {
    pub fn parse(plaintext: &[u8]) -> Result<Self> {
        whole("the Result", plaintext, bin_result)
    }
}

fn bin_result(input: &[u8]) -> IResult<&[u8], BinResult> {
    let (input, (counter, time_ns, smis, other_smis, rejects)) =
        (le_u64, le_u64, le_u64, le_u64, le_u64).parse(input)?;
    let (input, (elapsed_ns, open_ns, verify_ns, translate_ns, hash_ns)) =
        (le_u32, le_u32, le_u32, le_u32, le_u32).parse(input)?;
    let (input, (last_seal_ns, last_sign_ns, last_total_ns, listed, _)) =
        (le_u32, le_u32, le_u32, le_u16, le_u16).parse(input)?;
    let (input, tasks) = count(task_result, listed.into()).parse(input)?;
    let result = BinResult {
        counter,
        time_ns,
        smis,
        other_smis,
        rejects,
        elapsed_ns,
        open_ns,
        verify_ns,
        translate_ns,
        hash_ns,
        last_seal_ns,
        last_sign_ns,
        last_total_ns,
        tasks,
    };
    Ok((input, result))
}

fn task_result(input: &[u8]) -> IResult<&[u8], TaskResult> {
    let cursor_length = verify(le_u16, |length| usize::from(*length) <= Task::MAX_CURSOR);
    let (input, (status, worker, elapsed_ns, done, detail, cursor_length, records_length)) =
        (le_u16.map(Status), le_u16, le_u32, le_u64, le_u64, cursor_length, le_u16).parse(input)?;
    let (elements, detail) = match status {
        Status::OK | Status::PARTIAL => (detail, 0),
        _ => (0, detail),
    };
    let (input, cursor) = bytes(cursor_length.into())(input)?;
    let either = record.map(|one| (Some(one), Vec::new())).or(tagged.map(|runs| (None, runs)));
    let (input, all) = take(records_length).and_then(all_consuming(many0(either))).parse(input)?;
    let mut result = TaskResult {
        status,
        worker,
        elapsed_ns,
        done,
        elements,
        detail,
        cursor,
        ..TaskResult::default()
    };
    for (record, runs) in all {
        result.records.extend(record);
        result.tagged.extend(runs);
    }
    Ok((input, result))
}

/// A record of tags, or of tagged digests. Neither has a code, a label or flags.
fn tagged(input: &[u8]) -> IResult<&[u8], Vec<TaggedRun>> {
    let (input, (kind, value_length, key)) = (le_u32, le_u16, le_u64).parse(input)?;
    let runs = |value| match kind {
        5 => TaggedRun::each(key, value),
        6 => TaggedRun::with_digests(key, value).map(|run| vec![run]),
        _ => None,
    };
    map_opt(take(value_length), runs).parse(input)
}

fn record(input: &[u8]) -> IResult<&[u8], Record> {
    use RecordKind::*;
    let kind = map_opt(le_u8, |code| {
        [Digests, Value, Finding, Gap].into_iter().find(|kind| *kind as u8 == code)
    });
    let (input, (kind, code, label_length, flags, value_length, key)) =
        (kind, le_u8, le_u8, le_u8, le_u16, le_u64).parse(input)?;
    let value = verify(bytes(value_length.into()), |value: &[u8]| {
        kind != Digests || value.len().is_multiple_of(32)
    });
    let (input, (value, label)) = (value, bytes(label_length.into())).parse(input)?;
    let (value_withheld, label_withheld) = (flags & 1 != 0, flags & 2 != 0);
    Ok((input, Record { kind, code, value_withheld, label_withheld, key, value, label }))
}
