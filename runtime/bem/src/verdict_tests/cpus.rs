//! CPUs that hold nothing of the kernel: empty slots, CPUs that never started, and those in guests.

use rimm_measure::{Absence, CheckStatus, Gap, LeftOut};
use rimm_wire::{RecordKind, Status};

use super::*;

const HEAP: u64 = 0xffff_8880_0123_4000;
const ABSENT: Status = Status(8);
const PARKED: Result<u64, Status> = Err(Status::CPU_PARKED);
const IN_GUEST: Result<u64, Status> = Err(Status::CPU_IN_GUEST);

fn refused(status: Status) -> Measured {
    Measured { gaps: vec![Gap::refused(status, 0)], ..Measured::default() }
}

fn per_cpu(judge: Value) -> Value {
    let mut check = check(judge, false);
    check["per_cpu"] = true.into();
    check
}

/// Each CPU gives a word or a status, and the kernel says that it has `machines` virtual machines.
fn measure(
    scene: Scene,
    judge: Value,
    cpus: &[Result<u64, Status>],
    machines: u64,
) -> (CheckReport, Outcome) {
    Scene { cpus: cpus.len() as u16, ..scene }.answering(per_cpu(judge), |request| {
        let word = request.cpu.map_or(Ok(machines), |cpu| cpus[usize::from(cpu)]);
        word.map_or_else(refused, |word| values(&[(0, word)]))
    })
}

fn expecting_one(cpus: &[Result<u64, Status>], machines: u64) -> CheckReport {
    let judge = json!({"kind": "expect", "any_of": [{"value": 1}]});
    measure(Scene::default(), judge, cpus, machines).0
}

#[test]
fn an_empty_slot_and_a_cpu_that_never_started_are_left_out_and_named() {
    let report = expecting_one(&[Ok(1), PARKED, Ok(1), Err(Status::CPU_VACANT)], 0);
    assert_eq!((report.status, report.cpus), (Unchanged, 2));
    assert_eq!(report.reason, "CPU 1 is not started, and was left out");
    let left_out = [(1, Absence::NotStarted), (3, Absence::EmptySlot)];
    assert_eq!(report.cpus_left_out, left_out.map(|(cpu, why)| LeftOut { cpu, why }));
}

#[test]
fn a_cpu_that_is_left_out_hides_nothing_on_the_others() {
    let report = expecting_one(&[Ok(1), PARKED, Ok(2)], 0);
    assert_eq!((report.status, report.findings[0].cpu), (Changed, Some(2)));
    assert_eq!(expecting_one(&[Ok(1), PARKED, Err(ABSENT)], 0).status, Error);
}

#[test]
fn a_check_that_measured_no_cpu_is_an_error() {
    assert_eq!(expecting_one(&[IN_GUEST, PARKED], 1).status, Error);
}

#[test]
fn a_cpu_in_a_guest_is_left_out_only_while_the_kernel_has_virtual_machines() {
    let report = expecting_one(&[IN_GUEST, Ok(1), IN_GUEST], 1);
    assert_eq!((report.status, report.cpus, report.is_partial()), (Skipped, 1, true));
    assert_eq!(
        report.reason,
        "verified on only 1 of 3 CPUs; CPU 0 and 1 more are running a guest, and were left out"
    );
    assert_eq!(expecting_one(&[IN_GUEST, Ok(2)], 1).status, Changed);
    assert_eq!(expecting_one(&[IN_GUEST, Ok(1)], 0).status, Error);
}

#[test]
fn what_a_cpu_showed_before_it_entered_a_guest_is_kept() {
    let check = per_cpu(json!({"kind": "verdict"}));
    let mut half = values(&[(HEAP, 0)]);
    half.items[0].kind = RecordKind::Finding;
    half.append(refused(Status::CPU_IN_GUEST));
    let scene = Scene { cpus: 2, ..Scene::default() };
    assert_eq!(scene.run(check, vec![values(&[(0, 1)]), half]).0.status, Changed);
}

/// Keeps a baseline from one measurement to the next.
fn baseline_keeper() -> impl FnMut(&'static str, &[Result<u64, Status>]) -> CheckStatus {
    let mut kept = None;
    move |boot, cpus| {
        let stored = StoredValues { values: kept.clone(), ..StoredValues::default() };
        let scene = Scene { boot, stored, ..Scene::default() };
        let (report, outcome) = measure(scene, json!({"kind": "baseline"}), cpus, 1);
        kept = outcome.update.first_seen.or(outcome.update.grown).or(kept.take());
        report.status
    }
}

#[test]
fn a_baseline_keeps_the_values_of_a_cpu_while_it_runs_a_guest() {
    let mut status = baseline_keeper();
    assert_eq!(status("one", &[Ok(1), Ok(2)]), Baselined);
    assert_eq!(status("one", &[Ok(1), IN_GUEST]), Skipped);
    assert_eq!(status("one", &[Ok(1), Ok(3)]), Changed);
    assert_eq!(status("one", &[Ok(1), Ok(2)]), Unchanged);
}

#[test]
fn a_cpu_that_starts_late_is_held_to_what_the_others_agree_on() {
    let mut status = baseline_keeper();
    assert_eq!(status("one", &[Ok(1), Ok(1), PARKED]), Baselined);
    assert_eq!(status("one", &[Ok(1), Ok(1), PARKED]), Unchanged);
    assert_eq!(status("one", &[Ok(1), Ok(1), Ok(2)]), Changed);
}

#[test]
fn a_cpu_that_starts_late_is_not_held_to_its_addresses_of_the_boot_before() {
    let mut status = baseline_keeper();
    assert_eq!(status("one", &[Ok(HEAP), Ok(HEAP + 8)]), Baselined);
    assert_eq!(status("two", &[Ok(HEAP + 16), PARKED]), Baselined);
    assert_eq!(status("two", &[Ok(HEAP + 16), Ok(HEAP + 24)]), Baselined);
    assert_eq!(status("two", &[Ok(HEAP + 16), Ok(HEAP + 24)]), Unchanged);
    assert_eq!(status("two", &[Ok(HEAP + 16), Ok(HEAP + 8)]), Changed);
}

#[test]
fn unless_is_asked_only_of_a_cpu_with_a_mismatch_and_excuses_only_if_it_was_measured() {
    let mut check = per_cpu(json!({"kind": "expect", "any_of": [{"value": 1}]}));
    check["unless"] = json!({"name": "it", "steps": [{"primitive": 1}], "value": ["word", 0, 0]});
    let word = |word| values(&[(0, word)]);
    let report = |answers| Scene { cpus: 2, ..Scene::default() }.run(check.clone(), answers).0;
    assert_eq!(report(vec![word(1), word(1)]).reason, "");
    let excused = report(vec![word(1), word(2), word(1)]);
    assert_eq!((excused.status, &*excused.reason), (Unchanged, "it allows another value on CPU 1"));
    assert_eq!(report(vec![word(1), word(2), Measured::failed("unmapped")]).status, Changed);
    let findings = report(vec![word(2), word(2), word(1), word(0)]).findings;
    assert_eq!(Vec::from_iter(findings.iter().map(|finding| finding.cpu)), [Some(1)]);
}
