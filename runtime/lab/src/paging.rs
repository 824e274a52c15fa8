//! x86-64 page walks, for finding what a drill should change.

use rimm_error::{Error, Result};

use crate::machine::Machine;

pub(crate) const FRAME: u64 = 0x000f_ffff_ffff_f000;
pub(crate) const PRESENT: u64 = 1;
pub(crate) const LARGE: u64 = 1 << 7;
pub(crate) const CR4_LA57: u64 = 1 << 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Translation {
    pub physical: u64,
    /// Where the last-level entry is.
    pub entry: u64,
}

fn unmapped(address: u64) -> Error {
    Error::not_found(
        format!("{address:#x} is not mapped"),
        "Check the address: KASLR moves the kernel at each boot.",
    )
}

async fn walk(machine: &mut dyn Machine, cpu: u32, root: u64, address: u64) -> Result<Translation> {
    let levels = if machine.register(cpu, "cr4").await? & CR4_LA57 == 0 { 4 } else { 5 };
    let spare_bits = 64 - (12 + 9 * levels);
    if ((address << spare_bits) as i64 >> spare_bits) as u64 != address {
        return Err(unmapped(address));
    }
    let mut table = root & FRAME;
    for level in (0..levels).rev() {
        let shift = 12 + 9 * level;
        let entry = table + 8 * (address >> shift & 0x1ff);
        let value = machine.read(entry, 8).await?;
        if value & PRESENT == 0 {
            break;
        }
        table = value & FRAME;
        if level == 0 || (level < 3 && value & LARGE != 0) {
            let inside = (1 << shift) - 1;
            return Ok(Translation { physical: table & !inside | address & inside, entry });
        }
    }
    Err(unmapped(address))
}

/// Translates as `cpu` would at this moment.
pub async fn translate_on(
    machine: &mut dyn Machine,
    cpu: u32,
    address: u64,
) -> Result<Translation> {
    let root = machine.register(cpu, "cr3").await?;
    walk(machine, cpu, root, address).await
}

/// Translates a kernel address: from `root` if it is known, or else from the CPUs' own roots.
pub async fn translate(
    machine: &mut dyn Machine,
    root: Option<u64>,
    address: u64,
) -> Result<Translation> {
    if let Some(root) = root {
        return walk(machine, 0, root, address).await;
    }
    for cpu in 0..machine.cpus() {
        let root = machine.register(cpu, "cr3").await? & FRAME;
        let root = kernel_twin(machine, root).await.unwrap_or(root);
        if let Ok(found) = walk(machine, cpu, root, address).await {
            return Ok(found);
        }
    }
    Err(unmapped(address))
}

/// Under page-table isolation, a user's top table follows the kernel's, and their lower halves
/// lead to the same tables.
async fn kernel_twin(machine: &mut dyn Machine, root: u64) -> Option<u64> {
    let twin = Some(root & !0x1000).filter(|&twin| twin != root)?;
    for offset in (0..0x800).step_by(8) {
        let entry = machine.read(root + offset, 8).await.ok()?;
        if entry & PRESENT != 0 {
            let other = machine.read(twin + offset, 8).await.ok()?;
            return (other & FRAME == entry & FRAME).then_some(twin);
        }
    }
    None
}
