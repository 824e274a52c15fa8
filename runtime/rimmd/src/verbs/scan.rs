//! Runs a Bundle's Checks once, on a node or a snapshot.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rimm_bem::{CheckReport, CheckStatus, EventKind, Keys, LinkOptions, Options, Session, Tuning};
use rimm_bundle::Bundle;
use rimm_hcm::{Hcm, Hosted, State};
use rimm_oracle::Oracle;
use rimm_wire::{Error, Explain, Result};
use serde_json::json;

const BOOT_WAIT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Args {
    bundle: PathBuf,
    /// A node's folder.
    #[arg(long, required_unless_present = "snapshot", conflicts_with = "snapshot")]
    node: Option<PathBuf>,
    /// A snapshot to measure with the hosted Inspector.
    #[arg(long, requires = "hosted")]
    snapshot: Option<PathBuf>,
    /// The hosted Inspector's program.
    #[arg(long)]
    hosted: Option<PathBuf>,
    /// The Oracle: a file, or a PostgreSQL address.
    #[arg(long, required_unless_present = "node")]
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
    /// Keep the signed Bins and Results in this file.
    #[arg(long)]
    evidence: Option<PathBuf>,
    /// The time allowed for one SMI, in microseconds.
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    budget_us: Option<u64>,
}

/// Always prints JSON: `rimm scan` makes the table.
pub async fn run(args: Args, _json: bool) -> Result<u8> {
    let bundle = Arc::new(Bundle::load(&args.bundle)?);
    let keys = Keys::load_or_create(&Keys::default_folder())?;
    // Found out now, and not when a scan's events have been used up.
    let mut evidence_file = args.evidence.as_deref().map(draft_of).transpose()?;
    let (hcm, node, oracle) = reach(&args, &keys).await?;
    let options = Options {
        node,
        tuning: args.budget_us.map(|us| Tuning::for_budget(us * 1000)),
        link: LinkOptions { sign: args.sign_bins, evidence: args.evidence.is_some() },
    };
    let mut session =
        Session::open(hcm, &keys, bundle, Oracle::open(&oracle).await?, options).await?;
    let scan = rimm_dm::scan(&mut session, args.triggers).await?;
    session.refresh_status().await;

    let (reboots, alerts): (Vec<_>, Vec<_>) =
        session.take_events().into_iter().partition(|event| event.kind == EventKind::Rebooted);
    let mut document = json!(scan);
    let triggers = document["triggers"].as_array().cloned().unwrap_or_default();
    let alarmed = alerts.iter().any(|alert| alert.kind != EventKind::Silence);
    let failed = session.broken().is_some()
        || (args.triggers && triggers.iter().any(|trigger| trigger["status"] == "error"));
    let status = exit_status(&scan.checks, alarmed, failed, args.strict);
    document["node"] = json!(session.node());
    document["node"]["rebooted"] = json!(!reboots.is_empty());
    document["alerts"] = json!(alerts);
    document["notices"] = json!(reboots);
    document["failure"] = json!(session.broken());
    document["bins"] = json!(session.totals());
    document["bins"]["budget_ns"] = json!(session.tuning().max_bin_ns);
    if let (Some(path), Some(draft), Some(evidence)) =
        (&args.evidence, evidence_file.take(), session.take_evidence())
    {
        let text = evidence.close(document.clone(), &keys)?;
        std::fs::write(&draft, text).explain(cannot_write(path), CHECK_FOLDER)?;
        draft.persist(path).explain(cannot_write(path), CHECK_FOLDER)?;
    }
    println!("{document:#}");
    if let Err(error) = session.acknowledge_events().await {
        tracing::warn!("the next scan will repeat this one's alerts: {error}");
    }
    Ok(status)
}

const CHECK_FOLDER: &str = "Check that its folder exists and has room.";

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn draft_of(path: &Path) -> Result<tempfile::TempPath> {
    let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path).join("."));
    Ok(draft.explain(cannot_write(path), CHECK_FOLDER)?.into_temp_path())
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
        _ => Err(Error::new("there is nothing to scan", "Give --node DIR or --snapshot FILE.")),
    }
}

/// A change outranks an error, and having verified nothing is an error.
fn exit_status(checks: &[CheckReport], alarmed: bool, failed: bool, strict: bool) -> u8 {
    let any = |status| checks.iter().any(|check| check.status == status);
    let unverified = any(CheckStatus::Skipped) || any(CheckStatus::Baselined);
    let all_skipped = checks.iter().all(|check| check.status == CheckStatus::Skipped);
    if alarmed || any(CheckStatus::Changed) {
        1
    } else if failed || any(CheckStatus::Error) || all_skipped || (strict && unverified) {
        2
    } else {
        0
    }
}

#[cfg(test)]
mod tests {
    use CheckStatus::*;

    use super::*;

    fn status_of(statuses: &[CheckStatus], strict: bool) -> u8 {
        let report = |status: &CheckStatus| CheckReport::bare(0, &Default::default(), *status, "");
        exit_status(&statuses.iter().map(report).collect::<Vec<_>>(), false, false, strict)
    }

    #[test]
    fn a_change_outranks_an_error() {
        assert_eq!(status_of(&[Error, Changed], false), 1);
        assert_eq!(status_of(&[Error, Unchanged], false), 2);
    }

    #[test]
    fn measuring_nothing_is_never_success() {
        assert_eq!(status_of(&[], false), 2);
        assert_eq!(status_of(&[Skipped, Skipped], false), 2);
    }

    #[test]
    fn only_a_strict_scan_fails_on_what_it_did_not_verify() {
        for status in [Skipped, Baselined] {
            assert_eq!(status_of(&[status, Unchanged], false), 0);
            assert_eq!(status_of(&[status, Unchanged], true), 2);
        }
    }
}
