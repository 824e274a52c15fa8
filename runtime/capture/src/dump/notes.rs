//! The notes of an ELF core or a kdump file: QEMU's CPUs, and what the kernel said of itself.

use elf::endian::LittleEndian;
use elf::file::Class;
use elf::note::{Note, NoteIterator};
use rimm_error::{Error, Result};

use super::source::{AGAIN, Source, damaged, number};
use crate::cpu::Cpu;

const MAX_SIZE: u64 = 64 << 20;
const MAX_CPUS: usize = 4096;
/// Only /proc/kcore has this note, and the kernel runs while that is read.
const NT_TASKSTRUCT: u64 = 4;

// QEMUCPUState: a version and a size, 16 registers, RIP, RFLAGS, 10 segments, and CR0 to CR4.
const QEMU_RIP: usize = 8 + 16 * 8;
const QEMU_SEGMENTS: usize = QEMU_RIP + 16;
const QEMU_SEGMENT_SIZE: usize = 24;
const QEMU_CONTROL: usize = QEMU_SEGMENTS + 10 * QEMU_SEGMENT_SIZE;
const QEMU_SIZE: usize = QEMU_CONTROL + 5 * 8;

/// What a dump's VMCOREINFO says. The dumped kernel wrote it, so it proves nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Claims {
    pub release: Option<String>,
    /// How far the kernel lies from the address that it was linked for.
    pub displacement: Option<u64>,
}

#[derive(Default)]
pub struct Notes {
    /// A crash kernel saves no control register, so only QEMU's notes give CPUs.
    pub cpus: Vec<Cpu>,
    pub claims: Claims,
    pub kernel_ran: bool,
    bytes_read: u64,
}

impl Notes {
    /// Takes in the notes that lie there.
    pub fn read(&mut self, source: &dyn Source, offset: u64, size: u64) -> Result<()> {
        let bytes = self.bounded(source, offset, size)?;
        for note in NoteIterator::new(LittleEndian, Class::ELF64, 4, &bytes) {
            let Note::Unknown(note) = note else { continue };
            match (note.name.split(|byte| *byte == 0).next().unwrap_or_default(), note.n_type) {
                (b"QEMU", 0) => self.cpus.push(qemu_cpu(note.desc)?),
                (b"VMCOREINFO", _) => self.claims = claims(note.desc),
                (b"CORE", NT_TASKSTRUCT) => self.kernel_ran = true,
                _ => {}
            }
        }
        if self.cpus.len() > MAX_CPUS {
            return Err(Error::limit(format!("the dump is over the limit of {MAX_CPUS} CPUs"), ""));
        }
        Ok(())
    }

    /// Takes in a VMCOREINFO that lies there by itself.
    pub fn read_claims(&mut self, source: &dyn Source, offset: u64, size: u64) -> Result<()> {
        self.claims = claims(&self.bounded(source, offset, size)?);
        Ok(())
    }

    fn bounded(&mut self, source: &dyn Source, offset: u64, size: u64) -> Result<Vec<u8>> {
        source.require(offset, size, "its notes")?;
        self.bytes_read = self.bytes_read.saturating_add(size);
        if self.bytes_read > MAX_SIZE {
            return Err(Error::limit("the dump's notes are over the limit of 64 MiB", AGAIN));
        }
        source.read(offset, size, "its notes")
    }
}

fn claims(text: &[u8]) -> Claims {
    let text = String::from_utf8_lossy(text);
    let value = |key| text.lines().find_map(|line| line.strip_prefix(key));
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._+~^-".contains(&byte);
    let is_release = |word: &&str| (1..=64).contains(&word.len()) && word.bytes().all(is_plain);
    Claims {
        release: value("OSRELEASE=").filter(is_release).map(String::from),
        displacement: value("KERNELOFFSET=").and_then(|hex| u64::from_str_radix(hex, 16).ok()),
    }
}

/// Later versions of QEMU add members at the end.
fn qemu_cpu(state: &[u8]) -> Result<Cpu> {
    if state.len() < QEMU_SIZE {
        return Err(damaged("the note of one of its CPUs is too short"));
    }
    let word = |at| number::<8>(state, at);
    let [cs, ldt, gdt, idt] = [0, 6, 8, 9].map(|n| QEMU_SEGMENTS + n * QEMU_SEGMENT_SIZE);
    let (selector, limit) = (|at| number::<4>(state, at), |at| number::<4>(state, at + 4));
    let base = |at| word(at + 16);
    let cpu = Cpu::partly_known(&[
        ("cr0", word(QEMU_CONTROL)),
        ("cr3", word(QEMU_CONTROL + 3 * 8)),
        ("cr4", word(QEMU_CONTROL + 4 * 8)),
        ("idtr", base(idt)),
        ("idtr_limit", limit(idt)),
        ("gdtr", base(gdt)),
        ("gdtr_limit", limit(gdt)),
        ("ldtr", base(ldt)),
        ("ldtr_selector", selector(ldt)),
        ("rip", word(QEMU_RIP)),
        ("rsp", word(8 + 6 * 8)),
        ("rflags", word(QEMU_RIP + 8)),
        ("cs", selector(cs)),
    ]);
    Ok(cpu.parked_unless_started())
}
