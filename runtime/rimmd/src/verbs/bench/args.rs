//! The options of `rimmd bench`.

use std::path::PathBuf;

use rimm_error::{Error, Result};

#[derive(clap::Args)]
pub struct Args {
    /// The benchmark's own pack, compiled.
    pub bundle: PathBuf,
    /// A Bundle that keeps the Bins full, to measure how many overrun.
    #[arg(long, value_name = "BUNDLE")]
    pub workload: PathBuf,
    /// Measure the node that has this folder.
    #[arg(long, value_name = "DIR")]
    #[arg(required_unless_present = "snapshot", conflicts_with = "snapshot")]
    pub node: Option<PathBuf>,
    /// Measure this file from `rimm lab snapshot`, with the hosted Inspector.
    #[arg(long, value_name = "FILE", requires = "hosted")]
    pub snapshot: Option<PathBuf>,
    /// The hosted Inspector's program, from `rimm firmware hosted`.
    #[arg(long, value_name = "FILE")]
    pub hosted: Option<PathBuf>,
    /// Make the hosted Inspector do without sha-ni, ssse3, aes-ni or pclmul.
    #[arg(long, value_name = "FEATURE", requires = "hosted")]
    pub without: Vec<String>,
    /// The time allowed for one SMI, in microseconds.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    pub budget_us: Option<u64>,
    /// How often to repeat each measurement. More rounds give steadier figures.
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub rounds: u32,
    /// The microseconds that SMI entry and rendezvous take, which the Inspector cannot see.
    #[arg(long, value_name = "N", default_value_t = 0.0, value_parser = microseconds)]
    pub entry_us: f64,
    /// The microseconds that SMI exit takes.
    #[arg(long, value_name = "N", default_value_t = 0.0, value_parser = microseconds)]
    pub exit_us: f64,
}

fn microseconds(text: &str) -> Result<f64> {
    let time = text.parse().ok().filter(|time| (0.0..=1e6).contains(time));
    time.ok_or_else(|| Error::invalid("give a number from 0 to 1000000", ""))
}
