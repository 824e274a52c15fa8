//! A module's data where it lies on one node.

use std::ops::Range;

use crate::data::{Data, Piece};
use crate::placed::Placed;

impl Data {
    /// The address of what has this name, and its first bytes as the file has them.
    pub fn unrelocated(&self, placed: &Placed, name: &str, length: usize) -> Option<(u64, &[u8])> {
        let at = self.names.iter().find(|(_, own)| own == name)?.0 as usize;
        let holds = |piece: &&Piece| piece.within.start <= at && at + length <= piece.within.end;
        let piece = self.pieces.iter().find(holds)?;
        let offset = i64::from(piece.offset) + (at - piece.within.start) as i64;
        Some((placed.address(piece.space.into(), offset)?, &self.content[at..at + length]))
    }
}

/// A piece where it lies on one node.
pub struct PlacedPiece<'a> {
    data: &'a Data,
    first: usize,
    pub span: Range<u64>,
    bytes: Vec<u8>,
}

impl Piece {
    /// None if it would run past the last address.
    pub fn placed<'a>(&self, placed: &'a Placed) -> Option<PlacedPiece<'a>> {
        let (data, first) = (&placed.object.data, self.within.start);
        let start = placed.address(self.space.into(), self.offset.into())?;
        let span = start..start.checked_add(self.within.len() as u64)?;
        let mut bytes = data.content[self.within.clone()].to_vec();
        let from = data.fixups.partition_point(|fixup| (fixup.at as usize) < first);
        for fixup in data.fixups[from..].iter().take_while(|x| (x.at as usize) < self.within.end) {
            let (at, width) = (fixup.at as usize - first, usize::from(fixup.width));
            let origin = if fixup.relative { start.wrapping_add((at + width) as u64) } else { 0 };
            let value = placed.address(fixup.space.into(), fixup.offset).unwrap_or(0);
            let value = value.wrapping_sub(origin).to_le_bytes();
            bytes[at..].iter_mut().zip(value).take(width).for_each(|(byte, new)| *byte = new);
        }
        Some(PlacedPiece { data, first, span, bytes })
    }
}

impl PlacedPiece<'_> {
    /// None for addresses that are not all in this piece.
    pub fn expected(&self, addresses: &Range<u64>) -> Option<&[u8]> {
        let index = |address: u64| address.checked_sub(self.span.start).map(|at| at as usize);
        self.bytes.get(index(addresses.start)?..index(addresses.end)?)
    }

    /// The variable or table that holds `address`, and how far into it that is.
    pub fn name(&self, address: u64) -> Option<(&str, usize)> {
        let at = self.first + (address - self.span.start) as usize;
        let names = &self.data.names;
        let (start, name) = names[..names.partition_point(|x| x.0 as usize <= at)].last()?;
        (!name.is_empty()).then(|| (&name[..], at - *start as usize))
    }

    /// The addresses of the 64-bit pointer that the file has at `address`, if it has one.
    pub fn pointer_at(&self, address: u64) -> Option<Range<u64>> {
        let at = self.first + (address - self.span.start) as usize;
        let fixups = &self.data.fixups;
        let fixup = fixups[..fixups.partition_point(|x| x.at as usize <= at)].last()?;
        let into = (at - fixup.at as usize) as u64;
        (fixup.width == 8 && !fixup.relative && into < 8)
            .then(|| address.wrapping_sub(into)..address.wrapping_add(8 - into))
    }
}
