//! Serves a node's folder and socket for an HCM that runs in this process or on another machine.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rimm_error::{Error, Explain, Result};
use tokio::net::UnixListener;

use crate::protocol::Link;
use crate::server::{self, Service};
use crate::{accept_forever, socket};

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
        rimm_files::create_private_folder(path).explain(&doing, cure)?;
        let lock = rimm_files::open_lock_file(&path.join(LOCK)).explain(&doing, cure)?;
        if lock.try_lock().is_err() {
            let cause = format!("a node is already running in {}", path.display());
            return Err(Error::busy(cause, "Stop its HCM, or choose another folder."));
        }
        let listener = socket::listen(path, socket::HCM).explain(&doing, cure)?;
        std::fs::set_permissions(path.join(socket::HCM), Permissions::from_mode(0o600))
            .explain(&doing, cure)?;
        Ok(Self { path: path.into(), listener, _lock: lock })
    }

    /// Serves for ever. `service` is asked for each client.
    pub async fn serve<S, F>(&self, service: impl Fn() -> F)
    where
        S: Service + 'static,
        F: Future<Output = Result<S>> + Send + 'static,
    {
        let serve = |(stream, _)| {
            let service = service();
            async move {
                match service.await {
                    Ok(service) => server::serve(stream, service).await,
                    Err(error) => {
                        let refusal = serde_json::json!({ "error": error });
                        let _ = Link::new(stream).send_json(&refusal).await;
                    }
                }
            }
        };
        accept_forever(|| self.listener.accept(), serve).await;
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(self.path.join(socket::HCM));
    }
}
