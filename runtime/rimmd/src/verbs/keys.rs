//! Creates and rotates keys.

use std::path::{Path, PathBuf};

use rimm_bem::{KeyPlaces, Keys};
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
    Init(Places),
    /// Show the root key's fingerprint and the BEM key's number.
    #[command(after_help = "Example: rimm keys show")]
    Show,
    /// Replace the BEM key. An Inspector that meets the new key refuses the earlier ones.
    #[command(after_help = "Example: rimm keys rotate --root-key /media/safe/root.key")]
    Rotate(Places),
}

#[derive(clap::Args)]
struct Places {
    /// The root's private key, if it is kept outside the key folder: a file, or a PKCS #11 URI.
    #[arg(long, value_name = "FILE")]
    root_key: Option<String>,
    /// Keep the BEM's key in the PKCS #11 token that this names. A missing key is made there.
    #[arg(long, value_name = "URI")]
    bem_key: Option<String>,
}

impl Places {
    fn given(&self) -> KeyPlaces<'_> {
        KeyPlaces { root: self.root_key.as_deref().map(Path::new), bem: self.bem_key.as_deref() }
    }
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    let folder = args.folder.unwrap_or_else(Keys::default_folder);
    let rotated = matches!(args.action, Action::Rotate(_));
    let keys = match args.action {
        Action::Init(places) => Keys::init(&folder, places.given()),
        Action::Show => Keys::load(&folder),
        Action::Rotate(places) => Keys::rotate(&folder, places.given()),
    }?;
    let (path, root) = (folder.join("root.pub"), Keys::fingerprint(&keys.root));
    if json {
        let path = path.to_string_lossy();
        output::document(json!({
            "root_public_key": path,
            "root": root,
            "bem_serial": keys.serial(),
            "bem_uri": keys.bem_uri(),
        }));
    } else {
        say!("Root key {root} in {}", path.display());
        say!("BEM key number {}, certified by that root", keys.serial());
        if let Some(uri) = keys.bem_uri() {
            say!("The BEM key is in a token: {uri}");
        }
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
