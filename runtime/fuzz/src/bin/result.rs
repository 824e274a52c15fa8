//! Anything that a node sends parses or is refused.

#![no_main]

use rimm_wire::{Bin, BinResult, Header, Hello, Welcome};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = (Header::parse(input), Welcome::parse(input), BinResult::parse(input));
    if let Ok(hello) = Hello::parse(input) {
        assert_eq!(hello.encode(), input);
    }
    if let Ok(bin) = Bin::parse(input) {
        assert_eq!(Bin::parse(&bin.encode()), Ok(bin));
    }
});
