//! The judges `track` and `group`, over elements that come, go and are caught in mid-update.

use super::*;

/// Each row is an element's address and then its words.
fn walk(rows: &[&[u64]]) -> Measured {
    let bytes = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let items = rows.iter().map(|row| Item::bare(row[0], bytes(&row[1..])));
    let mut measured = values(&Vec::from_iter(rows.iter().map(|_| (0, 0))));
    measured.items = items.chain([Item::bare(0, Vec::new())]).collect();
    measured
}

fn columns(roles: &[&str], form: &str) -> Value {
    let column = |role| json!({"name": role, "role": role, "form": form, "words": 1});
    roles.iter().map(column).collect()
}

/// Measures with these walks in turn, and with the last from then on.
fn measure(scene: Scene, judge: &Value, walks: Vec<Measured>) -> (CheckReport, Outcome) {
    let mut n = 0;
    scene.answering(check(judge.clone(), true), |_| {
        n += 1;
        walks[n.min(walks.len()) - 1].clone()
    })
}

/// A node whose baseline is kept from one scan to the next, as the Oracle keeps it.
struct Tracked {
    judge: Value,
    base: u64,
    held: Option<Values>,
    observed: Option<Values>,
}

impl Tracked {
    fn new(roles: &[&str]) -> Self {
        let judge = json!({"kind": "track", "scope": "boot", "new": "record", "gone": "forget",
                           "columns": columns(roles, "number")});
        Self { judge, base: BASE, held: None, observed: None }
    }

    fn with(mut self, member: &str, value: &str) -> Self {
        self.judge[member] = value.into();
        self
    }

    fn report(&mut self, walks: Vec<Measured>) -> CheckReport {
        let stored = StoredValues { values: self.held.clone(), ..StoredValues::default() };
        let scene = Scene { base: self.base, stored, ..Scene::default() };
        let (report, Outcome { update, .. }) = measure(scene, &self.judge, walks);
        self.held = update.first_seen.or(update.grown).or(self.held.take());
        self.observed = update.observed;
        report
    }

    fn scan(&mut self, rows: &[&[u64]]) -> rimm_measure::CheckStatus {
        self.report(vec![walk(rows)]).status
    }
}

#[test]
fn each_rule_allows_one_way_and_holds_the_furthest_value() {
    for (role, first, further) in [
        ("never_falls", 5, 9),
        ("never_rises", 9, 5),
        ("never_gains", 0b110, 0b100),
        ("never_loses", 0b100, 0b101),
    ] {
        let mut node = Tracked::new(&["key", role]);
        let seen = [first, first, further, first, first, further].map(|v| node.scan(&[&[8, 1, v]]));
        assert_eq!(seen, [Baselined, Unchanged, Unchanged, Changed, Changed, Unchanged], "{role}");
    }
}

#[test]
fn a_value_may_change_only_when_another_does() {
    let mut node = Tracked::new(&["key", "unless_changed", "fixed"]);
    let seen = [[1, 7], [1, 8], [2, 8], [2, 7], [2, 8]].map(|[a, b]| node.scan(&[&[8, 1, a, b]]));
    assert_eq!(seen, [Baselined, Changed, Unchanged, Changed, Unchanged]);
    let finding = node.report(vec![walk(&[&[8, 1, 2, 9]])]).findings.remove(0);
    assert_eq!(finding.message, "fixed has changed, with no change in unless_changed");
    let shown = [finding.label, finding.found, finding.expected].map(Option::unwrap);
    assert_eq!(shown, ["1", "9", "8"]);
}

#[test]
fn an_address_with_a_new_owner_is_a_new_element_and_a_moved_element_is_not() {
    let mut node = Tracked::new(&["key", "fixed"]);
    assert_eq!(node.scan(&[&[8, 1, 10], &[16, 2, 20]]), Baselined);
    let report = node.report(vec![walk(&[&[8, 3, 30], &[16, 2, 20]])]);
    assert_eq!(
        (report.status, &*report.reason),
        (Unchanged, "1 of 2 elements are new, and unverified")
    );
    assert_eq!(node.scan(&[&[24, 3, 31]]), Changed);
}

#[test]
fn only_new_elements_verify_nothing_and_none_at_all_is_an_empty_walk() {
    let mut node = Tracked::new(&["key", "fixed"]);
    assert_eq!([node.scan(&[]), node.scan(&[])], [Baselined, Unchanged]);
    assert_eq!([1, 1, 2].map(|key| node.scan(&[&[8, key, 0]])), [Baselined, Unchanged, Baselined]);
}

#[test]
fn what_goes_is_forgotten_kept_or_reported() {
    for (gone, expected) in [
        ("forget", [Unchanged, Unchanged]),
        ("keep", [Unchanged, Changed]),
        ("report", [Changed, Changed]),
    ] {
        let mut node = Tracked::new(&["key", "fixed"]).with("gone", gone);
        node.scan(&[&[8, 1, 10], &[16, 2, 20]]);
        let seen = [node.scan(&[&[8, 1, 10]]), node.scan(&[&[8, 1, 10], &[16, 2, 21]])];
        assert_eq!(seen, expected, "{gone}");
    }
}

#[test]
fn a_finding_stays_until_it_is_accepted_and_the_other_elements_are_still_followed() {
    let mut node = Tracked::new(&["key", "never_falls"]);
    node.scan(&[&[8, 1, 10]]);
    assert_eq!(node.scan(&[&[8, 1, 9], &[16, 2, 20]]), Changed);
    assert_eq!(node.report(vec![walk(&[&[8, 1, 9], &[16, 2, 19]])]).findings.len(), 2);
    node.held = node.observed.take();
    assert_eq!(node.scan(&[&[8, 1, 9], &[16, 2, 19]]), Unchanged);

    let mut node = Tracked::new(&["key"]).with("new", "report").with("gone", "report");
    node.scan(&[&[8, 1]]);
    assert_eq!([(); 2].map(|()| node.report(vec![walk(&[&[8, 2]])]).findings.len()), [2, 2]);
    node.held = node.observed.take();
    assert_eq!([2, 1].map(|key| node.scan(&[&[8, key]])), [Unchanged, Changed]);
}

#[test]
fn what_one_walk_alone_shows_is_never_recorded() {
    // The excuse has changed, and the value that it excuses is about to.
    let (before, torn, after) = ([8, 1, 1, 0], [8, 1, 2, 0], [8, 1, 2, 1]);
    for role in ["never_rises", "fixed"] {
        for walks in [[torn, after, after], [before, torn, after]] {
            let mut node = Tracked::new(&["key", "unless_changed", role]);
            node.scan(&[&before, &[16, 2, 0, 0]]);
            let walks = walks.iter().map(|row| walk(&[row, &[16, 2, 0, 0], &[24, 3, 0, 0]]));
            assert_eq!(node.report(walks.collect()).status, Unchanged);
            assert_eq!([(); 2].map(|()| node.scan(&[&after])), [Unchanged; 2], "{role}");
        }
    }
    let mut node = Tracked::new(&["key", "fixed", "never_falls"]);
    node.report(vec![walk(&[&[8, 1, 5, 1]]), walk(&[&[8, 1, 99, 99]]), walk(&[&[8, 1, 5, 2]])]);
    assert_eq!(node.scan(&[&[8, 1, 5, 3]]), Unchanged);
}

#[test]
fn an_element_that_one_walk_misses_is_not_forgotten() {
    let mut node = Tracked::new(&["key", "fixed"]);
    node.scan(&[&[8, 1, 10], &[16, 2, 20]]);
    node.report(vec![walk(&[&[8, 1, 10]]), walk(&[&[8, 1, 10], &[16, 2, 21]])]);
    assert_eq!(node.scan(&[&[8, 1, 10], &[16, 2, 21]]), Changed);
}

#[test]
fn a_broken_walk_and_a_shared_key_are_errors_that_record_nothing_and_hide_no_finding() {
    let broken = |rows: &[&[u64]]| {
        let mut measured = walk(rows);
        measured.append(Measured::failed("unmapped"));
        vec![measured]
    };
    let mut node = Tracked::new(&["key", "fixed"]).with("gone", "report");
    assert_eq!((node.report(broken(&[&[8, 1, 10]])).status, &node.held), (Error, &None));
    assert_eq!((node.scan(&[&[8, 1, 10], &[16, 1, 10]]), &node.held), (Error, &None));
    assert_eq!(node.scan(&[&[8, 1, 10], &[8, 1, 10], &[16, 2, 20]]), Baselined);
    assert_eq!(node.report(broken(&[&[8, 1, 10]])).status, Error);
    assert_eq!(node.report(broken(&[&[8, 1, 11]])).status, Changed);
    assert_eq!(node.scan(&[&[8, 1, 11], &[24, 1, 10], &[16, 2, 20]]), Changed);
    assert_eq!(node.scan(&[&[8, 1]]), Error);
}

#[test]
fn addresses_in_the_image_outlive_a_new_base() {
    let mut node = Tracked::new(&[]);
    node.judge["columns"] = columns(&["key", "fixed"], "address");
    node.scan(&[&[8, BASE + 1, BASE + 2]]);
    node.base += 64 << 20;
    let moved = node.base;
    let seen = [moved + 2, moved + 3, BASE + 2, 2].map(|to| node.scan(&[&[16, moved + 1, to]]));
    assert_eq!(seen, [Unchanged, Changed, Changed, Changed]);
}

fn grouped(roles: &[&str], any_of: Value, walks: Vec<Measured>) -> CheckReport {
    let judge = json!({"kind": "group", "columns": columns(roles, "number"), "any_of": any_of,
                       "members": any_of == json!([{"value": 1}])});
    measure(Scene::default(), &judge, walks).0
}

fn unique(roles: &[&str], walks: Vec<Measured>) -> CheckReport {
    grouped(roles, json!([{"value": 1}]), walks)
}

#[test]
fn each_element_that_shares_a_key_is_named_and_one_that_comes_twice_shares_none() {
    let report = unique(&["key"], vec![walk(&[&[8, 1], &[16, 2], &[24, 1]])]);
    let named = Vec::from_iter(report.findings.iter().map(|f| f.address.as_deref().unwrap()));
    assert_eq!((report.status, named), (Changed, vec!["0x8", "0x18"]));
    assert_eq!(unique(&["key"], vec![walk(&[&[8, 1], &[16, 2], &[8, 1]])]).status, Unchanged);
    assert_eq!(unique(&["key", "identity"], vec![walk(&[&[8, 1, 0], &[8, 1, 1]])]).status, Changed);
    for (second, status) in [(5, Unchanged), (6, Changed)] {
        let walks = vec![walk(&[&[8, 1, 5], &[16, 1, second]])];
        assert_eq!(unique(&["key", "distinct"], walks).status, status);
    }
}

#[test]
fn a_key_that_passes_from_one_element_to_another_is_no_finding() {
    let passed = vec![walk(&[&[8, 1], &[16, 1]]), walk(&[&[16, 1], &[24, 2], &[32, 2]])];
    assert_eq!(unique(&["key"], passed).status, Unchanged);
    // Without a pause it is never clean either, and nor are two that keep changing their key.
    let passing = (1..99).map(|n| walk(&[&[8 * n, 1], &[8 * n + 8, 1]]));
    let hopping = (1..99).map(|n| walk(&[&[8, n], &[16, n]]));
    for walks in [passing.collect(), hopping.collect()] {
        let report = unique(&["key"], walks);
        assert_eq!((report.status, report.findings.len()), (Error, 0));
    }
}

#[test]
fn a_group_may_be_too_small_or_too_large() {
    let sized = |size: u64| {
        let rows = Vec::from_iter((1..=size).map(|n| [8 * n, 7]));
        let rows = Vec::from_iter(rows.iter().map(|row| &row[..]));
        grouped(&["key"], json!([{"low": 2, "high": 4}]), vec![walk(&rows)])
    };
    let seen = [0, 1, 2, 3, 4].map(|size| sized(size).status);
    assert_eq!(seen, [Unchanged, Changed, Unchanged, Unchanged, Changed]);
    let finding = sized(4).findings.remove(0);
    let shown = [finding.label, finding.found, finding.expected].map(Option::unwrap);
    assert_eq!(shown, ["7", "4", "2 .. 4"]);
}
