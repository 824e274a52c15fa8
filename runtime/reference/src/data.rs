//! The part of a module's Reference that is not code: pieces of its spaces, and their bytes.

use std::ops::Range;

use crate::columns::{Fixup, fixups, rising, strings};

/// Bytes that lie together in one space.
pub struct Piece {
    pub space: u16,
    pub offset: u32,
    /// Where they are in [`Data::content`].
    pub within: Range<usize>,
}

/// The places of the fixups and of the names count from the start of `content`.
#[derive(Default)]
pub struct Data {
    pub pieces: Vec<Piece>,
    pub content: Vec<u8>,
    pub fixups: Vec<Fixup>,
    /// An empty name says that nothing is named from there on.
    pub names: Vec<(u32, String)>,
}

impl Data {
    /// From the last parts of a Reference, which may have none.
    pub fn parse<'a>(mut next: impl FnMut() -> Option<&'a [u8]>) -> Option<Self> {
        let Some(rows) = next() else { return Some(Self::default()) };
        let mut end = 0;
        let piece = |&[s0, s1, o0, o1, o2, o3, l0, l1, l2, l3]: &[u8; 10]| {
            let start = end;
            end += u32::from_le_bytes([l0, l1, l2, l3]) as usize;
            let (space, offset) = (u16::from_le_bytes([s0, s1]), [o0, o1, o2, o3]);
            Piece { space, offset: u32::from_le_bytes(offset), within: start..end }
        };
        let pieces = rows.as_chunks().0.iter().map(piece).collect();
        let content = next()?.to_vec();
        let fixups = fixups(&mut next)?;
        let names = rising(next()?)?.into_iter().zip(strings(next()?)).collect();
        (end == content.len()).then_some(Self { pieces, content, fixups, names })
    }
}
