//! Starts, drives and stops a lab node from another process. None of this needs to own the node.

use std::fs::File;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rimm_error::{Error, ErrorKind, Explain, RemoteError, Result};
use rimm_hcm::{Client, Hcm, Status};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::{self, Config, Record};
use crate::drill::Change;
use crate::open_drills::Drill;
use crate::resident::{already_running, lock, remove_sockets};
use crate::shell::Output;

/// Long enough for a reboot to finish first.
const TIMEOUT: Duration = Duration::from_secs(900);

/// Boots `machine` under a new `rimmd lab serve`, and returns when its shell is up.
pub async fn up(dir: &Path, machine: &Config) -> Result<Status> {
    machine.board()?;
    let doing = format!("cannot start a node in {}", dir.display());
    let cure = "Choose a folder that you can write to.";
    rimm_files::create_private_folder(dir).explain(&doing, cure)?;
    let dir = dir.canonicalize().explain(&doing, cure)?;
    let ours = [config::RECORD, config::MAILBOX, config::FLASH, config::DISK, config::CONSOLE_LOG];
    if let (Err(_), Some(name)) = (Record::read(&dir), ours.iter().find(|n| dir.join(n).exists())) {
        let cause =
            format!("{} is not a node's folder, and has a file called {name}", dir.display());
        return Err(Error::exists(cause, "Choose a new folder."));
    }
    drop(lock(&dir)?.ok_or_else(|| already_running(&dir))?);
    let mut terminate = signal(SignalKind::terminate()).explain(&doing, "")?;
    let mut command = Command::new(std::env::current_exe().explain(&doing, "")?);
    command
        .args(["lab", "serve", "--machine", &json!(machine).to_string()])
        .arg(&dir)
        .current_dir("/")
        .env("TOKIO_WORKER_THREADS", "2")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(File::create(dir.join(config::HCM_LOG)).explain(&doing, cure)?);
    // SAFETY: setsid is safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::setsid();
            Ok(())
        });
    }
    let mut hcm = command.spawn().explain(&doing, "")?;
    let mut lines = BufReader::new(hcm.stdout.take().expect("asked for a pipe")).lines();
    let interrupted = || Err(Error::tool("interrupted while the node was booting", ""));
    let outcome = tokio::select! {
        line = lines.next_line() => first_boot(&line.ok().flatten().unwrap_or_default()),
        _ = tokio::signal::ctrl_c() => interrupted(),
        _ = terminate.recv() => interrupted(),
    };
    match outcome {
        Ok(status) => {
            let mut input = hcm.stdin.take().expect("asked for a pipe");
            input.write_all(b"\n").await.explain_as(
                ErrorKind::Tool,
                "the HCM has ended",
                "See DIR/hcm.log.",
            )?;
            Ok(status)
        }
        Err(error) => {
            // Waiting closes its input first, which stops it.
            let _ = hcm.wait().await;
            Err(error)
        }
    }
}

/// Reads the line in which the HCM reports its first boot.
fn first_boot(line: &str) -> Result<Status> {
    match serde_json::from_str::<Result<Status, RemoteError>>(line) {
        Ok(report) => report.map_err(|error| error.or_kind(ErrorKind::Tool)),
        Err(_) => Err(Error::tool("the HCM stopped during the boot", "See DIR/hcm.log.")),
    }
}

/// Stops the node, and returns whether it was running. The Oracle and the logs stay.
pub async fn down(dir: &Path) -> Result<bool> {
    let record = Record::read(dir)?;
    let was_running = lock(dir)?.is_none();
    if was_running {
        let ask =
            async { Client::open(dir).await?.call::<Value>(json!({"op": "down"}), TIMEOUT).await };
        let _ = tokio::time::timeout(Duration::from_secs(5), ask).await;
    }
    let started = Instant::now();
    let _lock = loop {
        if let Some(lock) = lock(dir)? {
            break lock;
        }
        let waited = started.elapsed().as_secs();
        if waited >= 30 {
            let cause = format!("the HCM (process {}) will not stop", record.hcm_pid);
            return Err(Error::tool(cause, "End it by hand."));
        }
        if waited >= 10 && holds_the_lock(record.hcm_pid, dir) {
            // SAFETY: kill takes no pointer. QEMU dies with its HCM.
            unsafe { libc::kill(record.hcm_pid as libc::pid_t, libc::SIGKILL) };
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    };
    remove_sockets(dir);
    Ok(was_running)
}

/// The record is only a file, so its process is checked before it is killed.
fn holds_the_lock(pid: u32, dir: &Path) -> bool {
    let (Ok(lock), Ok(descriptors)) =
        (dir.join(config::LOCK).canonicalize(), std::fs::read_dir(format!("/proc/{pid}/fd")))
    else {
        return false;
    };
    descriptors.flatten().any(|fd| fd.path().read_link().is_ok_and(|path| path == lock))
}

/// A connection to a running lab node.
pub struct Lab(Client);

impl Lab {
    pub async fn open(dir: &Path) -> Result<Self> {
        Client::open(dir).await.map(Self)
    }

    pub async fn status(&mut self) -> Result<Status> {
        self.0.status().await
    }

    /// The status, with the machine and its process ids.
    pub async fn describe(&mut self) -> Result<Value> {
        self.0.call(json!({"op": "describe"}), Duration::from_secs(30)).await
    }

    /// With `machine`, this and every later boot is of that one.
    pub async fn reset(&mut self, machine: Option<&Config>) -> Result<Status> {
        self.0.call::<Value>(json!({"op": "power_cycle", "machine": machine}), TIMEOUT).await?;
        self.status().await
    }

    pub async fn exec(&mut self, command: &str, timeout_s: u64, hold_smis: bool) -> Result<Output> {
        let request = json!({"op": "exec", "command": command, "timeout_s": timeout_s, "hold_smis": hold_smis});
        self.0.call(request, TIMEOUT.saturating_add(Duration::from_secs(timeout_s))).await
    }

    /// The output of a command that must succeed.
    pub async fn ask(&mut self, command: &str) -> Result<String> {
        let output = self.exec(command, 120, false).await?;
        if output.rebooted {
            return Err(Error::unreachable("the guest rebooted", "See DIR/console.log."));
        }
        if output.status != 0 {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(Error::tool(format!("`{command}` failed: {}", complaint.trim()), ""));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Saves a snapshot, and returns a summary of it.
    pub async fn snapshot(&mut self, path: &Path) -> Result<Value> {
        let path =
            std::path::absolute(path).explain("the snapshot needs a path", "Give -o FILE.")?;
        self.0.call(json!({"op": "snapshot", "path": path.to_string_lossy()}), TIMEOUT).await
    }

    /// Makes `changes` at one instant. With `lease`, they last only as long as this connection.
    pub async fn drill(&mut self, changes: &[Change], lease: bool) -> Result<Drill> {
        self.0.call(json!({"op": "drill", "changes": changes, "lease": lease}), TIMEOUT).await
    }

    pub async fn drills(&mut self) -> Result<Vec<Drill>> {
        self.0.call(json!({"op": "drills"}), TIMEOUT).await
    }

    /// Undoes one drill, or else all of them.
    pub async fn undo(&mut self, drill: Option<u64>) -> Result<Vec<Drill>> {
        self.0.call(json!({"op": "undo", "drill": drill}), TIMEOUT).await
    }
}
