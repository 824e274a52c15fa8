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
    /// A Bundle that keeps the Bins full, to measure how many overrun.
    #[arg(long, value_name = "BUNDLE")]
    workload: PathBuf,
    /// Measure the node that has this folder.
    #[arg(long, value_name = "DIR")]
    #[arg(required_unless_present = "snapshot", conflicts_with = "snapshot")]
    node: Option<PathBuf>,
    /// Measure this file from `rimm lab snapshot`, with the hosted Inspector.
    #[arg(long, value_name = "FILE", requires = "hosted")]
    snapshot: Option<PathBuf>,
    /// The hosted Inspector's program, from `rimm firmware hosted`.
    #[arg(long, value_name = "FILE")]
    hosted: Option<PathBuf>,
    /// Make the hosted Inspector do without sha-ni, ssse3, aes-ni or pclmul.
    #[arg(long, value_name = "FEATURE", requires = "hosted")]
    without: Vec<String>,
    /// The time allowed for one SMI, in microseconds.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    budget_us: Option<u64>,
    /// How often to repeat each measurement. More rounds give steadier figures.
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// The microseconds that SMI entry and rendezvous take, which the Inspector cannot see.
    #[arg(long, value_name = "N", default_value_t = 0.0, value_parser = microseconds)]
    entry_us: f64,
    /// The microseconds that SMI exit takes.
    #[arg(long, value_name = "N", default_value_t = 0.0, value_parser = microseconds)]
    exit_us: f64,
}

fn microseconds(text: &str) -> std::result::Result<f64, &'static str> {
    let time = text.parse().ok().filter(|time| (0.0..=1e6).contains(time));
    time.ok_or("give a number from 0 to 1000000")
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
