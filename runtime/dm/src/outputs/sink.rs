//! The outputs. Sending blocks, and returns once the other end has the message.

use std::fs::File;
use std::io::{self, Write};
use std::net::{ToSocketAddrs, UdpSocket};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use rimm_error::{Error, Result};
use rimm_oracle::now_ms;
use serde_json::Value;

use super::ocsf;
use super::webhook::{SEND_TIMEOUT, Webhook};
use crate::config::{Config, MessageFormat, SEE, is_host_and_port};
use crate::system::{host_name, lock};
use crate::text::{json_line, time};

pub enum Sink {
    Stdout,
    File(PathBuf),
    SyslogSocket(PathBuf),
    SyslogUdp(String),
    Webhook(Box<Webhook>),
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
                    return Err(Error::not_found(
                        cause,
                        "Make the folder, or choose another file.",
                    ));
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
                    return Err(Error::invalid(
                        "syslog must be a socket's path or udp://HOST:PORT",
                        SEE,
                    ));
                }
            });
        }
        if let Some(url) = &outputs.webhook {
            sinks.push(Self::Webhook(Webhook::new(config, url)?.into()));
        }
        Ok(sinks)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Stdout | Self::File(_) => "jsonl",
            Self::SyslogSocket(_) | Self::SyslogUdp(_) => "syslog",
            Self::Webhook(_) => "webhook",
        }
    }

    /// For how much longer the receiver has asked to be sent nothing.
    pub(super) fn pause_left(&self) -> Duration {
        match self {
            Self::Webhook(webhook) => webhook.pause_left(),
            _ => Duration::ZERO,
        }
    }

    /// An error of the kind `Invalid` says that the receiver works, and will not take this message.
    pub(super) fn send(&self, message: Value, format: Option<MessageFormat>) -> Result<()> {
        let sent = match self {
            Self::Stdout => writeln!(io::stdout(), "{}", line(&message, format)),
            Self::File(path) => append(path, &line(&message, format)),
            Self::SyslogSocket(path) => UnixDatagram::unbound().and_then(|socket| {
                let (priority, message) = for_syslog(message, format);
                let line = format!("<{priority}>rimmd[{}]: {message}", std::process::id());
                socket.set_write_timeout(Some(SEND_TIMEOUT))?;
                socket.send_to(line.as_bytes(), path).map(drop)
            }),
            Self::SyslogUdp(address) => send_udp(address, message, format),
            Self::Webhook(webhook) => return webhook.post(&line(&message, format)),
        };
        sent.map_err(|error| Error::unreachable(error.to_string(), ""))
    }
}

fn line(message: &Value, format: Option<MessageFormat>) -> String {
    match format {
        Some(MessageFormat::Ocsf) => json_line(&ocsf::of_message(message)),
        Some(MessageFormat::Rimm) | None => json_line(message),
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
fn for_syslog(mut message: Value, format: Option<MessageFormat>) -> (u8, String) {
    let troubled = message["problems"].as_object().is_some_and(|all| !all.is_empty());
    let level = match (message["event"].as_str(), message["alert"]["severity"].as_str()) {
        (Some("opened" | "repeated" | "grew"), Some("critical")) => 2,
        (Some("opened" | "repeated" | "grew"), Some("high")) => 3,
        (Some("opened" | "repeated" | "grew"), Some("medium")) => 4,
        (Some("heartbeat"), _) if troubled || message["unrecorded"].get(0).is_some() => 4,
        (Some("heartbeat"), _) => 6,
        _ => 5,
    };
    if let Some(alert) = message.get_mut("alert").and_then(Value::as_object_mut) {
        alert.remove("detail");
        if let Some(Value::String(title)) = alert.get_mut("title") {
            *title = title.chars().take(200).collect();
        }
    }
    (3 * 8 + level, line(&message, format))
}

fn send_udp(address: &str, message: Value, format: Option<MessageFormat>) -> io::Result<()> {
    let to = address.to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound)?;
    let socket = UdpSocket::bind(if to.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
    let ((priority, message), pid) = (for_syslog(message, format), std::process::id());
    let line =
        format!("<{priority}>1 {} {} rimmd {pid} - - {message}", time(now_ms()), host_name());
    socket.send_to(line.as_bytes(), to).map(drop)
}
