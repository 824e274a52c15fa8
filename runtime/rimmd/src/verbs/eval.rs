//! Runs steps that `rimm eval` has compiled, and gives their records with no judge.
//!
//! It prints a line of JSON about the node, and then one for each line that it reads. No baseline
//! is touched, and the node's alerts stay for the next scan.

use std::path::PathBuf;
use std::sync::Arc;

use rimm_bem::{Item, Keys, Options, Run, Session};
use rimm_bundle::{Bundle, Expr, Step};
use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_oracle::Oracle;
use rimm_wire::{RecordKind, Status};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::output;
use crate::source::Source;

/// A structure that is caught in mid-update is read again, this many times in all.
const READINGS: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// A Bundle that lists every primitive that the steps will use.
    bundle: PathBuf,
    #[command(flatten)]
    source: Source,
}

#[derive(Deserialize)]
struct Query {
    steps: Vec<Step>,
    /// They are worked out from the steps' records.
    values: Vec<Expr>,
    /// Whether the last step's records are wanted.
    records: bool,
    /// The steps run once for each CPU, or else for each given word, or else once.
    per_cpu: bool,
    given: Vec<u64>,
}

pub async fn run(args: Args, _json: bool) -> Result<u8> {
    let bundle = Arc::new(Bundle::load(&args.bundle)?);
    let keys = Keys::load_or_create(&Keys::default_folder())?;
    let (hcm, _) = args.source.reach(&keys).await?;
    let scratch = tempfile::tempdir().explain("cannot make a temporary folder", "Check TMPDIR.")?;
    let oracle = Oracle::open(&scratch.path().join("oracle.sqlite").to_string_lossy()).await?;
    let mut session = Session::open(hcm, &keys, bundle, oracle, Options::default()).await?;
    output::lines(json!({"node": session.node()}));
    for line in std::io::stdin().lines() {
        let line = line.explain("cannot read a query", "")?;
        let query: Query = serde_json::from_str(&line).explain_as(
            ErrorKind::Invalid,
            "a query is malformed",
            "",
        )?;
        if !session.bundle().plan.steps_hold(&query.steps) {
            return Err(Error::invalid("a query's steps are inconsistent", ""));
        }
        let runs = answer(&mut session, &query).await?;
        output::lines(json!({"runs": Vec::from_iter(runs.iter().map(|run| shown(run, &query)))}));
        output::delivered()?;
    }
    Ok(0)
}

async fn answer(session: &mut Session, query: &Query) -> Result<Vec<Run>> {
    let turns: Vec<_> = match (query.per_cpu, &query.given[..]) {
        (true, _) => (0..session.info().cpus).map(|cpu| (Some(cpu), None)).collect(),
        (false, []) => vec![(None, None)],
        (false, words) => words.iter().map(|word| (None, Some(*word))).collect(),
    };
    let boot = session.node().boot_id;
    session.refresh_status().await;
    if session.node().boot_id != boot {
        return Err(Error::other_kernel("the node has rebooted", "Run the command again."));
    }
    let mut runs = session.run_each(&query.steps, &turns).await;
    for _ in 1..if query.given.is_empty() { READINGS } else { 1 } {
        if runs.iter().any(|run| run.gaps().next().is_some()) {
            runs = session.run_each(&query.steps, &turns).await;
        }
    }
    session.broken().cloned().map_or(Ok(runs), Err)
}

fn shown(run: &Run, query: &Query) -> Value {
    let mut problems: Vec<_> = run.gaps().map(|gap| gap.reason.clone()).collect();
    problems.extend(run.skipped.iter().map(|(_, reason)| reason.clone()));
    let values: Result<Vec<_>> = query.values.iter().map(|value| run.evaluate(value)).collect();
    // A count of half a walk would be a wrong answer.
    let values = match values {
        Ok(values) if problems.is_empty() => Some(values),
        Err(error) if problems.is_empty() => {
            problems.push(error.cause);
            None
        }
        _ => None,
    };
    let refused = [Some(Status::WITHHELD), Some(Status::CONFINED)];
    json!({
        "cpu": run.cpu, "values": values, "problems": problems,
        "withheld": run.gaps().any(|gap| refused.contains(&gap.status)),
        "records": Vec::from_iter(run.items().iter().filter(|_| query.records).map(record)),
    })
}

fn record(item: &Item) -> Value {
    json!({
        "key": item.key,
        "value": (!item.value_withheld).then(|| hex::encode(&item.value)),
        "label": (!item.label_withheld).then_some(&item.label),
        "digest": item.kind == RecordKind::Digests,
        "finding": (item.kind == RecordKind::Finding).then_some(item.code),
    })
}
