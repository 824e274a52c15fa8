//! Show a daemon's nodes.

use std::path::PathBuf;

use rimm_dm::client::Client;
use rimm_dm::config::Config;
use rimm_dm::status::{NodeState, NodeStatus, Status};
use rimm_dm::text::{ago, plain, table, word};
use rimm_wire::{Error, Result};

/// Which daemon to ask.
#[derive(clap::Args)]
pub struct Daemon {
    /// The config of a daemon on this host.
    #[arg(long, short, env = "RIMM_CONFIG", required_unless_present = "url")]
    pub config: Option<PathBuf>,
    /// The address of a daemon's API, in place of a config.
    #[arg(long)]
    pub url: Option<String>,
    /// A file with that daemon's token.
    #[arg(long, requires = "url")]
    pub token_file: Option<PathBuf>,
}

impl Daemon {
    /// A client, or the config if no daemon runs on it.
    pub fn find(&self) -> Result<Result<Client, Config>> {
        if let Some(url) = &self.url {
            return Ok(Ok(Client::at(url, self.token_file.as_deref())?));
        }
        let config = Config::load(&self.config.clone().unwrap_or_default())?;
        Ok(Client::of(&config)?.ok_or(config))
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// Show this node, with its Checks and triggers.
    node: Option<String>,
    #[command(flatten)]
    daemon: Daemon,
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    let client = args.daemon.find()?.map_err(|config| {
        let cause = format!("no daemon is running on {}", config.path.display());
        Error::new(cause, "Start one with `rimmd run CONFIG`.")
    })?;
    let query: Vec<_> =
        args.node.iter().flat_map(|node| [("node", &**node), ("checks", "true")]).collect();
    let status: Status = client.get("/api/status", &query)?;
    if let Some(node) = args.node.as_ref().filter(|_| status.nodes.is_empty()) {
        return Err(Error::new(
            format!("the daemon has no node {node:?}"),
            "`rimm status` lists them.",
        ));
    }
    if json {
        println!("{:#}", serde_json::json!(status));
    } else {
        show(&status);
    }
    let open = if args.node.is_some() { status.nodes[0].open_alerts } else { status.open_alerts };
    let any = |name| status.nodes.iter().any(|node| node.tally.contains_key(name));
    let watched =
        |node: &NodeStatus| matches!(node.state, NodeState::Watching | NodeState::Elsewhere);
    Ok(if open > 0 || status.unrecorded_alerts > 0 || any("changed") {
        1
    } else if any("error") || !status.problems.is_empty() || !status.nodes.iter().all(watched) {
        2
    } else {
        0
    })
}

fn show(status: &Status) {
    let rows = status.nodes.iter().map(|node| {
        let tally: Vec<_> =
            node.tally.iter().map(|(name, count)| format!("{count} {name}")).collect();
        let smis = &node.smis;
        let times = smis.total_ns.checked_div(smis.count).map(|mean| {
            format!("{} of {} µs ({})", mean / 1000, smis.budget_ns / 1000, node.measured_by)
        });
        let note = match node.state {
            NodeState::Elsewhere => &node.owner,
            NodeState::Watching if node.escalated => "escalated",
            _ => &node.reason,
        };
        let (heard, alerts) = (ago(node.heard_at_ms, status.now_ms), node.open_alerts.to_string());
        let (name, group) = (node.name.clone(), node.group.clone());
        [
            name,
            group,
            word(node.state) + if node.in_band { " (in-band)" } else { "" },
            heard,
            alerts,
            tally.join(", "),
            times.unwrap_or_default(),
            note.into(),
        ]
    });
    println!(
        "{}",
        table(["node", "group", "state", "heard", "alerts", "checks", "mean SMI", ""], rows)
    );
    for node in status.nodes.iter().filter(|node| !node.checks.is_empty()) {
        for (heading, items) in [("check", &node.checks), ("trigger", &node.triggers)] {
            let rows = items.iter().map(|item| {
                let verified = ago(item.verified_at_ms, status.now_ms);
                [item.subject.clone(), item.status.clone(), verified, item.reason.clone()]
            });
            if !items.is_empty() {
                println!("\n{}", table([heading, "status", "verified", ""], rows));
            }
        }
    }
    println!(
        "\n{}: open alerts: {}",
        plain(&status.daemon),
        status.open_alerts + status.unrecorded_alerts as i64
    );
    if status.nodes.iter().any(|node| node.in_band) {
        rimm_hcm::Transport::InBand.caveats().iter().for_each(|line| println!("In-band: {line}."));
    }
    for (part, why) in &status.problems {
        println!("problem: {}", plain(&format!("{part}: {why}")));
    }
}
