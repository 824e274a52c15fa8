mod samples;

use rimm_capture::{Capture, Cpu, Dump, Image, Layout, Page, Placement};
use rimm_error::{Error, ErrorKind};
use samples::*;

fn memory() -> Vec<(u64, Vec<u8>)> {
    vec![pages(0x1000, 3), pages(0x100_0000, 20)]
}

fn open(bytes: Vec<u8>) -> Dump {
    Dump::parse(bytes, None).unwrap()
}

fn refusal(bytes: Vec<u8>) -> Error {
    Dump::parse(bytes, None).err().expect("it was opened")
}

fn assert_holds(dump: &Dump, ranges: &Ranges) {
    for (start, bytes) in ranges {
        for (n, page) in bytes.chunks(PAGE).enumerate() {
            assert_eq!(dump.page(start + (n * PAGE) as u64), Ok(Page::Held(page.into())));
        }
    }
}

#[test]
fn every_format_gives_the_pages_that_it_holds_and_no_others() {
    for (name, bytes) in all(&memory()) {
        let dump = open(bytes);
        assert_holds(&dump, &memory());
        for at in [0, 0x4000, 0x101_4000, 1 << 40] {
            assert!(!matches!(dump.page(at).unwrap(), Page::Held(_)), "{name} at {at:#x}");
        }
        let has_notes = !["lime", "avml"].contains(&name);
        assert_eq!((dump.has_cpus(), dump.may_be_torn), (has_notes, !has_notes), "{name}");
        assert_eq!(dump.claims.displacement, has_notes.then_some(0x20_0000), "{name}");
    }
}

#[test]
fn a_truncated_dump_is_refused_wherever_it_is_cut() {
    for (name, bytes) in all(&[pages(0x1000, 2)]) {
        for length in (12..bytes.len()).step_by(7).chain([bytes.len() - 1]) {
            let error = refusal(bytes[..length].into());
            assert!(error.cause.contains("truncated"), "{name} of {length} bytes: {error}");
        }
    }
}

#[test]
fn a_dump_that_makedumpfile_could_not_finish_is_refused() {
    for (mut bytes, at, flag) in
        [(elf(&[], &memory()), 48, 1), (kdump(1, &[], &memory(), &[]), 424, 8)]
    {
        bytes[at] |= flag;
        assert!(refusal(bytes).cause.contains("incomplete"));
    }
}

#[test]
fn ranges_that_overlap_are_refused() {
    let ranges = [pages(0x1000, 3), pages(0x3000, 1)];
    let twice = elf_of(&[], &[[0, 0x1000, 0, 0x1000]; 2], &[0; PAGE]);
    for bytes in [elf(&[], &ranges), lime(&ranges), avml(&ranges), twice] {
        assert!(refusal(bytes).cause.contains("overlap"));
    }
}

#[test]
fn a_core_may_list_the_kernel_twice_and_a_page_for_each_mapping() {
    let (ram, direct) = (pages(0x1000, 3), 0xffff_8880_0000_0000);
    let loads = [
        [0xffff_ffff_8100_0000, 0x2000, 0x3000, 0x1000],
        [direct, 0x1000, 0, 0x3000],
        [0x40_0000, 0x2000, 0x1000, 0x1000],
        [0xffff_c900_0000_0000, u64::MAX, 1 << 40, 1 << 40],
    ];
    let data = [ram.1.clone(), pages(0x2000, 1).1].concat();
    assert_holds(&open(elf_of(&[], &loads, &data)), &[ram]);
}

#[test]
fn a_core_may_keep_the_count_of_its_segments_in_a_section() {
    let mut bytes = elf(&[], &memory());
    let end = bytes.len();
    bytes.resize(end + 64, 0);
    put(&mut bytes, 40, &end.to_le_bytes());
    put(&mut bytes, 56, &[0xff, 0xff]);
    put(&mut bytes, end + 44, &[3]);
    assert_holds(&open(bytes), &memory());
}

#[test]
fn an_excluded_page_is_lacking_and_never_zero() {
    let dump = open(kdump(1, &[], &memory(), &[0x4000]));
    assert_eq!((dump.page(0x4000), dump.page(0x5000)), (Ok(Page::Lacking), Ok(Page::NotRam)));
    let mut core = elf(&[], &[pages(0x1000, 1)]);
    put(&mut core, 64 + 56 + 40, &0x2000u64.to_le_bytes());
    assert_eq!(open(core).page(0x2000), Ok(Page::Lacking));
}

#[test]
fn a_page_may_lie_in_two_ranges_or_be_cut_short() {
    let whole = pages(0x1000, 2).1;
    let ranges = [(0x1000, whole[..100].to_vec()), (0x1064, whole[100..8191].to_vec())];
    for bytes in [lime(&ranges), avml(&ranges), [lime(&ranges), vec![0; 500]].concat()] {
        assert_holds(&open(bytes), &[(0x1000, whole[..8191].to_vec())]);
    }
}

#[test]
fn a_damaged_page_is_an_error() {
    let one = [pages(0x1000, 1)];
    let zlib = kdump(1, &[], &one, &[]);
    // Each has a checksum here.
    for (at, mut bytes) in [(32 + 10 + 4, avml(&one)), (zlib.len() - 2, zlib)] {
        bytes[at] ^= 1;
        assert_eq!(
            open(bytes).page(0x1000).err().map(|error| error.kind),
            Some(ErrorKind::Damaged)
        );
    }
}

#[test]
fn a_cpu_that_waits_in_firmware_is_parked() {
    let notes = [qemu_cpu(u64::MAX, 0x5000), qemu_cpu(0x9_f000, 0x6000)];
    let cpus = open(elf(&notes.concat(), &memory())).cpus().unwrap();
    assert_eq!((cpus[0].register("cr3"), cpus[1].register("rip")), (Ok(0x5000), Ok(Cpu::NOWHERE)));
    assert!(!open(elf(&notes[1], &memory())).has_cpus());
}

#[test]
fn a_raw_image_is_read_as_its_layout_says() {
    let ranges = [pages(0x1000, 2), pages(0x5000, 1)];
    let packed = [&ranges[0].1[..], &ranges[1].1].concat();
    let padded = [&[0; PAGE], &ranges[0].1[..], &[0; 2 * PAGE], &ranges[1].1].concat();
    let iomem = "00000000-00000fff : Reserved\r\n00001000-00002FFF : System RAM\r\n\r\n  \
                 00001000-00001fff : Kernel code\r\n00003000-00005fff : virtio0\r\n  \
                 00005000-00005fff : System RAM (virtio_mem)\r\n";
    let read = |bytes: &[u8], text| Dump::parse(bytes.into(), Some(Layout::parse(text)?));
    assert_holds(&read(&padded, "flat").unwrap(), &ranges);
    for text in [iomem, "0x1000-0x2fff, 0X5000-0x5FFF"] {
        assert_holds(&read(&packed, text).unwrap(), &ranges);
        assert_holds(&read(&padded, text).unwrap(), &ranges);
        assert_eq!(read(&padded, text).unwrap().page(0x3000), Ok(Page::Lacking));
        assert!(read(&packed[1..], text).err().unwrap().cause.contains("truncated"));
    }
    for (text, said) in [
        ("00000000-00000000 : System RAM", "Only root"),
        ("2000-1000", "neither a file nor a range"),
        ("1000-2fff,2000-2fff", "overlap"),
    ] {
        let Error { cause, cure, .. } = read(&packed, text).err().unwrap();
        assert!((cause + &cure).contains(said), "{text}");
    }
    assert!(refusal(packed).cure.contains("lost the holes"));
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let changed = |mut bytes: Vec<u8>, at: usize, value| {
        bytes[at] = value;
        bytes
    };
    let of_a_process = elf_of(&[], &[[0x1000, 0, 0, 8], [0x2000, 0, 8, 8]], &[0; 16]);
    for (bytes, said) in [
        (Vec::new(), "not a snapshot"),
        (b"\x1f\x8b\x08".to_vec(), "gzip"),
        (b"LibvirtQemudSave".to_vec(), "libvirt"),
        (changed(elf(&[], &memory()), 16, 2), "a program"),
        (changed(elf(&[], &memory()), 18, 183), "not of an x86-64"),
        (of_a_process, "no physical memory"),
        (changed(kdump(0, &[], &memory(), &[]), 272, b'a'), "not of an x86-64"),
        (changed(kdump(0, &[], &memory(), &[]), PAGE + 12, 1), "split"),
        (changed(lime(&memory()), 4, 9), "version 9"),
    ] {
        assert!(refusal(bytes).cause.contains(said), "{said}");
    }
}

const AREA: u64 = 0xffff_ffff_8000_0000;
const IMAGE: Image =
    Image { size: 2 << 20, align: 2 << 20, root: 0x1000, area_start: AREA, area_length: 1 << 30 };

/// An image whose tables map it, as a large page, if it lies at `physical`.
fn image(physical: u64, base: u64, levels: u8) -> Vec<u8> {
    let mut bytes = vec![0; 5 * PAGE];
    for (table, level) in (1..).zip((1..levels).rev()) {
        let entry =
            if level == 1 { physical | 0x81 } else { (physical + (table + 1) * 0x1000) | 1 };
        let at = table * 0x1000 + 8 * (base >> (12 + 9 * level) & 0x1ff);
        put(&mut bytes, at as usize, &entry.to_le_bytes());
    }
    bytes
}

#[test]
fn a_search_finds_each_image_that_maps_itself_and_no_copy() {
    let (first, second) = (AREA + (6 << 20), AREA + (1000 << 20));
    let dump = open(lime(&[
        (2 << 20, image(1 << 36, second, 5)),
        (4 << 20, image(4 << 20, first, 4)),
        (1 << 36, image(1 << 36, second, 5)),
    ]));
    let found = [
        Placement { base: first, root: (4 << 20) + 0x1000, levels: 4 },
        Placement { base: second, root: (1 << 36) + 0x1000, levels: 5 },
    ];
    assert_eq!(dump.search(IMAGE), Ok(found.into()));
}
