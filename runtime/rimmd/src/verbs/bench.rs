//! Measures what Bins cost. `docs/performance.md` gives the method.

mod figures;
mod fill;
mod phases;
mod rig;
mod sweeps;

use std::path::PathBuf;
use std::sync::Arc;

use rig::Rig;
use rimm_bundle::Bundle;
use rimm_wire::Result;
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    /// The benchmark's own pack, compiled.
    bundle: PathBuf,
    /// A Bundle to keep the Bins full with, for the share that overruns.
    #[arg(long)]
    workload: PathBuf,
    /// A node's folder.
    #[arg(long, required_unless_present = "snapshot", conflicts_with = "snapshot")]
    node: Option<PathBuf>,
    /// A snapshot to measure with the hosted Inspector.
    #[arg(long, requires = "hosted")]
    snapshot: Option<PathBuf>,
    /// The hosted Inspector's program.
    #[arg(long)]
    hosted: Option<PathBuf>,
    /// A CPU feature for the hosted Inspector to do without.
    #[arg(long, requires = "hosted")]
    without: Vec<String>,
    /// The time allowed for one SMI, in microseconds.
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    budget_us: Option<u64>,
    /// How many times to repeat each measurement.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// What SMI entry and rendezvous take, which the Inspector cannot see.
    #[arg(long, default_value_t = 0.0)]
    entry_us: f64,
    /// What SMI exit takes.
    #[arg(long, default_value_t = 0.0)]
    exit_us: f64,
}

/// Always prints JSON: `rimm bench` makes the tables and plots.
pub async fn run(args: Args, _json: bool) -> Result<u8> {
    let bundle = Arc::new(Bundle::load(&args.bundle)?);
    let workload = Arc::new(Bundle::load(&args.workload)?);
    let (rig, hcm) = Rig::start(&args, bundle).await?;

    note!("Sweeping the kernel's text");
    let (speed, hcm) = sweeps::speed(&rig, hcm, args.rounds).await?;
    note!("Filling Bins with the workload");
    let (fill, hcm) = fill::measure(&rig, hcm, workload, args.rounds).await?;
    note!("Timing the phases of a Bin");
    let outside = phases::Outside { entry_us: args.entry_us, exit_us: args.exit_us };
    let costs = phases::measure(&rig, hcm, outside, args.rounds).await?;

    let budget_us = rig.tuning.max_bin_ns as f64 / 1000.0;
    let bins = rig.text_bytes() as f64 / (speed.memory * budget_us / 1e6);
    let stopped_s = bins * (budget_us + outside.total_us()) / 1e6;
    let document = json!({
        "verified_bytes_per_second": speed.memory,
        "bins_over_budget_share": fill.over_budget_share,
        "node": rig.node,
        "features": rig.features,
        "budget_us": budget_us,
        "outside": outside,
        "bytes_per_second": speed,
        "workload": fill,
        "costs": costs,
        "sweep": {
            "bytes": rig.text_bytes(),
            "seconds_at_0.1_percent": stopped_s / 0.001,
            "seconds_at_1_percent": stopped_s / 0.01,
        },
    });
    crate::output::document(document);
    Ok(0)
}
