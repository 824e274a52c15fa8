//! A first value is held to the Check's rule before it becomes the baseline.

use rimm_measure::ValueSource;

use super::*;

const HEAP: u64 = 0xffff_8880_0123_4000;

/// The first answer is the Check's value, and any second one is the rule's.
fn judged(boot: &'static str, kept: Option<Values>, words: &[u64]) -> (CheckReport, Outcome) {
    answered(boot, kept, words.iter().map(|word| values(&[(0, *word)])).collect())
}

fn answered(
    boot: &'static str,
    kept: Option<Values>,
    all: Vec<Measured>,
) -> (CheckReport, Outcome) {
    let mut check = check(json!({"kind": "baseline"}), false);
    let rule = json!(["if", ["has", 0, 1], ["word", 0, 1], ["word", 0, 0]]);
    check["initially"] = json!({"name": "it", "steps": [{"primitive": 1}], "value": rule});
    let stored = StoredValues { values: kept, ..StoredValues::default() };
    Scene { boot, stored, ..Scene::default() }.run(check, all)
}

#[test]
fn a_first_value_that_keeps_the_rule_is_verified_and_then_held() {
    let (report, outcome) = judged("one", None, &[7, 1]);
    assert_eq!((report.status, report.vouched_by), (Unchanged, Some(ValueSource::Rule)));
    let kept = outcome.update.first_seen;
    assert_eq!(judged("one", kept.clone(), &[7]).0.status, Unchanged);
    assert_eq!(judged("one", kept, &[8]).0.status, Changed);
}

#[test]
fn a_first_value_that_breaks_the_rule_is_a_finding_and_only_offered() {
    let (report, outcome) = judged("one", None, &[7, 0]);
    assert_eq!(report.reason, "the first value that was seen breaks it");
    assert_eq!((report.status, outcome.update.first_seen), (Changed, None));
    assert_eq!(judged("one", outcome.update.observed, &[7]).0.status, Unchanged);
}

#[test]
fn a_rule_that_cannot_be_worked_out_verifies_nothing() {
    let (report, _) = answered("one", None, vec![values(&[(0, 7)]), Measured::failed("unmapped")]);
    assert_eq!((report.status, report.vouched_by), (Baselined, Some(ValueSource::Baseline)));
    assert!(report.reason.contains("unmapped"));
}

#[test]
fn a_value_that_a_reboot_renews_is_held_to_the_rule_again() {
    let kept = judged("one", None, &[HEAP, 1]).1.update.first_seen;
    assert_eq!(judged("two", kept.clone(), &[HEAP + 8, 1]).0.status, Unchanged);
    let (report, outcome) = judged("two", kept, &[HEAP + 8, 0]);
    assert_eq!((report.status, outcome.update.first_seen), (Changed, None));
}
