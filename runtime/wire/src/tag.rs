//! Keyed tags. They are no [`Record`](crate::Record)s, so nothing that handles records can see one.

use std::fmt;

use crate::TAG_SIZE;

/// A tag covers the bytes up to the next multiple of this, or to the end of its Task.
pub const TAG_RUN: u64 = 0x4000;

/// It can be compared, and neither read nor shown: two tags of one run would give away the key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tag([u8; TAG_SIZE]);

impl From<[u8; TAG_SIZE]> for Tag {
    fn from(bytes: [u8; TAG_SIZE]) -> Self {
        Self(bytes)
    }
}

impl fmt::Debug for Tag {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Tag")
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TaggedRun {
    pub start: u64,
    pub tag: Tag,
    /// None, or those of its granules, from the same copy as the tag.
    pub digests: Vec<[u8; 32]>,
}

impl TaggedRun {
    /// The runs of a record of tags.
    pub(crate) fn each(first: u64, value: &[u8]) -> Option<Vec<Self>> {
        let (tags, []) = value.as_chunks() else { return None };
        let starts = std::iter::successors(Some(first), |at| (at | (TAG_RUN - 1)).checked_add(1));
        let run = |(start, tag): (u64, &_)| Self { start, tag: Tag(*tag), digests: Vec::new() };
        Some(Vec::from_iter(starts.zip(tags).map(run))).filter(|runs| runs.len() == tags.len())
    }

    /// The run of a record of tagged digests.
    pub(crate) fn with_digests(start: u64, value: &[u8]) -> Option<Self> {
        let (tag, digests) = value.split_first_chunk()?;
        let (digests @ [_, ..], []) = digests.as_chunks() else { return None };
        Some(Self { start, tag: Tag(*tag), digests: digests.to_vec() })
    }
}
