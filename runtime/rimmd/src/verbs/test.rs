//! Runs a Bundle's tests, on a snapshot or a lab node.

use std::path::PathBuf;

use rimm_bem::Keys;
use rimm_bundle::Bundle;
use rimm_error::{Error, Result};
use rimm_lab::suite::{self, Outcome, TestReport, TestTarget};

use super::site::SiteFile;

#[derive(clap::Args)]
pub struct Args {
    /// A file from `rimm compile`.
    bundle: PathBuf,
    /// Test on the lab node that has this folder.
    #[arg(long, value_name = "DIR")]
    #[arg(required_unless_present = "snapshot", conflicts_with = "snapshot")]
    node: Option<PathBuf>,
    /// Test on this file from `rimm lab snapshot`, with the hosted Inspector.
    #[arg(long, value_name = "FILE", requires = "hosted")]
    snapshot: Option<PathBuf>,
    /// The hosted Inspector's program, from `rimm firmware hosted`.
    #[arg(long, value_name = "FILE")]
    hosted: Option<PathBuf>,
    /// Reset the node if a test kills its guest.
    #[arg(long, requires = "node")]
    disposable: bool,
    /// Run only the tests that have this in their name.
    #[arg(long, short = 'k', value_name = "TEXT", allow_hyphen_values = true)]
    only: Vec<String>,
    #[command(flatten)]
    site: SiteFile,
}

/// Always prints JSON: `rimm test` makes the table.
pub async fn run(args: Args, _json: bool) -> Result<u8> {
    let bundle = Bundle::load(&args.bundle)?;
    let site = args.site.find()?;
    let keys = Keys::load_or_create(&Keys::default_folder())?;
    let mut target = match (&args.node, &args.snapshot, &args.hosted) {
        (Some(dir), _, _) => TestTarget::live(dir, args.disposable).await?,
        (_, Some(snapshot), Some(program)) => {
            TestTarget::snapshot(program, snapshot, &keys.root).await?
        }
        _ => {
            return Err(Error::invalid(
                "there is nothing to test on",
                "Give --node or --snapshot.",
            ));
        }
    };
    let tell = |test: &TestReport| {
        if args.node.is_some() {
            note!("{:?}: {}", test.status, test.name);
        }
    };
    let report = suite::run(bundle, &mut target, &keys, site.as_ref(), &args.only, tell).await?;
    crate::output::document(&report);
    let any = |status| report.tests.iter().any(|test| test.status == status);
    let at_all = |status| any(status) || report.drills.iter().any(|check| check.status == status);
    Ok(if at_all(Outcome::Failed) {
        1
    } else if at_all(Outcome::Error) || !any(Outcome::Passed) {
        2
    } else {
        0
    })
}
