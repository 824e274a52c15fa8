//! Dumps of a machine's memory. Each is known by its content, and read in place, a page at a time.

mod avml;
mod elf_core;
mod flattened;
mod foreign;
mod kdump;
mod lime;
mod memory;
mod notes;
mod raw;
mod search;
mod source;

use std::fs::File;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use memory::Memory;
pub use notes::Claims;
use notes::Notes;
pub use raw::Layout;
use rimm_error::{Error, Explain, Result};
pub use search::{Image, Placement};
use serde::Serialize;
use source::{OnDisk, Source};

use crate::capture::{Capture, Page};
use crate::cpu::Cpu;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Elf,
    Kdump,
    Lime,
    Avml,
    Raw,
}

pub struct Dump {
    pub format: Format,
    pub claims: Claims,
    /// The kernel may have run while it was taken, so that its pages are of different moments.
    pub may_be_torn: bool,
    /// The tool that made it overwrote some of the kernel's data.
    pub is_filtered: bool,
    cpus: Vec<Cpu>,
    memory: Mutex<Box<dyn Memory>>,
}

impl Dump {
    /// A raw image needs a `layout`, or else one in a file of its own name with `.layout` added.
    pub fn open(path: &Path, layout: Option<Layout>) -> Result<Self> {
        let (doing, cure) = (format!("cannot read {}", path.display()), "Check its path.");
        let kind = path.metadata().explain(&doing, cure)?.file_type();
        if !kind.is_file() && !kind.is_block_device() {
            let cause = format!("{} is not a snapshot or a dump, nor a plain file", path.display());
            return Err(Error::invalid(cause, "A dump is read in place, so save it to a file."));
        }
        let source = File::open(path).and_then(OnDisk::new).explain(&doing, cure)?;
        let mut beside = path.as_os_str().to_owned();
        beside.push(".layout");
        let beside = Some(PathBuf::from(beside)).filter(|file| layout.is_none() && file.exists());
        let layout = beside.map(|file| Layout::read(&file)).transpose()?.or(layout);
        Self::read(Box::new(source), layout).map_err(|error| error.context(path.display()))
    }

    /// The same for a file's content.
    pub fn parse(bytes: Vec<u8>, layout: Option<Layout>) -> Result<Self> {
        Self::read(Box::new(bytes), layout)
    }

    fn read(mut source: Box<dyn Source>, layout: Option<Layout>) -> Result<Self> {
        let start = |source: &dyn Source| source.read(0, source.size().min(16), "its header");
        let stored = source.size();
        if start(&*source)?.starts_with(flattened::MAGIC) {
            source = Box::new(flattened::Flattened::new(source)?);
        }
        let start = start(&*source)?;
        let formats = [
            (elf_core::MAGIC, Format::Elf),
            (kdump::MAGIC, Format::Kdump),
            (lime::MAGIC, Format::Lime),
            (avml::MAGIC, Format::Avml),
        ];
        let known = formats.into_iter().find(|(magic, _)| start.starts_with(magic));
        let format = known.map_or(Format::Raw, |(_, format)| format);
        let (mut notes, mut is_filtered) = (Notes::default(), false);
        let memory: Box<dyn Memory> = match (format, layout) {
            (Format::Raw, None) => return Err(foreign::refusal(&start)),
            (Format::Raw, Some(layout)) => Box::new(raw::open(source, &layout)?),
            (_, Some(_)) => {
                let cause = "this dump has a header, which gives its layout";
                return Err(Error::invalid(cause, "Give a layout only for a raw image."));
            }
            (Format::Lime, None) => Box::new(lime::open(source)?),
            (Format::Avml, None) => Box::new(avml::Avml::open(source)?),
            (Format::Elf, None) => {
                let memory;
                (memory, notes) = elf_core::open(source)?;
                Box::new(memory)
            }
            (Format::Kdump, None) => {
                let memory;
                (memory, notes) = kdump::Kdump::open(source, stored)?;
                is_filtered = memory.is_filtered;
                Box::new(memory)
            }
        };
        let Notes { mut cpus, claims, kernel_ran, .. } = notes;
        if !cpus.iter().any(Cpu::is_started) {
            cpus.clear();
        }
        let may_be_torn = kernel_ran || !matches!(format, Format::Elf | Format::Kdump);
        Ok(Self { format, claims, may_be_torn, is_filtered, cpus, memory: Mutex::new(memory) })
    }

    /// Whether it has the control registers of CPUs that ran a kernel.
    pub fn has_cpus(&self) -> bool {
        !self.cpus.is_empty()
    }

    /// Every place where such an image lies, and maps itself.
    pub fn search(&self, image: Image) -> Result<Vec<Placement>> {
        search::placements(&mut **self.memory(), image)
    }

    /// The texts that begin with `prefix`, in the first page after a multiple of `align`.
    pub fn texts(&self, align: u64, prefix: &str) -> Result<Vec<Vec<u8>>> {
        search::texts(&mut **self.memory(), align, prefix.as_bytes())
    }

    fn memory(&self) -> MutexGuard<'_, Box<dyn Memory>> {
        self.memory.lock().expect("nothing panics under this lock")
    }
}

impl Capture for Dump {
    fn page(&self, address: u64) -> Result<Page> {
        if address >= Cpu::NOWHERE { Ok(Page::NotRam) } else { self.memory().page(address) }
    }

    /// With no CPU state, one CPU of which nothing is known stands in for all.
    fn cpus(&self) -> Result<Vec<Cpu>> {
        Ok(if self.has_cpus() { self.cpus.clone() } else { vec![Cpu::partly_known(&[])] })
    }

    fn is_live(&self) -> bool {
        false
    }
}
