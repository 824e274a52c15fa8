//! Checks judged against scripted measurements, for the orders of events that no node gives at will.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker};

use rimm_bundle::Bundle;
use rimm_oracle::Values;
use rimm_wire::RecordKind;
use serde_json::{Value, json};

use crate::CheckStatus::*;
use crate::job::Job;
use crate::judge::Outcome;
use crate::judge::baseline::Stored;
use crate::program::Context;
use crate::{CheckReport, Item, Kernel, Measured, crypto};

const BASE: u64 = 0xffff_ffff_8100_0000;

fn bundle(check: Value) -> Arc<Bundle> {
    let plan = json!({
        "target": {"id": "t", "name": "Test", "link_base": BASE, "size": 1 << 24},
        "packs": [],
        "primitives": [{"name": "rimm/value", "version": "1.0.0", "abi": "0", "cost": {"fixed_ns": 1}}],
        "locate": {"anchors": [], "align": 1, "identity": [], "root": {"name": "", "steps": [], "value": 0}},
        "checks": [check],
    })
    .to_string();
    let head = b"RIMMBNDL\x01\0\0\0\x01\0\0\0\x04\0\x01\0";
    let body = [head, &(plan.len() as u64).to_le_bytes()[..], b"plan", plan.as_bytes()].concat();
    Arc::new(Bundle::parse([&body[..], &crypto::sha256(&[&body])].concat()).unwrap())
}

fn values(entries: &[(u64, u64)]) -> Measured {
    let item = |&(key, value): &(u64, u64)| Item {
        kind: RecordKind::Value,
        primitive: 0,
        code: 0,
        cpu: None,
        key,
        length: 0,
        value: value.to_le_bytes().into(),
        label: String::new(),
        value_withheld: false,
        label_withheld: false,
    };
    Measured { items: entries.iter().map(item).collect(), gaps: Vec::new() }
}

/// Runs a Check whose requests get these answers, all of them, in order.
fn run(
    check: Value,
    base: u64,
    stored: Option<Values>,
    answers: Vec<Measured>,
) -> (CheckReport, Outcome) {
    let (bundle, kernel) = (bundle(check), Kernel { base, root: 4096 });
    let context =
        Context { bundle, kernel, cpus: 1, priority: 0, check: None, inbox: Arc::default() };
    let inbox = context.inbox.clone();
    let (boot, stored) = ("boot".into(), Stored { values: stored, ..Stored::default() });
    let job = Job { context, index: 0, boot, stored, sample: None, memory: Arc::default() };
    let mut job = pin!(job.run());
    let mut answers = answers.into_iter();
    loop {
        if let Poll::Ready(done) =
            job.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop()))
        {
            assert_eq!(answers.len(), 0, "it measured less often than it should");
            return done;
        }
        for submission in inbox.lock().unwrap().drain(..) {
            submission.reply.send(answers.next().expect("it measured too often")).unwrap();
        }
    }
}

fn check(judge: Value, live: bool) -> Value {
    json!({"name": "c", "live": live, "steps": [{"primitive": 0}], "judge": judge})
}

fn expect_one(live: bool, answers: Vec<Measured>) -> CheckReport {
    run(check(json!({"kind": "expect", "any_of": [{"value": 1}]}), live), BASE, None, answers).0
}

#[test]
fn no_record_is_an_error_under_every_judge_of_values() {
    for judge in [
        json!({"kind": "baseline"}),
        json!({"kind": "verdict"}),
        json!({"kind": "expect", "any_of": [{"value": 0}]}),
    ] {
        assert_eq!(run(check(judge, false), BASE, None, vec![values(&[])]).0.status, Error);
    }
}

#[test]
fn a_change_outranks_a_gap_and_a_gap_outranks_a_match() {
    for (value, status) in [(2, Changed), (1, Error)] {
        let mut measured = values(&[(0, value)]);
        measured.append(Measured::failed("unmapped"));
        let report = expect_one(false, vec![measured]);
        assert_eq!(report.status, status);
        assert!(report.reason.contains("unmapped"));
    }
}

#[test]
fn a_live_mismatch_that_does_not_last_is_transient() {
    let report = expect_one(true, vec![values(&[(0, 2)]), values(&[(0, 1)])]);
    assert_eq!((report.status, report.findings.len(), report.transient.len()), (Unchanged, 0, 1));
}

#[test]
fn a_live_mismatch_lasts_even_if_its_value_keeps_changing() {
    let report = expect_one(true, (2..5).map(|value| values(&[(0, value)])).collect());
    assert_eq!((report.status, report.findings.len()), (Changed, 1));
}

#[test]
fn failed_measurements_do_not_clear_a_mismatch() {
    let failures = std::iter::repeat_n(Measured::failed("in mid-update"), 7);
    let report = expect_one(true, [values(&[(0, 2)])].into_iter().chain(failures).collect());
    assert_eq!((report.status, report.transient.len()), (Error, 1));
}

#[test]
fn a_kernel_address_in_a_baseline_outlives_a_new_base() {
    let judged = |base, stored, value| {
        run(
            check(json!({"kind": "baseline"}), false),
            base,
            stored,
            vec![values(&[(base + 8, value)])],
        )
    };
    let (first, outcome) = judged(BASE, None, BASE + 0x40);
    assert_eq!(first.status, Baselined);
    let moved = BASE + (64 << 20);
    assert_eq!(
        judged(moved, outcome.revision.first_seen.clone(), moved + 0x40).0.status,
        Unchanged
    );
    for wrong in [moved + 0x48, BASE + 0x40, 0x40] {
        assert_eq!(judged(moved, outcome.revision.first_seen.clone(), wrong).0.status, Changed);
    }
}

#[test]
fn half_a_measurement_never_becomes_a_baseline() {
    let mut measured = values(&[(0, 1)]);
    measured.append(Measured::failed("unmapped"));
    let (report, outcome) =
        run(check(json!({"kind": "baseline"}), false), BASE, None, vec![measured]);
    assert_eq!((report.status, outcome.revision.first_seen), (Error, None));
}

#[test]
fn a_record_that_has_gone_is_a_change() {
    let baseline = || check(json!({"kind": "baseline"}), false);
    let stored = run(baseline(), BASE, None, vec![values(&[(0, 1), (8, 1)])]).1.revision.first_seen;
    assert_eq!(run(baseline(), BASE, stored, vec![values(&[(0, 1)])]).0.status, Changed);
}
