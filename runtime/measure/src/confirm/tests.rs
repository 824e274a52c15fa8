use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const TICK: Duration = Duration::from_millis(100);
/// More measurements than any limits below allow.
const LONG: usize = 80;

fn limits(settle_ticks: u32) -> Limits {
    let settle = TICK * settle_ticks;
    Limits { settle, tries: 8, time: settle * 3, patience: Duration::ZERO }
}

/// Those of a kernel that runs.
fn patient(settle_ticks: u32) -> Limits {
    Limits { patience: TICK * 600, ..limits(settle_ticks) }
}

/// The verdict, and the observations that led to it. Each measurement takes a tick.
fn decide(observations: &[Observation<u8>], limits: Limits) -> (Verdict<u8>, &[Observation<u8>]) {
    let (mut confirmation, start) = (Confirmation::default(), Instant::now());
    let verdicts = (0u32..).zip(observations).find_map(|(n, observation)| {
        let during = start + TICK * n..start + TICK * (n + 1);
        Some((
            confirmation.observe(observation.clone(), during, limits)?,
            &observations[..=n as usize],
        ))
    });
    verdicts.expect("there is always a verdict")
}

fn wrong(keys: &[u8]) -> Observation<u8> {
    Observation::Wrong { keys: keys.to_vec(), whole: true, raced: false }
}

fn raced(keys: &[u8]) -> Observation<u8> {
    Observation::Wrong { keys: keys.to_vec(), whole: true, raced: true }
}

fn any_wrong() -> impl Strategy<Value = Observation<u8>> {
    (vec(0..40u8, 0..3), any::<bool>()).prop_map(|(keys, whole)| Observation::Wrong {
        keys,
        whole,
        raced: false,
    })
}

fn any_observation() -> impl Strategy<Value = Observation<u8>> {
    prop_oneof![
        1 => Just(Observation::Clean),
        20 => any_wrong(),
        6 => vec(0..40u8, 0..3).prop_map(|keys| raced(&keys)),
        6 => Just(Observation::Pending),
        6 => Just(Observation::Failed),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn only_a_clean_measurement_is_clean(observations in vec(any_observation(), LONG), settle in 0..10u32) {
        let (verdict, seen) = decide(&observations, limits(settle));
        let first_clean = seen.iter().position(|observation| matches!(observation, Observation::Clean));
        prop_assert_eq!(first_clean, (verdict == Verdict::Clean).then_some(seen.len() - 1));
    }

    #[test]
    fn patience_ends_and_never_makes_clean(round in vec(any_observation(), 1..20), settle in 0..10u32) {
        let observations = Vec::from_iter(round.into_iter().cycle().take(800));
        let (verdict, seen) = decide(&observations, patient(settle));
        prop_assert_eq!(matches!(seen.last(), Some(Observation::Clean)), verdict == Verdict::Clean);
    }

    #[test]
    fn what_is_wrong_in_every_measurement_is_a_change(observations in vec(any_wrong(), LONG), settle in 0..10u32) {
        let (verdict, _) = decide(&observations, limits(settle));
        prop_assert!(matches!(verdict, Verdict::Lasting(_) | Verdict::Moving));
    }

    #[test]
    fn no_change_is_found_before_it_has_settled(observations in vec(any_observation(), LONG), settle in 0..10u32) {
        let (verdict, seen) = decide(&observations, limits(settle));
        let wrongs = seen.iter().filter(|observation| matches!(observation, Observation::Wrong { .. })).count();
        if matches!(verdict, Verdict::Lasting(_) | Verdict::Moving) {
            prop_assert!(wrongs >= CONFIRMATIONS as usize && seen.len() > settle as usize);
        }
    }

    #[test]
    fn a_lasting_mismatch_was_never_absent_from_a_whole_measurement(observations in vec(any_observation(), LONG)) {
        let (Verdict::Lasting(lasting), seen) = decide(&observations, limits(0)) else { return Ok(()) };
        for key in lasting {
            let shown = seen.iter().rev().filter_map(|observation| match observation {
                Observation::Wrong { keys, .. } if keys.contains(&key) => Some(true),
                Observation::Wrong { whole: false, .. } | Observation::Failed => None,
                _ => Some(false),
            });
            prop_assert!(shown.take_while(|shown| *shown).count() >= CONFIRMATIONS as usize);
        }
    }
}

#[test]
fn a_mismatch_that_stays_is_confirmed_without_those_that_came_and_went() {
    let observations = [wrong(&[1, 2]), wrong(&[1, 3]), wrong(&[1, 4])];
    assert_eq!(decide(&observations, limits(0)).0, Verdict::Lasting([1].into()));
}

#[test]
fn a_mismatch_that_alternates_is_moving() {
    let observations: Vec<_> = (0..8).map(|n| wrong(&[n % 2])).collect();
    assert_eq!(decide(&observations, limits(0)).0, Verdict::Moving);
}

#[test]
fn in_a_race_only_a_mismatch_that_stays_is_a_change() {
    let racing = |stays: &[u8]| Vec::from_iter((1..40).map(|n| raced(&[&[n], stays].concat())));
    assert_eq!(decide(&racing(&[]), limits(5)).0, Verdict::Unknown);
    assert_eq!(decide(&racing(&[0]), limits(5)).0, Verdict::Lasting([0].into()));
}

#[test]
fn failures_are_not_waited_for_but_something_under_way_is() {
    let tries = |observation| decide(&vec![observation; LONG], limits(10)).1.len();
    assert_eq!((tries(Observation::Failed), tries(Observation::Pending)), (8, 32));
}

/// So many of each of these in turn.
fn in_turn(parts: &[(usize, Observation<u8>)]) -> Vec<Observation<u8>> {
    parts.iter().flat_map(|(times, observation)| vec![observation.clone(); *times]).collect()
}

#[test]
fn a_kernel_that_runs_is_given_time_to_finish() {
    for (times, unclear) in
        [(500, Observation::Pending), (500, raced(&[])), (15, Observation::Failed)]
    {
        let ending = in_turn(&[(times, unclear.clone()), (1, Observation::Clean)]);
        assert_eq!(decide(&ending, patient(10)).0, Verdict::Clean);
        assert_eq!(decide(&ending, limits(10)).0, Verdict::Unknown);
        assert_eq!(decide(&in_turn(&[(2 * times, unclear)]), patient(10)).0, Verdict::Unknown);
    }
}

#[test]
fn what_a_busy_kernel_leaves_behind_must_stay_longer_and_is_then_found() {
    let after = |first, times, settle| {
        let observations = in_turn(&[(1, first), (times, wrong(&[1])), (1, Observation::Clean)]);
        decide(&observations, patient(settle)).0
    };
    let found = Verdict::Lasting([1].into());
    assert_eq!(after(wrong(&[]), 12, 10), found);
    for at_work in [Observation::Pending, raced(&[])] {
        assert_eq!(after(at_work.clone(), 40, 10), Verdict::Clean);
        assert_eq!(after(at_work.clone(), 42, 10), found);
        assert_eq!(after(at_work.clone(), 7, 0), Verdict::Clean);
        assert_eq!(after(at_work, 8, 0), found);
    }
}
