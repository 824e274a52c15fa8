//! Boot and drive a lab node.

use std::io::{self, Write};
use std::path::PathBuf;

use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_hcm::{State, Status, Transport};
use rimm_lab::config::Config;
use rimm_lab::control::{self, Lab};
use serde_json::json;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Args)]
struct Machine {
    /// The node's folder.
    dir: PathBuf,
    /// The machine, as JSON. `rimm lab up` writes it from its options.
    #[arg(long, value_name = "JSON", value_parser = machine)]
    machine: Config,
}

pub fn machine(text: &str) -> serde_json::Result<Config> {
    serde_json::from_str(text)
}

#[derive(clap::Subcommand)]
enum Action {
    /// Boot a node and its HCM in the background, and return when its shell is up.
    #[command(after_help = "Example: rimm lab up node --kernel vmlinuz")]
    Up(Machine),
    /// Be a node's resident HCM.
    #[command(hide = true)]
    Serve(Machine),
    /// Run one shell line as root in the guest, and relay its output and exit status.
    #[command(after_help = "Example: rimm lab exec node -- 'modprobe dummy; lsmod'")]
    Exec {
        /// The node's folder.
        dir: PathBuf,
        /// The shell line, after `--`.
        command: String,
        /// Kill the command after this many seconds.
        #[arg(long, value_name = "SECONDS", default_value_t = rimm_lab::DEFAULT_EXEC_S)]
        #[arg(value_parser = clap::value_parser!(u64).range(1..))]
        timeout: u64,
        /// Raise no SMI while the command runs.
        #[arg(long)]
        hold_smis: bool,
    },
    /// Show a node's state and its HCM's alerts. Exits 1 unless it is ready and has no alert.
    #[command(after_help = "Example: rimm lab status node")]
    Status {
        /// The node's folder.
        dir: PathBuf,
    },
    /// Reboot a node from the firmware that it first booted, and wait for its shell.
    #[command(after_help = "Example: rimm lab reset node")]
    Reset {
        /// The node's folder.
        dir: PathBuf,
        /// The machine to boot from now on, as JSON. `rimm lab reset --kernel` writes it.
        #[arg(long, value_name = "JSON", value_parser = machine)]
        machine: Option<Config>,
    },
    /// Save a node's memory and CPU state, for the hosted Inspector to measure.
    #[command(after_help = "Example: rimm lab snapshot node -o node.snapshot")]
    Snapshot {
        /// The node's folder.
        dir: PathBuf,
        /// The file to write.
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        /// Replace the file if it exists.
        #[arg(long)]
        replace: bool,
    },
    /// Stop a node. Its Oracle and its logs stay in the folder.
    #[command(after_help = "Example: rimm lab down node")]
    Down {
        /// The node's folder.
        dir: PathBuf,
    },
}

fn summary(status: &Status) -> Vec<String> {
    let mut lines = match &status.state {
        State::Booting => vec!["The node is booting.".into()],
        State::Ready { key } if status.transport == Transport::InBand => vec![
            format!("The node is up, in-band. Its agent offers the key {}...", begin(key)),
            "Before its first scan, run `rimm hcm pin DIR`.".into(),
        ],
        State::Ready { key } => {
            vec![format!("The node is up. Its Inspector's key is {}...", begin(key))]
        }
        State::Failed { reason, .. } => vec![format!("The node cannot be measured: {reason}.")],
    };
    lines.extend(status.alerts.iter().map(|alert| format!("alert: {alert}")));
    lines
}

fn begin(key: &[u8]) -> String {
    hex::encode(&key[..key.len().min(9)])
}

/// The guest's own output, as it is. A reader such as `head` may leave early.
fn relay(stdout: &[u8], stderr: &[u8]) -> Result<()> {
    let _ = std::io::stderr().write_all(stderr);
    match std::io::stdout().write_all(stdout).and_then(|()| std::io::stdout().flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(|error| output::undelivered(&error)),
    }
}

pub async fn run(args: Args, json: bool) -> Result<u8> {
    let mut exit = 0;
    let (document, lines) = match args.action {
        Action::Up(Machine { dir, machine }) => {
            let status = control::up(&dir, &machine).await?;
            (json!(status), summary(&status))
        }
        Action::Serve(Machine { dir, machine }) => {
            rimm_lab::resident::serve(&dir, &machine).await;
            return Ok(0);
        }
        Action::Exec { dir, command, timeout, hold_smis } => {
            let output = Lab::open(&dir).await?.exec(&command, timeout, hold_smis).await?;
            if output.rebooted {
                note!("The guest rebooted, and is up again.");
            }
            if !json {
                return relay(&output.stdout, &output.stderr).map(|()| output.status);
            }
            exit = output.status;
            let [stdout, stderr] =
                [&output.stdout, &output.stderr].map(|b| String::from_utf8_lossy(b));
            let document = json!({"status": exit, "stdout": stdout, "stderr": stderr, "rebooted": output.rebooted});
            (document, Vec::new())
        }
        Action::Status { dir } => {
            let description = Lab::open(&dir).await?.describe().await?;
            let status: Status = serde_json::from_value(description.clone()).explain_as(
                ErrorKind::Unsupported,
                "the HCM's answer is wrong",
                "",
            )?;
            let paused =
                description["paused"] == true && matches!(status.state, State::Ready { .. });
            exit = (paused
                || !matches!(status.state, State::Ready { .. })
                || !status.alerts.is_empty())
            .into();
            let mut lines = summary(&status);
            lines.extend(paused.then(|| "Its CPUs are paused.".into()));
            (description, lines)
        }
        Action::Reset { dir, machine } => {
            let status = Lab::open(&dir).await?.reset(machine.as_ref()).await?;
            (json!(status), summary(&status))
        }
        Action::Snapshot { dir, output, replace } => {
            if !replace && output.metadata().is_ok_and(|old| old.is_file() && old.len() > 0) {
                let cause = format!("{} exists", output.display());
                return Err(Error::exists(cause, "Choose a new name, or add --replace."));
            }
            let saved = Lab::open(&dir).await?.snapshot(&output).await?;
            let mib = saved["bytes_on_disk"].as_u64().unwrap_or(0) >> 20;
            (saved, vec![format!("Saved {} ({mib} MiB on disk).", output.display())])
        }
        Action::Down { dir } => {
            let stopped = control::down(&dir).await?;
            let text = if stopped { "The node is down." } else { "The node was not running." };
            (json!({"stopped": stopped}), vec![text.into()])
        }
    };
    match json {
        true => output::lines(document),
        false => lines.iter().for_each(|line| say!("{line}")),
    }
    Ok(exit)
}
