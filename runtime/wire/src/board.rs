//! What the Inspector has found out about the board that it runs on.

use nom::number::complete::{le_u16, le_u32, le_u64};
use nom::{IResult, Parser, combinator::map_opt};
use serde::Serialize;

use crate::Layout;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Board {
    pub mailbox_size: usize,
    /// How long the Inspector takes to copy a KiB out of the mailbox, and into it.
    pub read_ns_per_kib: u32,
    pub write_ns_per_kib: u32,
    /// A bit for each register that the save state does not give, in the Inspector's order.
    pub unsaved: u32,
    /// The bits of CR3 and of a page-table entry that choose an encryption key.
    pub encryption_bits: u64,
    /// The platform keeps SMM from reading the memory of the OS.
    pub forbidden: bool,
    pub intel_state: bool,
    /// At boot, the save state held what no running CPU can have.
    pub state_failed: bool,
    /// `SmmStartupThisAp` returns only when the other CPU has finished.
    pub startup_blocks: bool,
    /// The platform cannot tell an empty slot from a CPU that is late.
    pub blind_to_slots: bool,
    pub workers: u16,
    /// At boot.
    pub cpus_plugged: u16,
    pub cpus_in_smm: u16,
}

impl Board {
    pub fn layout(&self) -> Layout {
        Layout::of(self.mailbox_size).unwrap_or(Layout::SMALLEST)
    }

    /// The time that the Inspector takes to copy `read` bytes in and `written` bytes out.
    pub fn transfer_ns(&self, read: usize, written: usize) -> u64 {
        let part = |bytes: usize, ns_per_kib: u32| bytes as u64 * u64::from(ns_per_kib) / 1024;
        part(read, self.read_ns_per_kib) + part(written, self.write_ns_per_kib)
    }
}

pub(crate) fn board(input: &[u8]) -> IResult<&[u8], Board> {
    let size = map_opt(le_u32, |size| Some(Layout::of(size as usize)?.size));
    let (input, (mailbox_size, read_ns_per_kib, write_ns_per_kib, unsaved, encryption_bits)) =
        (size, le_u32, le_u32, le_u32, le_u64).parse(input)?;
    let (input, (traits, workers, cpus_plugged, cpus_in_smm)) =
        (le_u16, le_u16, le_u16, le_u16).parse(input)?;
    let [forbidden, intel_state, state_failed, startup_blocks, blind_to_slots] =
        std::array::from_fn(|bit| traits >> bit & 1 != 0);
    let board = Board {
        mailbox_size,
        read_ns_per_kib,
        write_ns_per_kib,
        unsaved,
        encryption_bits,
        forbidden,
        intel_state,
        state_failed,
        startup_blocks,
        blind_to_slots,
        workers,
        cpus_plugged,
        cpus_in_smm,
    };
    Ok((input, board))
}
