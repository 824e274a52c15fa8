//! Runs the commands and refreshes that the config attaches to an alert, once that alert is
//! recorded.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Instant;

use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_oracle::{Alert, RaiseOutcome};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use super::Shared;
use crate::alert::concerns;
use crate::config::{Command, Config, TimeSpan};
use crate::text::{json_line, word};

const TIMEOUT: TimeSpan = TimeSpan::seconds(60);
static RUNNING: Semaphore = Semaphore::const_new(4);

/// Commands run when an alert opens or grows. A refresh is asked for until someone acknowledges it.
pub fn respond(shared: &Arc<Shared>, alert: &Alert, raised: RaiseOutcome, seen_at: Instant) {
    let (loaded, seen) = (shared.loaded(), &alert.occurrence);
    let commands = loaded.config.commands.iter().filter(|c| concerns(seen, &c.on, c.severity));
    for command in commands.filter(|_| matches!(raised, RaiseOutcome::Opened | RaiseOutcome::Grew))
    {
        let (shared, loaded, command, alert) =
            (shared.clone(), loaded.clone(), command.clone(), alert.clone());
        let mut stop = shared.commands.0.subscribe();
        let node = shared.node(&seen.key.node);
        let delay = node.and_then(|node| node.requests.commands.clone().try_read_owned().ok());
        tokio::spawn(async move {
            let _refresh_waits = delay;
            let (name, mut fate) = (&command.run[0], "was never started");
            let work = async {
                let _turn = RUNNING.acquire().await;
                fate = "was stopped";
                run(&loaded.config, &command, &alert, raised).await
            };
            let ran = tokio::select! {
                biased;
                _ = stop.changed() => None,
                ran = work => Some(ran),
            };
            let ran = ran.unwrap_or_else(|| {
                Err(Error::tool(format!("{name} {fate}, as the daemon ended"), ""))
            });
            let outcome = ran.as_ref().map_or_else(|error| error.cause.as_str(), |()| "done");
            shared.audit("command", &format!("alert {}", alert.id), &format!("{name}: {outcome}"));
            shared.report("commands", ran);
        });
    }
    if let Some((spec, node)) = loaded.nodes.get(&seen.key.node).zip(shared.node(&seen.key.node))
        && concerns(seen, &spec.group.refresh.on, spec.group.refresh.severity)
        && alert.acknowledged_at_ms.is_none()
    {
        node.requests.refresh(alert.clone(), seen_at);
    }
}

/// No shell is involved, and a node's own words reach the program only as JSON on its input.
async fn run(
    config: &Config,
    command: &Command,
    alert: &Alert,
    raised: RaiseOutcome,
) -> Result<()> {
    let (name, seen) = (&command.run[0], &alert.occurrence);
    let program = if name.contains('/') { config.at(name) } else { name.into() };
    let mut child = tokio::process::Command::new(program)
        .args(&command.run[1..])
        .current_dir(config.at(""))
        .env("RIMM_ALERT_ID", alert.id.to_string())
        .env("RIMM_EVENT", word(raised))
        .env("RIMM_NODE", &seen.key.node)
        .env("RIMM_KIND", &seen.key.kind)
        .env("RIMM_SEVERITY", &seen.severity)
        .stdin(Stdio::piped())
        .stdout(std::io::stderr())
        .kill_on_drop(true)
        .spawn()
        .explain_as(ErrorKind::Tool, format!("cannot run {name}"), "")?;
    let finish = async {
        if let Some(mut input) = child.stdin.take() {
            // The program need not read it.
            let line = json_line(&serde_json::json!(alert)) + "\n";
            let _ = input.write_all(line.as_bytes()).await;
        }
        child.wait().await
    };
    let limit = command.timeout.unwrap_or(TIMEOUT);
    match tokio::time::timeout(limit.0, finish).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(Error::tool(format!("{name} ended with {status}"), "")),
        Ok(Err(error)) => Err(error).explain_as(ErrorKind::Tool, name, ""),
        Err(_) => Err(Error::tool(format!("{name} was stopped after {limit}"), "")),
    }
}
