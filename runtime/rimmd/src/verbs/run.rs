//! Monitor nodes continuously.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// The daemon's config. SIGHUP reloads it.
    config: PathBuf,
}

pub async fn run(args: Args, _json: bool) -> rimm_error::Result<u8> {
    rimm_dm::daemon::run(&args.config).await.map(|()| 0)
}
