//! What the site has asked to be done about an alert. It is done once the alert is recorded.

use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rimm_oracle::{Alert, News};
use rimm_wire::{Error, Explain, Result};
use tokio::io::AsyncWriteExt;
use tokio::sync::{Semaphore, watch};

use super::Shared;
use crate::alert::concerns;
use crate::config::{Command, Config, Span};
use crate::text::{json_line, word};

const TIMEOUT: Span = Span::seconds(60);
static RUNNING: Semaphore = Semaphore::const_new(4);

/// Each command that is running or queued holds a receiver, on which it is told to stop.
#[derive(Default)]
pub struct Commands(watch::Sender<()>);

impl Commands {
    /// Gives them time to finish, and stops those that do not.
    pub async fn finish(&self, grace: Duration) -> Result<()> {
        if tokio::time::timeout(grace, self.0.closed()).await.is_ok() {
            return Ok(());
        }
        let left = self.0.receiver_count();
        self.0.send_replace(());
        self.0.closed().await;
        Err(Error::new(format!("{left} response commands were stopped or never started"), ""))
    }
}

/// Commands run when an alert opens or grows. A refresh is asked for until someone acknowledges it.
pub fn respond(shared: &Arc<Shared>, alert: &Alert, news: News, seen_at: Instant) {
    let (site, seen) = (shared.site(), &alert.sighting);
    let commands = site.config.commands.iter().filter(|c| concerns(seen, &c.on, c.severity));
    for command in commands.filter(|_| matches!(news, News::Opened | News::Grew)) {
        let (shared, site, command, alert) =
            (shared.clone(), site.clone(), command.clone(), alert.clone());
        let mut stop = shared.commands.0.subscribe();
        tokio::spawn(async move {
            let (name, mut fate) = (&command.run[0], "was never started");
            let work = async {
                let _turn = RUNNING.acquire().await;
                fate = "was stopped";
                run(&site.config, &command, &alert, news).await
            };
            let ran = tokio::select! {
                biased;
                _ = stop.changed() => None,
                ran = work => Some(ran),
            };
            let ran = ran.unwrap_or_else(|| {
                Err(Error::new(format!("{name} {fate}, as the daemon ended"), ""))
            });
            let outcome = ran.as_ref().map_or_else(|error| error.cause.as_str(), |()| "done");
            shared.audit("command", &format!("alert {}", alert.id), &format!("{name}: {outcome}"));
            shared.report("commands", ran);
        });
    }
    if let Some((spec, node)) = site.nodes.get(&seen.key.node).zip(shared.node(&seen.key.node))
        && concerns(seen, &spec.profile.refresh.on, spec.profile.refresh.severity)
        && alert.acknowledged_at_ms.is_none()
    {
        let why = format!("alert {}: {} {}", alert.id, seen.key.kind, seen.key.subject);
        node.requests.refresh(why, seen_at);
    }
}

/// No shell is involved, and a node's own words reach the program only as JSON on its input.
async fn run(config: &Config, command: &Command, alert: &Alert, news: News) -> Result<()> {
    let (name, seen) = (&command.run[0], &alert.sighting);
    let program = if name.contains('/') { config.at(name) } else { name.into() };
    let mut child = tokio::process::Command::new(program)
        .args(&command.run[1..])
        .current_dir(config.at(""))
        .env("RIMM_ALERT_ID", alert.id.to_string())
        .env("RIMM_EVENT", word(news))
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
            let line = json_line(&serde_json::json!(alert)) + "\n";
            let _ = input.write_all(line.as_bytes()).await;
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
