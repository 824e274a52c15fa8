//! Text files, less the byte-order mark that an editor may have added.

use std::io;
use std::path::Path;

/// The byte-order mark, which is empty if there is none, and the rest.
pub fn split_bom(bytes: &[u8]) -> (&[u8], &[u8]) {
    let mark = "\u{feff}".as_bytes();
    bytes.strip_prefix(mark).map_or((&[], bytes), |rest| (mark, rest))
}

/// A text file's bytes, for a parser that checks them itself.
pub fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    Ok(split_bom(&std::fs::read(path)?).1.to_vec())
}

/// A text file, which must be UTF-8.
pub fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    io::read_to_string(read(path)?.as_slice())
}
