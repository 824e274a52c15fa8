//! Which addresses of a snapshot are mapped.

use std::ops::Range;

use rimm_error::Result;

use crate::drill::{HostedMachine, Machine};
use crate::paging::{CR4_LA57, FRAME, LARGE, PRESENT};

/// The parts of `within` that the tables under `root` map, in ascending order.
pub async fn mapped(
    machine: &mut HostedMachine,
    root: u64,
    within: &Range<u64>,
) -> Result<Vec<Range<u64>>> {
    let top = if machine.register(0, "cr4").await? & CR4_LA57 == 0 { 3 } else { 4 };
    let spare_bits = 64 - (21 + 9 * top);
    let (mut tables, mut found) = (vec![(root & FRAME, top, 0u64)], Vec::new());
    while let Some((table, level, base)) = tables.pop() {
        let (entries, shift) = (machine.handle.read(table, 4096).await?, 12 + 9 * level);
        for (index, entry) in (0u64..).zip(entries.as_chunks().0) {
            let entry = u64::from_le_bytes(*entry);
            let start = (((base | index << shift) << spare_bits) as i64 >> spare_bits) as u64;
            let part = start.max(within.start)..start.saturating_add(1 << shift).min(within.end);
            if entry & PRESENT == 0 || part.is_empty() {
                continue;
            }
            match level == 0 || (level < 3 && entry & LARGE != 0) {
                true => found.push(part),
                false => tables.push((entry & FRAME, level - 1, start)),
            }
        }
    }
    found.sort_by_key(|part| part.start);
    Ok(found)
}
