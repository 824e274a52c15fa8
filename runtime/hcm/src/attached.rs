//! A node's folder for a transport that runs in this process.

use std::fs::{DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rimm_wire::{Error, Explain, Result};
use tokio::net::UnixListener;

use crate::server::{self, Shared};
use crate::socket;

/// Held by whichever HCM serves a folder.
pub const LOCK: &str = "lab.lock";

/// Holds the folder, and removes its socket when dropped.
pub struct Folder {
    path: PathBuf,
    listener: UnixListener,
    _lock: File,
}

impl Folder {
    pub fn take(path: &Path) -> Result<Self> {
        let doing = format!("cannot serve a node in {}", path.display());
        let cure = "Choose a folder that you can write to.";
        DirBuilder::new().recursive(true).mode(0o700).create(path).explain(&doing, cure)?;
        let lock = File::options().append(true).create(true).open(path.join(LOCK));
        let lock = lock.explain(&doing, cure)?;
        if lock.try_lock().is_err() {
            let cause = format!("a node is already running in {}", path.display());
            return Err(Error::new(cause, "Stop its HCM, or choose another folder."));
        }
        let listener = socket::listen(path, socket::HCM).explain(&doing, cure)?;
        std::fs::set_permissions(path.join(socket::HCM), Permissions::from_mode(0o600))
            .explain(&doing, cure)?;
        Ok(Self { path: path.into(), listener, _lock: lock })
    }

    /// Serves for ever.
    pub async fn serve(&self, node: Shared) {
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(server::serve(stream, node.share()))),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(self.path.join(socket::HCM));
    }
}
