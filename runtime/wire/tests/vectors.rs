//! Holds this crate to the same bytes as the C and Python views.

use rimm_wire::{Bin, BinResult, Header, Hello, Kind, Platform, RecordKind, Welcome};
use serde_json::{Value, json};

/// A vector's bytes, and the parts that they are made of.
fn vector(name: &str) -> (Vec<u8>, Value) {
    let all: Value = serde_json::from_str(include_str!("../../../inspector-core/vectors.json"))
        .expect("the vectors are JSON");
    let one = &all["vectors"][name];
    (hex::decode(one["hex"].as_str().unwrap()).unwrap(), one["parts"].clone())
}

macro_rules! same_numbers {
    ($parsed:expr, $part:expr, $($field:ident),+) => {
        $(assert_eq!(json!($parsed.$field), $part["fields"][stringify!($field)], stringify!($field));)+
    };
}

macro_rules! same_bytes {
    ($($parsed:expr => $given:expr),+) => { $(assert_eq!(hex::encode(&$parsed), $given);)+ };
}

#[test]
fn frame() {
    let (bytes, parts) = vector("frame");
    let (header, body) = Header::parse(&bytes).unwrap();
    assert_eq!(header.kind, Kind::Bin);
    same_numbers!(header, parts[0], flags, length, channel, counter);
    assert_eq!([&header.encode(), body].concat(), bytes);
}

#[test]
fn hello() {
    let (bytes, parts) = vector("hello");
    let (hello, given) = (Hello::parse(&bytes).unwrap(), &parts[0]["fields"]);
    same_numbers!(hello, parts[0], serial);
    same_bytes!(hello.challenge => given["challenge"], hello.nonce => given["nonce"]);
    same_bytes!(hello.ephemeral => given["ephemeral"], hello.bem_key => given["bem_key"]);
    same_bytes!(hello.certificate => given["certificate"], hello.signature => given["signature"]);
    assert_eq!(hello.encode(), bytes);
}

#[test]
fn welcome() {
    let (bytes, parts) = vector("welcome");
    let Welcome { ephemeral, info, signature } = Welcome::parse(&bytes).unwrap();
    same_bytes!(ephemeral => parts[0]["bytes"], signature => parts[3]["bytes"]);
    assert_eq!(info.platform, Platform::Smm);
    same_numbers!(info, parts[1], cpus, features, reveals);
    same_numbers!(info, parts[1], max_task_bytes, max_bin_us, max_bins_per_minute);
    same_numbers!(info, parts[1], throttled_hellos);
    let (primitive, given) = (&info.primitives[0], &parts[2]["fields"]);
    same_numbers!(primitive, parts[2], abi);
    assert_eq!(json!(primitive.version), json!([given["major"], given["minor"], given["patch"]]));
    assert_eq!(primitive.name, "rimm/memory");
}

#[test]
fn welcome_from_a_board() {
    let (bytes, parts) = vector("welcome_from_a_board");
    let board = Welcome::parse(&bytes).unwrap().info.board.unwrap();
    same_numbers!(board, parts[3], mailbox_size, read_ns_per_kib, write_ns_per_kib, unsaved);
    same_numbers!(board, parts[3], encryption_bits, workers, cpus_plugged, cpus_in_smm);
    assert!(board.intel_state && board.startup_blocks && !board.forbidden && !board.state_failed);
}

#[test]
fn bin() {
    let (bytes, parts) = vector("bin");
    let bin = Bin::parse(&bytes).unwrap();
    let task = &bin.tasks[0];
    same_numbers!(bin, parts[0], budget_us, options);
    same_numbers!(task, parts[1], primitive, cpu, granule_shift, flags, root, start, length);
    same_bytes!(task.parameters => parts[2]["bytes"], task.data => parts[3]["bytes"]);
    same_bytes!(task.cursor => parts[4]["bytes"]);
    assert_eq!(bin.encode(), bytes);
}

#[test]
fn result() {
    let (bytes, parts) = vector("result");
    let result = BinResult::parse(&bytes).unwrap();
    same_numbers!(result, parts[0], counter, time_ns, smis, other_smis, rejects, elapsed_ns);
    same_numbers!(result, parts[0], open_ns, verify_ns, translate_ns, hash_ns);
    same_numbers!(result, parts[0], last_seal_ns, last_sign_ns, last_total_ns);
    let task = &result.tasks[0];
    assert_eq!(task.status.0, parts[1]["fields"]["status"]);
    same_numbers!(task, parts[1], worker, elapsed_ns, done);
    assert_eq!((json!(task.elements), task.detail), (parts[1]["fields"]["detail"].clone(), 0));
    let record = &task.records[0];
    assert_eq!(record.kind, RecordKind::Finding);
    assert!(record.value_withheld && !record.label_withheld);
    same_numbers!(record, parts[3], code, key);
    same_bytes!(task.cursor => parts[2]["bytes"], record.value => parts[4]["bytes"]);
    same_bytes!(record.label => parts[5]["bytes"]);
}

#[test]
fn a_frame_of_another_version_is_refused_with_the_cure() {
    let (mut bytes, _) = vector("frame");
    bytes[4] = 1;
    let error = Header::parse(&bytes).unwrap_err();
    assert!(error.cause.contains("wire version 1") && error.cure.contains("rimm firmware build"));
}
