//! One CPU's registers, as the hosted Inspector takes them.

use rimm_error::{Error, Result};
use serde::{Deserialize, Serialize};

const MAX_MSRS: usize = 64;
/// Stands where the index of an MSR would. Its value has a bit for each register that is not known.
const LACKING: u64 = 0x1_0000_0001;
const CR0_PAGING: u64 = 1 << 31;
/// System calls, long mode and no-execute.
const EFER_OF_A_KERNEL: u64 = 0xd01;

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

impl Cpu {
    /// The last physical page, which is RAM on no machine.
    pub const NOWHERE: u64 = 0x000f_ffff_ffff_f000;
    pub const SIZE: usize = 8 * (REGISTERS.len() + 1 + 2 * MAX_MSRS);

    /// Stands where the index of an MSR would. Its value is the status of a Task for this CPU.
    pub const STANDING: u64 = 1 << 32;

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let words = bytes.get(..Self::SIZE)?.as_chunks().0.iter();
        let words: Vec<_> = words.map(|word| u64::from_le_bytes(*word)).collect();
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

    /// A CPU of which only these registers are known, by their names in [`REGISTERS`].
    pub(crate) fn partly_known(known: &[(&str, u64)]) -> Self {
        let given = |name: &str| known.iter().find(|one| one.0 == name).map(|one| one.1);
        let lacking = (0..REGISTERS.len()).filter(|&n| given(REGISTERS[n]).is_none());
        // These two let the Inspector walk page tables. No Check is given them.
        let assumed = |name| match name {
            "cr0" => CR0_PAGING,
            "efer" => EFER_OF_A_KERNEL,
            _ => 0,
        };
        Self {
            registers: REGISTERS.map(|name| given(name).unwrap_or(assumed(name))),
            msrs: vec![(LACKING, lacking.map(|n| 1 << n).sum())],
        }
    }

    /// Whether it runs a 64-bit kernel, which keeps its code and its tables in the upper half of the
    /// address space. Firmware keeps them in the lower.
    pub fn is_started(&self) -> bool {
        let get = |name| self.register(name).unwrap_or_default();
        let is_high = |name| get(name) >> 63 != 0;
        get("cr0") & CR0_PAGING != 0
            && (get("cs") & 3 != 0 || ["rip", "idtr", "gdtr"].into_iter().any(is_high))
    }

    /// The Inspector knows a CPU that waits in firmware by code that lies outside RAM. A hypervisor
    /// does not tell firmware's memory from the kernel's, so such a CPU is given that mark here.
    pub(crate) fn parked_unless_started(self) -> Self {
        match self.is_started() {
            true => self,
            false => Self::partly_known(&[("cr0", 1), ("efer", 0), ("rip", Self::NOWHERE)]),
        }
    }
}
