//! A Reference stores each of its tables as columns.

/// A value that depends on where things were loaded.
pub struct Fixup {
    pub at: u32,
    pub width: u8,
    pub relative: bool,
    pub space: u16,
    pub offset: i64,
}

pub fn column<const N: usize, T>(
    bytes: &[u8],
    from: impl Fn([u8; N]) -> T,
) -> impl Iterator<Item = T> {
    bytes.as_chunks().0.iter().map(move |chunk| from(*chunk))
}

/// From their four columns.
pub fn fixups<'a>(next: &mut impl FnMut() -> Option<&'a [u8]>) -> Option<Vec<Fixup>> {
    let rows = (rising(next()?)?.into_iter().zip(next()?))
        .zip(column(next()?, u16::from_le_bytes).zip(column(next()?, i64::from_le_bytes)));
    let fixup = |((at, mode), (space, offset)): ((u32, &u8), _)| Fixup {
        at,
        width: mode & 0x7f,
        relative: mode >> 7 == 1,
        space,
        offset,
    };
    Some(rows.map(fixup).collect())
}

/// Offsets that are stored as differences.
pub fn rising(bytes: &[u8]) -> Option<Vec<u32>> {
    let mut offset = 0u32;
    column(bytes, u32::from_le_bytes)
        .map(|step| offset.checked_add(step).inspect(|sum| offset = *sum))
        .collect()
}

pub fn strings(bytes: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(bytes).split_terminator('\0').map(String::from).collect()
}
