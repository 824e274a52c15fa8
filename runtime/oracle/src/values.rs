//! A baseline's entries as one blob: a format byte, then each name and value after its `u32` length.

use std::collections::BTreeMap;

use rimm_wire::{Error, Result};

/// What a Check measured, by names that its judge chose. The Oracle does not look inside.
pub type Values = BTreeMap<String, Vec<u8>>;

const FORMAT: u8 = 1;

pub(crate) fn encode(values: &Values) -> Vec<u8> {
    let mut blob = vec![FORMAT];
    for part in values.iter().flat_map(|(name, value)| [name.as_bytes(), value]) {
        blob.extend((part.len() as u32).to_le_bytes());
        blob.extend(part);
    }
    blob
}

pub(crate) fn decode(blob: &[u8]) -> Result<Values> {
    parse(blob).ok_or_else(|| {
        Error::new(
            "a baseline in the Oracle is damaged",
            "Restore the Oracle from a backup, or the baseline with `rimm baseline import`.",
        )
    })
}

fn parse(blob: &[u8]) -> Option<Values> {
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
