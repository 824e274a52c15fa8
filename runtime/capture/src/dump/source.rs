//! The bytes of a dump's file, read in place.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use rimm_error::{Error, Explain, Result};

pub const AGAIN: &str = "Copy the whole file again, or take a new dump.";

pub trait Source: Send + Sync {
    fn size(&self) -> u64;

    /// Fills `bytes`, all of which lie inside the source.
    fn fill(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;

    /// Fails unless `what`, which is so long and lies there, is inside the source.
    fn require(&self, offset: u64, length: u64, what: &str) -> Result<()> {
        let (end, size) = (u128::from(offset) + u128::from(length), self.size());
        if end > size.into() {
            let cause = format!(
                "the dump is truncated: it has {size} bytes, and {what} would end at byte {end}"
            );
            return Err(Error::damaged(cause, AGAIN));
        }
        Ok(())
    }

    /// The caller bounds `length`.
    fn read(&self, offset: u64, length: u64, what: &str) -> Result<Vec<u8>> {
        self.require(offset, length, what)?;
        let mut bytes = vec![0; length as usize];
        self.fill(offset, &mut bytes).explain("cannot read the dump", "Check its disk.")?;
        Ok(bytes)
    }
}

pub fn damaged(what: impl std::fmt::Display) -> Error {
    Error::damaged(format!("the dump is damaged: {what}"), AGAIN)
}

/// The little-endian number of `N` bytes at `offset`, which the caller has read.
pub fn number<const N: usize>(bytes: &[u8], offset: usize) -> u64 {
    let mut word = [0; 8];
    word[..N].copy_from_slice(&bytes[offset..offset + N]);
    u64::from_le_bytes(word)
}

/// A plain file or a block device.
pub struct OnDisk {
    file: File,
    size: u64,
}

impl OnDisk {
    pub fn new(mut file: File) -> io::Result<Self> {
        Ok(Self { size: file.seek(SeekFrom::End(0))?, file })
    }
}

impl Source for OnDisk {
    fn size(&self) -> u64 {
        self.size
    }

    fn fill(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(bytes, offset)
    }
}

impl Source for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn fill(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        bytes.copy_from_slice(&self[offset as usize..][..bytes.len()]);
        Ok(())
    }
}
