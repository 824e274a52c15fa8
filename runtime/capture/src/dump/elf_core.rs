//! ELF cores: from QEMU, `virsh dump --memory-only`, /proc/vmcore and `makedumpfile -E`.

use elf::abi::{EI_NIDENT, EM_X86_64, ET_CORE, PN_XNUM, PT_LOAD, PT_NOTE};
use elf::endian::LittleEndian;
use elf::file::{Class, FileHeader, parse_ident};
use elf::section::SectionHeaderTable;
use elf::segment::{ProgramHeader, SegmentTable};
use rimm_error::{Error, Result};

use super::memory::{Extent, Extents, MAX_RANGES, Plain, too_many_ranges};
use super::notes::Notes;
use super::source::{AGAIN, Source, damaged};

pub const MAGIC: &[u8] = b"\x7fELF";
const HEADER_SIZE: u64 = 64;
const SEGMENT_SIZE: u64 = 56;
const SECTION_SIZE: u64 = 64;
/// makedumpfile sets this flag when its disk is full.
const INCOMPLETE: u32 = 1;
/// A segment that is mapped here or above is the kernel's image, which the RAM's segments hold too.
const IMAGE_AREA: u64 = 0xffff_ffff_8000_0000;
const WHOLE_MACHINE: &str = "Dump the whole machine, as `virsh dump --memory-only` does.";

pub fn open(source: Box<dyn Source>) -> Result<(Plain, Notes)> {
    let (mut notes, mut loads) = (Notes::default(), Vec::new());
    for segment in segments(&*source)? {
        match segment.p_type {
            PT_NOTE => notes.read(&*source, segment.p_offset, segment.p_filesz)?,
            // What lies past `p_filesz` was excluded, and need not be zero. /proc/kcore also lists
            // areas that have no physical address.
            PT_LOAD if segment.p_filesz != 0 && segment.p_paddr != u64::MAX => loads.push(segment),
            _ => {}
        }
    }
    for load in &loads {
        let what = format!("the memory at {:#x}", load.p_paddr);
        source.require(load.p_offset, load.p_filesz, &what)?;
    }
    let is_of_a_process = |load: &ProgramHeader| load.p_paddr == 0 && load.p_vaddr != 0;
    if loads.is_empty() || (loads.len() > 1 && loads.iter().all(is_of_a_process)) {
        return Err(Error::invalid("this ELF core holds no physical memory", WHOLE_MACHINE));
    }
    let (image, ram) = loads.into_iter().partition(|load| load.p_vaddr >= IMAGE_AREA);
    Ok((Plain { source, layers: vec![extents(ram)?, extents(image)?] }, notes))
}

fn header(source: &dyn Source) -> Result<FileHeader<LittleEndian>> {
    let bytes = source.read(0, HEADER_SIZE, "its header")?;
    let (ident, tail) = bytes.split_at(EI_NIDENT);
    let foreign = || {
        let cure = "Only x86-64 can be scanned. Dump a guest after its kernel has started.";
        Error::unsupported("this ELF file is not of an x86-64 machine", cure)
    };
    let ident = parse_ident::<LittleEndian>(ident).map_err(|_| foreign())?;
    let header = FileHeader::parse_tail(ident, tail).map_err(damaged)?;
    if header.e_type != ET_CORE {
        let cure = "Give a dump of memory. A kernel's image goes after --kernel.";
        return Err(Error::invalid("this ELF file is a program, and not a dump", cure));
    }
    if (header.class, header.e_machine) != (Class::ELF64, EM_X86_64) {
        return Err(foreign());
    }
    if header.e_flags & INCOMPLETE != 0 {
        return Err(Error::damaged("the dump is truncated: it is marked as incomplete", AGAIN));
    }
    Ok(header)
}

fn segments(source: &dyn Source) -> Result<Vec<ProgramHeader>> {
    let header = header(source)?;
    let mut count = u64::from(header.e_phnum);
    if header.e_phnum == PN_XNUM {
        let first = source.read(header.e_shoff, SECTION_SIZE, "its first section's header")?;
        let sections = SectionHeaderTable::new(LittleEndian, Class::ELF64, &first);
        count = sections.get(0).map_err(damaged)?.sh_info.into();
    }
    if count > MAX_RANGES as u64 {
        return Err(too_many_ranges());
    }
    if count != 0 && u64::from(header.e_phentsize) != SEGMENT_SIZE {
        return Err(damaged("its program headers have the wrong size"));
    }
    let table = source.read(header.e_phoff, count * SEGMENT_SIZE, "its program headers")?;
    Ok(SegmentTable::new(LittleEndian, Class::ELF64, &table).iter().collect())
}

/// With `paging`, QEMU lists the same bytes of the file once for each mapping of them.
fn extents(mut loads: Vec<ProgramHeader>) -> Result<Extents> {
    loads.sort_by_key(|load| load.p_paddr);
    let (mut all, mut mapped_at) = (Vec::<Extent>::new(), None);
    for load in loads {
        let next = Extent::new(load.p_paddr, load.p_filesz, load.p_offset)?;
        let is_another_mapping = mapped_at.replace(load.p_vaddr) != Some(load.p_vaddr);
        let goes_on = |last: &Extent| {
            next.start < last.end && last.offset + (next.start - last.start) == next.offset
        };
        match all.last_mut() {
            Some(last) if is_another_mapping && goes_on(last) => last.end = last.end.max(next.end),
            _ => all.push(next),
        }
    }
    Extents::new(all)
}
