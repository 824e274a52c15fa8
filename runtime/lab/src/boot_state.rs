//! What the HCM has learnt of one boot, from QEMU, the console and the mailbox.

use rimm_error::Result;
use rimm_hcm::mailbox::Pinned;
use serde_json::Value;

use crate::console::ConsoleEvent;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    Reset,
    /// The machine is off until someone resets it.
    Off(String),
}

#[derive(Clone, Default)]
pub struct BootState {
    /// The outcome of the boot window, once it has closed.
    pub pinned: Option<Result<Pinned>>,
    /// Where the mailbox was on the PCI bus when the Inspector fixed its address.
    pub bar: Option<i64>,
    /// The shell has answered, so every CPU has finished coming online.
    pub up: bool,
    /// If a BMC relay serves this boot: how often it has looked at the lines.
    pub relay_looks: Option<u32>,
    pub paused: bool,
    pub panic: Option<String>,
    pub end: Option<End>,
    pub alerts: Vec<String>,
}

impl BootState {
    pub fn alert(&mut self, text: &str) {
        if !self.alerts.iter().any(|known| known == text) {
            tracing::warn!("{text}");
            self.alerts.push(text.into());
        }
    }

    pub fn finish(&mut self, end: End) {
        self.end.get_or_insert(end);
    }

    pub fn on_event(&mut self, event: &Value) {
        match (event["event"].as_str(), event["data"]["reason"].as_str()) {
            (Some("STOP"), _) => self.paused = true,
            (Some("RESUME"), _) => self.paused = false,
            (Some("SHUTDOWN"), Some("guest-reset" | "host-qmp-system-reset"))
            | (Some("RESET"), _) => {
                self.finish(End::Reset);
            }
            (Some("SHUTDOWN"), Some(why)) => {
                self.finish(End::Off(format!("the node is off ({why})")))
            }
            _ => {}
        }
    }

    pub fn on_console_event(&mut self, event: ConsoleEvent) {
        match event {
            ConsoleEvent::Panic(reason) if !self.up => {
                self.finish(End::Off(format!("the guest panicked while booting: {reason}")));
            }
            ConsoleEvent::Panic(reason) if self.panic.is_none() => {
                self.alert(&format!("the guest panicked: {reason}"));
                self.panic = Some(reason);
            }
            ConsoleEvent::DeadEnd(reason) if !self.up => self.finish(End::Off(reason.into())),
            ConsoleEvent::DeadEnd(reason) => self.alert(reason),
            _ => {}
        }
    }
}
