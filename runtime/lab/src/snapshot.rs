//! Saves a lab node's CPUs and RAM, as the Inspector could read them, in a sparse file.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_hcm::snapshot::{Cpu, Header, Leaf, Range};
use rimm_wire::Status;
use serde_json::{Value, json};

use crate::boot::Boot;
use crate::halted::Halted;
use crate::machine::Machine;
use crate::nested::cpus_in_guests;
use crate::node::Node;
use crate::ram::Ram;

const PAGE: usize = 4096;
const CURE: &str = "Check the path, its permissions and free space.";

/// APIC base, SYSENTER, PAT, the default memory type, EFER, SYSCALL and the segment bases: every
/// x86-64 has them.
const MSRS: [u32; 14] = [
    0x1b,
    0x174,
    0x175,
    0x176,
    0x277,
    0x2ff,
    0xc000_0080,
    0xc000_0081,
    0xc000_0082,
    0xc000_0083,
    0xc000_0084,
    0xc000_0100,
    0xc000_0101,
    0xc000_0102,
];

/// The CPUID leaves that name the processor and its features, each with subleaf 0.
const LEAVES: [u32; 7] = [0, 1, 7, 0x8000_0000, 0x8000_0001, 0x8000_0007, 0x8000_0008];

const EBX: usize = 1;
const ECX: usize = 2;
const EDX: usize = 3;

/// MSRs that exist only with a CPUID bit: index, leaf, register and bit.
const OPTIONAL_MSRS: [(u32, u32, usize, u32); 5] = [
    (0x3a, 1, ECX, 5),
    (0x48, 7, EDX, 26),
    (0x48, 0x8000_0008, EBX, 14),
    (0x600, 1, EDX, 21),
    (0xc000_0103, 0x8000_0001, EDX, 27),
];

/// The guest's own word on what it runs. It decides nothing but which tests a snapshot suits.
async fn describe(node: &Node, boot: &Boot) -> Value {
    let command = "uname -r; cut -d' ' -f1 /proc/modules";
    let output = node.exec(command, Duration::from_secs(30), false).await.unwrap_or_default();
    let text = String::from_utf8_lossy(&output.stdout);
    let mut lines = text.lines();
    json!({"release": lines.next(), "modules": lines.collect::<Vec<_>>(), "cpu": boot.machine.cpu})
}

fn write(file: &File, header: &mut Header, ram: &Ram) -> io::Result<()> {
    let mut end = header.to_bytes().len() as u64;
    let mut chunk = vec![0; 256 * PAGE];
    for range in header.ranges.iter_mut().filter(|range| range.kind == Range::RAM) {
        range.file_offset = end.next_multiple_of(PAGE as u64);
        end = range.file_offset + range.length;
        for done in (0..range.length).step_by(256 * PAGE) {
            let chunk = &mut chunk[..(256 * PAGE).min((range.length - done) as usize)];
            ram.read(range.physical + done, chunk)?;
            for (n, page) in chunk.chunks(PAGE).enumerate().filter(|(_, page)| *page != [0; PAGE]) {
                file.write_all_at(page, range.file_offset + done + (n * PAGE) as u64)?;
            }
        }
    }
    file.set_len(end)?;
    file.write_all_at(&header.to_bytes(), 0)
}

async fn capture(halted: &mut Halted<'_>, boot: &Boot, metadata: Value, file: &File) -> Result<()> {
    // No instruction can be lent to a CPU that runs a guest.
    let in_guests = cpus_in_guests(halted).await?;
    let host = (0..halted.cpus()).find(|cpu| !in_guests.contains(cpu));
    let host = host.ok_or_else(|| Error::busy("every CPU is running a guest", "Try again."))?;
    let mut cpuid = Vec::new();
    for leaf in LEAVES {
        let [eax, ecx, edx, ebx] = halted.cpuid(host, leaf.into()).await?.map(|word| word as u32);
        cpuid.push(Leaf { leaf, subleaf: 0, registers: [eax, ebx, ecx, edx] });
    }
    let mut indexes = BTreeSet::from(MSRS);
    for (index, leaf, register, bit) in OPTIONAL_MSRS {
        if cpuid.iter().any(|known| known.leaf == leaf && known.registers[register] >> bit & 1 == 1)
        {
            indexes.insert(index);
        }
    }
    let mut cpus = Vec::new();
    for cpu in 0..halted.cpus() {
        let mut state = halted.state(cpu).await?;
        if in_guests.contains(&cpu) {
            state.msrs.push((Cpu::STANDING, Status::CPU_IN_GUEST.0.into()));
            cpus.push(state);
            continue;
        }
        for &index in &indexes {
            match halted.msr(cpu, index).await {
                Ok(value) => state.msrs.push((index.into(), value)),
                // A CPU that the kernel never started has no handler to borrow.
                Err(error) if cpu > 0 && state.msrs.is_empty() => {
                    tracing::warn!("the snapshot has no MSRs of CPU {cpu}: {error}");
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        cpus.push(state);
    }
    let ranges = halted.memory_map.clone();
    let mut header = Header { boot_id: boot.id, cpus, ranges, metadata, cpuid };
    tokio::task::block_in_place(|| write(file, &mut header, &boot.ram))
        .explain("cannot write the snapshot", CURE)
}

/// Replaces `path` only once the whole snapshot is written. Returns a summary.
pub async fn save(node: &Node, path: &Path) -> Result<Value> {
    let doing = format!("cannot write {}", path.display());
    if path.metadata().is_ok_and(|old| !old.is_file()) {
        return Err("it is not a plain file").explain_as(ErrorKind::Invalid, &doing, CURE);
    }
    let draft = rimm_files::Draft::new(path).explain(&doing, CURE)?;
    let boot = node.booted().await?;
    let metadata = describe(node, &boot).await;
    let mut halted = Halted::enter(&boot).await?;
    let captured = capture(&mut halted, &boot, metadata, draft.file()).await;
    halted.leave().await.and(captured)?;
    let saved = draft.replace().explain(&doing, CURE)?.metadata().explain(&doing, CURE)?;
    Ok(json!({
        "path": path.to_string_lossy(),
        "boot_id": hex::encode(boot.id),
        "bytes": saved.len(),
        "bytes_on_disk": saved.blocks() * 512,
    }))
}
