//! Reads what QEMU's monitor prints about memory.

use std::ops::Range;

/// The RAM in `info mtree -f`. Reading anything else could disturb a device.
pub fn parse_ram(listing: &str) -> Vec<Range<u64>> {
    let view = listing.split("FlatView #").find(|view| view.contains("AS \"memory\","));
    let region = |line: &str| {
        let (span, rest) = line.trim().split_once(" (prio ")?;
        let kind = rest.split_once(')')?.0.rsplit(' ').next()?;
        let (first, last) = span.split_once('-')?;
        let [first, last] = [first, last].map(|hex| u64::from_str_radix(hex, 16).ok());
        matches!(kind, "ram" | "nv-ram").then_some(first?..last?.checked_add(1)?)
    };
    view.unwrap_or_default().lines().filter_map(region).collect()
}

/// The bytes that `xp /Ngx` shows.
pub fn parse_words(listing: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for line in listing.lines() {
        for word in line.split_once(": 0x")?.1.trim_end().split(" 0x") {
            bytes.extend_from_slice(&u64::from_str_radix(word, 16).ok()?.to_le_bytes());
        }
    }
    Some(bytes)
}
