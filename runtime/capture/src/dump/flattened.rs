//! The flattened form in which makedumpfile and QEMU write a dump to a pipe: a list of writes.

use std::collections::BTreeMap;
use std::io;

use rimm_error::{Error, Result};

use super::source::{Source, damaged};

pub const MAGIC: &[u8] = b"makedumpfile";
const HEADER_SIZE: u64 = 4096;
const RECORD_SIZE: u64 = 16;
const MAX_RECORDS: usize = 1 << 25;

/// The file that those writes would make. What none of them wrote is zero.
pub struct Flattened {
    stream: Box<dyn Source>,
    /// By their start, and apart: each piece's end, and where its bytes lie in the stream.
    pieces: BTreeMap<u64, (u64, u64)>,
}

fn pair(bytes: &[u8]) -> (i64, i64) {
    [0, 1].map(|n| i64::from_be_bytes(bytes.as_chunks().0[n])).into()
}

impl Flattened {
    pub fn new(stream: Box<dyn Source>) -> Result<Self> {
        if pair(&stream.read(16, 16, "its header")?) != (1, 1) {
            let cause = "the dump is flattened in an unknown way";
            return Err(Error::unsupported(cause, "Rearrange it with `makedumpfile -R`."));
        }
        let (mut whole, mut at) = (Self { stream, pieces: BTreeMap::new() }, HEADER_SIZE);
        while whole.pieces.len() < MAX_RECORDS {
            match pair(&whole.stream.read(at, RECORD_SIZE, "its next record")?) {
                (-1, -1) => return Ok(whole),
                (offset @ 0.., length @ 1..) => {
                    let (offset, length) = (offset.cast_unsigned(), length.cast_unsigned());
                    whole.stream.require(at + RECORD_SIZE, length, "one of its records")?;
                    whole.write(offset, offset + length, at + RECORD_SIZE);
                    at += RECORD_SIZE + length;
                }
                (1.., 0) => at += RECORD_SIZE,
                _ => return Err(damaged(format!("there is no record at byte {at}"))),
            }
        }
        let cause = format!("the dump is over the limit of {MAX_RECORDS} flattened records");
        Err(Error::limit(cause, "Rearrange it with `makedumpfile -R`."))
    }

    /// A later write wins, as when a header is written again at the end.
    fn write(&mut self, start: u64, end: u64, at: u64) {
        while let Some((&old, &(old_end, old_at))) = self.pieces.range(..end).next_back()
            && old_end > start
        {
            self.pieces.remove(&old);
            if old_end > end {
                self.pieces.insert(end, (old_end, old_at + (end - old)));
            }
            if old < start {
                self.pieces.insert(old, (start, old_at));
            }
        }
        self.pieces.insert(start, (end, at));
    }
}

impl Source for Flattened {
    fn size(&self) -> u64 {
        self.pieces.last_key_value().map_or(0, |(_, (end, _))| *end)
    }

    fn fill(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let limit = offset + bytes.len() as u64;
        bytes.fill(0);
        let before = self.pieces.range(..limit).rev();
        for (&start, &(end, at)) in before.take_while(|(_, (end, _))| *end > offset) {
            let (from, to) = (start.max(offset), end.min(limit));
            let part = &mut bytes[(from - offset) as usize..(to - offset) as usize];
            self.stream.fill(at + (from - start), part)?;
        }
        Ok(())
    }
}
