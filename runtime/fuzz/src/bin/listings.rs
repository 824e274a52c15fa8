//! Any layout of a raw image, and anything that QEMU's monitor prints, parses or is refused.

#![no_main]

use rimm_capture::{Capture, Dump, Layout, parse_ram, parse_registers, parse_words};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    let _ = (parse_ram(&text), parse_registers(&text), parse_words(&text));
    if let Ok(dump) = Layout::parse(&text).and_then(|all| Dump::parse(vec![0; 0x2000], Some(all))) {
        for address in [0, 0x1000, 0x2000] {
            dump.page(address).unwrap();
        }
    }
});
