//! The resident HCM process of a lab node.
//!
//! Its starter holds its standard input. It reports the first boot in one JSON line, and stops
//! if that input ends before the starter has sent a byte to let it go. So a starter that fails or
//! is killed leaves nothing behind, and one that never lets go ties the node to its own life.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_hcm::{accept_forever, server, socket};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use crate::boot::CRASH_REPORT_WAIT;
use crate::config::{self, Config, Record};
use crate::node::Node;
use crate::service::Connection;

const CURE: &str = "Choose a folder that you can write to.";

/// Locks a node's folder, or gives `None` while an HCM runs there.
pub fn lock(dir: &Path) -> Result<Option<File>> {
    let doing = format!("cannot use {}", dir.display());
    let path = dir.join(config::LOCK);
    let file = rimm_files::open_lock_file(&path).explain(&doing, CURE)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(std::fs::TryLockError::WouldBlock) => Ok(None),
        Err(error) => Err(error).explain_as(ErrorKind::Io, &doing, CURE),
    }
}

pub fn already_running(dir: &Path) -> Error {
    let cure = "Stop it with `rimm lab down DIR`, or choose another folder.";
    Error::busy(format!("a node is already running in {}", dir.display()), cure)
}

pub fn remove_sockets(dir: &Path) {
    for name in [socket::HCM, config::GDB, config::QMP] {
        let _ = std::fs::remove_file(dir.join(name));
    }
}

fn report(outcome: &Result<Value>) {
    // The starter may be gone.
    let _ = writeln!(std::io::stdout(), "{}", json!(outcome));
}

/// Runs the node until it is stopped. QEMU lives only as long as the calling thread.
pub async fn serve(dir: &Path, machine: &Config) {
    if let Err(error) = serve_locked(dir, machine).await {
        tracing::error!("{error}");
        report(&Err(error));
    }
}

async fn serve_locked(dir: &Path, machine: &Config) -> Result<()> {
    let lock = lock(dir)?.ok_or_else(|| already_running(dir))?;
    // SAFETY: umask cannot fail. The sockets give root in the guest, so they are ours alone.
    unsafe { libc::umask(0o077) };
    Record::write(dir, machine)?;
    let _ = std::fs::remove_file(dir.join(config::CONSOLE_LOG));
    let listener =
        socket::listen(dir, socket::HCM).explain("cannot open the HCM's socket", CURE)?;
    let mut terminate = signal(SignalKind::terminate()).explain("cannot handle signals", "")?;
    let down = Arc::new(Notify::new());
    let abandoned = down.clone();
    std::thread::spawn(move || {
        if std::io::stdin().read_exact(&mut [0]).is_err() {
            abandoned.notify_one();
        }
    });
    let (node, mut qemu) = Node::start(dir, machine).inspect_err(|_| remove_sockets(dir))?;
    let accept = accept_forever(
        || listener.accept(),
        |(stream, _)| server::serve(stream, Connection::new(node.clone(), down.clone())),
    );
    let first_boot = async {
        match node.booted().await {
            Ok(boot) => report(&boot.status().await.map(|status| json!(status))),
            Err(error) => {
                tokio::time::sleep(CRASH_REPORT_WAIT).await;
                return Err(error);
            }
        }
        std::future::pending().await
    };
    // Nobody could stop a node whose folder has been deleted.
    let deleted = async {
        while lock.metadata().is_ok_and(|file| file.nlink() > 0) {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    let outcome = tokio::select! {
        error = node.supervise(&mut qemu) => Err(error),
        outcome = first_boot => outcome,
        () = deleted => Ok(()),
        () = accept => Ok(()),
        () = down.notified() => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = tokio::signal::ctrl_c() => Ok(()),
    };
    qemu.kill().await;
    if lock.metadata().is_ok_and(|file| file.nlink() > 0) {
        remove_sockets(dir);
    }
    outcome
}
