//! QEMU's machine protocol.

use std::time::Duration;

use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_hcm::capture::{CpuView, parse_registers};
use rimm_hcm::protocol::Link;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::{Mutex, mpsc};

const ANSWER_WITHIN: Duration = Duration::from_secs(20);
pub const CURE: &str = "Run `rimm lab reset DIR`. DIR/qemu.log may say more.";

pub struct Qmp(Mutex<Channel>);

struct Channel {
    link: Link,
    answers: mpsc::UnboundedReceiver<Value>,
    last_id: u64,
}

impl Qmp {
    /// `on_event` sees each event before any later answer is returned.
    pub fn new(stream: UnixStream, on_event: impl Fn(&Value) + Send + 'static) -> Self {
        let (reader, writer) = stream.into_split();
        let (sender, answers) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut lines = BufReader::new(reader).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                match serde_json::from_str::<Value>(&line) {
                    Ok(message) if message.get("event").is_some() => on_event(&message),
                    Ok(message) => drop(sender.send(message)),
                    Err(error) => tracing::warn!("QEMU's monitor sent something else: {error}"),
                }
            }
        });
        let link = Link::new(tokio::io::join(tokio::io::empty(), writer));
        Self(Mutex::new(Channel { link, answers, last_id: 0 }))
    }

    pub async fn execute(&self, command: &str, arguments: Value) -> Result<Value> {
        let round_trip = async {
            let mut channel = self.0.lock().await;
            channel.last_id += 1;
            let id = channel.last_id;
            let request = json!({"execute": command, "arguments": arguments, "id": id});
            channel.link.send_json(&request).await.ok()?;
            loop {
                let answer = channel.answers.recv().await?;
                if answer["id"] == id {
                    return Some(answer);
                }
            }
        };
        let mut answer = tokio::time::timeout(ANSWER_WITHIN, round_trip)
            .await
            .explain_as(ErrorKind::Tool, "QEMU does not answer", CURE)?
            .ok_or_else(|| Error::tool("QEMU has ended", CURE))?;
        match answer["error"]["desc"].as_str() {
            Some(reason) => Err(Error::tool(format!("QEMU refused {command}: {reason}"), CURE)),
            None => Ok(answer["return"].take()),
        }
    }

    pub async fn order(&self, command: &str) -> Result<Value> {
        self.execute(command, json!({})).await
    }

    /// A command of the human monitor, and what it printed.
    pub async fn human(&self, line: &str) -> Result<String> {
        let text = self.execute("human-monitor-command", json!({"command-line": line})).await?;
        Ok(text.as_str().unwrap_or_default().to_owned())
    }

    /// Where the mailbox device's memory is decoded, or -1 if nowhere.
    pub async fn mailbox_address(&self) -> Result<i64> {
        let buses = self.order("query-pci").await?;
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let devices = list(&buses[0]["devices"]);
        let ivshmem =
            devices.iter().find(|d| d["id"]["vendor"] == 0x1af4 && d["id"]["device"] == 0x1110);
        let regions = ivshmem.map(|device| list(&device["regions"])).unwrap_or_default();
        let memory = regions.iter().find(|region| region["bar"] == 2);
        Ok(memory.and_then(|region| region["address"].as_i64()).unwrap_or(-1))
    }

    pub async fn cpus(&self) -> Result<Vec<CpuView>> {
        parse_registers(&self.human("info registers -a").await?).ok_or_else(|| {
            Error::tool("cannot read this QEMU's register listing", "Use QEMU 7.2 or later.")
        })
    }

    /// What the chipset's SMI command port holds.
    pub async fn smi_command(&self) -> Result<u8> {
        let text = self.human("i /b 0xb2").await?;
        let digits = text.trim().rsplit("0x").next().unwrap_or_default();
        u8::from_str_radix(digits, 16).explain_as(
            ErrorKind::Tool,
            "cannot read the SMI command port",
            CURE,
        )
    }

    /// Writes the chipset's SMI command port, from outside the guest.
    pub async fn raise_smi(&self, command: u8) -> Result<()> {
        self.human(&format!("o /b 0xb2 {command:#x}")).await.map(drop)
    }
}
