//! What the site has asked to be done about an alert. It is done once the alert is recorded.

use std::process::Stdio;
use std::sync::Arc;

use rimm_oracle::Alert;
use rimm_wire::{Error, Explain, Result};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use super::Shared;
use crate::alert::concerns;
use crate::config::{Command, Config, Span};

const TIMEOUT: Span = Span::seconds(60);
static RUNNING: Semaphore = Semaphore::const_new(4);

/// Commands run when an alert opens. A refresh is asked for until someone acknowledges it.
pub fn respond(shared: &Arc<Shared>, alert: &Alert, opened: bool) {
    let (site, seen) = (shared.site(), &alert.sighting);
    for command in
        site.config.commands.iter().filter(|c| opened && concerns(seen, &c.on, c.severity))
    {
        let (shared, site, command, alert) =
            (shared.clone(), site.clone(), command.clone(), alert.clone());
        tokio::spawn(async move {
            let _turn = RUNNING.acquire().await;
            let ran = run(&site.config, &command, &alert).await;
            let outcome = ran.as_ref().map_or_else(|error| error.cause.as_str(), |()| "done");
            shared
                .audit(
                    "command",
                    &format!("alert {}", alert.id),
                    &format!("{}: {outcome}", command.run[0]),
                )
                .await;
            shared.report("commands", ran);
        });
    }
    if let Some((spec, node)) = site.nodes.get(&seen.key.node).zip(shared.node(&seen.key.node))
        && concerns(seen, &spec.profile.refresh.on, spec.profile.refresh.severity)
        && alert.acknowledged_at_ms.is_none()
    {
        let why = format!("alert {}: {} {}", alert.id, seen.key.kind, seen.key.subject);
        node.requests.refresh(why, seen.seen_at_ms);
    }
}

/// No shell is involved, and a node's own words reach the program only as JSON on its input.
async fn run(config: &Config, command: &Command, alert: &Alert) -> Result<()> {
    let (name, seen) = (&command.run[0], &alert.sighting);
    let program = if name.contains('/') { config.at(name) } else { name.into() };
    let mut child = tokio::process::Command::new(program)
        .args(&command.run[1..])
        .current_dir(config.at(""))
        .env("RIMM_ALERT_ID", alert.id.to_string())
        .env("RIMM_NODE", &seen.key.node)
        .env("RIMM_KIND", &seen.key.kind)
        .env("RIMM_SEVERITY", &seen.severity)
        .stdin(Stdio::piped())
        .stdout(std::io::stderr())
        .kill_on_drop(true)
        .spawn()
        .explain(format!("cannot run {name}"), "")?;
    let finish = async {
        if let Some(mut input) = child.stdin.take() {
            // The program need not read it.
            let _ = input.write_all(format!("{}\n", serde_json::json!(alert)).as_bytes()).await;
        }
        child.wait().await
    };
    let limit = command.timeout.unwrap_or(TIMEOUT);
    match tokio::time::timeout(limit.0, finish).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(Error::new(format!("{name} ended with {status}"), "")),
        Ok(Err(error)) => Err(error).explain(name, ""),
        Err(_) => Err(Error::new(format!("{name} was stopped after {limit}"), "")),
    }
}
