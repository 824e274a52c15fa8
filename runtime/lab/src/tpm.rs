//! The software TPM of one boot. Its seeds stay in the node's folder, as a board's would.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use tokio::process::{Child, Command};

use crate::child::spawn;
use crate::config;

/// The process, and QEMU's end of its control channel.
pub fn start(dir: &Path) -> io::Result<(Child, UnixStream)> {
    std::fs::create_dir_all(dir.join(config::TPM))?;
    let (for_qemu, own) = UnixStream::pair()?;
    let mut command = Command::new("swtpm");
    command.args(["socket", "--tpm2", "--terminate"]);
    command.args(["--tpmstate", &format!("dir={}", config::TPM)]);
    command.args(["--ctrl", &format!("type=unixio,clientfd={}", own.as_raw_fd())]);
    Ok((spawn(command, dir, config::TPM_LOG, vec![own.as_raw_fd()])?, for_qemu))
}
