use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const TICK: Duration = Duration::from_millis(100);
/// More measurements than any patience below allows.
const LONG: usize = 80;

fn patience(settle_ticks: u32) -> Patience {
    Patience { settle: TICK * settle_ticks, tries: 8, time: TICK * settle_ticks * 3 }
}

/// The verdict, and the sights that led to it. Each measurement takes a tick.
fn decide(sights: &[Sight<u8>], patience: Patience) -> (Verdict<u8>, &[Sight<u8>]) {
    let (mut confirmation, start) = (Confirmation::default(), Instant::now());
    let verdicts = (0u32..).zip(sights).find_map(|(n, sight)| {
        let during = start + TICK * n..start + TICK * (n + 1);
        Some((confirmation.observe(sight.clone(), during, patience)?, &sights[..=n as usize]))
    });
    verdicts.expect("there is always a verdict")
}

fn wrong(marks: &[u8]) -> Sight<u8> {
    Sight::Wrong { marks: marks.to_vec(), whole: true, raced: false }
}

fn raced(marks: &[u8]) -> Sight<u8> {
    Sight::Wrong { marks: marks.to_vec(), whole: true, raced: true }
}

fn any_wrong() -> impl Strategy<Value = Sight<u8>> {
    (vec(0..40u8, 0..3), any::<bool>()).prop_map(|(marks, whole)| Sight::Wrong {
        marks,
        whole,
        raced: false,
    })
}

fn any_sight() -> impl Strategy<Value = Sight<u8>> {
    prop_oneof![
        1 => Just(Sight::Clean),
        20 => any_wrong(),
        6 => vec(0..40u8, 0..3).prop_map(|marks| raced(&marks)),
        6 => Just(Sight::Pending),
        6 => Just(Sight::Failed),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn only_a_clean_measurement_is_clean(sights in vec(any_sight(), LONG), settle in 0..10u32) {
        let (verdict, seen) = decide(&sights, patience(settle));
        let first_clean = seen.iter().position(|sight| matches!(sight, Sight::Clean));
        prop_assert_eq!(first_clean, (verdict == Verdict::Clean).then_some(seen.len() - 1));
    }

    #[test]
    fn what_is_wrong_in_every_measurement_is_a_change(sights in vec(any_wrong(), LONG), settle in 0..10u32) {
        let (verdict, _) = decide(&sights, patience(settle));
        prop_assert!(matches!(verdict, Verdict::Lasting(_) | Verdict::Moving));
    }

    #[test]
    fn no_change_is_found_before_it_has_settled(sights in vec(any_sight(), LONG), settle in 0..10u32) {
        let (verdict, seen) = decide(&sights, patience(settle));
        let wrongs = seen.iter().filter(|sight| matches!(sight, Sight::Wrong { .. })).count();
        if matches!(verdict, Verdict::Lasting(_) | Verdict::Moving) {
            prop_assert!(wrongs >= SIGHTINGS as usize && seen.len() > settle as usize);
        }
    }

    #[test]
    fn a_lasting_mark_was_never_absent_from_a_whole_measurement(sights in vec(any_sight(), LONG)) {
        let (Verdict::Lasting(lasting), seen) = decide(&sights, patience(0)) else { return Ok(()) };
        for mark in lasting {
            let shown = seen.iter().rev().filter_map(|sight| match sight {
                Sight::Wrong { marks, .. } if marks.contains(&mark) => Some(true),
                Sight::Wrong { whole: false, .. } | Sight::Failed => None,
                _ => Some(false),
            });
            prop_assert!(shown.take_while(|shown| *shown).count() >= SIGHTINGS as usize);
        }
    }
}

#[test]
fn a_mark_that_stays_is_confirmed_without_those_that_came_and_went() {
    let sights = [wrong(&[1, 2]), wrong(&[1, 3]), wrong(&[1, 4])];
    assert_eq!(decide(&sights, patience(0)).0, Verdict::Lasting([1].into()));
}

#[test]
fn a_mark_that_alternates_is_moving() {
    let sights: Vec<_> = (0..8).map(|n| wrong(&[n % 2])).collect();
    assert_eq!(decide(&sights, patience(0)).0, Verdict::Moving);
}

#[test]
fn in_a_race_only_a_mark_that_stays_is_a_change() {
    let racing = |stays: &[u8]| Vec::from_iter((1..40).map(|n| raced(&[&[n], stays].concat())));
    assert_eq!(decide(&racing(&[]), patience(5)).0, Verdict::Unknown);
    assert_eq!(decide(&racing(&[0]), patience(5)).0, Verdict::Lasting([0].into()));
}

#[test]
fn failures_are_not_waited_for_but_something_under_way_is() {
    let tries = |sight| decide(&vec![sight; LONG], patience(10)).1.len();
    assert_eq!((tries(Sight::Failed), tries(Sight::Pending)), (8, 32));
}
