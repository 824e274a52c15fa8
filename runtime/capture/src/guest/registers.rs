//! Reads what QEMU's `info registers -a` prints.

use crate::cpu::Cpu;

/// One CPU, as the monitor shows it. Its MSRs are not there.
#[derive(Clone, Debug)]
pub struct CpuView {
    pub state: Cpu,
    pub privilege: u64,
    pub in_smm: bool,
    pub asleep: bool,
    /// It is running 64-bit code.
    pub long: bool,
}

/// The `n`th hexadecimal word after the first of `labels` that occurs.
fn word(text: &str, labels: &[&str], n: usize) -> Option<u64> {
    let (_, rest) = labels.iter().find_map(|label| text.split_once(label))?;
    u64::from_str_radix(rest.split_whitespace().nth(n)?, 16).ok()
}

fn view(text: &str) -> Option<CpuView> {
    let first = |label: &str| word(text, &[label], 0);
    let registers = [
        first("CR0=")?,
        first("CR3=")?,
        first("CR4=")?,
        first("EFER=")?,
        first("IDT=")?,
        word(text, &["IDT="], 1)?,
        first("GDT=")?,
        word(text, &["GDT="], 1)?,
        word(text, &["LDT="], 1)?,
        first("LDT=")?,
        first("DR6=")?,
        first("DR7=")?,
        word(text, &["RIP=", "EIP="], 0)?,
        word(text, &["RSP=", "ESP="], 0)?,
        word(text, &["RFL=", "EFL="], 0)?,
        first("CS =")?,
    ];
    Some(CpuView {
        state: Cpu { registers, msrs: Vec::new() },
        privilege: first("CPL=")?,
        in_smm: first("SMM=")? != 0,
        asleep: first("HLT=")? != 0,
        long: text.contains("RIP="),
    })
}

pub fn parse_registers(text: &str) -> Option<Vec<CpuView>> {
    text.split("CPU#").skip(1).map(view).collect::<Option<Vec<_>>>().filter(|cpus| !cpus.is_empty())
}
