//! What can befall a SQLite file: damage, loss, a wrong name, other users and other programs.

mod server;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rimm_oracle::*;
use server::{eventually, first, key, one_value, store};

const CHECKS: [&str; 3] = ["needle-1", "needle-2", "needle-3"];

fn at(folder: &Path, name: &str) -> String {
    folder.join(name).to_string_lossy().into()
}

/// The bytes of an Oracle whose note lies in `folder`.
async fn enrolled(folder: &Path, name: &str) -> Vec<u8> {
    let oracle = Oracle::open_for(&at(folder, name), folder, Some("a")).await.unwrap();
    for check in CHECKS {
        store(&oracle, first(&key(check, ""), one_value(0x5a))).await;
    }
    oracle.close().await;
    std::fs::read(folder.join(name)).unwrap()
}

#[tokio::test]
async fn no_damage_turns_a_baseline_into_another_or_into_none() {
    let folder = tempfile::tempdir().unwrap();
    let sound = enrolled(folder.path(), "sound").await;
    let found =
        |needle: &'static [u8]| (0..sound.len()).filter(|at| sound[*at..].starts_with(needle));
    // A row of each table and an entry of each index, from before its key to past its values.
    let flips = found(b"needle-2").flat_map(|at| (at - 14..at + 34).step_by(2)).map(|at| {
        let mut bytes = sound.clone();
        bytes[at.min(sound.len() - 1)] ^= 1 << (at / 2 % 8);
        bytes
    });
    let sectors = (0..sound.len()).step_by(512).filter(|at| matches!(at % 4096, 0 | 3584));
    let zeroed = sectors.map(|at| [&sound[..at], &[0; 512], &sound[at + 512..]].concat());
    let cut =
        [0, 1, 100, 512, 4096, sound.len() / 2, sound.len() - 4096].map(|at| sound[..at].to_vec());
    let (mut refused, mut lost) = (0, 0);
    for (n, bytes) in flips.chain(zeroed).chain(cut).enumerate() {
        let location = at(folder.path(), &n.to_string());
        std::fs::write(&location, bytes).unwrap();
        let oracle = match Oracle::open(&location).await {
            Ok(oracle) => oracle,
            Err(error) => {
                assert!(error.cause.contains("is damaged"), "{n}: {error}");
                refused += 1;
                continue;
            }
        };
        let all = oracle.baselines(Some("a")).await.unwrap();
        for check in CHECKS {
            let one = all.iter().find(|one| one.key == key(check, "")).expect("a first sight");
            assert!(one.trusted().is_none_or(|values| *values == one_value(0x5a)), "{n}");
            lost += usize::from(one.trusted().is_none());
        }
        oracle.close().await;
    }
    assert!(refused > 0 && lost > 0, "{refused} refused, {lost} lost");
}

#[tokio::test]
async fn a_baseline_does_not_depend_on_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let (location, copy) = (at(folder.path(), "open"), at(folder.path(), "copy"));
    let oracle = Oracle::open(&location).await.unwrap();
    store(&oracle, first(&key("c", ""), one_value(1))).await;
    std::fs::copy(location, &copy).unwrap();
    assert_eq!(Oracle::open(&copy).await.unwrap().baselines(None).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_known_node_starts_afresh_only_when_told() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let refusal = async |name| {
        Oracle::open_for(&at(folder, name), folder, Some("a")).await.err().map(|error| error.cause)
    };
    assert_eq!(refusal("unused").await, None);
    enrolled(folder, "oracle.sqlite").await;
    for name in ["typo", "unused"] {
        assert!(refusal(name).await.unwrap().contains("oracle.sqlite, and the Oracle"));
    }
    // A folder with no note still knows its own file.
    std::fs::remove_file(folder.join("oracle.json")).unwrap();
    assert!(refusal("typo").await.is_some() && !folder.join("typo").exists());

    std::fs::rename(folder.join("oracle.sqlite"), folder.join("moved")).unwrap();
    assert_eq!(refusal("moved").await, None);
    std::fs::write(folder.join("moved"), "").unwrap();
    assert!(refusal("moved").await.unwrap().contains("is damaged"));
    std::fs::remove_file(folder.join("moved")).unwrap();
    assert!(refusal("moved").await.unwrap().contains("are lost"));

    std::fs::write(folder.join("moved"), "rubble").unwrap();
    let aside = Oracle::init(&at(folder, "moved"), Some(folder), "op").await.unwrap();
    assert_eq!(std::fs::read_to_string(aside.unwrap()).unwrap(), "rubble");
    assert_eq!(refusal("moved").await, None);
    assert!(refusal("typo").await.is_some());
}

#[tokio::test]
async fn only_its_owner_can_read_it() {
    let folder = tempfile::tempdir().unwrap();
    let files = ["o", "o-wal", "o-shm"].map(|name| folder.path().join(name));
    let mut open = Vec::new();
    for (given, kept) in [(None, 0o600), (Some(0o644), 0o600), (Some(0o660), 0o660)] {
        for (file, mode) in files.iter().filter_map(|file| Some((file, given?))) {
            std::fs::set_permissions(file, Permissions::from_mode(mode)).unwrap();
        }
        open.push(Oracle::open(&at(folder.path(), "o")).await.unwrap());
        for file in &files {
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, kept, "{file:?}");
        }
    }
}

#[tokio::test]
async fn changes_count_at_once_and_outlast_another_programs_lock() {
    let folder = tempfile::tempdir().unwrap();
    let location = at(folder.path(), "o");
    let oracle = Oracle::open(&location).await.unwrap();
    let other = rusqlite::Connection::open(&location).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();

    let (records, key) = (oracle.node("a"), key("c", ""));
    records.reload().await.unwrap();
    records.revise(first(&key, one_value(1)));
    for byte in 2..=9 {
        let baseline = &records.baselines("", "c").unwrap()[0];
        assert!(records.revise(Change::observing(baseline, Some(one_value(byte)))));
        records.set_state("n", &byte.to_string());
    }
    assert!(oracle.flush().await.unwrap_err().cure.contains("holds a lock"));
    assert!(oracle.trouble().is_err());
    assert_eq!(records.state("n").unwrap().unwrap(), "9");

    other.execute_batch("COMMIT").unwrap();
    eventually(|| oracle.trouble().is_ok()).await;
    let [one] = &oracle.baselines(None).await.unwrap()[..] else { panic!("not one baseline") };
    assert_eq!((&one.values, &one.observed.as_ref().unwrap().0), (&one_value(1), &one_value(9)));
    assert_eq!(oracle.node_state("a", "n").await.unwrap().unwrap(), "9");
}
