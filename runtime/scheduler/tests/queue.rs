//! The queue against a plain list that is sorted, scanned and aged the slow way.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rimm_scheduler::{BinLimits, Policy, Queue, random_gap};

struct Waiting {
    id: u32,
    priority: i64,
    cost: u64,
}

fn slow_fill(list: &mut Vec<Waiting>, policy: Policy, limits: BinLimits) -> Vec<u32> {
    list.sort_by_key(|task| (if policy.priority { -task.priority } else { 0 }, task.id));
    let (mut bin, mut work) = (Vec::new(), 0);
    for task in list.iter() {
        if !bin.is_empty() && (work >= limits.target_ns || bin.len() == limits.max_tasks) {
            break;
        }
        if bin.is_empty() || work + task.cost <= limits.max_ns {
            bin.push(task.id);
            work += task.cost;
        } else if !policy.backfill {
            break;
        }
    }
    list.retain(|task| !bin.contains(&task.id));
    list.iter_mut().for_each(|task| task.priority += i64::from(policy.aging));
    bin
}

#[test]
fn every_policy_and_every_change_of_policy_matches_the_slow_way() {
    let mut rng = StdRng::seed_from_u64(9);
    let mut policy = Policy::default();
    let (mut queue, mut list) = (Queue::new(policy), Vec::new());
    for id in 0..20_000 {
        match rng.random_range(0..100) {
            0 => {
                policy =
                    Policy { priority: rng.random(), backfill: rng.random(), aging: rng.random() };
                queue.set_policy(policy);
            }
            1..40 => {
                let target_ns = rng.random_range(50..150);
                let limits =
                    BinLimits { target_ns, max_ns: 150, max_tasks: rng.random_range(1..9) };
                assert_eq!(queue.fill(limits), slow_fill(&mut list, policy, limits));
            }
            _ => {
                let (priority, cost) = (rng.random_range(-5..20), rng.random_range(1..170));
                queue.push(id, priority, cost);
                list.push(Waiting { id, priority, cost });
            }
        }
        assert_eq!(queue.len(), list.len());
        assert_eq!(queue.waiting_ns(), list.iter().map(|task| task.cost).sum::<u64>());
    }
}

#[test]
fn extreme_priorities_and_costs_do_not_overflow() {
    let mut queue = Queue::new(Policy::default());
    queue.push("low", i64::MIN, u64::MAX);
    queue.push("high", i64::MAX, u64::MAX);
    assert_eq!(queue.waiting_ns(), u64::MAX);
    let limits = BinLimits { target_ns: 1, max_ns: 1, max_tasks: 0 };
    assert_eq!([queue.fill(limits), queue.fill(limits)], [["high"], ["low"]]);
}

#[test]
fn gaps_spread_widely_and_keep_their_mean() {
    let mut rng = StdRng::seed_from_u64(1);
    let gaps: Vec<f64> =
        (0..10_000).map(|_| random_gap(Duration::from_secs(1), &mut rng).as_secs_f64()).collect();
    assert!((gaps.iter().sum::<f64>() / 1e4 - 1.0).abs() < 0.02);
    assert!(gaps.iter().any(|&gap| gap < 0.15) && gaps.iter().any(|&gap| gap > 1.85));
}
