use std::path::Path;

use rimm_hcm::snapshot::{Header, Range};

const SAMPLE: &str = "tests/formats/version-1.snapshot";

#[test]
fn a_snapshot_of_version_1_opens_and_is_written_the_same() {
    let header = Header::read(Path::new(SAMPLE)).unwrap();
    assert_eq!(header.cpus[0].register("cr4"), Ok(0x6f0));
    assert_eq!(header.cpus[0].msrs, [(0xc000_0082, 0xffff_ffff_81c0_0080)]);
    assert_eq!(
        header.ranges.iter().map(|r| r.kind).collect::<Vec<_>>(),
        [Range::RAM, Range::SMRAM]
    );
    assert_eq!(header.metadata["modules"][0], "dummy");
    assert!(std::fs::read(SAMPLE).unwrap().starts_with(&header.to_bytes()));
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
        (with(8, 2), "version 2"),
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
