//! Drills: inert, reversible changes of state, the same for a lab node and a snapshot.

use std::fmt;

use rimm_error::{Error, Result};
use rimm_hcm::snapshot::Cpu;
use rimm_hcm::{HostedHandle, async_trait};
use serde::{Deserialize, Serialize};

pub use crate::machine::Machine;
use crate::paging;

pub const EFER: u32 = 0xc000_0080;

/// What a change is made to. `root` is the top page table; without it, the CPUs' own are used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Place {
    Memory {
        address: u64,
        width: usize,
        root: Option<u64>,
    },
    Physical {
        address: u64,
        width: usize,
    },
    Register {
        name: String,
        cpu: u32,
    },
    Msr {
        index: u32,
        cpu: u32,
    },
    /// The last-level page-table entry that maps `address`.
    Page {
        address: u64,
        root: Option<u64>,
    },
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Memory { address, .. } => write!(f, "memory at {address:#x}"),
            Self::Physical { address, .. } => write!(f, "physical memory at {address:#x}"),
            Self::Register { name, cpu } => write!(f, "{name} of CPU {cpu}"),
            Self::Msr { index, cpu } => write!(f, "MSR {index:#x} of CPU {cpu}"),
            Self::Page { address, .. } => write!(f, "the page entry of {address:#x}"),
        }
    }
}

/// Leaves `((old & !clear) | set) ^ xor` in its place. With all three 0, it only reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    #[serde(flatten)]
    pub place: Place,
    #[serde(default)]
    pub clear: u64,
    #[serde(default)]
    pub set: u64,
    #[serde(default)]
    pub xor: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    pub place: Place,
    pub old: u64,
    /// As read back.
    pub new: u64,
    /// Needs no page walk, so it works whatever the drill did to the page tables.
    pub undo: Vec<Change>,
}

impl fmt::Display for Applied {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.old == self.new {
            true => write!(f, "{} is {:#x}", self.place, self.old),
            false => write!(f, "{}: {:#x} -> {:#x}", self.place, self.old, self.new),
        }
    }
}

/// The changes that undo `applied`.
pub fn undoing(applied: &[Applied]) -> Vec<Change> {
    applied.iter().rev().flat_map(|one| one.undo.clone()).collect()
}

fn mask(width: usize) -> u64 {
    u64::MAX >> (64 - 8 * width)
}

/// The places that need no translation, with how far each is shifted in the value.
async fn resolve(machine: &mut dyn Machine, place: &Place) -> Result<Vec<(Place, usize)>> {
    let physical = |address, width| Place::Physical { address, width };
    Ok(match *place {
        Place::Memory { width, .. } | Place::Physical { width, .. }
            if !(1..=8).contains(&width) =>
        {
            return Err(Error::invalid(format!("a change is {width} bytes wide"), "Use 1 to 8."));
        }
        Place::Register { cpu, .. } | Place::Msr { cpu, .. } if cpu >= machine.cpus() => {
            let cure = format!("Its CPUs are 0 to {}.", machine.cpus() - 1);
            return Err(Error::invalid(format!("the machine has no CPU {cpu}"), cure));
        }
        Place::Memory { address, width, root } => {
            let head = width.min(0x1000 - (address & 0xfff) as usize);
            let mut parts = Vec::new();
            for (offset, width) in [(0, head), (head, width - head)].into_iter().filter(|p| p.1 > 0)
            {
                let at =
                    paging::translate(machine, root, address.wrapping_add(offset as u64)).await?;
                parts.push((physical(at.physical, width), 8 * offset));
            }
            parts
        }
        Place::Page { address, root } => {
            vec![(physical(paging::translate(machine, root, address).await?.entry, 8), 0)]
        }
        Place::Msr { index: EFER, cpu } => vec![(Place::Register { name: "efer".into(), cpu }, 0)],
        _ => vec![(place.clone(), 0)],
    })
}

async fn load(machine: &mut dyn Machine, parts: &[(Place, usize)]) -> Result<u64> {
    let mut value = 0;
    for (part, shift) in parts {
        value |= match part {
            Place::Physical { address, width } => machine.read(*address, *width).await?,
            Place::Register { name, cpu } => machine.register(*cpu, name).await?,
            Place::Msr { index, cpu } => machine.msr(*cpu, *index).await?,
            _ => unreachable!("resolved"),
        } << shift;
    }
    Ok(value)
}

async fn apply_one(machine: &mut dyn Machine, change: &Change) -> Result<Applied> {
    let parts = resolve(machine, &change.place).await?;
    let width = match change.place {
        Place::Memory { width, .. } | Place::Physical { width, .. } => width,
        _ => 8,
    };
    if (change.set | change.xor) & !mask(width) != 0 {
        let cause = format!("the value for {} does not fit in {width} bytes", change.place);
        return Err(Error::invalid(cause, "Give a greater width."));
    }
    let old = load(machine, &parts).await?;
    let wanted = (old & !change.clear | change.set) ^ change.xor;
    for (part, shift) in parts.iter().filter(|_| wanted != old) {
        match part {
            Place::Physical { address, width } => {
                machine.write(*address, *width, wanted >> shift).await?
            }
            Place::Register { name, cpu } => machine.set_register(*cpu, name, wanted).await?,
            Place::Msr { index, cpu } => machine.set_msr(*cpu, *index, wanted).await?,
            _ => unreachable!("resolved"),
        }
    }
    let new = load(machine, &parts).await?;
    // The other bits of a register or a page entry move on by themselves. Memory comes back whole.
    let whole = matches!(change.place, Place::Memory { .. } | Place::Physical { .. });
    let touched = if whole && new != old { u64::MAX } else { old ^ new };
    let undo = parts.into_iter().map(|(place, shift)| {
        let own = if let Place::Physical { width, .. } = place { mask(width) } else { u64::MAX };
        let clear = touched >> shift & own;
        Change { place, clear, set: old >> shift & clear, xor: 0 }
    });
    Ok(Applied { place: change.place.clone(), old, new, undo: undo.collect() })
}

/// Makes every change in order, or undoes those that it made and fails.
pub async fn apply(machine: &mut dyn Machine, changes: &[Change]) -> Result<Vec<Applied>> {
    let mut applied = Vec::new();
    for change in changes {
        match apply_one(machine, change).await {
            Ok(one) => applied.push(one),
            Err(error) => {
                for change in undoing(&applied) {
                    apply_one(machine, &change).await?;
                }
                return Err(error);
            }
        }
    }
    machine.flush().await.map(|()| applied)
}

/// The hosted Inspector's copy of a snapshot.
pub struct HostedMachine {
    pub handle: HostedHandle,
    pub cpus: u32,
}

fn no_msr(index: u32) -> Error {
    Error::not_found(
        format!("the snapshot has no MSR {index:#x}"),
        "Run this drill on a live node.",
    )
}

#[async_trait]
impl Machine for HostedMachine {
    fn cpus(&self) -> u32 {
        self.cpus
    }

    async fn read(&mut self, physical: u64, width: usize) -> Result<u64> {
        let bytes = self.handle.read(physical, width).await?;
        Ok(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    async fn write(&mut self, physical: u64, width: usize, value: u64) -> Result<()> {
        self.handle.write(physical, &value.to_le_bytes()[..width]).await
    }

    async fn state(&mut self, cpu: u32) -> Result<Cpu> {
        self.handle.cpu(cpu).await
    }

    async fn set_register(&mut self, cpu: u32, name: &str, value: u64) -> Result<()> {
        let mut state = self.state(cpu).await?;
        *state.register_mut(name)? = value;
        for msr in state.msrs.iter_mut().filter(|msr| name == "efer" && msr.0 == u64::from(EFER)) {
            msr.1 = value;
        }
        self.handle.set_cpu(cpu, &state).await
    }

    async fn msr(&mut self, cpu: u32, index: u32) -> Result<u64> {
        let state = self.state(cpu).await?;
        Ok(state.msrs.iter().find(|msr| msr.0 == u64::from(index)).ok_or_else(|| no_msr(index))?.1)
    }

    async fn set_msr(&mut self, cpu: u32, index: u32, value: u64) -> Result<()> {
        let mut state = self.state(cpu).await?;
        state
            .msrs
            .iter_mut()
            .find(|msr| msr.0 == u64::from(index))
            .ok_or_else(|| no_msr(index))?
            .1 = value;
        self.handle.set_cpu(cpu, &state).await
    }
}
