//! How a lab node or the hosted Inspector is made to look like a real board.

use rimm_error::{Error, Result};
use rimm_wire::Layout;

/// Holds the likeness of every hosted Inspector, and of each lab node that is given none.
pub const VARIABLE: &str = "RIMM_BOARD";
const CURE: &str = "Give any of save-state=intel, encryption-bit=N (from 32 to 51) and \
                    mailbox=SIZE (from 4KiB to 256KiB), with commas between them.";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Likeness {
    pub intel_state: bool,
    pub encryption_bit: Option<u8>,
    pub mailbox: Option<usize>,
}

impl Likeness {
    /// From text such as `save-state=intel,mailbox=4KiB`.
    pub fn parse(text: &str) -> Result<Self> {
        let mut likeness = Self::default();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let cause = || format!("{part:?} does not describe a board");
            likeness.take(&part.to_lowercase()).ok_or_else(|| Error::invalid(cause(), CURE))?;
        }
        Ok(likeness)
    }

    pub fn from_environment() -> Result<Self> {
        let text = std::env::var_os(VARIABLE).unwrap_or_default();
        Self::parse(&text.to_string_lossy()).map_err(|error| error.context(VARIABLE))
    }

    fn take(&mut self, part: &str) -> Option<()> {
        match part.split_once('=').map(|(name, value)| (name.trim(), value.trim()))? {
            ("save-state", layout @ ("intel" | "amd")) => self.intel_state = layout == "intel",
            ("encryption-bit", bit) => {
                self.encryption_bit = Some(bit.parse().ok().filter(|bit| (32..52).contains(bit))?);
            }
            ("mailbox", size) => {
                let (number, unit) = size.strip_suffix("kib").map_or((size, 1), |kib| (kib, 1024));
                let size = number.trim().parse::<usize>().ok()?.checked_mul(unit)?;
                self.mailbox = Some(Layout::of(size).filter(|used| used.size == size)?.size);
            }
            _ => return None,
        }
        Some(())
    }

    /// What the processor is to look like: the names and values that the hosted Inspector takes as
    /// options, and the lab's firmware as files of QEMU's.
    pub fn processor(&self) -> impl Iterator<Item = (&'static str, String)> {
        let state = self.intel_state.then(|| ("save-state", "intel".into()));
        state.into_iter().chain(self.encryption_bit.map(|bit| ("encryption-bit", bit.to_string())))
    }

    pub(crate) fn hosted_options(&self) -> impl Iterator<Item = String> {
        let mailbox = self.mailbox.map(|size| ("mailbox", size.to_string()));
        self.processor().chain(mailbox).flat_map(|(name, value)| [format!("--{name}"), value])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_board_is_read_as_people_type_it() {
        let likeness = Likeness::parse(" Save-State=Intel, encryption-bit = 47,mailbox=4 KiB,");
        let options: Vec<_> = likeness.unwrap().hosted_options().collect();
        assert_eq!(options.join(" "), "--save-state intel --encryption-bit 47 --mailbox 4096");
        assert_eq!(Likeness::parse("").unwrap(), Likeness::default());
    }

    #[test]
    fn what_describes_no_board_is_named() {
        for part in ["intel", "mailbox=4095", "mailbox=257KiB", "encryption-bit=52", "cpus=2"] {
            let error = Likeness::parse(&format!("save-state=amd,{part}")).unwrap_err();
            assert!(error.cause.contains(part) && error.cure.contains("mailbox=SIZE"));
        }
    }
}
