//! What a baseline expects of another boot, and of other CPUs.

use rimm_wire::RecordKind;

use super::*;
use rimm_measure::CheckStatus;

const HEAP: u64 = 0xffff_8880_0123_4000;
const MOVED: u64 = BASE + (64 << 20);

/// Keeps a Check's baseline from one measurement to the next, as a session does.
struct Node {
    check: Value,
    values: Option<Values>,
}

impl Node {
    fn new(scope: &str, per_cpu: bool) -> Self {
        let mut check = check(json!({"kind": "baseline", "scope": scope}), false);
        check["per_cpu"] = per_cpu.into();
        Self { check, values: None }
    }

    fn measure(&mut self, scene: Scene, answers: Vec<Measured>) -> CheckStatus {
        let stored = StoredValues { values: self.values.clone(), ..StoredValues::default() };
        let (report, outcome) = Scene { stored, ..scene }.run(self.check.clone(), answers);
        self.values = outcome.update.first_seen.or(outcome.update.grown).or(self.values.take());
        report.status
    }

    fn first_boot(&mut self, answer: Measured) {
        assert_eq!(self.measure(Scene::default(), vec![answer]), Baselined);
    }

    fn second_boot(&mut self, answer: Measured) -> CheckStatus {
        self.measure(Scene { base: MOVED, boot: "two", ..Scene::default() }, vec![answer])
    }

    /// A boot in which each CPU's register has one of these values.
    fn with_cpus(&mut self, boot: &'static str, registers: &[u64]) -> CheckStatus {
        let answer = |(cpu, value): (u16, &u64)| {
            let mut answer = values(&[(4, *value)]);
            answer.items[0].cpu = Some(cpu);
            answer
        };
        let scene = Scene { boot, cpus: registers.len() as u16, ..Scene::default() };
        self.measure(scene, (0..).zip(registers).map(answer).collect())
    }
}

#[test]
fn a_reboot_renews_only_an_address_that_is_still_one() {
    let minus = |number: u64| number.wrapping_neg();
    for (before, after, status) in [
        (1, 1, Unchanged),
        (1, 0, Changed),
        (65_536, 4096, Changed),
        (4 << 20, 2 << 20, Changed),
        (minus(1), minus(2), Changed),
        (0, HEAP, Changed),
        (HEAP, 0, Changed),
        (BASE + 64, HEAP, Changed),
        (HEAP, MOVED + 64, Changed),
        (HEAP, HEAP, Unchanged),
        (HEAP, HEAP + 8, Baselined),
        (0x1a00_0000, minus(0x2c00_0000), Baselined),
    ] {
        let mut node = Node::new("auto", false);
        node.first_boot(values(&[(BASE, before)]));
        assert_eq!(node.second_boot(values(&[(MOVED, after)])), status, "{before:#x} {after:#x}");
        let again = if status == Changed { Changed } else { Unchanged };
        assert_eq!(node.second_boot(values(&[(MOVED, after)])), again);
        assert_eq!(node.second_boot(values(&[(MOVED, HEAP + 16)])), Changed);
    }
}

#[test]
fn a_number_is_compared_beside_values_that_are_renewed() {
    let answer = |base: u64, noise: u64, number: u64| {
        let mut answer = values(&[(base, HEAP + noise), (base + 64, noise)]);
        answer.items[0].value.extend(number.to_le_bytes());
        answer.items[1].kind = RecordKind::Digests;
        answer
    };
    let mut node = Node::new("auto", false);
    node.first_boot(answer(BASE, 8, 1));
    assert_eq!(node.second_boot(answer(MOVED, 16, 0)), Changed);
    assert_eq!(node.second_boot(answer(MOVED, 16, 1)), Unchanged);
    assert_eq!(node.second_boot(answer(MOVED, 24, 1)), Changed);
}

#[test]
fn a_value_that_has_moved_is_compared_if_it_can_be_told_from_the_others() {
    for (after, status) in [(1, Unchanged), (0, Changed)] {
        let mut node = Node::new("auto", false);
        node.first_boot(values(&[(HEAP, 1)]));
        assert_eq!(node.second_boot(values(&[(HEAP + 64, after)])), status);
    }
    let mut node = Node::new("auto", false);
    node.first_boot(values(&[(HEAP, 1), (HEAP + 8, 2)]));
    assert_eq!(node.second_boot(values(&[(HEAP + 8, 1), (HEAP + 64, 2)])), Baselined);
}

#[test]
fn a_baseline_of_node_scope_renews_nothing() {
    let mut node = Node::new("node", false);
    node.first_boot(values(&[(BASE, HEAP)]));
    assert_eq!(node.second_boot(values(&[(MOVED, HEAP + 8)])), Changed);
}

#[test]
fn another_count_of_cpus_renews_nothing() {
    let mut node = Node::new("auto", true);
    assert_eq!(node.with_cpus("a", &[1, 1]), Baselined);
    assert_eq!(node.with_cpus("b", &[0]), Changed);
    assert_eq!(node.with_cpus("b", &[1]), Unchanged);
    assert_eq!(node.with_cpus("c", &[1, 0]), Changed);
    assert_eq!(node.with_cpus("d", &[1, 1, 0]), Changed);
    assert_eq!(node.with_cpus("d", &[1, 1, 1]), Unchanged);
}

#[test]
fn a_new_cpu_is_a_first_sight_if_the_known_ones_cannot_speak_for_it() {
    let mut node = Node::new("auto", true);
    assert_eq!(node.with_cpus("a", &[1]), Baselined);
    assert_eq!(node.with_cpus("b", &[1, 2]), Baselined);
    assert_eq!(node.with_cpus("c", &[0, 2, 3]), Changed);
    assert_eq!(node.with_cpus("c", &[1, 2, 3]), Unchanged);
    assert_eq!(node.with_cpus("c", &[1, 2, 4]), Changed);
}

#[test]
fn a_baseline_of_the_first_range_alone_judges_that_and_gains_the_rest() {
    let mut check = Node::new("boot", false).check;
    let span = json!({"start": ["word", 0, 0], "length": ["word", 0, 1]});
    check["steps"] = json!([{"primitive": 1}, {"primitive": 0, "span": span}]);
    let first = Values::from([("0x40".into(), [&[0][..], &1u64.to_le_bytes()].concat())]);
    let measure = |node: &mut Node, [one, two]: [u64; 2]| {
        let mut ranges = values(&[(64, 64), (128, 128)]);
        ranges.items.iter_mut().for_each(|range| range.value.extend(8u64.to_le_bytes()));
        node.measure(Scene::default(), vec![ranges, values(&[(64, one)]), values(&[(128, two)])])
    };
    let node = || Node { check: check.clone(), values: Some(first.clone()) };
    assert_eq!(measure(&mut node(), [0, 2]), Changed);
    let mut node = node();
    let statuses = [[1, 2], [1, 2], [1, 3]].map(|values| measure(&mut node, values));
    assert_eq!(statuses, [Baselined, Unchanged, Changed]);
}

#[test]
fn a_round_setting_that_is_narrower_than_an_address_is_compared() {
    let mut node = Node::new("auto", false);
    node.check["narrow"] = true.into();
    node.first_boot(values(&[(BASE, 16 << 20)]));
    assert_eq!(node.second_boot(values(&[(MOVED, 32 << 20)])), Changed);
}
