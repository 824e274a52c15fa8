//! Any Bundle loads or is refused, and the symbols of one that loads can be looked up.

#![no_main]

use rimm_bundle::Bundle;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // The closing digest is made right, or no mutation would get past it.
    let body = &input[..input.len().saturating_sub(32)];
    if let Ok(bundle) = Bundle::parse([body, &openssl::sha::sha256(body)].concat()) {
        for offset in [0, 1, 0x1000, u64::MAX] {
            bundle.symbols.describe(offset);
            bundle.symbols.overlapping(offset, 0x1000);
        }
    }
});
