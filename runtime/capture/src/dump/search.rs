//! Finds a kernel's image with no help from a CPU, by the page tables that lie inside it.
//!
//! An image is in one piece of physical memory, and its top table maps the image itself. A mere
//! copy of it does not, wherever it lies.

use rimm_error::{Error, Result};

use super::memory::Memory;
use super::source::number;
use crate::capture::{PAGE, Page};

const FRAME: u64 = 0x000f_ffff_ffff_f000;
const PRESENT: u64 = 1;
const LARGE: u64 = 1 << 7;
const MAX_PLACES: usize = 1 << 25;
const MAX_IMAGES: usize = 64;
const MAX_BASES: u64 = 4096;

/// What is known of an image before it is found.
#[derive(Debug, Clone, Copy)]
pub struct Image {
    pub size: u64,
    /// Its physical and its virtual address are multiples of this.
    pub align: u64,
    /// How far into it its top page table lies.
    pub root: u64,
    /// Where its virtual address may be.
    pub area_start: u64,
    pub area_length: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Placement {
    /// The image's virtual address.
    pub base: u64,
    /// The physical address of its top page table.
    pub root: u64,
    pub levels: u8,
}

/// Reads page tables, and keeps the last one of each level.
struct Walker<'a> {
    memory: &'a mut dyn Memory,
    kept: [Option<(u64, Page)>; 5],
}

impl Walker<'_> {
    /// The entry for `address` in a table of this level, if it is present.
    fn entry(&mut self, table: u64, level: u8, address: u64) -> Result<Option<u64>> {
        let kept = &mut self.kept[usize::from(level)];
        if kept.as_ref().is_none_or(|(at, _)| *at != table) {
            *kept = Some((table, self.memory.page(table)?));
        }
        let at = 8 * (address >> (12 + 9 * level) & 0x1ff) as usize;
        Ok(match kept {
            Some((_, Page::Held(bytes))) if bytes.len() >= at + 8 => {
                Some(number::<8>(bytes, at)).filter(|entry| entry & PRESENT != 0)
            }
            _ => None,
        })
    }

    fn translate(&mut self, root: u64, levels: u8, address: u64) -> Result<Option<u64>> {
        let mut table = root;
        for level in (0..levels).rev() {
            let Some(entry) = self.entry(table, level, address)? else { break };
            table = entry & FRAME;
            if level == 0 || (level < 3 && entry & LARGE != 0) {
                let inside = (PAGE << (9 * level)) - 1;
                return Ok(Some(table & !inside | address & inside));
            }
        }
        Ok(None)
    }
}

/// Every place where such an image maps itself. All of memory is searched, as RAM may still hold
/// the kernel of an earlier boot.
pub fn placements(memory: &mut dyn Memory, image: Image) -> Result<Vec<Placement>> {
    let Image { size, align, root, area_start, area_length } = image;
    if !align.is_power_of_two() || align < PAGE || area_length / align > MAX_BASES || root > FRAME {
        let cause = "the Bundle does not say how to search for its kernel";
        return Err(Error::damaged(cause, "Compile it again."));
    }
    let mut roots = Vec::new();
    for range in memory.ranges() {
        let first = range.start.saturating_sub(root).next_multiple_of(align) + root;
        roots.extend((first..range.end).step_by(align as usize).take(MAX_PLACES + 1 - roots.len()));
    }
    if roots.len() > MAX_PLACES {
        return Err(Error::limit("the dump is over the limit of 64 TiB of memory", ""));
    }
    roots.sort_unstable();
    roots.dedup();

    let (mut walker, mut found) = (Walker { memory, kept: Default::default() }, Vec::new());
    for at in roots {
        for levels in [4, 5] {
            // The next table lies in the image too, which rules out nearly every other page.
            let next = walker.entry(at, 3, area_start >> (9 * (levels - 4)))?;
            if next.is_none_or(|entry| (entry & FRAME).wrapping_sub(at - root) >= size) {
                continue;
            }
            for base in (0..area_length / align).map(|n| area_start.wrapping_add(n * align)) {
                if walker.translate(at, levels, base.wrapping_add(root))? == Some(at) {
                    found.push(Placement { base, root: at, levels });
                }
            }
        }
        if found.len() > MAX_IMAGES {
            let cause = format!("the dump is over the limit of {MAX_IMAGES} kernel images");
            return Err(Error::limit(cause, "Take a dump that has the CPUs' state, as QEMU's do."));
        }
    }
    Ok(found)
}

/// The bytes that follow `prefix`, wherever it lies in the first page after a multiple of `align`.
pub fn texts(memory: &mut dyn Memory, align: u64, prefix: &[u8]) -> Result<Vec<Vec<u8>>> {
    let (align, mut found) = (align.clamp(PAGE, FRAME), Vec::new());
    let ranges = memory.ranges().into_iter();
    let places =
        ranges.flat_map(|r| (r.start.next_multiple_of(align)..r.end).step_by(align as usize));
    for at in places.take(MAX_PLACES) {
        if let Page::Held(page) = memory.page(at)?
            && page != [0; PAGE as usize]
            && let Some(start) = (0..page.len()).step_by(8).find(|n| page[*n..].starts_with(prefix))
        {
            found.push(page[start..].to_vec());
        }
        if found.len() == MAX_IMAGES {
            break;
        }
    }
    Ok(found)
}
