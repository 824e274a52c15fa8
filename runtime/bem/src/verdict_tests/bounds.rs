//! A word of the kernel's cannot switch a Check off, or shrink it, unnoticed.

use super::*;
use rimm_measure::CheckStatus;

/// A node and its Oracle, for a Check whose first step reads one word.
struct Node {
    check: Value,
    record: Option<Values>,
    waiting: Option<Values>,
}

impl Node {
    fn new(second: Value, bounds: Value) -> Self {
        let mut check = check(json!({"kind": "verdict"}), false);
        (check["steps"], check["bounds"]) = (json!([{"primitive": 0}, second]), bounds);
        Self { check, record: None, waiting: None }
    }

    fn bounded(kind: &str) -> Self {
        let bound = json!({"kind": kind, "name": "the word", "value": ["word", 0, 0]});
        Self::new(json!({"primitive": 1}), json!([bound]))
    }

    fn scan(&mut self, boot: &'static str, word: u64) -> CheckStatus {
        let stored = StoredValues { bounds: self.record.clone(), ..StoredValues::default() };
        let scene = Scene { boot, stored, ..Scene::default() };
        let (report, outcome) = scene.answering(self.check.clone(), |_| values(&[(0, word)]));
        match outcome.bounds.expect("they were read") {
            Bounds::Held(record) => self.record = Some(record),
            Bounds::Broken(record) => self.waiting = Some(record),
        }
        report.status
    }

    fn scans(&mut self, words: &[(&'static str, u64)]) -> Vec<CheckStatus> {
        words.iter().map(|(boot, word)| self.scan(boot, *word)).collect()
    }
}

/// With no `bounds`, as the released compiler wrote it.
fn guarded() -> Node {
    let ending = json!({"status": "skipped", "reason": "it is off"});
    Node::new(json!({"primitive": 0, "only": ["word", 0, 0], "if_empty": ending}), Value::Null)
}

#[test]
fn a_check_that_has_run_is_never_skipped_by_its_guard_even_after_a_reboot() {
    let statuses = guarded().scans(&[("a", 0), ("a", 1), ("a", 0), ("b", 0), ("b", 1)]);
    assert_eq!(statuses, [Skipped, Unchanged, Changed, Changed, Unchanged]);
}

#[test]
fn an_operator_can_accept_that_a_check_is_skipped() {
    let mut node = guarded();
    assert_eq!(node.scans(&[("a", 1), ("a", 0)]), [Unchanged, Changed]);
    node.record = node.waiting.take();
    assert_eq!(node.scans(&[("a", 0), ("a", 1), ("a", 0)]), [Skipped, Unchanged, Changed]);
}

#[test]
fn a_count_may_grow_and_may_not_shrink_or_wrap() {
    let words = [("a", 4), ("a", 9), ("a", 8), ("b", 4), ("b", 9)];
    let statuses = Node::bounded("least").scans(&words);
    assert_eq!(statuses, [Unchanged, Unchanged, Changed, Changed, Unchanged]);
    assert_eq!(Node::bounded("least").scans(&[("a", 4), ("a", u64::MAX)]), [Unchanged, Changed]);
}

#[test]
fn an_address_is_held_for_one_boot_and_a_small_number_for_all() {
    let addresses = [("a", BASE), ("a", BASE + 8), ("b", BASE + 8), ("b", BASE)];
    assert_eq!(Node::bounded("fixed").scans(&addresses), [Unchanged, Changed, Unchanged, Changed]);
    let numbers = [("a", 1), ("b", 2), ("b", 1 << 30), ("b", 1)];
    assert_eq!(Node::bounded("fixed").scans(&numbers), [Unchanged, Changed, Changed, Unchanged]);
}

#[test]
fn a_released_bundle_holds_the_length_of_its_range() {
    let span = json!({"start": 0, "length": ["word", 0, 0]});
    let mut node = Node::new(json!({"primitive": 1, "span": span}), Value::Null);
    assert_eq!(node.scans(&[("a", 9), ("a", 8), ("a", 9)]), [Unchanged, Changed, Unchanged]);
}

#[test]
fn a_list_that_had_something_to_judge_is_not_empty_later_in_that_boot() {
    let ending = json!({"status": "skipped", "reason": "nothing is listed"});
    let mut check = check(json!({"kind": "allow", "values": ["0100000000000000"]}), false);
    check["steps"][0]["if_empty"] = ending;
    let scan = |boot, bounds, listed| {
        let scene = Scene {
            boot,
            stored: StoredValues { bounds, ..StoredValues::default() },
            ..Scene::default()
        };
        scene.answering(check.clone(), |_| values(listed))
    };
    let Some(Bounds::Held(record)) = scan("a", None, &[(0, 1)]).1.bounds else {
        panic!("no record")
    };
    assert_eq!(scan("a", Some(record.clone()), &[]).0.status, Changed);
    assert_eq!(scan("b", Some(record), &[]).0.status, Skipped);
}
