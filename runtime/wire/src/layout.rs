//! Where things lie in a mailbox, which follows from its size alone.

use crate::MAX_FRAME;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub size: usize,
    /// The longest frame that fits, in either direction.
    pub window: usize,
    pub request: u64,
    pub response: u64,
    /// In a mailbox under the full size, the first request overwrites the memory map.
    pub map: u64,
}

impl Layout {
    pub const PIN: u64 = 0x100;
    /// Where the Inspector says, as a `u32`, how large its mailbox is.
    pub const SIZE: u64 = 0x4c;
    pub const SMALLEST: Self = Self::small(4 << 10);
    /// Every frame fits in this one, so more is never used.
    pub const FULL: Self = Self {
        size: 256 << 10,
        window: MAX_FRAME,
        request: 0x1000,
        response: 0x11000,
        map: 0x21000,
    };

    /// None if it is too small.
    pub fn of(size: usize) -> Option<Self> {
        match size {
            _ if size >= Self::FULL.size => Some(Self::FULL),
            _ => (size >= Self::SMALLEST.size).then(|| Self::small(size)),
        }
    }

    const fn small(size: usize) -> Self {
        const HEAD: usize = 0x200;
        let half = ((size - HEAD) / 2) & !63;
        let window = if half < MAX_FRAME { half } else { MAX_FRAME };
        let (request, response) = (HEAD as u64, (HEAD + window) as u64);
        Self { size, window, request, response, map: request }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_windows_fit_in_a_mailbox_of_any_size() {
        assert_eq!(Layout::of(4095), None);
        assert_eq!(Layout::of(4096).map(|it| (it.window, it.response)), Some((1792, 0x900)));
        for size in (4096..300_000).step_by(997) {
            let Layout { window, request, response, .. } = Layout::of(size).unwrap();
            assert!(request as usize + window <= response as usize, "{size}");
            assert!(response as usize + window <= size && response.is_multiple_of(64), "{size}");
        }
    }
}
