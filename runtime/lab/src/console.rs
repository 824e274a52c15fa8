//! The guest's serial console: kept in a log, and watched for the end of a boot or a kernel.

use std::fs::File;
use std::io::{Seek, Write};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::UnixStream;

const MAX_LOG: u64 = 8 << 20;
const MAX_LINE: u64 = 4096;

#[derive(Debug, PartialEq, Eq)]
pub enum ConsoleEvent {
    Panic(String),
    /// The boot will get no further, for this reason.
    DeadEnd(&'static str),
}

fn event(line: &str) -> Option<ConsoleEvent> {
    if let Some((_, reason)) = line.split_once("Kernel panic - not syncing: ") {
        let reason = reason.trim_end().trim_end_matches(" ]---");
        return Some(ConsoleEvent::Panic(
            reason.chars().filter(|c| !c.is_control()).take(200).collect(),
        ));
    }
    if line.starts_with("(XEN) Panic on CPU") {
        return Some(ConsoleEvent::Panic("Xen stopped".into()));
    }
    let dead_ends = [
        ("UEFI Interactive Shell", "the firmware could not start the kernel"),
        ("No bootable option or device", "the firmware could not start the kernel"),
        (
            "rimm: the disk has no root",
            "no ext4, XFS or Btrfs file system with /sbin/init was found on the disk",
        ),
        ("!!!! X64 Exception", "the firmware crashed"),
        ("!!!! IA32 Exception", "the firmware crashed"),
    ];
    dead_ends
        .iter()
        .find(|(text, _)| line.contains(text))
        .map(|(_, reason)| ConsoleEvent::DeadEnd(reason))
}

pub async fn watch(stream: UnixStream, mut log: File, on_console_event: impl Fn(ConsoleEvent)) {
    let mut reader = BufReader::new(stream);
    let mut line = Vec::new();
    while (&mut reader).take(MAX_LINE).read_until(b'\n', &mut line).await.is_ok_and(|n| n > 0) {
        // A full disk must not stop the watch.
        if log.stream_position().is_ok_and(|size| size > MAX_LOG) {
            let _ = log.set_len(0);
        }
        let _ = log.write_all(&line);
        if let Some(event) = event(&String::from_utf8_lossy(&line)) {
            on_console_event(event);
        }
        line.clear();
    }
}
