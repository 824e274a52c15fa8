//! Diffusive load balancing: nodes flow from the busiest daemon to the idlest. No I/O.

use std::collections::BTreeMap;

use rimm_oracle::Lease;

/// What a node is taken to cost until any has been measured.
const UNMEASURED: i64 = 100;
/// A node moves only if it narrows the gap by a clear margin, so that noise cannot send it back.
const LARGEST_SHARE_OF_GAP: f64 = 0.6;

/// The nodes that `me` should hand over, and to whom. `daemons` includes `me`.
///
/// Only the busiest daemon gives, so that two do not both fill the same gap, and only when it
/// is further from the idlest than `hysteresis` times the mean load.
pub fn surplus<'a>(
    me: &str,
    daemons: &[&'a str],
    leases: &'a [Lease],
    hysteresis: f64,
) -> Vec<(&'a str, &'a str)> {
    let measured: Vec<i64> = leases.iter().map(|lease| lease.cost).filter(|&c| c > 0).collect();
    let usual = measured.iter().sum::<i64>().checked_div(measured.len() as i64);
    let cost =
        |lease: &Lease| if lease.cost > 0 { lease.cost } else { usual.unwrap_or(UNMEASURED) };
    let mut loads: BTreeMap<&str, i64> = daemons.iter().map(|&id| (id, 0)).collect();
    for lease in leases {
        if let Some(load) = loads.get_mut(lease.owner.as_str()) {
            *load += cost(lease);
        }
    }
    let mean = loads.values().sum::<i64>() as f64 / loads.len() as f64;
    let idlest = |loads: &BTreeMap<&'a str, i64>| {
        loads.iter().min_by_key(|(_, load)| **load).map(|(id, load)| (*id, *load))
    };
    let busiest = loads.iter().max_by_key(|(_, load)| **load).map(|(id, load)| (*id, *load));
    let (Some((giver, mut load)), Some((_, least))) = (busiest, idlest(&loads)) else {
        return Vec::new();
    };
    if giver != me || (load - least) as f64 <= hysteresis * mean {
        return Vec::new();
    }
    loads.remove(giver);
    let mut own: Vec<&Lease> = leases.iter().filter(|lease| lease.owner == me).collect();
    own.sort_by_key(|lease| std::cmp::Reverse(cost(lease)));
    let mut moves = Vec::new();
    for lease in own {
        let Some((taker, least)) = idlest(&loads) else { break };
        if cost(lease) as f64 <= LARGEST_SHARE_OF_GAP * (load - least) as f64 {
            load -= cost(lease);
            loads.insert(taker, least + cost(lease));
            moves.push((lease.node.as_str(), taker));
        }
    }
    moves
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn all_on_a(costs: impl IntoIterator<Item = i64>) -> Vec<Lease> {
        let lease = |(n, cost): (usize, _)| Lease { node: n.to_string(), owner: "a".into(), cost };
        costs.into_iter().enumerate().map(lease).collect()
    }

    /// Gives each daemon one turn, and counts the moves.
    fn round(daemons: &[&str], leases: &mut [Lease]) -> usize {
        let mut count = 0;
        for me in daemons {
            let before = leases.to_vec();
            for (node, to) in surplus(me, daemons, &before, 0.25) {
                leases[node.parse::<usize>().unwrap()].owner = to.into();
                count += 1;
            }
        }
        count
    }

    #[test]
    fn load_is_shared_by_cost_and_not_by_count() {
        let mut leases = all_on_a([900, 100, 100, 100, 100, 100, 100, 100, 100, 100]);
        assert_eq!(round(&["a", "b"], &mut leases), 1);
        assert_eq!(leases[0].owner, "b");
    }

    #[test]
    fn an_odd_node_does_not_bounce() {
        let mut leases = all_on_a([0, 0, 0]);
        assert_eq!([round(&["a", "b"], &mut leases), round(&["a", "b"], &mut leases)], [1, 0]);
    }

    #[test]
    fn a_fleet_settles_and_noise_does_not_stir_it() {
        let mut rng = StdRng::seed_from_u64(3);
        let costs: Vec<i64> = (0..400).map(|_| rng.random_range(50..500)).collect();
        let (daemons, mut leases) = (["a", "b", "c", "d"], all_on_a(costs.clone()));
        round(&daemons, &mut leases);
        for id in daemons {
            let load: i64 = leases.iter().filter(|one| one.owner == id).map(|one| one.cost).sum();
            assert!((load as f64 * 4.0 / costs.iter().sum::<i64>() as f64 - 1.0).abs() < 0.05);
        }
        for _ in 0..50 {
            for (lease, cost) in leases.iter_mut().zip(&costs) {
                lease.cost = cost * rng.random_range(70..130) / 100;
            }
            assert_eq!(round(&daemons, &mut leases), 0);
        }
    }
}
