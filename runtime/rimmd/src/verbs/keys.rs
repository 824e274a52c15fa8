//! Creates and rotates keys.

use std::path::PathBuf;

use rimm_bem::Keys;
use rimm_error::Result;
use serde_json::json;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// The key folder. The default is RIMM_KEYS, or else ~/.config/rimmkit/keys.
    #[arg(long, value_name = "DIR", global = true)]
    folder: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a root key and a BEM key, unless they exist.
    #[command(after_help = "Example: rimm keys init")]
    Init,
    /// Show the root key's fingerprint and the BEM key's number.
    #[command(after_help = "Example: rimm keys show")]
    Show,
    /// Replace the BEM key. An Inspector that meets the new key refuses the earlier ones.
    #[command(after_help = "Example: rimm keys rotate --root-key /media/safe/root.key")]
    Rotate {
        /// The root's private key, if it is kept outside the key folder.
        #[arg(long, value_name = "FILE")]
        root_key: Option<PathBuf>,
    },
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    let folder = args.folder.unwrap_or_else(Keys::default_folder);
    let rotated = matches!(args.action, Action::Rotate { .. });
    let keys = match args.action {
        Action::Init => Keys::load_or_create(&folder),
        Action::Show => Keys::load(&folder),
        Action::Rotate { root_key } => {
            Keys::rotate(&folder, &root_key.unwrap_or(folder.join("root.key")))
        }
    }?;
    let (path, root) = (folder.join("root.pub"), Keys::fingerprint(&keys.root));
    if json {
        let path = path.to_string_lossy();
        output::document(
            json!({"root_public_key": path, "root": root, "bem_serial": keys.serial()}),
        );
    } else {
        say!("Root key {root} in {}", path.display());
        say!("BEM key number {}, certified by that root", keys.serial());
        if rotated {
            say!("Give bem.key and bem.cert to every daemon, and restart it.");
            say!(
                "A node refuses earlier keys from its first contact with this one until it reboots."
            );
            say!("Firmware that is built from now on refuses them always.");
        }
    }
    Ok(0)
}
