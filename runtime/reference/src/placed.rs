//! A Reference at the addresses that it has on one node.

use std::ops::Range;
use std::sync::Arc;

use crate::object::Object;

pub const KERNEL: usize = 1;
/// A module's four other parts follow, and then its imports.
pub const MODULE_TEXT: usize = 3;

pub struct Placed {
    pub object: Arc<Object>,
    /// None for the kernel.
    pub module: Option<String>,
    /// Where each space starts. None for one whose address cannot be known.
    pub bases: Vec<Option<u64>>,
}

impl PartialEq for Placed {
    fn eq(&self, other: &Self) -> bool {
        (&self.module, &self.bases) == (&other.module, &other.bases)
    }
}

impl Placed {
    pub fn kernel(object: Arc<Object>, base: u64) -> Self {
        Self { object, module: None, bases: vec![Some(0), Some(base)] }
    }

    pub fn base(&self) -> u64 {
        let own = if self.module.is_some() { MODULE_TEXT } else { KERNEL };
        self.bases[own].unwrap_or(0)
    }

    pub fn address(&self, space: usize, offset: i64) -> Option<u64> {
        Some((*self.bases.get(space)?)?.wrapping_add_signed(offset))
    }

    pub fn offsets(&self, addresses: &Range<u64>) -> Range<u64> {
        let start = addresses.start.wrapping_sub(self.base());
        start..start.saturating_add(addresses.end - addresses.start)
    }

    pub fn is_function(&self, address: u64, padded: bool) -> bool {
        self.object.is_function(address.wrapping_sub(self.base()), padded)
    }

    /// The bytes at these addresses, relocated. Those inside sites mean nothing.
    pub fn expected(&self, addresses: &Range<u64>) -> Vec<u8> {
        let range = self.offsets(addresses);
        let content = self.object.content.get(range.start as usize..).unwrap_or_default();
        let length = (addresses.end - addresses.start) as usize;
        let mut bytes = content[..length.min(content.len())].to_vec();
        bytes.resize(length, 0);

        let fixups = &self.object.fixups;
        let first = fixups.partition_point(|fixup| u64::from(fixup.at) + 8 <= range.start);
        for fixup in fixups[first..].iter().take_while(|fixup| u64::from(fixup.at) < range.end) {
            let place = u64::from(fixup.at)..u64::from(fixup.at) + u64::from(fixup.width);
            let from = if fixup.relative { self.base().wrapping_add(place.end) } else { 0 };
            let value = self.address(fixup.space.into(), fixup.offset).unwrap_or(0);
            for (at, byte) in place.zip(value.wrapping_sub(from).to_le_bytes()) {
                if range.contains(&at) {
                    bytes[(at - range.start) as usize] = byte;
                }
            }
        }
        bytes
    }
}
