//! The guest's root shell, on its second serial port. No measurement passes through it.
//!
//! To the guest: `run ID TEXT` and `kill ID`. From it: `ready`, then for each command `out` and
//! `err` sections of gzipped base64, closed by `end ID STATUS`.

use std::collections::HashMap;
use std::fmt::Write;
use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rimm_error::{Error, Result};
use rimm_hcm::protocol::Link;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};

const MAX_COMMAND: usize = 64 << 10;
const MAX_OUTPUT: usize = 16 << 20;
const MAX_LINE: usize = 1 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Output {
    pub status: u8,
    #[serde(with = "hex")]
    pub stdout: Vec<u8>,
    #[serde(with = "hex")]
    pub stderr: Vec<u8>,
    /// The guest rebooted before the command ended, so its output is lost.
    pub rebooted: bool,
}

type Waiting = Arc<Mutex<HashMap<u64, oneshot::Sender<Result<Output>>>>>;

pub struct Shell {
    lines: mpsc::UnboundedSender<String>,
    waiting: Waiting,
    last_id: AtomicU64,
}

/// Kills its command in the guest, if dropped before the command's end.
struct Running<'a>(&'a Shell, u64);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if self.0.waiting.lock().expect("never poisoned").remove(&self.1).is_some() {
            let _ = self.0.lines.send(format!("kill {}\n", self.1));
        }
    }
}

impl Shell {
    pub fn new(stream: UnixStream, on_ready: impl Fn() + Send + 'static) -> Self {
        let (reader, mut writer) = stream.into_split();
        let (lines, mut queue) = mpsc::unbounded_channel::<String>();
        tokio::spawn(async move {
            while let Some(line) = queue.recv().await {
                let _ = writer.write_all(line.as_bytes()).await;
            }
        });
        let waiting = Waiting::default();
        let link = Link::new(tokio::io::join(reader, tokio::io::sink()));
        tokio::spawn(listen(link, waiting.clone(), on_ready));
        Self { lines, waiting, last_id: AtomicU64::new(0) }
    }

    /// Runs one shell line. It waits as long as the guest takes, so the caller sets the bound.
    pub async fn run(&self, command: &str) -> Result<Output> {
        if command.len() > MAX_COMMAND {
            let cure = "Put it in a file, and boot with `--copy FILE`.";
            return Err(Error::limit("the command is over the limit of 64 KiB", cure));
        }
        let id = self.last_id.fetch_add(1, Ordering::Relaxed);
        let (sender, output) = oneshot::channel();
        self.waiting.lock().expect("never poisoned").insert(id, sender);
        let _running = Running(self, id);
        let _ = self.lines.send(format!("run {id} {}\n", escaped(command)));
        output.await.expect("the sender stays until it has sent")
    }
}

/// One line, which `printf %b` turns back into `command`.
fn escaped(command: &str) -> String {
    let mut line = String::new();
    for (n, byte) in command.bytes().enumerate() {
        let inner_space = byte == b' ' && n > 0 && n + 1 < command.len();
        if inner_space || (byte.is_ascii_graphic() && byte != b'\\') {
            line.push(byte.into());
        } else {
            let _ = write!(line, "\\0{byte:03o}");
        }
    }
    line
}

fn unpacked(text: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let whole = text.is_empty()
        || openssl::base64::decode_block(text).is_ok_and(|packed| {
            let stream = flate2::read::GzDecoder::new(packed.as_slice());
            stream.take(MAX_OUTPUT as u64 + 1).read_to_end(&mut bytes).is_ok()
        });
    if !whole || bytes.len() > MAX_OUTPUT {
        let cause = "the command's output is garbled, or over the limit of 16 MiB";
        return Err(Error::limit(cause, "Filter it in the guest, and leave /dev/ttyS1 alone."));
    }
    Ok(bytes)
}

async fn listen(mut link: Link, waiting: Waiting, on_ready: impl Fn()) {
    let mut sections = [String::new(), String::new()];
    let mut current = 0;
    while let Ok(line) = link.until(b'\n', MAX_LINE).await {
        // The firmware uses this port as a console too; `ready` comes after all of that.
        match String::from_utf8_lossy(&line).trim().split(' ').collect::<Vec<_>>()[..] {
            ["rimm", "ready"] => {
                sections = Default::default();
                on_ready();
            }
            ["rimm", "out"] => current = 0,
            ["rimm", "err"] => current = 1,
            ["rimm", "end", id, status] => {
                let [stdout, stderr] = std::mem::take(&mut sections).map(|text| unpacked(&text));
                let status = status.parse().unwrap_or(u8::MAX);
                let output = stdout.and_then(|stdout| {
                    Ok(Output { status, stdout, stderr: stderr?, rebooted: false })
                });
                let mut waiting = waiting.lock().expect("never poisoned");
                if let Some(sender) = id.parse().ok().and_then(|id| waiting.remove(&id)) {
                    let _ = sender.send(output);
                }
            }
            [data] if sections[current].len() < 2 * MAX_OUTPUT => sections[current].push_str(data),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 24,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_command_reaches_the_shell_as_it_was(command in "[ -~\n\té]{0,40}") {
            let script = r#"echo "$0" | { read -r _ text; printf %b "$text"; }"#;
            let line = format!("run {}", super::escaped(&command));
            let arguments = ["sh", "-c", script, &line];
            let output = std::process::Command::new("busybox").args(arguments).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), command);
        }
    }
}
