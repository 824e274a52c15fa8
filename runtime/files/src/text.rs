//! Text files, less the byte-order mark that an editor may have added.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::draft::Draft;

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

/// Replaces a text file at once. It keeps its owner, its mode, its mark and its kind of line end.
pub fn rewrite_text(path: &Path, text: &str) -> io::Result<()> {
    let (old, before, draft) = (path.metadata()?, std::fs::read(path)?, Draft::new(path)?);
    let line_end = if before.windows(2).any(|pair| pair == b"\r\n") { "\r\n" } else { "\n" };
    let text = text.replace("\r\n", "\n").replace('\n', line_end);
    draft.file().set_permissions(old.permissions())?;
    std::os::unix::fs::fchown(draft.file(), Some(old.uid()), Some(old.gid()))?;
    draft.store(&[split_bom(&before).0, text.as_bytes()].concat())?;
    draft.replace().map(drop)
}
