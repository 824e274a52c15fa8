//! Verifies a file of signed evidence.

use std::path::PathBuf;

use rimm_bem::evidence::{Evidence, Verified};
use rimm_bem::{Finding, Keys, read_public_key};
use rimm_dm::text::word;
use rimm_error::Result;
use serde::Deserialize;
use serde_json::json;

use crate::findings::finding_line;
use crate::outcome::Outcome;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A file from `rimm scan --evidence`.
    file: PathBuf,
    /// The operator's public root key. The default is your own.
    #[arg(long, value_name = "FILE")]
    root: Option<PathBuf>,
    /// Exit 2 if any Check of the recorded scan was skipped or baselined.
    #[arg(long)]
    strict: bool,
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    let own = Some(Keys::default_folder().join("root.pub")).filter(|path| path.exists());
    let root = args.root.or(own).map(|path| read_public_key(&path)).transpose()?;
    let refuse = |heading: &str, reason: String| match json {
        true => output::document(
            json!({"valid": false, "root_checked": root.is_some(), "reason": reason}),
        ),
        false => say!("{heading}: {reason}"),
    };
    match Evidence::verify_file(&args.file, root.as_deref())? {
        Err(rejection) => {
            refuse("Rejected", rejection.cause);
            Ok(1)
        }
        // Anyone can make a record that agrees with the root that it names.
        Ok(Verified { root_key, .. }) if root.is_none() => {
            let reason = format!(
                "you have no root key to hold it to. It names the root {root_key}. Get root.pub \
                 from the operator, by a way that you trust, and give it with --root FILE."
            );
            refuse("Not verified", reason);
            Ok(2)
        }
        Ok(record) => {
            let outcome = Outcome::of_scan(&record.report, args.strict);
            match json {
                true => output::document(
                    json!({"valid": true, "root_checked": true, "record": record, "outcome": outcome}),
                ),
                false => show(&record, outcome),
            }
            Ok(outcome.exit_status())
        }
    }
}

fn show(record: &Verified, outcome: Outcome) {
    say!("Valid: {} signed Bins and Results, {} Tasks", record.bins, record.tasks);
    say!("Inspector {} ({})", record.inspector_key, word(record.platform));
    say!("Root key  {}", record.root_key);
    let report = &record.report;
    if let Some(time) = report["time"].as_str() {
        say!("Scanned   {} at {time}", word(&report["node"]["name"]));
    }
    let mut has_findings = false;
    for caveat in report["node"]["caveats"].as_array().into_iter().flatten() {
        say!("{}: {}.", output::way(&report["node"]["transport"]), word(caveat));
    }
    for check in report["checks"].as_array().into_iter().flatten() {
        if check["status"] != "unchanged" {
            let [status, pack, name] = ["status", "pack", "name"].map(|key| word(&check[key]));
            say!("{status:9} {pack}/{name}");
            let findings = Vec::<Finding>::deserialize(&check["findings"]).unwrap_or_default();
            findings.iter().for_each(|finding| say!("    {}", finding_line(finding)));
            has_findings |= !findings.is_empty();
        }
    }
    for trigger in report["triggers"].as_array().into_iter().flatten() {
        if trigger["status"] == "detected" {
            say!("detected  {}/{}", word(&trigger["pack"]), word(&trigger["name"]));
        }
    }
    for alert in report["alerts"].as_array().into_iter().flatten() {
        say!("alert: {}", word(&alert["message"]));
    }
    say!("The recorded scan: {}", outcome.reason());
    if has_findings {
        say!("`rimm explain FILE` shows each finding in full.");
    }
}
