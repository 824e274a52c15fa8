//! Checks judged against scripted measurements, for the orders of events that no node gives at will.

mod bounds;
mod bytes;
mod completeness;
mod cpus;
mod elements;
mod first;
mod reboot;

use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use rimm_bundle::Bundle;
use rimm_oracle::Values;
use serde_json::{Value, json};

use crate::judge::SharedState;
use crate::verdict;
use crate::{CheckReport, crypto};
use rimm_measure::CheckStatus::*;
use rimm_measure::Context;
use rimm_measure::Job;
use rimm_measure::StoredValues;
use rimm_measure::{Bounds, Outcome};
use rimm_measure::{Count, Tally};
use rimm_measure::{Item, Kernel, Measured, Request};

const BASE: u64 = 0xffff_ffff_8100_0000;

fn bundle(check: Value, sections: &[(&str, Vec<u8>)]) -> Arc<Bundle> {
    let plan = json!({
        "target": {"id": "t", "name": "Test", "link_base": BASE, "size": 1 << 24},
        "packs": [],
        "primitives": (["rimm/value", "rimm/walk"].map(|name| {
            json!({"name": name, "version": "1.0.0", "abi": "0", "cost": {"fixed_ns": 1}})
        })),
        "locate": {"anchors": [], "align": 1, "identity": [], "root": {"name": "", "steps": [], "value": 0},
                   "guests": {"name": "", "steps": [{"primitive": 0}], "value": ["word", 0, 0]}},
        "checks": [check],
    })
    .to_string();
    let mut body =
        [&b"RIMMBNDL\x01\0\0\0"[..], &(1 + sections.len() as u32).to_le_bytes()].concat();
    for (name, content) in [("plan", plan.into_bytes())].iter().chain(sections) {
        body.extend([name.len() as u8, 0, u8::from(*name == "plan"), 0]);
        body.extend([&(content.len() as u64).to_le_bytes()[..], name.as_bytes(), content].concat());
    }
    Arc::new(Bundle::parse([&body[..], &crypto::sha256(&[&body])].concat()).unwrap())
}

/// The answer of one Task that came to its end.
fn values(entries: &[(u64, u64)]) -> Measured {
    let items = entries.iter().map(|(key, value)| Item::bare(*key, value.to_le_bytes().into()));
    let tally =
        Tally { tasks: Count::whole(1), elements: entries.len() as u64, ..Tally::default() };
    Measured { items: items.collect(), gaps: Vec::new(), tally }
}

struct Scene {
    base: u64,
    cpus: u16,
    boot: &'static str,
    stored: StoredValues,
    sample: Option<f64>,
    sections: Vec<(&'static str, Vec<u8>)>,
    patience: Duration,
    state: SharedState,
}

impl Default for Scene {
    fn default() -> Self {
        Self {
            base: BASE,
            cpus: 1,
            boot: "one",
            stored: StoredValues::default(),
            sample: None,
            sections: Vec::new(),
            patience: Duration::ZERO,
            state: SharedState::default(),
        }
    }
}

impl Scene {
    fn answering(
        self,
        check: Value,
        mut answer: impl FnMut(&Request) -> Measured,
    ) -> (CheckReport, Outcome) {
        let Self { base, cpus, boot, stored, sample, sections, patience, state } = self;
        let (bundle, kernel) = (bundle(check, &sections), Kernel { base, root: 4096, levels: 4 });
        let context = Context {
            bundle,
            kernel,
            cpus,
            priority: 0,
            check: None,
            inbox: Arc::default(),
            patience,
            tags: Default::default(),
        };
        let (inbox, waivers) = (context.inbox.clone(), Arc::default());
        let job =
            Job { context, index: 0, boot: boot.into(), stored: stored.into(), sample, waivers };
        let mut job = pin!(verdict::run(job, state, false));
        loop {
            if let Poll::Ready(done) =
                job.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop()))
            {
                return done;
            }
            for submission in inbox.lock().unwrap().drain(..) {
                let measured = answer(&submission.request);
                submission.reply.send(measured).unwrap();
            }
        }
    }

    /// Runs a Check whose requests get these answers, all of them, in order.
    fn run(self, check: Value, answers: Vec<Measured>) -> (CheckReport, Outcome) {
        let mut answers = answers.into_iter();
        let done = self.answering(check, |_| answers.next().expect("it measured too often"));
        assert_eq!(answers.len(), 0, "it measured less often than it should");
        done
    }
}

fn run(
    check: Value,
    base: u64,
    values: Option<Values>,
    answers: Vec<Measured>,
) -> (CheckReport, Outcome) {
    Scene { base, stored: StoredValues { values, ..StoredValues::default() }, ..Scene::default() }
        .run(check, answers)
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
    assert_eq!(judged(moved, outcome.update.first_seen.clone(), moved + 0x40).0.status, Unchanged);
    for wrong in [moved + 0x48, BASE + 0x40, 0x40] {
        assert_eq!(judged(moved, outcome.update.first_seen.clone(), wrong).0.status, Changed);
    }
}

#[test]
fn half_a_measurement_never_becomes_a_baseline() {
    let mut measured = values(&[(0, 1)]);
    measured.append(Measured::failed("unmapped"));
    let (report, outcome) =
        run(check(json!({"kind": "baseline"}), false), BASE, None, vec![measured]);
    assert_eq!((report.status, outcome.update.first_seen), (Error, None));
}

#[test]
fn a_record_that_has_gone_is_a_change() {
    let baseline = || check(json!({"kind": "baseline"}), false);
    let stored = run(baseline(), BASE, None, vec![values(&[(0, 1), (8, 1)])]).1.update.first_seen;
    assert_eq!(run(baseline(), BASE, stored, vec![values(&[(0, 1)])]).0.status, Changed);
}

#[test]
fn a_baseline_that_forgets_drops_what_has_gone_and_holds_what_stays() {
    let judged = |stored, answer| {
        let judge = json!({"kind": "baseline", "grows": true, "forgets": true});
        run(check(judge, false), BASE, stored, vec![answer])
    };
    let both = judged(None, values(&[(0, 1), (8, 1)])).1.update.first_seen;
    assert_eq!(judged(both.clone(), values(&[(0, 2)])).0.status, Changed);
    let mut half = values(&[(0, 1)]);
    half.append(Measured::failed("unmapped"));
    assert_eq!(judged(both.clone(), half).1.update.grown, None);
    let (report, outcome) = judged(both, values(&[(0, 1)]));
    assert_eq!(report.status, Unchanged);
    assert_eq!(judged(outcome.update.grown, values(&[(0, 1), (8, 2)])).0.status, Unchanged);
}

#[test]
fn a_mismatch_that_is_at_another_address_each_time_is_a_change() {
    let report = expect_one(true, (0..8).map(|n| values(&[(8 * n, 2)])).collect());
    assert_eq!((report.status, report.findings.len(), report.transient.len()), (Changed, 1, 7));
    assert!(report.reason.contains("it moves"));
}

#[test]
fn a_mismatch_that_is_on_another_cpu_each_time_is_a_change() {
    let mut check = check(json!({"kind": "expect", "any_of": [{"value": 1}]}), true);
    check["per_cpu"] = true.into();
    let answers = (0..8).flat_map(|n| [values(&[(0, n % 2)]), values(&[(0, 1 - n % 2)])]);
    let (report, _) = Scene { cpus: 2, ..Scene::default() }.run(check, answers.collect());
    assert_eq!((report.status, report.cpus), (Changed, 2));
}

#[test]
fn a_mismatch_in_a_sample_is_looked_for_in_the_same_sample() {
    let mut check = check(json!({"kind": "expect", "any_of": [{"value": 1}]}), true);
    check["steps"][0] =
        json!({"primitive": 0, "split": true, "span": {"start": 0, "length": 1 << 24}});
    let mut wrong = None;
    let scene = Scene { sample: Some(0.1), ..Scene::default() };
    let (report, _) = scene.answering(check, |request| {
        let at = request.span.as_ref().unwrap().start;
        values(&[(at, u64::from(*wrong.get_or_insert(at) != at))])
    });
    assert_eq!((report.status, report.transient.len()), (Changed, 0));
}

/// The views of each walk, as keys, in the order left, right, left, right.
fn same(views: &[&[u64]]) -> CheckReport {
    let mut check = check(json!({"kind": "same", "left": 0, "right": 1}), true);
    check["steps"] = json!([{"primitive": 1}, {"primitive": 1}]);
    let view = |keys: &&[u64]| values(&Vec::from_iter(keys.iter().map(|key| (*key, 0))));
    Scene::default().run(check, views.iter().map(view).collect()).0
}

#[test]
fn elements_that_come_and_go_between_two_views_are_no_mismatch() {
    let report = same(&[&[1, 2], &[1, 3], &[1, 3, 4], &[1, 5]]);
    assert_eq!((report.status, report.transient.len(), report.elements), (Unchanged, 0, 4));
}

#[test]
fn another_element_hidden_from_each_walk_is_a_change() {
    let lacking = |n: u64| Vec::from_iter((0..16).filter(|key| *key != n));
    let views = (0..16).flat_map(|n| [lacking(99), lacking(n)]).collect::<Vec<_>>();
    assert_eq!(same(&views.iter().map(Vec::as_slice).collect::<Vec<_>>()).status, Changed);
}

#[test]
fn a_mismatch_that_moves_with_the_list_that_it_is_judged_against_is_a_race() {
    let mut check = check(json!({"kind": "expect", "any_of": [{"value": 1}]}), true);
    let table = json!([{"words": [["word", 0, 0]], "each": 0}]);
    check["steps"] = json!([{"primitive": 1}, {"primitive": 0, "data": table}]);
    let status = |list: fn(u64) -> u64, wrong: fn(u64) -> (u64, u64)| {
        let mut n = 0;
        let (report, _) = Scene::default().answering(check.clone(), |request| {
            n += request.primitive as u64;
            values(&[if request.primitive == 1 { (0, list(n)) } else { wrong(n) }])
        });
        report.status
    };
    assert_eq!(status(|n| n, |n| (8 * n, 2)), Error);
    assert_eq!(status(|n| n, |n| (8, n + 1)), Error);
    assert_eq!(status(|n| n, |n| (8 + n % 2, 2)), Error);
    assert_eq!(status(|n| n, |_| (8, 2)), Changed);
    assert_eq!(status(|_| 0, |n| (8 * n, 2)), Changed);
}

#[test]
fn in_a_race_a_mismatch_that_stays_is_a_change_though_it_has_several_values_by_turns() {
    let mut check = check(json!({"kind": "expect", "any_of": [{"value": 1}]}), true);
    let table = json!([{"words": [["word", 0, 0]], "each": 0}]);
    check["steps"] = json!([{"primitive": 1}, {"primitive": 0, "data": table}]);
    // The race ends in the hundredth measurement, and so does every mismatch.
    let found = |wrong: fn(u64) -> (u64, u64)| {
        let (mut n, patience) = (0, Duration::from_secs(3600));
        let scene = Scene { patience, ..Scene::default() };
        let (report, _) = scene.answering(check.clone(), |request| {
            n += request.primitive as u64;
            match (request.primitive, n) {
                (1, _) => values(&[(0, n)]),
                (_, 100..) => values(&[(8, 1)]),
                _ => values(&[wrong(n), (0x1000 + 8 * n, 2)]),
            }
        });
        Vec::from_iter(report.findings.into_iter().filter_map(|finding| finding.address))
    };
    assert_eq!(found(|n| (8, 2 + n % 2)), ["0x8"]);
    assert_eq!(found(|n| (8, 2 + n % 5)), ["0x8"]);
    assert_eq!(found(|n| (8, 2 + n)), [""; 0]);
    assert_eq!(found(|n| (8, if n % 7 == 0 { 1 } else { 2 + n % 2 })), [""; 0]);
}

#[test]
fn after_a_change_to_the_lists_a_mismatch_must_stay_longer_and_is_then_found() {
    let mut check = check(json!({"kind": "expect", "any_of": [{"value": 1}]}), true);
    let table = json!([{"words": [["word", 0, 0]], "each": 0}]);
    check["steps"] = json!([{"primitive": 1}, {"primitive": 0, "data": table}]);
    let state = SharedState::default();
    let sweep = |list, wrong_for| {
        let (mut n, patience) = (0, Duration::from_secs(3600));
        let scene = Scene { patience, state: state.clone(), ..Scene::default() };
        let (report, _) = scene.answering(check.clone(), |request| {
            n += request.primitive;
            let value = if n <= wrong_for { 2 } else { 1 };
            values(&[if request.primitive == 1 { (0, list) } else { (8, value) }])
        });
        (report.status, report.transient.len())
    };
    assert_eq!(sweep(1, 0), (Unchanged, 0));
    assert_eq!(sweep(1, 5), (Changed, 0));
    assert_eq!(sweep(2, 5), (Unchanged, 1));
    assert_eq!(sweep(3, usize::MAX), (Changed, 0));
    assert_eq!(sweep(3, 0), (Unchanged, 0));
}
