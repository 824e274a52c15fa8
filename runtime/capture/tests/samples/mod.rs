//! Small dumps of each format, for the tests and as the fuzzers' first inputs.

use std::io::Write;

use ruzstd::encoding::{CompressionLevel, compress_to_vec};

pub const PAGE: usize = 4096;
/// Ranges of physical memory, with their content.
pub type Ranges = [(u64, Vec<u8>)];

/// Each page begins with its own address.
pub fn pages(start: u64, count: usize) -> (u64, Vec<u8>) {
    let mut bytes = vec![0; count * PAGE];
    for (n, page) in bytes.chunks_mut(PAGE).enumerate() {
        put(page, 0, &(start + (n * PAGE) as u64).to_le_bytes());
    }
    (start, bytes)
}

pub fn put(bytes: &mut [u8], at: usize, part: &[u8]) {
    bytes[at..][..part.len()].copy_from_slice(part);
}

fn words(all: &[u64]) -> Vec<u8> {
    all.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn note(name: &str, kind: u32, content: &[u8]) -> Vec<u8> {
    let mut bytes =
        [name.len() as u32 + 1, content.len() as u32, kind].map(u32::to_le_bytes).concat();
    for part in [format!("{name}\0").as_bytes(), content] {
        bytes.extend(part);
        bytes.resize(bytes.len().next_multiple_of(4), 0);
    }
    bytes
}

/// QEMU's note of a CPU that has paging on, and is at `rip`.
pub fn qemu_cpu(rip: u64, cr3: u64) -> Vec<u8> {
    let mut state = vec![0; 440];
    put(&mut state, 136, &rip.to_le_bytes());
    put(&mut state, 392, &words(&[1 << 31 | 1, 0, 0, cr3]));
    note("QEMU", 0, &state)
}

/// Each of `loads` is a virtual address, a physical one, an offset into `data`, and a length.
pub fn elf_of(notes: &[u8], loads: &[[u64; 4]], data: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0; 64];
    put(&mut bytes, 0, b"\x7fELF\x02\x01\x01");
    put(&mut bytes, 16, &[4, 0, 62, 0, 1]);
    put(&mut bytes, 32, &[64]);
    put(&mut bytes, 54, &[56, 0, loads.len() as u8 + 1]);
    let (notes_at, size) = (64 + 56 * (loads.len() as u64 + 1), notes.len() as u64);
    bytes.extend(words(&[4, notes_at, 0, 0, size, size, 0]));
    for &[mapped, physical, at, length] in loads {
        bytes.extend(words(&[1, notes_at + size + at, mapped, physical, length, length, 0]));
    }
    [&bytes, notes, data].concat()
}

pub fn elf(notes: &[u8], ranges: &Ranges) -> Vec<u8> {
    let (mut loads, mut data) = (Vec::new(), Vec::new());
    for (start, bytes) in ranges {
        loads.push([0, *start, data.len() as u64, bytes.len() as u64]);
        data.extend(bytes);
    }
    elf_of(notes, &loads, &data)
}

fn range_header(start_of_it: &[u8], (start, bytes): &(u64, Vec<u8>)) -> Vec<u8> {
    [start_of_it, &words(&[*start, start + bytes.len() as u64 - 1, 0])].concat()
}

pub fn lime(ranges: &Ranges) -> Vec<u8> {
    ranges
        .iter()
        .flat_map(|one| [range_header(b"EMiL\x01\0\0\0", one), one.1.clone()].concat())
        .collect()
}

pub fn avml(ranges: &Ranges) -> Vec<u8> {
    let block = |one: &(u64, Vec<u8>)| {
        let mut encoder = snap::write::FrameEncoder::new(Vec::new());
        encoder.write_all(&one.1).unwrap();
        let stream = encoder.into_inner().unwrap();
        let length = words(&[stream.len() as u64]);
        [range_header(b"AVML\x02\0\0\0", one), stream, length].concat()
    };
    ranges.iter().flat_map(block).collect()
}

/// The flags of no compression, zlib, LZO, Snappy and zstd.
pub const METHODS: [u32; 5] = [0, 1, 2, 4, 0x20];

fn compress(method: u32, page: &[u8]) -> Vec<u8> {
    match method {
        1 => {
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
            encoder.write_all(page).unwrap();
            encoder.finish().unwrap()
        }
        // Nine literals, the last of them repeated 4,087 times, and the end.
        2 => [&[17 + 9], &page[..9], &[32], &[0; 15], &[229, 0, 0, 17, 0, 0]].concat(),
        4 => snap::raw::Encoder::new().compress_vec(page).unwrap(),
        0x20 => compress_to_vec(page, CompressionLevel::Fastest),
        _ => page.to_vec(),
    }
}

/// The pages at `excluded` are RAM too. All lie below 128 MiB.
pub fn kdump(method: u32, notes: &[u8], ranges: &Ranges, excluded: &[u64]) -> Vec<u8> {
    let mut bytes = vec![0; 4 * PAGE];
    put(&mut bytes, 0, b"KDUMP   \x06");
    put(&mut bytes, 272, b"x86_64");
    put(&mut bytes, 428, &[PAGE as u32, 1, 2].map(u32::to_le_bytes).concat());
    put(&mut bytes, PAGE + 48, &words(&[PAGE as u64 + 104, notes.len() as u64]));
    put(&mut bytes, PAGE + 104, notes);
    let mut mark = |bitmap: usize, page: usize| bytes[bitmap * PAGE + page / 8] |= 1 << (page % 8);
    excluded.iter().for_each(|at| mark(2, *at as usize / PAGE));
    let mut stored = Vec::new();
    for (start, content) in ranges {
        for (n, page) in content.chunks(PAGE).enumerate() {
            [2, 3].into_iter().for_each(|bitmap| mark(bitmap, *start as usize / PAGE + n));
            stored.push(compress(method, page));
        }
    }
    let mut at = (bytes.len() + 24 * stored.len()) as u64;
    for page in &stored {
        bytes.extend(words(&[at, u64::from(method) << 32 | page.len() as u64, 0]));
        at += page.len() as u64;
    }
    [bytes, stored.concat()].concat()
}

/// The parts come last first, after a draft that they overwrite.
pub fn flattened(file: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0; PAGE];
    put(&mut bytes, 0, b"makedumpfile");
    put(&mut bytes, 16, &[1i64, 1].map(i64::to_be_bytes).concat());
    let parts = file.chunks(1000).enumerate().rev().map(|(n, part)| (n * 1000, part));
    for (at, part) in std::iter::once((500, &[0xee; 2000][..])).chain(parts) {
        bytes.extend([at as i64, part.len() as i64].map(i64::to_be_bytes).concat());
        bytes.extend(part);
    }
    [bytes, vec![0xff; 16]].concat()
}

/// The same memory in every format, by the name of the format's parser.
pub fn all(ranges: &Ranges) -> Vec<(&'static str, Vec<u8>)> {
    let claims = note("VMCOREINFO", 0, b"OSRELEASE=6.1.0\nKERNELOFFSET=200000\n");
    let notes = [qemu_cpu(u64::MAX, 0x5000), claims].concat();
    let mut all =
        vec![("elf", elf(&notes, ranges)), ("lime", lime(ranges)), ("avml", avml(ranges))];
    all.extend(METHODS.map(|method| ("kdump", kdump(method, &notes, ranges, &[]))));
    all.extend([0, 4].map(|n| ("flattened", flattened(&all[n].1))));
    all
}
