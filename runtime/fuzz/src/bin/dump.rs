//! Any file is refused, or gives pages and can be searched.

#![no_main]

use rimm_capture::{Capture, Dump, Image, PAGE, Page};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(dump) = Dump::parse(input.into(), None) else { return };
    assert!(!dump.cpus().unwrap().is_empty());
    // A header's own words are the addresses that its ranges start and end at.
    let words = input.as_chunks().0.iter().take(64).map(|word| u64::from_le_bytes(*word));
    for address in (0..8).map(|n| n * PAGE).chain(words) {
        if let Ok(Page::Held(bytes)) = dump.page(address & !(PAGE - 1)) {
            assert!((1..=PAGE as usize).contains(&bytes.len()));
        }
    }
    let (size, align, area_start) = (2 << 20, 2 << 20, 0xffff_ffff_8000_0000);
    let _ = dump.search(Image { size, align, root: PAGE, area_start, area_length: 8 << 20 });
    let _ = dump.texts(align, "Linux version ");
});
