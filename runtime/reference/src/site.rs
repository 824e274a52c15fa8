//! Whether the measured bytes of a site are one of its forms.

use crate::forms::{Form, Hole, Rule, agree};
use crate::object::Site;
use crate::placed::{KERNEL, Placed};

/// Something outside a site that must be so, for the site's bytes to be legal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Claim {
    /// A function of a loaded module starts here.
    Function { address: u64, padded: bool },
    /// The memory here holds this little-endian value.
    Holds { address: u64, width: u8, value: u64 },
    /// A registry has the site, or this destination for it.
    Registered { registry: u8, site: u64, destination: Option<u64> },
}

/// Legal if all the claims of any one entry hold. So never, with no entry.
pub type Options = Vec<Vec<Claim>>;

/// The bytes of a site as they were measured. One that a probe covers is None.
pub struct MeasuredSite<'a> {
    pub kernel: &'a Placed,
    pub placed: &'a Placed,
    pub site: &'a Site,
    pub bytes: &'a [Option<u8>],
}

impl MeasuredSite<'_> {
    pub fn address(&self) -> u64 {
        self.placed.base().wrapping_add(self.site.at.into())
    }

    fn forms(&self) -> impl Iterator<Item = &Form> {
        self.placed.object.shape(self.site).forms.iter().filter(|form| form.fits(self.bytes))
    }

    /// None if the site is legal as it stands.
    pub fn options(&self) -> Option<Options> {
        let mut options = Options::new();
        for form in self.forms() {
            let mut claims = Vec::new();
            if form.holes.iter().all(|hole| self.allows(hole, &mut claims)) {
                if claims.is_empty() {
                    return None;
                }
                options.push(claims);
            }
        }
        Some(options)
    }

    /// The address or number that the site holds, if it looks like a form with one.
    pub fn operand(&self) -> Option<u64> {
        let form = self.forms().find(|form| form.holes.iter().any(|hole| hole.width > 0))?;
        let parts = form.holes.iter().enumerate().filter(|(i, hole)| *i == 0 || hole.shift > 0);
        parts.map(|(_, hole)| Some(self.value(hole)? << hole.shift)).sum()
    }

    /// Of the forms that the Reference knows in full, the one that is most like the measured bytes.
    pub fn nearest_form(&self) -> Option<Vec<u8>> {
        let filled = self.placed.object.shape(self.site).forms.iter().filter_map(|form| {
            let mut code = form.code();
            for hole in &form.holes {
                let (space, offset) = match hole.rule {
                    Rule::At => (hole.space, hole.offset),
                    Rule::Own => (self.site.space, self.site.operand.into()),
                    _ => return None,
                };
                let value = self.placed.address(space.into(), offset.wrapping_add(hole.delta))?;
                let stored = (value.wrapping_sub(self.origin(hole)) >> hole.shift).to_le_bytes();
                code[hole.at..][..hole.width].copy_from_slice(&stored[..hole.width]);
            }
            Some((code, !form.holes.is_empty()))
        });
        // Two distances share bytes by chance, so the opcode counts for more than they do.
        let distance = |(code, has_holes): &(Vec<u8>, bool)| {
            let mut differs = code.iter().zip(self.bytes).map(|(a, b)| Some(*a) != *b);
            let count = differs.clone().filter(|differs| *differs).count();
            (count > 1, differs.next(), *has_holes, count)
        };
        filled.min_by_key(distance).map(|(code, _)| code)
    }

    fn origin(&self, hole: &Hole) -> u64 {
        let end = self.address().wrapping_add((hole.at + hole.width) as u64);
        if hole.relative { end } else { 0 }
    }

    fn value(&self, hole: &Hole) -> Option<u64> {
        let mut bytes = self.bytes[hole.at..][..hole.width].iter().rev();
        let raw = bytes.try_fold(0u64, |word, byte| Some(word << 8 | u64::from((*byte)?)))?;
        let spare = if hole.relative { (64 - 8 * hole.width) % 64 } else { 0 };
        Some(self.origin(hole).wrapping_add_signed((raw << spare) as i64 >> spare))
    }

    fn equals(&self, hole: &Hole, space: u16, offset: i64) -> bool {
        self.placed.address(space.into(), offset.wrapping_add(hole.delta)).is_none_or(|value| {
            let stored = value.wrapping_sub(self.origin(hole)) >> hole.shift;
            agree(stored.to_le_bytes().into_iter().map(Some), &self.bytes[hole.at..][..hole.width])
        })
    }

    fn allows(&self, hole: &Hole, claims: &mut Vec<Claim>) -> bool {
        let in_kernel = |offset| self.placed.address(KERNEL, offset).unwrap_or(0);
        let (registry, site) = (hole.offset as u8, self.address());
        let mut function = |address| {
            let padded = hole.delta != 0;
            if ![self.kernel, self.placed].iter().any(|unit| unit.is_function(address, padded)) {
                claims.push(Claim::Function { address, padded });
            }
        };
        match (hole.rule, self.value(hole)) {
            (Rule::At, _) => return self.equals(hole, hole.space, hole.offset),
            (Rule::Own, _) => return self.equals(hole, self.site.space, self.site.operand.into()),
            (_, None) => {}
            (Rule::Function, Some(value)) => function(value.wrapping_sub(hole.delta as u64)),
            (Rule::Stored, Some(value)) => {
                let value = value.wrapping_sub(hole.delta as u64);
                if hole.relative {
                    function(value);
                }
                let width = if hole.relative { 8 } else { hole.width as u8 };
                claims.push(Claim::Holds { address: in_kernel(hole.offset), width, value });
            }
            (Rule::Registered, destination) => {
                claims.push(Claim::Registered { registry, site, destination })
            }
            (Rule::Listed, _) => {
                claims.push(Claim::Registered { registry, site, destination: None })
            }
            (Rule::Thunk, Some(address)) => {
                // The same bytes occur by chance in the image, where no thunk is ever made.
                if address.wrapping_sub(in_kernel(0)) < self.kernel.object.content.len() as u64 {
                    return false;
                }
                let (width, value) = (hole.delta as u8, hole.offset as u64);
                claims.push(Claim::Holds { address, width, value });
            }
            (Rule::Points, _) => {
                let (address, value) = (in_kernel(hole.offset), in_kernel(hole.delta));
                claims.push(Claim::Holds { address, width: 8, value });
            }
        }
        true
    }
}
