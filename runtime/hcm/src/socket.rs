//! Unix sockets in folders whose paths may be longer than a socket address.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use tokio::net::{UnixListener, UnixStream};

/// The HCM's socket in a node's folder.
pub const HCM: &str = "hcm.sock";

fn short_path(folder: &File, name: &str) -> String {
    format!("/proc/self/fd/{}/{name}", folder.as_raw_fd())
}

pub async fn connect(folder: &Path, name: &str) -> io::Result<UnixStream> {
    let folder = File::open(folder)?;
    UnixStream::connect(short_path(&folder, name)).await
}

/// Listens on `folder/name`, in place of any socket that a dead process left there.
pub fn listen(folder: &Path, name: &str) -> io::Result<UnixListener> {
    let folder = File::open(folder)?;
    let path = short_path(&folder, name);
    let _ = std::fs::remove_file(&path);
    UnixListener::bind(path)
}
