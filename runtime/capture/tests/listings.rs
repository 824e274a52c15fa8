use rimm_capture::{parse_ram, parse_words};

#[test]
fn only_the_ram_of_the_machine_itself_may_be_read() {
    let listing = "FlatView #0\r\n AS \"cpu-smm-0\", root: memory\r\n Root memory region: memory\r\n  \
        0000000000000000-00000000000bffff (prio 0, ram): pc.ram\r\n\r\n\
        FlatView #1\r\n AS \"memory\", root: system\r\n Root memory region: system\r\n  \
        0000000000000000-000000000009ffff (prio 0, ram): pc.ram KVM\r\n  \
        00000000000a0000-00000000000bffff (prio 1, i/o): vga-lowmem\r\n  \
        00000000000c0000-00000000000fffff (prio 0, rom): pc.ram @00000000000c0000\r\n  \
        00000000fd000000-00000000fdffffff (prio 0, ramd): a passed-through BAR\r\n  \
        0000000100000000-000000017fffffff (prio 0, ram): pc.ram @0000000080000000\r\n";
    assert_eq!(parse_ram(listing), [0..0xa0000, 1 << 32..0x1_8000_0000]);
}

#[test]
fn a_listing_of_memory_is_whole_or_nothing() {
    let line = "0000000000001000: 0x0000000000000201 0xff00000000000000\r\n";
    assert_eq!(parse_words(line).unwrap(), [1, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff]);
    assert_eq!(parse_words(&format!("{line}0000000000001010: Cannot access memory\r\n")), None);
}
