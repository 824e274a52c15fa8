//! Verifies a file of signed evidence.

use std::path::PathBuf;

use rimm_bem::evidence::Evidence;
use rimm_bem::{Keys, read_public_key};
use rimm_wire::Result;
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// The operator's public root key. By default the user's own, if there is one.
    #[arg(long)]
    root: Option<PathBuf>,
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    let own = Some(Keys::default_folder().join("root.pub")).filter(|path| path.exists());
    let root = args.root.or(own).map(|path| read_public_key(&path)).transpose()?;
    let verdict = Evidence::verify_file(&args.file, root.as_deref())?;
    match &verdict {
        Ok(record) if json => {
            println!(
                "{:#}",
                json!({"valid": true, "root_checked": root.is_some(), "record": record})
            );
        }
        Err(reason) if json => println!("{:#}", json!({"valid": false, "reason": reason})),
        Ok(record) => {
            println!("Valid: {} signed Bins and Results, {} Tasks", record.bins, record.tasks);
            println!(
                "Inspector {} ({})",
                record.inspector_key,
                json!(record.platform).as_str().unwrap_or_default()
            );
            println!("Root key  {}", record.root_key);
            for caveat in record.report["node"]["caveats"].as_array().into_iter().flatten() {
                println!("In-band: {}.", rimm_dm::text::plain(caveat.as_str().unwrap_or_default()));
            }
            if root.is_none() {
                println!("That root is only the file's own word: give --root FILE to check it.");
            }
        }
        Err(reason) => println!("Rejected: {reason}"),
    }
    Ok(verdict.is_err().into())
}
