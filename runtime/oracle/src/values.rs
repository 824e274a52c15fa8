//! A baseline's entries as one blob: a format byte, then each name and value after its `u32` length.

use std::collections::BTreeMap;

/// What a Check measured, by names that its judge chose.
pub type Values = BTreeMap<String, Vec<u8>>;

/// The entry that names the boot in which the others were measured, if some hold for it alone.
pub const BOOT_ENTRY: &str = "boot";

/// The start of an entry's name that notes an approved value of the entry whose name follows.
pub const APPROVED_ENTRY: &str = "approved/";

/// The node state that names the boot in which a node was last measured. Retention spares its baselines.
pub const CURRENT_BOOT: &str = "boot";

/// Every entry but [`BOOT_ENTRY`] and the notes of [`APPROVED_ENTRY`].
pub fn measured(values: &Values) -> impl Iterator<Item = (&String, &Vec<u8>)> {
    values.iter().filter(|(name, _)| *name != BOOT_ENTRY && !name.starts_with(APPROVED_ENTRY))
}

const FORMAT: u8 = 1;

pub(crate) fn encode(values: &Values) -> Vec<u8> {
    let mut blob = vec![FORMAT];
    for part in values.iter().flat_map(|(name, value)| [name.as_bytes(), value]) {
        blob.extend((part.len() as u32).to_le_bytes());
        blob.extend(part);
    }
    blob
}

pub(crate) fn decode(blob: &[u8]) -> Option<Values> {
    fn part<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        rest.split_off(..length as usize)
    }
    let mut rest = blob.strip_prefix(&[FORMAT])?;
    let mut values = Values::new();
    while !rest.is_empty() {
        values.insert(str::from_utf8(part(&mut rest)?).ok()?.into(), part(&mut rest)?.into());
    }
    Some(values)
}
