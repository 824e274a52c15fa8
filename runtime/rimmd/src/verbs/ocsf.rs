//! Turns a scan's report, or a list of alerts, on standard input into a list of OCSF events.

use rimm_dm::ocsf;
use rimm_error::{ErrorKind, Explain, Result};
use serde_json::Value;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args, _json: bool) -> Result<u8> {
    let document: Value = serde_json::from_reader(std::io::stdin().lock()).explain_as(
        ErrorKind::Invalid,
        "the input is not JSON",
        "Give it the output of `rimm scan --json`.",
    )?;
    crate::output::document(match document.as_array() {
        Some(alerts) => alerts.iter().map(ocsf::of_alert).collect(),
        None => ocsf::of_scan(&document),
    });
    Ok(0)
}
