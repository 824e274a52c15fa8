use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rimm_bem::{KeyPlaces, Keys};

fn rotate(folder: &Path, root: &Path) -> rimm_error::Result<Keys> {
    Keys::rotate(folder, KeyPlaces { root: Some(root), bem: None })
}

#[test]
fn private_keys_are_for_their_owner_alone() {
    let folder = tempfile::tempdir().unwrap();
    Keys::load_or_create(folder.path()).unwrap();
    for name in ["root.key", "bem.key"] {
        assert_eq!(
            fs::metadata(folder.path().join(name)).unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
    fs::set_permissions(folder.path().join("bem.key"), fs::Permissions::from_mode(0o644)).unwrap();
    assert!(Keys::load(folder.path()).err().unwrap().cure.contains("chmod 600"));
}

#[test]
fn rotation_keeps_the_root_which_may_be_offline() {
    let (folder, safe) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let first = Keys::load_or_create(folder.path()).unwrap();
    let offline = safe.path().join("root.key");
    fs::rename(folder.path().join("root.key"), &offline).unwrap();
    assert_eq!(Keys::load_or_create(folder.path()).unwrap().root, first.root);
    let second = rotate(folder.path(), &offline).unwrap();
    assert_eq!((second.serial(), second.root), (2, first.root));
}

#[test]
fn another_root_cannot_rotate_and_changes_nothing() {
    let (ours, theirs) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    Keys::load_or_create(ours.path()).unwrap();
    Keys::load_or_create(theirs.path()).unwrap();
    assert!(rotate(ours.path(), &theirs.path().join("root.key")).is_err());
    assert_eq!(Keys::load(ours.path()).unwrap().serial(), 1);
}

#[test]
fn key_files_saved_on_windows_still_load() {
    let folder = tempfile::tempdir().unwrap();
    let root = Keys::load_or_create(folder.path()).unwrap().root;
    for name in ["root.pub", "bem.key", "bem.cert"] {
        let path = folder.path().join(name);
        fs::write(
            &path,
            format!("\u{feff}{}\r\n", fs::read_to_string(&path).unwrap().replace('\n', "\r\n")),
        )
        .unwrap();
    }
    assert_eq!(Keys::load(folder.path()).unwrap().root, root);
}

#[test]
fn a_folder_with_a_file_missing_gets_no_new_key_unasked() {
    for missing in [&["root.pub", "root.key"][..], &["bem.cert"]] {
        let folder = tempfile::tempdir().unwrap();
        Keys::load_or_create(folder.path()).unwrap();
        let bem = fs::read(folder.path().join("bem.key")).unwrap();
        missing.iter().for_each(|name| fs::remove_file(folder.path().join(name)).unwrap());
        assert!(Keys::load_or_create(folder.path()).is_err());
        assert!(missing.iter().all(|name| !folder.path().join(name).exists()));
        assert_eq!(fs::read(folder.path().join("bem.key")).unwrap(), bem);
    }
}

#[test]
fn a_rotation_outranks_a_key_whose_certificate_is_lost() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("root.key");
    Keys::load_or_create(folder.path()).unwrap();
    let lost = rotate(folder.path(), &root).unwrap().serial();
    fs::remove_file(folder.path().join("bem.cert")).unwrap();
    assert!(rotate(folder.path(), &root).unwrap().serial() > lost);
}

#[test]
fn an_attestation_key_saved_on_windows_still_loads() {
    let pinned = include_str!("../../../tests/formats/in-band/attestation-key-1.json");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("\u{feff}{}", pinned.replace('\n', "\r\n"))).unwrap();
    assert_eq!(rimm_bem::attestation::pinned_key(file.path()).unwrap().to_text(), pinned);
}
