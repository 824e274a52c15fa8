//! Snapshot files: a node's CPUs and RAM, for the hosted Inspector.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub use rimm_capture::{Cpu, REGISTERS};
use rimm_error::{Error, ErrorKind, Explain, Result};

pub use crate::mailbox::Range;

const MAGIC: &[u8; 8] = b"RIMMSNAP";
/// Version 1 ends before the CPUID leaves.
const VERSION: u32 = 2;
const HEADER_SIZE: usize = 40;
const RANGE_SIZE: usize = 32;
const LEAF_SIZE: usize = 24;
const MAX_HEADER: u64 = 16 << 20;
const CURE: &str = "Make one with `rimm lab snapshot DIR -o FILE`.";

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect()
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

/// Whether the file begins as a snapshot does, or cannot be read at all.
pub(crate) fn may_be_snapshot(path: &Path) -> bool {
    let mut magic = [0; MAGIC.len()];
    let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
    opened.map_or(true, |mut file| file.read_exact(&mut magic).is_ok() && magic == *MAGIC)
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
