//! The guest's RAM, which QEMU shares with the HCM. For reading only: a write from here would
//! not reach the emulator's translated code.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const FOUR_GIB: u64 = 1 << 32;

pub struct Ram {
    file: File,
    /// How much lies below 4 GiB.
    low: u64,
}

impl Ram {
    pub fn new(file: File, size: u64) -> Self {
        // The q35 board splits a large RAM around its PCI hole.
        Self { file, low: if size >= 0xb000_0000 { 0x8000_0000 } else { size } }
    }

    pub fn read(&self, physical: u64, bytes: &mut [u8]) -> io::Result<()> {
        let offset = match physical.checked_sub(FOUR_GIB) {
            Some(above) => above + self.low,
            None if physical < self.low => physical,
            None => return Err(io::Error::other("no RAM is there")),
        };
        self.file.read_exact_at(bytes, offset)
    }
}
