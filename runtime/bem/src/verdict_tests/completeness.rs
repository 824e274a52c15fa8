//! Nothing is unchanged unless all of it was measured.

use super::*;

#[test]
fn a_task_that_did_not_report_its_end_is_an_error_under_every_judge() {
    for judge in [
        json!({"kind": "baseline"}),
        json!({"kind": "verdict"}),
        json!({"kind": "expect", "any_of": [{"value": 1}]}),
        json!({"kind": "allow", "values": ["0100000000000000"]}),
        json!({"kind": "same", "left": 0, "right": 0}),
    ] {
        let half = Count { asked: 2, measured: 1 };
        let whole = values(&[(0, 1)]).tally;
        for tally in
            [Tally::default(), Tally { tasks: half, ..whole }, Tally { bytes: half, ..whole }]
        {
            let answer = Measured { tally, ..values(&[(0, 1)]) };
            let (report, outcome) = run(check(judge.clone(), false), BASE, None, vec![answer]);
            assert_eq!((report.status, outcome.update.first_seen), (Error, None), "{judge}");
        }
    }
}

#[test]
fn an_empty_set_is_unchanged_and_says_so() {
    let report = run(check(json!({"kind": "allow"}), false), BASE, None, vec![values(&[])]).0;
    assert_eq!((report.status, report.elements), (Unchanged, 0));
    assert!(report.reason.starts_with("0 elements"));
}

/// As the released compiler wrote `memory(ranges(...))`: with no `each`, and no `bounds`.
fn over_ranges(judge: Value) -> Value {
    let span = json!({"start": ["word", 0, 0], "length": ["word", 0, 1]});
    json!({"name": "c", "steps": [{"primitive": 1}, {"primitive": 0, "span": span}], "judge": judge})
}

fn ranges(starts: &[u64]) -> Measured {
    let range =
        |start: &u64| Item::bare(*start, [start.to_le_bytes(), 8u64.to_le_bytes()].concat());
    Measured { items: starts.iter().map(range).collect(), ..values(&[]) }
}

#[test]
fn a_released_bundle_measures_every_range() {
    let check = over_ranges(json!({"kind": "expect", "any_of": [{"value": 1}]}));
    let answers = vec![ranges(&[64, 128]), values(&[(64, 1)]), values(&[(128, 2)])];
    let report = run(check, BASE, None, answers).0;
    assert_eq!((report.status, report.elements), (Changed, 2));
}

#[test]
fn a_list_of_no_ranges_has_a_baseline_like_any_other() {
    let judged =
        |stored, answers| run(over_ranges(json!({"kind": "baseline"})), BASE, stored, answers);
    let one = || vec![ranges(&[64]), values(&[(64, 1)])];
    let of_none = judged(None, vec![ranges(&[])]).1.update.first_seen;
    let of_one = judged(None, one()).1.update.first_seen;
    assert_eq!(judged(of_none.clone(), vec![ranges(&[])]).0.status, Unchanged);
    assert_eq!(judged(of_none, one()).0.status, Changed);
    assert_eq!(judged(of_one, vec![ranges(&[])]).0.status, Changed);
}

#[test]
fn a_check_is_not_clean_while_it_leaves_out_what_it_is_unsure_of() {
    let mut check = check(json!({"kind": "verdict"}), true);
    check["steps"] = json!([{"primitive": 1, "unsure": "it is loading"}, {"primitive": 0}]);
    let loading = |times| {
        let mut left: u32 = times;
        let (report, _) = Scene::default().answering(check.clone(), |request| {
            left = left.saturating_sub(request.primitive as u32);
            if request.primitive == 1 && left == 0 { values(&[]) } else { values(&[(0, 1)]) }
        });
        (report.status, report.reason)
    };
    assert_eq!(loading(4).0, Unchanged);
    assert_eq!(loading(u32::MAX), (Error, "it is loading".into()));
}

#[test]
fn a_check_that_could_not_be_compiled_is_an_error_and_asks_for_nothing() {
    let report = run(json!({"name": "c", "error": "no such field"}), BASE, None, Vec::new()).0;
    assert_eq!((report.status, report.reason.as_str()), (Error, "no such field"));
}
