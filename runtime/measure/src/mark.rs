//! A short stand-in for a digest, for a judge that only asks whether it has seen that digest before.

use std::sync::LazyLock;

use siphasher::sip128::SipHasher24;

/// The start of a digest's MAC, under a key that never leaves this process. A node can only guess
/// at two digests with one mark, each guess by changing a page, and with a chance of 2^-96.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mark([u8; Mark::SIZE]);

impl Mark {
    pub const SIZE: usize = 12;
    /// Fills the place of one that is missing, in less memory than an `Option`.
    pub const NONE: Self = Self([0; Self::SIZE]);

    /// `value` is a digest, or a mark [in the place of one](Mark::padded).
    pub fn of(value: &[u8]) -> Option<Self> {
        static MAC: LazyLock<SipHasher24> =
            LazyLock::new(|| SipHasher24::new_with_key(&rand::random()));
        let (start, rest) = <&[u8; 32]>::try_from(value).ok()?.split_first_chunk()?;
        match rest.iter().all(|byte| *byte == 0) {
            true => Some(Self(*start)),
            false => MAC.hash(value).as_bytes().first_chunk().copied().map(Self),
        }
    }

    /// It ends in twenty zero bytes, and nobody can find a page whose digest does.
    pub fn padded(self) -> [u8; 32] {
        padded(&self.0)
    }
}

/// The bytes of a mark or of a digest, in the place of a digest.
pub(crate) fn padded(bytes: &[u8]) -> [u8; 32] {
    std::array::from_fn(|n| bytes.get(n).copied().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_is_known_again_in_the_place_of_its_digest_and_of_no_other() {
        let (digest, mut other) = ([7; 32], [7; 32]);
        other[31] = 8;
        let mark = Mark::of(&digest).unwrap();
        assert!(Mark::of(&mark.padded()) == Some(mark) && Mark::of(&other) != Some(mark));
        assert_ne!(mark.padded()[..Mark::SIZE], digest[..Mark::SIZE]);
        assert!(Mark::of(&[]).is_none() && Mark::of(&digest[..Mark::SIZE]).is_none());
    }
}
