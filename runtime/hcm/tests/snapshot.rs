use std::path::Path;

use rimm_hcm::snapshot::{Header, Leaf, Range};

const SAMPLE: &str = "../../tests/formats/version-1.snapshot";

#[test]
fn a_snapshot_of_version_1_opens_with_no_cpuid_leaves() {
    let header = Header::read(Path::new(SAMPLE)).unwrap();
    assert_eq!(header.cpus[0].register("cr4"), Ok(0x6f0));
    assert_eq!(header.cpus[0].msrs, [(0xc000_0082, 0xffff_ffff_81c0_0080)]);
    assert_eq!(
        header.ranges.iter().map(|r| r.kind).collect::<Vec<_>>(),
        [Range::RAM, Range::SMRAM]
    );
    assert_eq!(header.metadata["modules"][0], "dummy");
    assert_eq!(header.cpuid, []);
}

#[test]
fn version_2_is_version_1_and_then_the_cpuid_leaves() {
    let mut header = Header::read(Path::new(SAMPLE)).unwrap();
    header.cpuid = vec![Leaf { leaf: 7, subleaf: 1, registers: [2, 3, 4, 5] }];
    let (written, mut whole) = (header.to_bytes(), std::fs::read(SAMPLE).unwrap());
    let (common, leaves) = written.split_at(written.len() - 28);
    whole[8] = 2;
    assert!(whole.starts_with(common));
    assert_eq!(leaves, [1u32, 7, 1, 2, 3, 4, 5].map(u32::to_le_bytes).concat());

    whole[..written.len()].copy_from_slice(&written);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &whole).unwrap();
    assert_eq!(Header::read(file.path()), Ok(header));
    whole[common.len() + 2] = 1;
    std::fs::write(&file, &whole).unwrap();
    assert!(Header::read(file.path()).unwrap_err().cause.contains("damaged"));
}

#[test]
fn a_damaged_snapshot_is_refused_with_its_cause() {
    let whole = std::fs::read(SAMPLE).unwrap();
    let with = |offset: usize, byte| {
        let mut bytes = whole.clone();
        bytes[offset] = byte;
        bytes
    };
    let cases = [
        (Vec::new(), "is not a snapshot"),
        (with(8, 3), "version 3"),
        (with(12, 0), "damaged"),
        (with(19, 0xff), "damaged"),
        (with(40 + 128, 65), "damaged"),
        (whole[..5000].to_vec(), "truncated"),
    ];
    for (bytes, cause) in cases {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        assert!(Header::read(file.path()).unwrap_err().cause.contains(cause), "{cause}");
    }
}
