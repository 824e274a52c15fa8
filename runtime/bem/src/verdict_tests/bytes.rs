//! A span against the reference bytes in the Bundle.

use rimm_wire::RecordKind;

use super::*;

const REFERENCE: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyzABCD";

/// The span starts 8 bytes into a granule of 16, so it has granules of 8, 16 and 16 bytes.
fn judged(base: u64, more: Value, moved: &[[i64; 3]], answer: Measured) -> CheckReport {
    let mut check = check(json!({"kind": "bytes", "section": "bytes", "moved": "moved"}), false);
    check["judge"].as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let span = json!({"start": ["add", ["base"], 8], "length": REFERENCE.len()});
    check["steps"][0] = json!({"primitive": 0, "granule": 16, "span": span});
    let moved = moved.iter().flatten().flat_map(|word| word.to_le_bytes()).collect();
    let sections = vec![("bytes", REFERENCE.to_vec()), ("moved", moved)];
    Scene { base, sections, ..Scene::default() }.run(check, vec![answer]).0
}

fn digests(base: u64, memory: &[u8]) -> Measured {
    let mut measured = values(&[]);
    measured.tally.bytes = Count::whole(memory.len() as u64);
    for part in [0..8, 8..24, 24..40] {
        let digest = crypto::sha256(&[&memory[part.clone()]]).to_vec();
        let item = Item::bare(base + 8 + part.start as u64, digest);
        measured.items.push(Item { kind: RecordKind::Digests, length: part.len() as u64, ..item });
    }
    measured
}

#[test]
fn a_changed_byte_is_found_in_its_granule() {
    let status = |memory: &[u8]| judged(BASE, json!({}), &[], digests(BASE, memory));
    assert_eq!(status(REFERENCE).status, Unchanged);
    for (offset, granule) in [(0, 8), (7, 8), (8, 16), (39, 32)] {
        let mut memory = REFERENCE.to_vec();
        memory[offset] ^= 1;
        let report = status(&memory);
        assert_eq!((report.status, report.findings.len()), (Changed, 1));
        assert_eq!(report.findings[0].address, Some(format!("{:#x}", BASE + granule)));
    }
}

#[test]
fn a_granule_with_no_digest_of_its_own_is_an_error() {
    let spoilers: [fn(&mut Vec<Item>); 5] = [
        |items| items.truncate(2),
        |items| items[2] = items[1].clone(),
        |items| items[2].kind = RecordKind::Value,
        |items| items[2].key += 16,
        |items| items[1].key += 1,
    ];
    for spoil in spoilers {
        let mut answer = digests(BASE, REFERENCE);
        spoil(&mut answer.items);
        assert_eq!(judged(BASE, json!({}), &[], answer).status, Error);
    }
}

#[test]
fn numbers_follow_the_base_even_across_the_ends() {
    let base = BASE + 0x0120_0000;
    let moved = [[-3, 0x00f0_0000, 4], [6, 0x0200_0001, -4], [36, 0x1_0000_0005, 8]];
    let mut memory = REFERENCE.to_vec();
    memory[0] = 2;
    memory[6..10].copy_from_slice(&0x00e0_0001_u32.to_le_bytes());
    memory[36..].copy_from_slice(&0x0120_0005_u32.to_le_bytes());
    assert_eq!(judged(base, json!({}), &moved, digests(base, &memory)).status, Unchanged);
    assert_eq!(judged(base, json!({}), &moved, digests(base, REFERENCE)).findings.len(), 3);
}

#[test]
fn bytes_that_cannot_be_relocated_are_judged_only_where_they_were_linked() {
    let status = |base| judged(base, json!({"pinned": true}), &[], digests(base, REFERENCE)).status;
    assert_eq!((status(BASE), status(BASE + (2 << 20))), (Unchanged, Error));
}

#[test]
fn a_missing_section_is_an_error() {
    let report = judged(BASE, json!({"section": "other"}), &[], digests(BASE, REFERENCE));
    assert_eq!(report.status, Error);
}
