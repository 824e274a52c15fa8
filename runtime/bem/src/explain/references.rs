//! Finds the addresses that an excerpt may refer to, so that they can be named for its reader.
//!
//! Nothing is decoded here. Every byte is tried as the start of an x86 instruction, which gives
//! more addresses than there are. Whoever disassembles the excerpt looks up only the true ones.

use rimm_measure::Excerpt;

/// A reader is shown no more than this many bytes before the first change.
const SHOWN_BEFORE: usize = 40;
const BRANCH_LENGTH: usize = 5;

/// A call, a jump or a pointer that differs from what was expected.
#[derive(Debug, PartialEq)]
pub struct Reference {
    pub to: u64,
    /// Where it led, if only its operand has changed. Any other instruction can hold the same bytes
    /// by chance, and then this is no sensible place to call.
    pub was: Option<u64>,
}

pub fn all(excerpt: &Excerpt) -> impl Iterator<Item = u64> {
    let from = excerpt.first_change().unwrap_or(0).saturating_sub(SHOWN_BEFORE);
    [&excerpt.expected, &excerpt.found].into_iter().flat_map(move |bytes| {
        (from..bytes.len()).filter_map(move |index| {
            let (address, rest) = (excerpt.address.wrapping_add(index as u64), &bytes[index..]);
            match excerpt.code {
                true => operand(address, rest),
                false => word(rest).filter(|_| address.is_multiple_of(8)),
            }
        })
    })
}

/// The reference that the excerpt's first changed byte starts, or is a part of.
pub fn changed(excerpt: &Excerpt) -> Option<Reference> {
    let first = excerpt.first_change()?;
    let address = |index: usize| excerpt.address.wrapping_add(index as u64);
    if !excerpt.code {
        let start = first.checked_sub((address(first) % 8) as usize)?;
        return Some(Reference { to: word(&excerpt.found[start..])?, was: None });
    }
    (first.saturating_sub(BRANCH_LENGTH - 1)..=first).rev().find_map(|index| {
        let to = branch(address(index), &excerpt.found[index..])?;
        let was = branch(address(index), &excerpt.expected[index..]).filter(|_| index < first);
        Some(Reference { to, was })
    })
}

fn word(bytes: &[u8]) -> Option<u64> {
    bytes.first_chunk().copied().map(u64::from_le_bytes)
}

/// Where an instruction of `length` bytes leads, if its last four are a distance.
fn relative(address: u64, bytes: &[u8], length: usize) -> Option<u64> {
    let distance = i32::from_le_bytes(*bytes.get(..length)?.last_chunk()?);
    Some(address.wrapping_add(length as u64).wrapping_add_signed(distance.into()))
}

fn branch(address: u64, bytes: &[u8]) -> Option<u64> {
    relative(address, bytes, BRANCH_LENGTH).filter(|_| matches!(bytes[0], 0xe8 | 0xe9))
}

fn operand(address: u64, bytes: &[u8]) -> Option<u64> {
    let extended = |at| relative(0, bytes, at).map(|word| word.wrapping_sub(at as u64));
    match *bytes {
        [0xe8 | 0xe9, ..] => branch(address, bytes),
        [0x0f, 0x80..=0x8f, ..] => relative(address, bytes, 6),
        [0x70..=0x7f | 0xeb, distance, ..] => {
            Some(address.wrapping_add(2).wrapping_add_signed(distance.cast_signed().into()))
        }
        // A constant that is moved to a register, or pushed.
        [0x48 | 0x49, 0xb8..=0xbf, ..] => word(&bytes[2..]),
        [0xc7, 0xc0..=0xc7, ..] => extended(6),
        [0x68, ..] => extended(5),
        // An operand in memory that is relative to the next instruction.
        [_, mode, ..] if mode & 0xc7 == 5 => relative(address, bytes, 6),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AT: u64 = 0xffff_ffff_8100_0000;

    fn excerpt(code: bool, expected: &str, found: &str) -> Excerpt {
        let [expected, found] = [expected, found].map(|text| hex::decode(text).unwrap());
        Excerpt { address: AT, code, expected, found }
    }

    #[test]
    fn a_new_jump_and_a_redirected_call_are_told_apart() {
        let jump = excerpt(true, "550f1f440000c3", "55e9faffffffc3");
        assert_eq!(changed(&jump), Some(Reference { to: AT, was: None }));
        let call = excerpt(true, "e800010000c3", "e800020000c3");
        assert_eq!(changed(&call), Some(Reference { to: AT + 0x205, was: Some(AT + 0x105) }));
        assert_eq!(changed(&excerpt(true, "31c0c3", "31c8c3")), None);
        assert_eq!(changed(&excerpt(true, "9090", "90e9")), None);
    }

    #[test]
    fn a_change_in_data_is_its_whole_word() {
        let table = excerpt(false, "00000081ffffffff", "000000c0ffffffff");
        assert_eq!(changed(&table).map(|found| found.to), Some(0xffff_ffff_c000_0000));
        assert_eq!(Vec::from_iter(all(&table)), [AT, 0xffff_ffff_c000_0000]);
    }

    #[test]
    fn every_form_of_address_is_found() {
        for (code, address) in [
            ("7410", AT + 0x12),
            ("0f8400010000", AT + 0x106),
            ("48b8000000c0ffffffff", 0xffff_ffff_c000_0000),
            ("48c7c7000000c0", 0xffff_ffff_c000_0000),
            ("ff2510000000", AT + 0x16),
        ] {
            assert!(all(&excerpt(true, "", code)).any(|found| found == address), "{code}");
        }
    }
}
