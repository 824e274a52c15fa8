//! Measures what Bins cost. `docs/performance.md` gives the method.

mod args;
mod bench_node;
mod figures;
mod fill;
mod phases;
mod sweeps;

use std::sync::Arc;

pub use args::Args;
use bench_node::BenchNode;
use rimm_bundle::Bundle;
use rimm_error::Result;
use serde_json::json;

/// Always prints JSON: `rimm bench` makes the tables and plots.
pub async fn run(args: Args, _json: bool) -> Result<u8> {
    let bundle = Arc::new(Bundle::load(&args.bundle)?);
    let workload = Arc::new(Bundle::load(&args.workload)?);
    let (bench, hcm) = BenchNode::start(&args, bundle).await?;

    note!("Sweeping the kernel's text");
    let (speed, hcm) = sweeps::speed(&bench, hcm, args.rounds).await?;
    let outside = phases::Outside { entry_us: args.entry_us, exit_us: args.exit_us };
    note!("Filling Bins with the workload");
    let (fill, hcm) = fill::measure(&bench, hcm, workload, outside, args.rounds).await?;
    note!("Timing the phases of a Bin");
    let costs = phases::measure(&bench, hcm, outside, args.rounds).await?;

    let budget_us = bench.tuning.max_bin_ns as f64 / 1000.0;
    let bins = bench.text_bytes() as f64 / (speed.memory * budget_us / 1e6);
    let stopped_s = bins * (budget_us + outside.total_us()) / 1e6;
    let document = json!({
        "verified_bytes_per_second": speed.memory,
        "bins_over_budget_share": fill.over_budget_share,
        "node": bench.node,
        "features": bench.features,
        "budget_us": budget_us,
        "outside": outside,
        "bytes_per_second": speed,
        "workload": fill,
        "costs": costs,
        "sweep": {
            "bytes": bench.text_bytes(),
            "seconds_at_0.1_percent": stopped_s / 0.001,
            "seconds_at_1_percent": stopped_s / 0.01,
        },
    });
    crate::output::document(document);
    Ok(0)
}
