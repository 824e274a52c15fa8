//! The outputs. Sending blocks, and returns once the other end has the message.

use std::fs::File;
use std::io::{self, Write};
use std::net::{ToSocketAddrs, UdpSocket};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use rimm_oracle::now_ms;
use rimm_wire::{Error, Explain, Result};
use serde_json::Value;
use ureq::Agent;
use ureq::tls::{PemItem, RootCerts, TlsConfig, TlsProvider};

use crate::config::{Config, SEE, is_host_and_port};
use crate::system::{host_name, lock};
use crate::{state, text};

pub const PATIENCE: Duration = Duration::from_secs(10);

pub enum Sink {
    Stdout,
    File(PathBuf),
    SyslogSocket(PathBuf),
    SyslogUdp(String),
    Webhook { agent: Agent, url: String, token: Option<String> },
}

pub enum Failure {
    Unreachable(String),
    /// The receiver works, and will not take this one message.
    Refused(String),
}

/// An HTTP client that goes where it is told: no proxy, and no redirect.
pub fn agent(roots: RootCerts, patience: Duration) -> Agent {
    let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots).build();
    let config = Agent::config_builder().tls_config(tls).proxy(None).max_redirects(0);
    let config = config.max_idle_connections(0).http_status_as_error(false);
    config.timeout_global(Some(patience)).build().into()
}

impl Sink {
    pub(crate) fn all(config: &Config) -> Result<Vec<Self>> {
        let (outputs, mut sinks) = (&config.outputs, Vec::new());
        match &outputs.jsonl {
            Some(path) if path == Path::new("-") => sinks.push(Self::Stdout),
            Some(path) => {
                let path = config.at(path);
                let has_folder = |folder: &Path| folder.is_dir() || folder == config.state_folder();
                if path.is_dir() || !path.parent().is_some_and(has_folder) {
                    let cause =
                        format!("jsonl: {} is not a file in a folder that exists", path.display());
                    return Err(Error::new(cause, "Make the folder, or choose another file."));
                }
                sinks.push(Self::File(path));
            }
            None => {}
        }
        if let Some(place) = &outputs.syslog {
            sinks.push(match place.split_once("://") {
                None => Self::SyslogSocket(config.at(place)),
                Some(("udp", address)) if is_host_and_port(address) => {
                    Self::SyslogUdp(address.into())
                }
                Some(_) => {
                    return Err(Error::new(
                        "syslog must be a socket's path or udp://HOST:PORT",
                        SEE,
                    ));
                }
            });
        }
        if let Some(url) = &outputs.webhook {
            let uri = url.parse::<ureq::http::Uri>().ok();
            if !uri.is_some_and(|uri| matches!(uri.scheme_str(), Some("http" | "https"))) {
                return Err(Error::new("webhook must be an http:// or https:// URL", SEE));
            }
            let token =
                outputs.webhook_token_file.as_ref().map(|path| state::read_token(&config.at(path)));
            let roots = outputs.webhook_ca.as_ref().map(|path| authorities(&config.at(path)));
            let agent = agent(roots.transpose()?.unwrap_or(RootCerts::PlatformVerifier), PATIENCE);
            sinks.push(Self::Webhook { agent, url: url.clone(), token: token.transpose()? });
        }
        Ok(sinks)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Stdout | Self::File(_) => "jsonl",
            Self::SyslogSocket(_) | Self::SyslogUdp(_) => "syslog",
            Self::Webhook { .. } => "webhook",
        }
    }

    pub(super) fn send(&self, body: &str) -> Result<(), Failure> {
        let sent = match self {
            Self::Stdout => writeln!(io::stdout(), "{body}"),
            Self::File(path) => append(path, body),
            Self::SyslogSocket(path) => UnixDatagram::unbound().and_then(|socket| {
                let (priority, message) = for_syslog(body);
                let line = format!("<{priority}>rimmd[{}]: {message}", std::process::id());
                socket.set_write_timeout(Some(PATIENCE))?;
                socket.send_to(line.as_bytes(), path).map(drop)
            }),
            Self::SyslogUdp(address) => send_udp(address, body),
            Self::Webhook { agent, url, token } => return post(agent, url, token.as_deref(), body),
        };
        sent.map_err(|error| Failure::Unreachable(error.to_string()))
    }
}

fn authorities(path: &Path) -> Result<RootCerts> {
    let (doing, cure) = (format!("no certificate in {}", path.display()), "Give a PEM file.");
    let pem = std::fs::read_to_string(path).explain(&doing, cure)?;
    let items = ureq::tls::parse_pem(pem.trim_start_matches('\u{feff}').as_bytes());
    let found = items.filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    let found: Vec<_> = found.collect();
    if found.is_empty() {
        Err(Error::new(doing, cure))
    } else {
        Ok(RootCerts::new_with_certs(&found))
    }
}

/// The file is opened each time, so it can be rotated. A full disk leaves no half line.
fn append(path: &Path, body: &str) -> io::Result<()> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = lock(&TURN);
    let mut file = File::options().append(true).create(true).mode(0o640).open(path)?;
    let before = file.metadata()?;
    let written = file.write_all(format!("{body}\n").as_bytes());
    if !before.is_file() {
        return written;
    }
    written.and_then(|()| file.sync_data()).inspect_err(|_| drop(file.set_len(before.len())))
}

/// The priority in the `daemon` facility, and the message less its findings, which may be long.
fn for_syslog(body: &str) -> (u8, String) {
    let mut message: Value = serde_json::from_str(body).unwrap_or_default();
    let level = match (message["event"].as_str(), message["alert"]["severity"].as_str()) {
        (Some("opened" | "repeated"), Some("critical")) => 2,
        (Some("opened" | "repeated"), Some("high")) => 3,
        (Some("opened" | "repeated"), Some("medium")) => 4,
        (Some("heartbeat"), _) => 6,
        _ => 5,
    };
    if let Some(alert) = message.get_mut("alert").and_then(Value::as_object_mut) {
        alert.remove("detail");
        if let Some(Value::String(title)) = alert.get_mut("title") {
            *title = title.chars().take(200).collect();
        }
    }
    (3 * 8 + level, message.to_string())
}

fn send_udp(address: &str, body: &str) -> io::Result<()> {
    let to = address.to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound)?;
    let socket = UdpSocket::bind(if to.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
    let ((priority, message), pid) = (for_syslog(body), std::process::id());
    let line =
        format!("<{priority}>1 {} {} rimmd {pid} - - {message}", text::time(now_ms()), host_name());
    socket.send_to(line.as_bytes(), to).map(drop)
}

/// The URL may hold a secret, so no message repeats it.
fn post(agent: &Agent, url: &str, token: Option<&str>, body: &str) -> Result<(), Failure> {
    let mut request = agent.post(url).content_type("application/json");
    if let Some(token) = token {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    let status =
        request.send(body).map_err(|error| Failure::Unreachable(error.to_string()))?.status();
    let why = format!("the receiver answered {status}");
    match status.as_u16() {
        200..300 => Ok(()),
        400 | 413 | 422 => Err(Failure::Refused(why)),
        _ => Err(Failure::Unreachable(why)),
    }
}
