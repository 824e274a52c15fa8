//! Runs a Bundle's Checks once, on a node or a snapshot.

use std::path::PathBuf;
use std::sync::Arc;

use rimm_bem::{Keys, LinkOptions, Options, Session, Tuning};
use rimm_bundle::Bundle;
use rimm_error::Result;
use rimm_oracle::{Oracle, now_ms};
use rimm_site::Waivers;
use serde_json::json;

use super::site::SiteFile;
use crate::evidence_file::EvidenceFile;
use crate::outcome::Outcome;
use crate::output;
use crate::source::Source;

#[derive(clap::Args)]
pub struct Args {
    /// A file from `rimm compile`.
    bundle: PathBuf,
    #[command(flatten)]
    source: Source,
    /// Keep baselines in this Oracle, and not in the node's own.
    #[arg(long, value_name = "FILE_OR_URL", required_unless_present = "node")]
    oracle: Option<String>,
    #[command(flatten)]
    site: SiteFile,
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
    /// First print a line. Then measure what comes and goes, and only that, until a line comes back.
    #[arg(long, hide = true, requires = "relayed")]
    vigil: bool,
}

/// Always prints JSON: `rimm scan` makes the table.
pub async fn run(args: Args, _json: bool) -> Result<u8> {
    let bundle = Arc::new(Bundle::load(&args.bundle)?);
    let waivers = Waivers::new(&bundle.plan, args.site.find()?.as_ref())?;
    let keys = Keys::load_or_create(&Keys::default_folder())?;
    // Found out now, and not when a scan's events have been used up.
    let evidence_file = args.evidence.as_deref().map(EvidenceFile::reserve).transpose()?;
    let (hcm, node) = args.source.reach(&keys).await?;
    let oracle = match &args.source.node {
        Some(folder) => {
            let own = || folder.join("oracle.sqlite").to_string_lossy().into_owned();
            Oracle::open_for(&args.oracle.unwrap_or_else(own), folder, Some(&node)).await?
        }
        None => Oracle::open(&args.oracle.unwrap_or_default()).await?,
    };
    let began_ms = now_ms();
    let options = Options {
        node,
        tuning: args.budget_us.map(|us| Tuning::for_budget(us * 1000)),
        link: LinkOptions { sign: args.sign_bins, evidence: args.evidence.is_some() },
    };
    let mut session = Session::open(hcm, &keys, bundle, oracle, options).await?;
    session.set_waivers(Arc::new(waivers));
    let scan = if args.vigil {
        output::lines(json!({}));
        let answer = std::thread::spawn(|| std::io::stdin().lines().next().is_some());
        let seen = rimm_dm::vigil(&mut session, || answer.is_finished()).await;
        let _ = tokio::task::spawn_blocking(|| answer.join()).await;
        seen
    } else {
        rimm_dm::scan(&mut session, args.triggers).await?
    };
    session.refresh_status().await;

    let mut document = rimm_dm::scan_document(&mut session, &scan, &args.source.name(), began_ms);
    document["triggers_only"] = json!(args.triggers);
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
