//! QEMU's monitor, reached by its QMP socket or through libvirt's `virsh`.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use rimm_error::{Error, ErrorKind, Explain, Result};
use serde_json::{Value, json};

const ANSWER_WITHIN: Duration = Duration::from_secs(20);
const MAX_LINE: u64 = 64 << 20;
const SOCKET_CURE: &str = "Start QEMU with `-qmp unix:PATH,server=on,wait=off`. A socket serves \
                           one program at a time, so give rimmkit its own.";
const LIBVIRT_CURE: &str = "Check that `virsh list` shows the guest. LIBVIRT_DEFAULT_URI chooses \
                            the connection.";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GuestAddress {
    /// The path of a QMP socket.
    Qmp(PathBuf),
    /// The name or the UUID of a libvirt domain.
    Libvirt(String),
}

impl std::fmt::Display for GuestAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Qmp(socket) => write!(f, "the guest at {}", socket.display()),
            Self::Libvirt(domain) => write!(f, "the libvirt guest {domain}"),
        }
    }
}

impl GuestAddress {
    fn cure(&self) -> &'static str {
        match self {
            Self::Qmp(_) => SOCKET_CURE,
            Self::Libvirt(_) => LIBVIRT_CURE,
        }
    }
}

pub struct Monitor {
    address: GuestAddress,
    line: BufReader<UnixStream>,
    virsh: Option<Child>,
}

/// One `virsh` serves every request. Its standard streams are a socket, which can time out.
fn start_virsh() -> io::Result<(UnixStream, Child)> {
    let (ours, theirs) = UnixStream::pair()?;
    let end = || theirs.try_clone().map(OwnedFd::from);
    let mut virsh = Command::new("virsh");
    virsh.arg("--quiet").env("LC_ALL", "C").env("VIRSH_HISTSIZE", "0").env("TERM", "dumb");
    Ok((ours, virsh.stdin(end()?).stdout(end()?).stderr(end()?).spawn()?))
}

/// A word of a `virsh` command.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r#"'"'"'"#))
}

impl Monitor {
    pub fn connect(address: &GuestAddress) -> Result<Self> {
        let (doing, cure) = (format!("cannot reach {address}"), address.cure());
        let (stream, virsh) = match address {
            GuestAddress::Qmp(socket) => (
                UnixStream::connect(socket).explain_as(ErrorKind::Unreachable, &doing, cure)?,
                None,
            ),
            GuestAddress::Libvirt(domain) if domain.contains(char::is_control) => {
                return Err(Error::invalid(format!("{domain:?} is not a guest's name"), cure));
            }
            GuestAddress::Libvirt(_) => {
                let cure = "Install libvirt's client, which Debian calls libvirt-clients.";
                let (stream, virsh) =
                    start_virsh().explain_as(ErrorKind::Tool, "cannot run virsh", cure)?;
                (stream, Some(virsh))
            }
        };
        let timed = stream.set_read_timeout(Some(ANSWER_WITHIN));
        timed.and(stream.set_write_timeout(Some(ANSWER_WITHIN))).explain(&doing, cure)?;
        let mut monitor = Self { address: address.clone(), line: BufReader::new(stream), virsh };
        if monitor.virsh.is_none() {
            monitor.execute(&json!({"execute": "qmp_capabilities"}))?;
        }
        Ok(monitor)
    }

    /// What a command of the human monitor prints.
    pub fn ask(&mut self, command: &str) -> Result<String> {
        let arguments = json!({"command-line": command});
        match self.execute(&json!({"execute": "human-monitor-command", "arguments": arguments}))? {
            Value::String(text) => Ok(text),
            _ => Ok(String::new()),
        }
    }

    fn execute(&mut self, request: &Value) -> Result<Value> {
        let (doing, cure) = (format!("{} does not answer", self.address), self.address.cure());
        let mut answer =
            self.round_trip(request).explain_as(ErrorKind::Unreachable, doing, cure)?;
        match answer["error"]["desc"].as_str() {
            Some(reason) => Err(Error::tool(format!("QEMU refused a command: {reason}"), cure)),
            None => Ok(answer["return"].take()),
        }
    }

    /// Passes over the greeting and events, and over `virsh`'s prompt and its echo.
    fn round_trip(&mut self, request: &Value) -> io::Result<Value> {
        let sent = match &self.address {
            GuestAddress::Qmp(_) => format!("{request}\n"),
            GuestAddress::Libvirt(domain) => {
                let (domain, request) = (quoted(domain), quoted(&request.to_string()));
                format!("qemu-monitor-command --domain {domain} {request}\n")
            }
        };
        self.line.get_mut().write_all(sent.as_bytes())?;
        loop {
            let mut line = String::new();
            match (&mut self.line).take(MAX_LINE).read_line(&mut line) {
                Ok(0) => return Err(io::Error::other("the connection was closed")),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return Err(io::Error::other(format!("it was silent for {ANSWER_WITHIN:?}")));
                }
                read => read?,
            };
            let line = line.trim_start_matches("virsh # ").trim();
            match serde_json::from_str::<Value>(line) {
                Ok(answer) if answer.get("return").or(answer.get("error")).is_some() => {
                    return Ok(answer);
                }
                Err(_) if self.virsh.is_none() => {
                    return Err(io::Error::other("what it says is not QMP"));
                }
                Err(_) if line.starts_with("error: ") => {
                    return Err(io::Error::other(line.replacen("error: ", "virsh says: ", 1)));
                }
                _ => {}
            }
        }
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        if let Some(virsh) = &mut self.virsh {
            let _ = virsh.kill().and_then(|()| virsh.wait());
        }
    }
}
