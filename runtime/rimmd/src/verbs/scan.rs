//! Runs a Bundle's Checks once, on a node or a snapshot.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rimm_bem::{EventKind, Keys, LinkOptions, Options, Session, Tuning};
use rimm_bundle::Bundle;
use rimm_error::{Error, Result};
use rimm_hcm::{Hcm, Hosted, State};
use rimm_oracle::Oracle;
use serde_json::json;

use crate::evidence_file::EvidenceFile;
use crate::outcome::Outcome;
use crate::output;

const BOOT_WAIT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Args {
    /// A file from `rimm compile`.
    bundle: PathBuf,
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
    /// Keep baselines in this Oracle, and not in the node's own.
    #[arg(long, value_name = "FILE_OR_URL", required_unless_present = "node")]
    oracle: Option<String>,
    /// Measure only what the triggers need.
    #[arg(long)]
    triggers: bool,
    /// Exit 2 if any Check is skipped or baselined.
    #[arg(long)]
    strict: bool,
    /// Sign every Bin and Result.
    #[arg(long)]
    sign_bins: bool,
    /// Keep the signed Bins and Results in this new file.
    #[arg(long, value_name = "FILE")]
    evidence: Option<PathBuf>,
    /// The time allowed for one SMI, in microseconds.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    budget_us: Option<u64>,
    /// Print the document on one line, and count it as delivered when a line comes back.
    #[arg(long, hide = true)]
    relayed: bool,
}

/// Always prints JSON: `rimm scan` makes the table.
pub async fn run(args: Args, _json: bool) -> Result<u8> {
    let bundle = Arc::new(Bundle::load(&args.bundle)?);
    let keys = Keys::load_or_create(&Keys::default_folder())?;
    // Found out now, and not when a scan's events have been used up.
    let evidence_file = args.evidence.as_deref().map(EvidenceFile::reserve).transpose()?;
    let (hcm, node, oracle) = reach(&args, &keys).await?;
    let oracle = match &args.node {
        Some(folder) => Oracle::open_for(&oracle, folder, Some(&node)).await?,
        None => Oracle::open(&oracle).await?,
    };
    let options = Options {
        node,
        tuning: args.budget_us.map(|us| Tuning::for_budget(us * 1000)),
        link: LinkOptions { sign: args.sign_bins, evidence: args.evidence.is_some() },
    };
    let mut session = Session::open(hcm, &keys, bundle, oracle, options).await?;
    let scan = rimm_dm::scan(&mut session, args.triggers).await?;
    session.refresh_status().await;

    let (notices, alerts): (Vec<_>, Vec<_>) =
        session.take_events().into_iter().partition(|event| event.kind.is_notice());
    let mut document = json!(scan);
    document["triggers_only"] = json!(args.triggers);
    document["node"] = json!(session.node());
    document["node"]["rebooted"] =
        json!(notices.iter().any(|event| event.kind == EventKind::Rebooted));
    document["alerts"] = json!(alerts);
    document["notices"] = json!(notices);
    document["failure"] = json!(session.broken());
    document["bins"] = json!(session.totals());
    document["bins"]["budget_ns"] = json!(session.tuning().max_bin_ns);
    let outcome = Outcome::of_scan(&document, args.strict);
    document["outcome"] = json!(outcome);
    if let (Some(file), Some(evidence)) = (evidence_file, session.take_evidence()) {
        file.keep(&evidence.close(document.clone(), &keys)?)?;
    }
    if args.relayed {
        output::lines(&document);
    } else {
        output::document(&document);
    }
    // Each alert is reported once, so it is used up only when it has reached someone.
    output::delivered()?;
    if args.relayed && !matches!(std::io::stdin().lines().next(), Some(Ok(_))) {
        return Ok(2);
    }
    if let Err(error) = session.acknowledge_events().await {
        tracing::warn!("the next scan will repeat this one's alerts: {error}");
    }
    Ok(outcome.exit_status())
}

/// The transport, the node's name in the Oracle, and where that Oracle is.
async fn reach(args: &Args, keys: &Keys) -> Result<(Box<dyn Hcm>, String, String)> {
    match (&args.node, &args.snapshot, &args.hosted, &args.oracle) {
        (Some(folder), _, _, oracle) => {
            let mut hcm = rimm_hcm::connect(folder).await?;
            let began = Instant::now();
            while hcm.status().await?.state == State::Booting && began.elapsed() < BOOT_WAIT {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            let own = || folder.join("oracle.sqlite").to_string_lossy().into_owned();
            Ok((hcm, "local".into(), oracle.clone().unwrap_or_else(own)))
        }
        (_, Some(snapshot), Some(program), Some(oracle)) => {
            let mut hosted = Hosted::start(program, snapshot, &keys.root).await?;
            // Snapshots of one boot share their baselines, and no others do.
            let node = format!("snapshot-{}", hosted.status().await?.boot_id);
            Ok((Box::new(hosted), node, oracle.clone()))
        }
        _ => Err(Error::invalid("there is nothing to scan", "Give --node DIR or --snapshot FILE.")),
    }
}
