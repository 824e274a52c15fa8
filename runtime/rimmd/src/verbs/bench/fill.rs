//! What a sweep of a real workload takes, how full its Bins are, and how many overrun their budget.

use std::sync::Arc;

use rimm_bem::{BinStats, Session};
use rimm_bundle::Bundle;
use rimm_error::{Error, Result};
use rimm_hcm::Hcm;
use serde::Serialize;

use super::bench_node::BenchNode;
use super::figures::{Percentiles, Samples};
use super::phases::Outside;
use super::sweeps::{TimedBin, step};

const PASSES: u32 = 10;
/// These take baselines, validate code, learn tags and costs, and fault the snapshot in.
const WARM_UP_PASSES: u32 = 2;
/// Far more than caches can explain in one stretch, which is a few microseconds of work.
const SHORTEST_PAUSE_NS: u64 = 10_000;

#[derive(Serialize)]
pub struct Fill {
    checks: usize,
    bins: usize,
    /// Bins in which the machine paused the hosted Inspector. The next three leave them out.
    paused_share: f64,
    /// Of the budget, on average, over the Bins that left work waiting.
    full_share: f64,
    pub over_budget_share: f64,
    bin_us: Option<Percentiles>,
    over_budget_share_with_pauses: f64,
    /// Of all the Bins, with the time for which a hosted Inspector was descheduled.
    over_budget_share_by_clock: f64,
    #[serde(flatten)]
    sweep: Sweep,
}

/// Every Check once, on one CPU. The times include SMI entry and exit, as they were given.
#[derive(Default, Serialize)]
struct Sweep {
    first_sweep_us: f64,
    /// Medians of the later sweeps.
    sweep_us: f64,
    sweep_bins: u64,
    /// The longest that a change waits, if sweep follows sweep and SMM has this share of the time.
    #[serde(rename = "detection_seconds_at_0.1_percent")]
    detection_seconds: f64,
}

/// The Bins of one sweep, each with its longest pause.
type Pass = Vec<(TimedBin, u64)>;

impl Sweep {
    fn of(first: &Pass, later: &[Pass], outside: Outside) -> Self {
        let us = |pass: &Pass| -> f64 {
            pass.iter()
                .map(|(bin, _)| bin.stats.total_ns as f64 / 1000.0 + outside.total_us())
                .sum()
        };
        let (mut times, mut bins) = (Samples::default(), Samples::default());
        for pass in later {
            times.add(us(pass));
            bins.add(pass.len() as f64);
        }
        let sweep_us = times.median().unwrap_or_default();
        Self {
            first_sweep_us: us(first),
            sweep_us,
            sweep_bins: bins.median().unwrap_or_default() as u64,
            detection_seconds: sweep_us / 1e6 / 0.001,
        }
    }
}

fn share_over_budget(bins: &[BinStats]) -> f64 {
    bins.iter().filter(|bin| bin.total_ns > bin.budget_ns).count() as f64 / bins.len().max(1) as f64
}

impl Fill {
    fn of(checks: usize, sweep: Sweep, bins: &Pass) -> Self {
        let all: Vec<_> = bins.iter().map(|(bin, _)| bin.stats).collect();
        let by_clock =
            bins.iter().map(|(bin, _)| BinStats { total_ns: bin.by_clock_ns, ..bin.stats });
        let unpaused = bins.iter().filter(|(_, pause_ns)| *pause_ns < SHORTEST_PAUSE_NS);
        let own: Vec<_> = unpaused.map(|(bin, _)| bin.stats).collect();
        let mut times = Samples::default();
        own.iter().for_each(|bin| times.add(bin.total_ns as f64 / 1000.0));
        let pressed = || own.iter().filter(|bin| bin.work_waited);
        let used: u64 = pressed().map(|bin| bin.total_ns.min(bin.budget_ns)).sum();
        let offered: u64 = pressed().map(|bin| bin.budget_ns).sum();
        Self {
            checks,
            bins: all.len(),
            paused_share: (all.len() - own.len()) as f64 / all.len().max(1) as f64,
            full_share: used as f64 / offered.max(1) as f64,
            over_budget_share: share_over_budget(&own),
            bin_us: times.percentiles(),
            over_budget_share_with_pauses: share_over_budget(&all),
            over_budget_share_by_clock: share_over_budget(&Vec::from_iter(by_clock)),
            sweep,
        }
    }
}

/// Runs each Check once.
async fn pass(bench: &BenchNode, session: &mut Session, checks: &[(usize, i64)]) -> Result<Pass> {
    let mut bins = Vec::new();
    bench.evict(0..bench.text_bytes()).await?;
    for &(index, priority) in checks {
        session.submit(index, priority);
    }
    while session.has_work() {
        bins.extend(step(bench, session).await?.0);
    }
    bench.evict(0..bench.text_bytes()).await?;
    let pauses = bench.find_pauses_ns().await?.unwrap_or_else(|| vec![0; bins.len()]);
    if pauses.len() != bins.len() {
        return Err(Error::unmeasured(
            "the Inspector served other SMIs than the Bins",
            "Run it again.",
        ));
    }
    Ok(bins.into_iter().zip(pauses).collect())
}

/// Runs all of the workload's Checks again and again, on one CPU.
pub async fn measure(
    bench: &BenchNode,
    hcm: Box<dyn Hcm>,
    workload: Arc<Bundle>,
    outside: Outside,
    rounds: u32,
) -> Result<(Fill, Box<dyn Hcm>)> {
    let mut session = bench.open(hcm, &workload).await?;
    let checks = workload.plan.checks.iter().enumerate().filter(|(_, check)| !check.imported);
    let checks: Vec<_> = checks.map(|(index, check)| (index, check.priority)).collect();
    bench.use_twin(true).await?;
    let mut passes = Vec::new();
    for _ in 0..WARM_UP_PASSES + rounds * if bench.node.emulated { 1 } else { PASSES } {
        passes.push(pass(bench, &mut session, &checks).await?);
    }
    bench.use_twin(false).await?;
    let steady = passes.split_off(WARM_UP_PASSES as usize);
    let sweep = Sweep::of(&passes[0], &steady, outside);
    let fill = Fill::of(checks.len(), sweep, &steady.into_iter().flatten().collect());
    Ok((fill, session.into_hcm()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It was descheduled for 2 µs.
    fn bin(total_ns: u64) -> TimedBin {
        let stats =
            BinStats { total_ns, budget_ns: 100_000, work_waited: true, ..BinStats::default() };
        TimedBin { stats, by_clock_ns: total_ns + 2000 }
    }

    #[test]
    fn an_overrun_is_the_inspectors_own_unless_the_machine_paused_it() {
        let bins = vec![
            (bin(90_000), 0),
            (bin(140_000), 9_999),
            (bin(140_000), 45_000),
            (bin(99_000), 45_000),
        ];
        let fill = Fill::of(1, Sweep::default(), &bins);
        assert_eq!((fill.paused_share, fill.over_budget_share), (0.5, 0.5));
        assert_eq!((fill.full_share, fill.over_budget_share_with_pauses), (0.95, 0.5));
        assert_eq!(fill.over_budget_share_by_clock, 0.75);
    }

    #[test]
    fn a_sweep_takes_its_bins_and_the_way_in_and_out_of_each() {
        let pass = |count| Vec::from_iter((0..count).map(|_| (bin(95_000), 0)));
        let outside = Outside { entry_us: 20.0, exit_us: 10.0 };
        let sweep = Sweep::of(&pass(20), &[pass(9), pass(8), pass(7)], outside);
        assert_eq!((sweep.first_sweep_us, sweep.sweep_us, sweep.sweep_bins), (2500.0, 1000.0, 8));
        assert_eq!(sweep.detection_seconds, 1.0);
    }
}
