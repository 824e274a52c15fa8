//! How full Bins are under a real workload, and how many overrun their budget.

use std::sync::Arc;

use rimm_bem::{BinStats, Session};
use rimm_bundle::Bundle;
use rimm_error::{Error, Result};
use rimm_hcm::Hcm;
use rimm_wire::Bin;
use serde::Serialize;

use super::bench_node::BenchNode;
use super::figures::{Percentiles, Samples};
use super::sweeps::step;

const PASSES: u32 = 10;
/// These take baselines, validate code, learn costs and fault the snapshot in.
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
}

fn share_over_budget(bins: &[BinStats]) -> f64 {
    bins.iter().filter(|bin| bin.total_ns > bin.budget_ns).count() as f64 / bins.len().max(1) as f64
}

impl Fill {
    /// Each Bin comes with its longest pause.
    fn of(checks: usize, bins: &[(BinStats, u64)]) -> Self {
        let all: Vec<_> = bins.iter().map(|(bin, _)| *bin).collect();
        let unpaused = bins.iter().filter(|(_, pause_ns)| *pause_ns < SHORTEST_PAUSE_NS);
        let own: Vec<_> = unpaused.map(|(bin, _)| *bin).collect();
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
        }
    }
}

/// Runs each Check once. Gives the Bins, each with its longest pause.
async fn pass(
    bench: &BenchNode,
    session: &mut Session,
    checks: &[(usize, i64)],
) -> Result<Vec<(BinStats, u64)>> {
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
    rounds: u32,
) -> Result<(Fill, Box<dyn Hcm>)> {
    let mut session = bench.open(hcm, &workload, Bin::ONE_CPU).await?;
    let checks = workload.plan.checks.iter().enumerate().filter(|(_, check)| !check.imported);
    let checks: Vec<_> = checks.map(|(index, check)| (index, check.priority)).collect();
    bench.use_twin(true).await?;
    for _ in 0..WARM_UP_PASSES {
        pass(bench, &mut session, &checks).await?;
    }
    let mut bins = Vec::new();
    for _ in 0..rounds * if bench.node.emulated { 1 } else { PASSES } {
        bins.extend(pass(bench, &mut session, &checks).await?);
    }
    bench.use_twin(false).await?;
    Ok((Fill::of(checks.len(), &bins), session.into_hcm()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overrun_is_the_inspectors_own_unless_the_machine_paused_it() {
        let bin = |total_ns| BinStats {
            total_ns,
            budget_ns: 100_000,
            work_waited: true,
            ..BinStats::default()
        };
        let bins = [
            (bin(90_000), 0),
            (bin(140_000), 9_999),
            (bin(140_000), 45_000),
            (bin(99_000), 45_000),
        ];
        let fill = Fill::of(1, &bins);
        assert_eq!((fill.paused_share, fill.over_budget_share), (0.5, 0.5));
        assert_eq!((fill.full_share, fill.over_budget_share_with_pauses), (0.95, 0.5));
    }
}
