//! Show a daemon's nodes.

use std::path::PathBuf;

use rimm_bem::CheckStatus;
use rimm_dm::client::Client;
use rimm_dm::config::Config;
use rimm_dm::status::{Item, NodeState, NodeStatus, Status};
use rimm_dm::text::{ago, table, word};
use rimm_error::{Error, Result};
use serde_json::json;

use crate::outcome::Outcome;
use crate::output;

#[derive(clap::Args)]
pub struct Daemon {
    /// The config of a daemon on this host.
    #[arg(long, short, value_name = "FILE", env = "RIMM_CONFIG", required_unless_present = "url")]
    pub config: Option<PathBuf>,
    /// The address of a daemon's API, in place of --config.
    #[arg(long)]
    pub url: Option<String>,
    /// The file that holds the token for --url.
    #[arg(long, value_name = "FILE", requires = "url")]
    pub token_file: Option<PathBuf>,
}

impl Daemon {
    /// The config's path as one word of a shell line.
    pub fn config_word(&self) -> String {
        let path = self.config.as_ref().map(|path| path.to_string_lossy());
        path.and_then(|path| Some(shlex::try_quote(&path).ok()?.into())).unwrap_or("FILE".into())
    }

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
    /// Leave out the nodes that another daemon holds.
    #[arg(long, conflicts_with = "node")]
    own: bool,
    /// Exit 2 also if a Check was skipped or only baselined.
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    daemon: Daemon,
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    let client = args.daemon.find()?.map_err(|config| {
        let cause = format!("no daemon is running on {}", config.path.display());
        Error::unreachable(cause, "Start one with `rimmd run CONFIG`.")
    })?;
    let query: Vec<_> =
        args.node.iter().flat_map(|node| [("node", &**node), ("checks", "true")]).collect();
    let mut status: Status = client.get("/api/status", &query)?;
    if let Some(node) = args.node.as_ref().filter(|_| status.nodes.is_empty()) {
        return Err(Error::not_found(
            format!("the daemon has no node {node:?}"),
            "`rimm status` lists them.",
        ));
    }
    status.nodes.retain(|node| !args.own || node.state != NodeState::Elsewhere);
    let open = if args.node.is_some() { status.nodes[0].open_alerts } else { status.open_alerts };
    let nodes = status.nodes.iter().map(|node| outcome_of(node, args.strict));
    let mut outcome = nodes.max().unwrap_or(Outcome::NothingMeasured);
    if open > 0 || status.unrecorded_alerts > 0 {
        outcome = Outcome::Finding;
    } else if !status.problems.is_empty() {
        outcome = outcome.max(Outcome::Failed);
    }
    if json {
        let mut document = json!(status);
        document["outcome"] = json!(outcome);
        output::document(document);
    } else {
        show(&status);
        match outcome {
            Outcome::Verified | Outcome::Finding => {}
            Outcome::OnlyBaselined => {
                say!("Nothing is verified yet: only first values are recorded.")
            }
            _ => say!("{}", outcome.reason()),
        }
    }
    Ok(outcome.exit_status())
}

fn outcome_of(node: &NodeStatus, strict: bool) -> Outcome {
    let verdict = |status| serde_json::from_value::<CheckStatus>(json!(status)).ok();
    let unseen = (node.state != NodeState::Watching).then_some(None);
    Outcome::of(node.tally.keys().map(verdict).chain(unseen), strict)
}

fn show(status: &Status) {
    let rows = status.nodes.iter().map(|node| {
        let tally: Vec<_> =
            node.tally.iter().map(|(name, count)| format!("{count} {}", word(name))).collect();
        let smis = &node.smis;
        let times = smis.total_ns.checked_div(smis.count).map(|mean| {
            format!("{} of {} µs ({})", mean / 1000, smis.budget_ns / 1000, node.measured_by)
        });
        let note = match node.state {
            NodeState::Elsewhere => &format!("ask {} for its Checks", node.owner),
            NodeState::Watching if node.escalated => "escalated",
            _ => &node.reason,
        };
        let worst = node.worst_alert.map(|worst| format!(" ({})", word(worst))).unwrap_or_default();
        let alerts = format!("{}{worst}", node.open_alerts + node.unrecorded_alerts);
        let heard = ago(node.heard_at_ms, status.now_ms);
        let (name, group) = (node.name.clone(), node.group.clone());
        [
            name,
            group,
            word(node.state)
                + &node.unusual_way().map(|(_, way)| format!(" ({way})")).unwrap_or_default(),
            heard,
            alerts,
            tally.join(", "),
            times.unwrap_or_default(),
            note.into(),
        ]
    });
    let head = ["node", "group", "state", "heard", "alerts", "checks", "mean SMI", ""];
    output::lines(table(head, rows));
    let ago = |item: &Item| ago(item.verified_at_ms, status.now_ms);
    for node in status.nodes.iter().filter(|node| !node.checks.is_empty()) {
        let rows = node.checks.iter().map(|item| {
            let [elements, bytes, cpus] = [item.elements, item.bytes, item.cpus.into()]
                .map(|count| if item.runs > 0 { count.to_string() } else { String::new() });
            let Item { subject, status, reason, .. } = item.clone();
            [subject.to_string(), word(status), ago(item), elements, bytes, cpus, reason]
        });
        say!("");
        output::lines(table(
            ["check", "status", "verified", "elements", "bytes", "cpus", ""],
            rows,
        ));
        if !node.triggers.is_empty() {
            let rows = node.triggers.iter().map(|item| {
                [item.subject.to_string(), word(item.status), ago(item), item.reason.clone()]
            });
            say!("");
            output::lines(table(["trigger", "status", "verified", ""], rows));
        }
    }
    say!("");
    say!(
        "{}: open alerts: {}",
        status.daemon,
        status.open_alerts + status.unrecorded_alerts as i64
    );
    if status.nodes.iter().any(|node| node.in_band) {
        rimm_hcm::Transport::InBand.caveats().iter().for_each(|line| say!("In-band: {line}."));
    }
    if status.nodes.iter().any(|node| node.by_hypervisor) {
        rimm_hcm::Transport::Hypervisor
            .caveats()
            .iter()
            .for_each(|line| say!("Hypervisor: {line}."));
    }
    for (part, why) in &status.problems {
        say!("problem: {part}: {why}");
    }
}
