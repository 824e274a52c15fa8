//! Snapshot files: a node's CPUs and RAM, for the hosted Inspector.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rimm_error::{Error, ErrorKind, Explain, Result};
use serde::{Deserialize, Serialize};

const MAGIC: &[u8; 8] = b"RIMMSNAP";
/// Version 1 ends before the CPUID leaves.
const VERSION: u32 = 2;
const HEADER_SIZE: usize = 40;
const RANGE_SIZE: usize = 32;
const LEAF_SIZE: usize = 24;
const MAX_MSRS: usize = 64;
const MAX_HEADER: u64 = 16 << 20;
const CURE: &str = "Make one with `rimm lab snapshot DIR -o FILE`.";

/// The registers of a CPU record, in its order.
pub const REGISTERS: [&str; 16] = [
    "cr0",
    "cr3",
    "cr4",
    "efer",
    "idtr",
    "idtr_limit",
    "gdtr",
    "gdtr_limit",
    "ldtr",
    "ldtr_selector",
    "dr6",
    "dr7",
    "rip",
    "rsp",
    "rflags",
    "cs",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cpu {
    /// In the order of [`REGISTERS`].
    pub registers: [u64; 16],
    /// Index and value.
    pub msrs: Vec<(u64, u64)>,
}

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect()
}

impl Cpu {
    pub const SIZE: usize = 8 * (REGISTERS.len() + 1 + 2 * MAX_MSRS);

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let words = words(bytes.get(..Self::SIZE)?);
        let count = usize::try_from(words[16]).ok().filter(|&count| count <= MAX_MSRS)?;
        let msrs = words[17..].chunks(2).take(count).map(|pair| (pair[0], pair[1])).collect();
        Some(Self { registers: words[..16].try_into().ok()?, msrs })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let msrs = &self.msrs[..self.msrs.len().min(MAX_MSRS)];
        let pairs = msrs.iter().flat_map(|&(index, value)| [index, value]);
        let words = self.registers.into_iter().chain([msrs.len() as u64]).chain(pairs);
        let mut bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        bytes.resize(Self::SIZE, 0);
        bytes
    }

    fn index(name: &str) -> Result<usize> {
        REGISTERS.iter().position(|known| *known == name).ok_or_else(|| {
            Error::invalid(
                format!("{name:?} is not a register"),
                format!("Use one of {}.", REGISTERS.join(", ")),
            )
        })
    }

    pub fn register(&self, name: &str) -> Result<u64> {
        Ok(self.registers[Self::index(name)?])
    }

    pub fn register_mut(&mut self, name: &str) -> Result<&mut u64> {
        Ok(&mut self.registers[Self::index(name)?])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub physical: u64,
    pub length: u64,
    pub file_offset: u64,
    pub kind: u64,
}

impl Range {
    pub const RAM: u64 = 1;
    pub const SMRAM: u64 = 2;
}

/// What CPUID gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leaf {
    pub leaf: u32,
    pub subleaf: u32,
    /// EAX, EBX, ECX and EDX.
    pub registers: [u32; 4],
}

fn read_leaves(file: &mut File) -> Option<Vec<Leaf>> {
    let mut count = [0; 4];
    file.read_exact(&mut count).ok()?;
    let length = Some(u32::from_le_bytes(count) as usize * LEAF_SIZE);
    let mut table = vec![0; length.filter(|&length| length as u64 <= MAX_HEADER)?];
    file.read_exact(&mut table).ok()?;
    let leaves = table.chunks(LEAF_SIZE).map(|row| {
        let [leaf, subleaf, registers @ ..]: [u32; 6] =
            std::array::from_fn(|n| u32::from_le_bytes(row.as_chunks().0[n]));
        Leaf { leaf, subleaf, registers }
    });
    Some(leaves.collect())
}

/// All of a snapshot but its memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub boot_id: [u8; 16],
    pub cpus: Vec<Cpu>,
    pub ranges: Vec<Range>,
    pub metadata: serde_json::Value,
    pub cpuid: Vec<Leaf>,
}

impl Header {
    pub fn read(path: &Path) -> Result<Self> {
        let bad = |kind, what: &str| Error::new(kind, format!("{} {what}", path.display()), CURE);
        let doing = format!("cannot read the snapshot {}", path.display());
        let mut file = File::open(path).explain(&doing, CURE)?;
        let size = file.metadata().explain(&doing, CURE)?.len();
        let mut head = [0; HEADER_SIZE];
        if file.read_exact(&mut head).is_err() || !head.starts_with(MAGIC) {
            return Err(bad(ErrorKind::Invalid, "is not a snapshot"));
        }
        let field = |n: usize| u32::from_le_bytes(head.as_chunks().0[2 + n]) as usize;
        if !(1..=VERSION as usize).contains(&field(0)) {
            let version = field(0);
            return Err(bad(
                ErrorKind::Unsupported,
                &format!("is a snapshot of version {version}, not 1 to {VERSION}"),
            ));
        }
        let (cpus, ranges) = (field(1) * Cpu::SIZE, field(2) * RANGE_SIZE);
        let length = cpus + ranges + field(3);
        let damaged = || bad(ErrorKind::Damaged, "is a damaged or truncated snapshot");
        if cpus == 0 || length as u64 > MAX_HEADER {
            return Err(damaged());
        }
        let mut body = vec![0; length];
        file.read_exact(&mut body).map_err(|_| damaged())?;
        let (cpus, rest) = body.split_at(cpus);
        let (ranges, metadata) = rest.split_at(ranges);
        let ranges: Vec<Range> = words(ranges)
            .chunks(4)
            .map(|w| Range { physical: w[0], length: w[1], file_offset: w[2], kind: w[3] })
            .collect();
        let cut = |r: &Range| r.kind == Range::RAM && r.file_offset.saturating_add(r.length) > size;
        if ranges.iter().any(cut) {
            return Err(damaged());
        }
        Ok(Self {
            boot_id: std::array::from_fn(|n| head[24 + n]),
            cpus: cpus
                .chunks(Cpu::SIZE)
                .map(Cpu::parse)
                .collect::<Option<_>>()
                .ok_or_else(damaged)?,
            ranges,
            metadata: serde_json::from_slice(metadata).unwrap_or_default(),
            cpuid: match field(0) {
                1 => Vec::new(),
                _ => read_leaves(&mut file).ok_or_else(damaged)?,
            },
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let metadata = self.metadata.to_string();
        let mut bytes = MAGIC.to_vec();
        for field in [VERSION as usize, self.cpus.len(), self.ranges.len(), metadata.len()] {
            bytes.extend((field as u32).to_le_bytes());
        }
        bytes.extend(self.boot_id);
        bytes.extend(self.cpus.iter().flat_map(Cpu::to_bytes));
        let fields = self.ranges.iter().flat_map(|r| [r.physical, r.length, r.file_offset, r.kind]);
        bytes.extend(fields.flat_map(u64::to_le_bytes));
        bytes.extend(metadata.as_bytes());
        bytes.extend((self.cpuid.len() as u32).to_le_bytes());
        let rows =
            self.cpuid.iter().flat_map(|x| [x.leaf, x.subleaf].into_iter().chain(x.registers));
        bytes.extend(rows.flat_map(u32::to_le_bytes));
        bytes
    }
}
