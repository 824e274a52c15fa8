//! List and acknowledge a daemon's alerts, and read its audit log. With no daemon running, these
//! work on its Oracle.

use rimm_bem::Finding;
use rimm_dm::client::{Client, no_alert};
use rimm_dm::config::Config;
use rimm_dm::status::Status;
use rimm_dm::text::{table, time};
use rimm_error::Result;
use rimm_oracle::{Alert, AuditEntry};
use serde::Deserialize;
use serde_json::{Value, json};

use super::status::Daemon;
use crate::findings::finding_line;
use crate::output;

const FINDINGS_SHOWN: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List a daemon's open alerts, newest first.
    #[command(after_help = "Example: rimmd alerts list --config rimmd.toml")]
    List {
        /// List the resolved alerts too.
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        listing: Listing,
    },
    /// Stop alerts from repeating. An alert about a past event is also resolved.
    #[command(after_help = "Example: rimm alerts ack 7 --note planned --config rimmd.toml")]
    Ack(Choice),
    /// Close alerts. If the change is seen again, a new alert opens.
    #[command(after_help = "Example: rimm alerts resolve 7 8 --config rimmd.toml")]
    Resolve(Choice),
    /// Show who changed Checks, overrides, baselines, budgets and alerts, oldest first.
    #[command(after_help = "Example: rimm alerts audit --config rimmd.toml")]
    Audit(Listing),
}

#[derive(clap::Args)]
struct Listing {
    /// Show at most this many.
    #[arg(long, value_name = "N", default_value_t = 1000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    #[command(flatten)]
    daemon: Daemon,
}

#[derive(clap::Args)]
struct Choice {
    /// The numbers of the alerts, as `rimm alerts` lists them.
    #[arg(value_name = "ID", required = true)]
    ids: Vec<i64>,
    /// The reason, which goes into the audit log.
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    note: String,
    #[command(flatten)]
    daemon: Daemon,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lists {
    alerts: Vec<Alert>,
    audit: Vec<AuditEntry>,
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    match args.action {
        Action::List { listing: Listing { daemon, limit }, all } => {
            let query = [("all", &*all.to_string()), ("limit", &limit.to_string())];
            let (config, daemon) = (daemon.config_word(), daemon.find()?);
            let alerts = match &daemon {
                Ok(client) => client.get::<Lists>("/api/alerts", &query)?.alerts,
                Err(config) => {
                    note!("No daemon is running on this config, so nothing is being measured.");
                    config.open_oracle().await?.alerts(all, limit).await?
                }
            };
            show(&alerts, json, &config);
            let mut open = alerts.iter().any(|alert| alert.resolved_at_ms.is_none());
            if let Ok(client) = &daemon {
                // The list leaves out what is past its limit, and what the Oracle has not taken.
                let status: Status = client.get("/api/status", &[("limit", "0")])?;
                if status.unrecorded_alerts > 0 {
                    note!("Alerts that wait for the Oracle: {}", status.unrecorded_alerts);
                }
                let cut = alerts.len() >= limit as usize;
                let more = status.open_alerts - alerts.len() as i64;
                if cut && !all && more > 0 {
                    note!("{more} more are open. Raise --limit to see them.");
                }
                open |= status.unrecorded_alerts > 0 || cut && status.open_alerts > 0;
            }
            Ok(if open { 1 } else { 2 * u8::from(daemon.is_err()) })
        }
        Action::Ack(choice) => change(choice, false, json).await,
        Action::Resolve(choice) => change(choice, true, json).await,
        Action::Audit(Listing { daemon, limit }) => {
            let audit = match daemon.find()? {
                Ok(client) => {
                    client.get::<Lists>("/api/audit", &[("limit", &limit.to_string())])?.audit
                }
                Err(config) => config.open_oracle().await?.audit_log(limit).await?,
            };
            if json {
                output::document(json!({ "audit": audit }));
            } else {
                let rows = audit
                    .into_iter()
                    .map(|e| [time(e.at_ms), e.actor, e.action, e.subject, e.detail]);
                output::lines(table(["when", "who", "action", "subject", ""], rows));
            }
            Ok(0)
        }
    }
}

async fn change(choice: Choice, resolve: bool, json: bool) -> Result<u8> {
    let (daemon, mut alerts) = (choice.daemon.find()?, Vec::new());
    for &id in &choice.ids {
        let changed = change_one(&daemon, id, &choice.note, resolve).await;
        alerts.push(changed.map_err(|mut error| {
            if !alerts.is_empty() {
                error.cause += "; those before it were changed";
            }
            error
        })?);
    }
    show(&alerts, json, &choice.daemon.config_word());
    Ok(0)
}

async fn change_one(
    daemon: &Result<Client, Config>,
    id: i64,
    note: &str,
    resolve: bool,
) -> Result<Alert> {
    let actor = rimm_dm::operator();
    match daemon {
        Ok(client) => {
            let change = json!({"actor": actor, "note": note, "resolve": resolve});
            client.post(&format!("/api/alerts/{id}/acknowledge"), &change)
        }
        Err(config) => {
            let (oracle, sinks) = (config.open_oracle().await?, config.outputs.names());
            oracle.acknowledge(id, &actor, note, resolve, &sinks).await?.ok_or_else(|| no_alert(id))
        }
    }
}

fn show(alerts: &[Alert], json: bool, config: &str) {
    if json {
        return output::document(json!({ "alerts": alerts }));
    }
    if alerts.is_empty() {
        return say!("No alerts.");
    }
    let rows = alerts.iter().map(|alert| {
        let state = match (alert.resolved_at_ms, alert.acknowledged_at_ms) {
            (Some(_), _) => "resolved",
            (_, Some(_)) => "acknowledged",
            _ => "open",
        };
        let seen = alert.occurrence.clone();
        let (id, opened) = (alert.id.to_string(), time(seen.opened_at_ms));
        [
            id,
            state.into(),
            seen.severity,
            seen.key.node,
            seen.key.kind,
            seen.key.subject,
            opened,
            seen.title,
        ]
    });
    let text = table(["id", "state", "severity", "node", "kind", "subject", "opened", ""], rows);
    let mut lines = text.lines();
    say!("{}", lines.next().unwrap_or_default());
    for (line, alert) in lines.zip(alerts) {
        say!("{line}");
        evidence(&alert.occurrence.detail).iter().for_each(|line| say!("    {line}"));
        let (named, id) = (rimm_dm::approving(alert).join(" "), alert.id);
        if !named.is_empty() && alert.resolved_at_ms.is_none() {
            say!(
                "    if intended: rimm approve {named} --alert {id} --config {config} --reason WHY"
            );
        }
    }
}

/// The lines under an alert: the reason for it, its first findings, and how many more there are.
fn evidence(detail: &Value) -> Vec<String> {
    let findings = Vec::<Finding>::deserialize(&detail["findings"]).unwrap_or_default();
    let first = findings.first().map(|finding| &*finding.message);
    let reason = detail["reason"].as_str().filter(|why| !why.is_empty() && Some(*why) != first);
    let mut lines: Vec<_> = reason.map(String::from).into_iter().collect();
    lines.extend(findings.iter().take(FINDINGS_SHOWN).map(finding_line));
    let count = findings.len().max(detail["finding_count"].as_u64().unwrap_or(0) as usize);
    if count > FINDINGS_SHOWN {
        let (more, kept) = (count - FINDINGS_SHOWN, findings.len());
        lines.push(format!("and {more} more; --json lists {kept} of the {count} findings"));
    }
    lines
}
