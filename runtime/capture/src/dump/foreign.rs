//! What to tell the user about a file that has no header of a format that can be read.

use rimm_error::Error;

const UNPACK: &str = "A dump is read in place, so decompress it first.";
const MEMORY_ONLY: &str = "Dump the guest with `virsh dump --memory-only`, or with QEMU's \
                           `dump-guest-memory`.";
const RAW: &str = "If it is a raw image, give its layout with --layout: `flat` if each byte lies \
                   at its own address. LiME's format=raw has lost the holes between the ranges of \
                   RAM, so it needs a copy of the machine's /proc/iomem.";

/// How a file begins, what it then is, and what to do.
const KNOWN: [(&[u8], &str, &str); 11] = [
    (b"\x1f\x8b", "compressed with gzip", UNPACK),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", UNPACK),
    (b"\xfd7zXZ", "compressed with xz", UNPACK),
    (b"BZh", "compressed with bzip2", UNPACK),
    (b"\x04\x22\x4d\x18", "compressed with LZ4", UNPACK),
    (b"PK\x03\x04", "a zip archive", UNPACK),
    (b"\x38\x8d", "compressed by LiME", "Decompress it first, as with `pigz -dz`."),
    (b"LibvirtQemud", "a guest that libvirt has saved", MEMORY_ONLY),
    (b"QEVM", "a guest that QEMU has saved", MEMORY_ONLY),
    (b"QFI\xfb", "the image of a disk", MEMORY_ONLY),
    (b"PAGEDU", "a dump of Windows", "Only Linux and Xen can be scanned."),
];

pub fn refusal(start: &[u8]) -> Error {
    match KNOWN.iter().find(|(magic, ..)| start.starts_with(magic)) {
        Some((_, what, cure)) => Error::unsupported(format!("this file is {what}"), *cure),
        None => Error::invalid(
            "this is not a snapshot, or a dump with a header; if it is raw memory, nothing says \
             where its holes were",
            RAW,
        ),
    }
}
