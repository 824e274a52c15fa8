use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;

use rimm_files::{Draft, PRIVATE, PUBLIC, read_text, write};

#[test]
fn a_write_replaces_the_file_with_its_mode_and_leaves_no_draft() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    for (text, mode) in [("one", PUBLIC), ("two", PRIVATE)] {
        write(&path, text.as_bytes(), mode).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode);
    }
    Draft::new(&path).unwrap().store(b"abandoned").unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "two");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_draft_whose_name_is_taken_loses_neither_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    let draft = Draft::new(&path).unwrap();
    draft.store(b"ours").unwrap();
    fs::write(&path, "theirs").unwrap();
    let (error, kept) = draft.place_or_keep(false).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AlreadyExists);
    assert_eq!([path, kept].map(|path| fs::read_to_string(path).unwrap()), ["theirs", "ours"]);
}

#[test]
fn text_is_the_same_with_a_byte_order_mark() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    for text in ["é\r\n", "\u{feff}é\r\n"] {
        fs::write(&path, text).unwrap();
        assert_eq!(read_text(&path).unwrap(), "é\r\n");
    }
    fs::write(&path, [0xff]).unwrap();
    assert_eq!(read_text(&path).unwrap_err().kind(), ErrorKind::InvalidData);
}
