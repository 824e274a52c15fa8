//! Reads a machine's memory and registers without SMM: from a dump, or from a running QEMU guest.
//!
//! Nothing here knows an operating system. What a source does not hold is never made up: such a
//! page is [`Page::Lacking`], and such a register is marked in its [`Cpu`].

mod capture;
mod cpu;
mod dump;
mod guest;

pub use capture::{Capture, PAGE, Page};
pub use cpu::{Cpu, REGISTERS};
pub use dump::{Claims, Dump, Format, Image, Layout, Placement};
pub use guest::memory::{parse_ram, parse_words};
pub use guest::registers::{CpuView, parse_registers};
pub use guest::{Guest, GuestAddress};
