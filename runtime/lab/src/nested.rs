//! Which of a stopped machine's CPUs are running a guest of its own.
//!
//! QEMU's register listing then shows that guest's registers, with no sign that it does. So this
//! goes by what no host's CPU can look like. It knows only AMD's guests, which the lab emulates.

use rimm_error::Result;

use crate::machine::Machine;
use crate::paging::translate_on;

const EFER_LMA: u64 = 1 << 10;
/// A guest has this set too, whatever it believes.
const EFER_SVME: u64 = 1 << 12;

/// The numbers of those CPUs.
pub async fn cpus_in_guests(machine: &mut dyn Machine) -> Result<Vec<u32>> {
    let mut found = Vec::new();
    for cpu in 0..machine.cpus() {
        let efer = machine.register(cpu, "efer").await?;
        if efer & EFER_SVME != 0 && (efer & EFER_LMA == 0 || !maps_itself(machine, cpu).await?) {
            found.push(cpu);
        }
    }
    Ok(found)
}

/// A guest's page tables hold addresses of its own memory, which lead nowhere in the machine's.
/// Either table is enough, so that a drill on one of the registers stays a finding.
async fn maps_itself(machine: &mut dyn Machine, cpu: u32) -> Result<bool> {
    for table in ["idtr", "gdtr"] {
        let base = machine.register(cpu, table).await?;
        if translate_on(machine, cpu, base).await.is_ok() {
            return Ok(true);
        }
    }
    Ok(false)
}
