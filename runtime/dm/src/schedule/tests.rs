use rimm_bem::CheckStatus::{Baselined, Changed, Unchanged};
use rimm_bundle::{Bundle, Check};
use serde_json::json;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

/// Check 0 runs every minute, Check 1 on demand, and an on-demand trigger is "0 and 1".
fn configured(overrides: serde_json::Value) -> Arc<ConfiguredBundle> {
    let sample = include_bytes!("../../../../tests/formats/version-1.bundle");
    let mut bundle = Bundle::parse(sample.to_vec()).unwrap();
    let check = |name: &str, every_ms| Check {
        pack: "p".into(),
        name: name.into(),
        every_ms,
        ..Check::default()
    };
    bundle.plan.checks = vec![check("cheap", Some(60_000)), check("dear", None)];
    let trigger =
        json!({"pack": "p", "name": "t", "detect": {"and": [{"check": 0}, {"check": 1}]}});
    bundle.plan.triggers = vec![serde_json::from_value(trigger).unwrap()];
    Arc::new(ConfiguredBundle::new(bundle.into(), &[&serde_json::from_value(overrides).unwrap()]))
}

fn finish(schedule: &mut Schedule, check: usize, status: CheckStatus, now: Instant) {
    schedule.finished(&CheckReport::bare(check, &Check::default(), status, ""), now);
}

fn due(schedule: &mut Schedule, now: Instant) -> Vec<usize> {
    schedule.advance(now);
    schedule.admit(9).into_iter().map(|(check, _)| check).collect()
}

fn conclusions(schedule: &mut Schedule) -> Vec<TriggerStatus> {
    schedule.take_conclusions().into_iter().map(|(_, report)| report.status).collect()
}

/// A schedule after a clean first sweep.
fn settled(now: Instant) -> Schedule {
    let mut schedule = Schedule::new(configured(json!({})), SECOND, now);
    schedule.rng = StdRng::seed_from_u64(1);
    assert_eq!(due(&mut schedule, now), [0, 1]);
    finish(&mut schedule, 0, Unchanged, now);
    finish(&mut schedule, 1, Baselined, now);
    assert_eq!(conclusions(&mut schedule), [TriggerStatus::Clear]);
    schedule
}

#[test]
fn a_schedule_keeps_its_mean_with_gaps_that_differ() {
    let start = Instant::now();
    let (mut schedule, mut times) = (settled(start), vec![start]);
    for _ in 0..2000 {
        let now = schedule.next_due().unwrap();
        assert_eq!(due(&mut schedule, now), [0]);
        finish(&mut schedule, 0, Unchanged, now);
        times.push(now);
    }
    assert!(((times[2000] - start).as_secs_f64() / 2000.0 - 60.0).abs() < 3.0);
    assert_eq!(times.windows(2).map(|pair| pair[1] - pair[0]).collect::<BTreeSet<_>>().len(), 2000);
    assert!(schedule.misses.is_empty());
}

#[test]
fn a_change_starts_its_triggers_which_are_followed_until_they_clear() {
    let mut schedule = settled(Instant::now());
    let now = schedule.next_due().unwrap();
    due(&mut schedule, now);
    finish(&mut schedule, 0, Changed, now);
    assert_eq!(due(&mut schedule, now), [1]);
    finish(&mut schedule, 1, Changed, now);
    assert_eq!(conclusions(&mut schedule), [TriggerStatus::Detected]);

    let now = now + 2 * SECOND;
    for check in due(&mut schedule, now) {
        finish(&mut schedule, check, Unchanged, now);
    }
    assert_eq!(conclusions(&mut schedule), [TriggerStatus::Clear]);
}

#[test]
fn a_full_queue_holds_a_check_once_and_reports_the_miss() {
    let mut now = Instant::now();
    let mut schedule = settled(now);
    for _ in 0..10 {
        now += 120 * SECOND;
        schedule.advance(now);
        assert!(schedule.admit(0).is_empty());
    }
    assert_eq!((schedule.held(), schedule.misses.len()), (1, 1));
    assert_eq!(schedule.overdue(300 * SECOND, now), ["p.cheap"]);
    for _ in 0..2 {
        assert_eq!(due(&mut schedule, now), [0]);
        finish(&mut schedule, 0, Unchanged, now);
        now += 120 * SECOND;
    }
    assert!(schedule.overdue(SECOND, now).is_empty());
}

#[test]
fn an_escalated_check_runs_at_once_ahead_of_others_and_stops_afterwards() {
    let now = Instant::now();
    let mut schedule = settled(now);
    assert!(!schedule.escalate(|subject| subject == "other.dear", now));
    assert!(schedule.escalate(|subject| subject == "p.dear", now));
    schedule.advance(now);
    assert_eq!(schedule.admit(9), [(1, ESCALATED)]);
    finish(&mut schedule, 1, Unchanged, now);
    assert!(!schedule.escalate(|_| false, now));
    assert_eq!(due(&mut schedule, now + 2 * SECOND), [1]);
    finish(&mut schedule, 1, Unchanged, now + 2 * SECOND);
    assert_eq!(due(&mut schedule, now + 999 * SECOND), [0]);
}

#[test]
fn a_trigger_that_needs_a_disabled_check_is_an_error() {
    let now = Instant::now();
    let mut schedule =
        Schedule::new(configured(json!({"p.cheap": {"disable": true}})), SECOND, now);
    assert_eq!(due(&mut schedule, now), [1]);
    assert_eq!(conclusions(&mut schedule), [TriggerStatus::Error]);
    schedule.revise(configured(json!({})), SECOND, now);
    assert_eq!(due(&mut schedule, now), [0]);
}

#[test]
fn a_new_session_owes_what_the_last_one_did() {
    let mut now = Instant::now();
    let mut schedule = settled(now);
    for _ in 0..20 {
        now += 30 * SECOND;
        let old =
            std::mem::replace(&mut schedule, Schedule::new(configured(json!({})), SECOND, now));
        schedule.inherit(&old);
        schedule.advance(now);
    }
    assert_eq!(schedule.overdue(300 * SECOND, now), ["p.cheap"]);
}

#[test]
fn a_check_that_runs_more_often_than_most_goes_first_unless_it_fills_its_period() {
    let start = Instant::now();
    let often = configured(json!({"p.dear": {"every": "5s"}}));
    let mut schedule = Schedule::new(often, SECOND, start);
    schedule.advance(start);
    assert_eq!(schedule.admit(9), [(1, MAX_HEAD_START), (0, 0)]);
    let mut asked_at = start;
    for (took, priority) in [(1, MAX_HEAD_START), (3, 0), (3, MAX_HEAD_START), (1, MAX_HEAD_START)]
    {
        finish(&mut schedule, 1, Unchanged, asked_at + took * SECOND);
        asked_at += 20 * SECOND;
        schedule.advance(asked_at);
        assert_eq!(schedule.admit(9), [(1, priority)]);
    }
    assert_eq!(head_starts(&[Some(SECOND), None, Some(SECOND)]), [0; 3]);
}
