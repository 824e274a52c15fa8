//! Run a Host Communications Manager.

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args, _json: bool) -> rimm_wire::Result<u8> {
    Err(rimm_wire::Error::new("this verb is not built yet", ""))
}
