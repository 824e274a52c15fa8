//! What a dump and a running guest have in common.

use rimm_error::Result;

use crate::cpu::Cpu;

pub const PAGE: u64 = 4096;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Page {
    /// Its bytes from the start. There are fewer than a page's where a range ends inside it.
    Held(Vec<u8>),
    /// It may be RAM, and was not captured.
    Lacking,
    NotRam,
}

/// A machine as it is seen from outside. Its calls block.
pub trait Capture: Send + Sync {
    /// The page that starts at this physical address.
    fn page(&self, address: u64) -> Result<Page>;
    /// At least one CPU.
    fn cpus(&self) -> Result<Vec<Cpu>>;
    /// Whether a later call may give another answer.
    fn is_live(&self) -> bool;
}
