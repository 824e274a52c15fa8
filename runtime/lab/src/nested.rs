//! Which of a stopped machine's CPUs are running a guest of its own.
//!
//! QEMU's register listing then shows that guest's registers, with no sign that it does. The state
//! that QEMU saves of its devices has a flag for it, in a layout that migration keeps fixed.

use std::path::Path;

use rimm_error::{Error, Explain, Result};
use serde_json::json;

use crate::qmp::{CURE, Qmp};
use rimm_hcm::capture::CpuView;

const EFER_SVME: u64 = 1 << 12;
const CR4_VMXE: u64 = 1 << 13;
/// A CPU's section starts with its name, its number and this version.
const SECTION: &[u8] = b"\x03cpu";
const VERSION: u32 = 12;
/// Sixteen registers, the instruction pointer and the flags come before QEMU's own flags.
const OWN_FLAGS_AT: usize = 18 * 8;
const IN_GUEST: u32 = 1 << 21;

/// The numbers of those CPUs. QEMU writes a file in `folder` for a moment.
pub async fn cpus_in_guests(qmp: &Qmp, cpus: &[CpuView], folder: &Path) -> Result<Vec<u32>> {
    let has = |cpu: &CpuView, name, bit| cpu.state.register(name).is_ok_and(|word| word & bit != 0);
    if !cpus.iter().any(|cpu| has(cpu, "efer", EFER_SVME) || has(cpu, "cr4", CR4_VMXE)) {
        return Ok(Vec::new());
    }
    let doing = "cannot read the state of QEMU's devices";
    let path = std::path::absolute(folder.join("devices.state")).explain(doing, CURE)?;
    // In spite of its name, this command serves any machine.
    qmp.execute("xen-save-devices-state", json!({"filename": path, "live": false})).await?;
    let state = std::fs::read(&path).explain(doing, CURE)?;
    std::fs::remove_file(&path).explain(doing, CURE)?;
    let flags = own_flags(&state);
    if flags.len() != cpus.len() {
        let cause = "cannot tell from this QEMU which CPUs run a guest";
        return Err(Error::tool(cause, "Unload the node's KVM modules, and try again."));
    }
    Ok((0..).zip(flags).filter(|(_, flags)| flags & IN_GUEST != 0).map(|(cpu, _)| cpu).collect())
}

/// QEMU's own flags of each CPU, in the order of the CPUs' numbers.
fn own_flags(state: &[u8]) -> Vec<u32> {
    let of_section = |at: usize| {
        let section = state[at..].strip_prefix(SECTION)?;
        let word = |at: usize| Some(u32::from_be_bytes(*section.get(at..)?.first_chunk()?));
        (word(4)? == VERSION).then_some((word(0)?, word(8 + OWN_FLAGS_AT)?))
    };
    let mut cpus: Vec<_> = (0..state.len()).filter_map(of_section).collect();
    cpus.sort_unstable();
    cpus.into_iter().map(|(_, flags)| flags).collect()
}
