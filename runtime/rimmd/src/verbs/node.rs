//! Manage the nodes of a fleet. They are listed in its config, and a running daemon is told of
//! each change.

use std::path::{Path, PathBuf};

use rimm_bem::CheckStatus;
use rimm_dm::client::Client;
use rimm_dm::config::{Config, LoadedConfig, edit};
use rimm_dm::text::{table, word};
use rimm_error::{Error, Explain, Result};
use serde_json::{Value, json};

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a node to the config. A running daemon starts to watch it.
    #[command(after_help = "Example: rimm node add web-07 --hcm bmc7.example:7466 -c rimmd.toml")]
    Add {
        #[command(flatten)]
        node: Named,
        /// The node's group, if the config has more than one.
        #[arg(long, value_name = "NAME")]
        group: Option<String>,
        #[command(flatten)]
        way: Way,
        /// The file that `rimm hcm pin` wrote, if the node is measured in-band.
        #[arg(long, value_name = "FILE")]
        attestation_key: Option<PathBuf>,
    },
    /// List the nodes in the config.
    #[command(after_help = "Example: rimm node list --config rimmd.toml")]
    List {
        /// The daemon's config.
        #[arg(long, short, value_name = "FILE", env = "RIMM_CONFIG")]
        config: PathBuf,
    },
    /// Take a node out of the config. Its baselines and alerts are kept.
    #[command(after_help = "Example: rimm node remove web-07 --config rimmd.toml")]
    Remove(Named),
    /// Find a node's Bundle and measure every Check, which takes its first baselines.
    #[command(after_help = "Example: rimm node enrol web-07 --config rimmd.toml")]
    Enrol(Named),
}

#[derive(clap::Args)]
struct Named {
    /// The node's name.
    name: String,
    /// The daemon's config.
    #[arg(long, short, value_name = "FILE", env = "RIMM_CONFIG")]
    config: PathBuf,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Way {
    /// Reach the node through the HCM at this address.
    #[arg(long, value_name = "HOST:PORT")]
    hcm: Option<String>,
    /// Watch the lab node that has this folder.
    #[arg(long, value_name = "DIR")]
    lab: Option<PathBuf>,
    /// Watch this snapshot, with the hosted Inspector.
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,
    /// Watch the running QEMU guest that has this QMP socket.
    #[arg(long, value_name = "SOCKET")]
    qmp: Option<PathBuf>,
    /// Watch the running libvirt guest of this name.
    #[arg(long, value_name = "NAME")]
    libvirt: Option<String>,
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    match args.action {
        Action::Add { node, group, way, attestation_key } => {
            let absolute = |path: PathBuf| {
                let path = std::path::absolute(path).explain("the node's path", "Give a path.")?;
                Ok::<_, Error>(path.to_string_lossy().into_owned())
            };
            let mut way = vec![match way {
                Way { hcm: Some(address), .. } => ("hcm", address),
                Way { lab: Some(folder), .. } => ("lab", absolute(folder)?),
                Way { qmp: Some(socket), .. } => ("qmp", absolute(socket)?),
                Way { libvirt: Some(name), .. } => ("libvirt", name),
                Way { snapshot, .. } => ("snapshot", absolute(snapshot.unwrap_or_default())?),
            }];
            if let Some(path) = attestation_key {
                rimm_bem::attestation::pinned_key(&path)?;
                way.push(("attestation_key", absolute(path)?));
            }
            edit::add_node(&node.config, &node.name, group.as_deref(), &way)?;
            announce(&node, "added", json)
        }
        Action::Remove(node) => {
            edit::remove_node(&node.config, &node.name)?;
            announce(&node, "removed", json)
        }
        Action::List { config } => list(&config, json),
        Action::Enrol(node) => enrol(&node, json).await,
    }
}

fn announce(node: &Named, done: &str, json: bool) -> Result<u8> {
    let tell = || {
        let client = Client::of(&Config::load(&node.config)?)?;
        let actor = json!({"actor": rimm_dm::operator()});
        client.map(|client| client.post::<Value>("/api/reload", &actor)).transpose()
    };
    let reloaded = tell().map_err(|error| {
        error.context(format!("{} is {done} in the file, but the daemon did not reload", node.name))
    })?;
    match (json, reloaded.is_some()) {
        (true, reloaded) => output::document(json!({done: node.name, "reloaded": reloaded})),
        (false, true) => say!("{} is {done}, and the daemon has reloaded.", node.name),
        (false, false) => say!("{} is {done}. No daemon is running on this config.", node.name),
    }
    Ok(0)
}

fn list(path: &Path, json: bool) -> Result<u8> {
    let config = Config::load(path)?;
    let rows = config.nodes.iter();
    let rows = rows
        .map(|(name, node)| [name.clone(), node.group.clone(), config.address(node).to_string()]);
    if json {
        let nodes = rows.map(
            |[name, group, address]| json!({"name": name, "group": group, "address": address}),
        );
        output::document(json!({ "nodes": nodes.collect::<Vec<_>>() }));
    } else {
        output::lines(table(["node", "group", "address"], rows));
    }
    Ok(0)
}

async fn enrol(Named { name, config }: &Named, json: bool) -> Result<u8> {
    let (path, config, actor) = (config, Config::load(config)?, rimm_dm::operator());
    config.node(name)?;
    if let Some(client) = Client::of(&config)? {
        let answer: Value =
            client.post(&format!("/api/nodes/{name}/enrol"), &json!({"actor": actor}))?;
        match json {
            true => output::document(answer),
            false => {
                say!("The daemon is enrolling {name}. `rimm status {name}` shows its Checks.")
            }
        }
        return Ok(0);
    }
    let loaded = LoadedConfig::load(path).await?;
    let done = rimm_dm::enrol(&loaded, &config.open_oracle().await?, name, &actor).await?;
    if json {
        output::document(json!(done));
    } else {
        let rows = done
            .checks
            .iter()
            .map(|c| [format!("{}.{}", c.pack, c.name), word(c.status), c.reason.clone()]);
        output::lines(table(["check", "status", ""], rows));
        let way = output::way(done.node.transport);
        done.node.caveats.iter().for_each(|caveat| say!("{way}: {caveat}."));
        done.alerts.iter().for_each(|alert| say!("alert: {}", alert.message));
        say!("{name} is enrolled: {}, key {}", done.node.kernel, done.node.identity);
    }
    let any = |status| done.checks.iter().any(|check| check.status == status);
    Ok(if any(CheckStatus::Changed) || !done.alerts.is_empty() {
        1
    } else {
        2 * u8::from(any(CheckStatus::Error))
    })
}
