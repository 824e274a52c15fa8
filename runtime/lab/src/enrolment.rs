//! Tells, from outside the guest, whether only the firmware can have written the key in the
//! mailbox.

use rimm_error::{ErrorKind, Explain, Result};

use crate::qmp::{CURE, Qmp};

const CONFIG_ADDRESS: u16 = 0xcf8;
const CONFIG_DATA: u16 = 0xcfc;
/// The word of the Q35 host bridge whose second byte is the SMRAM control register.
const SMRAM_CONTROL: u32 = 0x8000_009c;
const D_LCK: u32 = 0x10 << 8;

/// Whether only the platform's firmware has run since the reset, and it is in SMM.
///
/// Firmware locks SMRAM before it runs any other code, with or without an Inspector, and nothing
/// but a reset unlocks it. Firmware that has no SMM never locks it, and is never in SMM.
pub async fn firmware_is_alone(qmp: &Qmp) -> Result<bool> {
    // The guest must not use the configuration ports between our accesses.
    qmp.order("stop").await?;
    let alone = async {
        Ok(!smram_is_locked(qmp).await? && qmp.cpus().await?.iter().any(|cpu| cpu.in_smm))
    };
    let alone = alone.await;
    qmp.order("cont").await.and(alone)
}

async fn smram_is_locked(qmp: &Qmp) -> Result<bool> {
    let guests = read_port(qmp, CONFIG_ADDRESS).await?;
    qmp.human(&format!("o /w {CONFIG_ADDRESS:#x} {SMRAM_CONTROL:#x}")).await?;
    let control = read_port(qmp, CONFIG_DATA).await?;
    qmp.human(&format!("o /w {CONFIG_ADDRESS:#x} {guests:#x}")).await?;
    Ok(control & D_LCK != 0)
}

async fn read_port(qmp: &Qmp, port: u16) -> Result<u32> {
    let text = qmp.human(&format!("i /w {port:#x}")).await?;
    let digits = text.trim().rsplit("0x").next().unwrap_or_default();
    u32::from_str_radix(digits, 16).explain_as(
        ErrorKind::Tool,
        "cannot read the chipset's registers",
        CURE,
    )
}
