//! Simulate the scheduler.

use std::path::PathBuf;

use rimm_bundle::Bundle;
use rimm_dm::config::ConfiguredBundle;
use rimm_error::{Error, Result};
use rimm_scheduler::sim::{Discipline, Load, Outcome, Settings, Sizes, simulate};
use serde_json::{Value, json};

const CURE: &str = "See `rimm sim --help`.";
const MAX_RUNS: usize = 10_000;

#[derive(clap::Args)]
pub struct Args {
    /// The scheduling policy: fcfs, pq, pqb, pqa or pqba.
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "pqba")]
    #[arg(value_parser = named::<Discipline>)]
    policy: Vec<Discipline>,
    /// How the sizes of Tasks are spread: uniform, normal or fixed.
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "uniform")]
    #[arg(value_parser = named::<Sizes>)]
    sizes: Vec<Sizes>,
    /// The size of a Bin, in microseconds.
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "100")]
    bin_us: Vec<f64>,
    /// How many Bins run each second.
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "12")]
    bins_per_second: Vec<f64>,
    /// How many Checks arrive each second.
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "10")]
    checks_per_second: Vec<f64>,
    /// The first seed. The default comes from the clock.
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many seeds to average over.
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// How many seconds to simulate.
    #[arg(long, value_name = "N", default_value_t = 60.0)]
    seconds: f64,
    /// The clock rate that turns ages into cycles.
    #[arg(long, value_name = "N", default_value_t = 3e9)]
    cpu_hz: f64,
    /// How many Tasks a synthetic Check has.
    #[arg(long, value_name = "N", default_value_t = 5)]
    tasks_per_check: usize,
    /// Split Checks into Tasks of at most this many microseconds. The default is the Bin's size.
    #[arg(long, value_name = "N")]
    task_us: Option<f64>,
    /// The most Tasks that one Bin may hold.
    #[arg(long, value_name = "N", default_value_t = 1000)]
    max_tasks_per_bin: usize,
    /// Give every Check this priority. The default is a random one for each.
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i64>,
    /// Random priorities run from 1 to this.
    #[arg(long, value_name = "N", default_value_t = 10)]
    max_priority: i64,
    /// Rank each new Check below all those before it.
    #[arg(long)]
    new_lowest: bool,
    /// The total costs, in microseconds, of Checks that arrive in turn.
    #[arg(long, value_name = "A,B", value_delimiter = ',', conflicts_with = "bundle")]
    check_us: Vec<f64>,
    /// Take the workload from this Bundle's schedules and cost models.
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// How many CPUs the Bundle's node has.
    #[arg(long, value_name = "N", default_value_t = 2)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    cpus: u16,
    /// List each Bin of the first seed, with its Tasks.
    #[arg(long)]
    history: bool,
}

fn named<T: serde::de::DeserializeOwned>(name: &str) -> serde_json::Result<T> {
    serde_json::from_value(name.trim().to_lowercase().into())
}

pub async fn run(args: Args, _json: bool) -> Result<u8> {
    let seed = args.seed.unwrap_or_else(|| rimm_oracle::now_ms() as u64);
    let rows = sweep(&args)?.into_iter().map(|settings| row(&args, &settings, seed));
    let mut rows = rows.collect::<Result<Vec<_>>>()?;
    crate::output::lines(if rows.len() == 1 { rows.remove(0) } else { json!({ "rows": rows }) });
    Ok(0)
}

fn sweep(args: &Args) -> Result<Vec<Settings>> {
    let lists = [&args.bin_us, &args.bins_per_second, &args.checks_per_second].map(Vec::len);
    let counts = [args.policy.len(), args.sizes.len(), args.runs as usize];
    if lists.into_iter().chain(counts).fold(1, usize::saturating_mul) > MAX_RUNS {
        return Err(Error::limit(format!("the sweep is over the limit of {MAX_RUNS} runs"), CURE));
    }
    fn vary<T: Copy>(all: Vec<Settings>, values: &[T], set: fn(&mut Settings, T)) -> Vec<Settings> {
        let pairs = all.iter().flat_map(|one| values.iter().map(|&value| (one.clone(), value)));
        pairs
            .map(|(mut one, value)| {
                set(&mut one, value);
                one
            })
            .collect()
    }
    let all = vec![Settings {
        seconds: args.seconds,
        cpu_hz: args.cpu_hz,
        tasks_per_check: args.tasks_per_check,
        task_us: args.task_us,
        max_tasks_per_bin: args.max_tasks_per_bin,
        priority: args.priority,
        max_priority: args.max_priority,
        new_lowest: args.new_lowest,
        loads: loads(args)?,
        ..Settings::default()
    }];
    let all = vary(all, &args.sizes, |one, value| one.sizes = value);
    let all = vary(all, &args.policy, |one, value| one.policy = value);
    let all = vary(all, &args.bin_us, |one, value| one.bin_us = value);
    let all = vary(all, &args.bins_per_second, |one, value| one.bins_per_second = value);
    Ok(vary(all, &args.checks_per_second, |one, value| one.checks_per_second = value))
}

fn loads(args: &Args) -> Result<Vec<Load>> {
    let Some(path) = &args.bundle else {
        let load = |&us| Load { costs_us: vec![us], priority: None, every_s: None };
        return Ok(args.check_us.iter().map(load).collect());
    };
    let configured = ConfiguredBundle::new(Bundle::load(path)?.into(), &[]);
    let loads = rimm_dm::workload::loads(&configured, args.cpus.into());
    if loads.is_empty() {
        let cause = format!("{} has no scheduled Check", path.display());
        return Err(Error::invalid(cause, "Give a Check or a trigger a schedule."));
    }
    Ok(loads)
}

fn row(args: &Args, settings: &Settings, seed: u64) -> Result<Value> {
    let mut history = Vec::new();
    let outcomes = (0..args.runs).map(|run| {
        let keep = args.history && run == 0;
        simulate(settings, seed.wrapping_add(run.into()), |bin| history.extend(keep.then_some(bin)))
    });
    let outcomes =
        outcomes.collect::<Result<Vec<_>, _>>().map_err(|error| error.with_cure(CURE))?;
    let mut row = json!(Outcome::mean(&outcomes));
    row["settings"] = json!(settings);
    row["settings"]["seed"] = seed.into();
    row["settings"]["runs"] = args.runs.into();
    if args.history {
        row["history"] = json!(history);
    }
    Ok(row)
}
