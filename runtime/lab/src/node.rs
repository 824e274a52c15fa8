//! A lab node across its boots. Each boot is a new QEMU process, so that no CPU can run between
//! a reset and the wiping of the mailbox.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_hcm::server::Ownership;
use tokio::sync::{Notify, watch};

use crate::boot::Boot;
use crate::boot_state::End;
use crate::config::{self, Config, Record};
use crate::qemu::{self, Processes};
use crate::shell::Output;

/// Resets in a row, with no shell between them, that count as a boot loop.
const MAX_FALSE_STARTS: u32 = 3;

pub struct Node {
    pub ownership: Ownership,
    /// The connection of each BMC relay holds a clone.
    pub wires: Arc<()>,
    dir: PathBuf,
    /// What the next boot is made of.
    machine: Mutex<Config>,
    current: watch::Sender<Arc<Boot>>,
    reset: Notify,
}

/// With `gold`, the flash and the disk lose whatever earlier boots wrote to them.
fn power_on(dir: &Path, machine: &Config, gold: bool) -> Result<(Arc<Boot>, Processes)> {
    if gold {
        std::fs::read(&machine.firmware)
            .and_then(|image| std::fs::write(dir.join(config::FLASH), image))
            .explain(format!("cannot flash {}", machine.firmware.display()), "Check the file.")?;
        if let Some(disk) = &machine.disk {
            qemu::layer_over(disk, dir)?;
        }
    }
    Boot::start(dir, machine).explain_as(
        ErrorKind::Tool,
        "cannot start the node",
        "Run `rimm doctor`.",
    )
}

impl Node {
    pub fn start(dir: &Path, machine: &Config) -> Result<(Arc<Self>, Processes)> {
        let (boot, qemu) = power_on(dir, machine, true)?;
        let node = Self {
            ownership: Ownership::default(),
            wires: Arc::default(),
            dir: dir.into(),
            machine: Mutex::new(machine.clone()),
            current: watch::Sender::new(boot),
            reset: Notify::new(),
        };
        Ok((Arc::new(node), qemu))
    }

    /// Runs boot after boot. `qemu` is always the latest processes, for the caller to end.
    pub async fn supervise(&self, qemu: &mut Processes) -> Error {
        let mut false_starts = 0;
        loop {
            let boot = self.boot();
            let (mut end, mut asked) = tokio::select! {
                end = boot.run(qemu) => (end, false),
                () = self.reset.notified() => (boot.finish(End::Reset), true),
            };
            qemu.kill().await;
            false_starts = if asked || boot.progress.borrow().up { 0 } else { false_starts + 1 };
            if end == End::Reset && false_starts > MAX_FALSE_STARTS {
                end = End::Off("the guest keeps resetting before its shell is up".into());
                boot.progress.send_modify(|progress| progress.end = Some(end.clone()));
            }
            if let (End::Off(reason), false) = (&end, asked) {
                tracing::warn!("{reason}");
                self.current.send_modify(|_| ());
                self.reset.notified().await;
                (asked, false_starts) = (true, 0);
            }
            tracing::info!("reset by {}", if asked { "request" } else { "the guest" });
            let machine = self.machine.lock().expect("never poisoned").clone();
            match power_on(&self.dir, &machine, asked) {
                Ok((boot, processes)) => {
                    *qemu = processes;
                    // A relay must never see this boot before it is held in reset.
                    if Arc::strong_count(&self.wires) > 1 {
                        boot.progress.send_modify(|progress| progress.relay_looks = Some(0));
                    }
                    self.current.send_replace(boot);
                }
                Err(error) => return error,
            }
        }
    }

    pub fn boot(&self) -> Arc<Boot> {
        self.current.borrow().clone()
    }

    /// The current boot, once its shell is up and its window has closed.
    pub async fn booted(&self) -> Result<Arc<Boot>> {
        let mut boots = self.current.subscribe();
        loop {
            let boot = boots.borrow_and_update().clone();
            match boot.until(|f| f.end.is_some() || (f.up && f.pinned.is_some())).await.end {
                None => return Ok(boot),
                Some(End::Reset) => boots.changed().await.expect("we hold the sender"),
                Some(End::Off(reason)) => {
                    let log = self.dir.join(config::CONSOLE_LOG);
                    return Err(Error::unreachable(
                        reason,
                        format!("Its console is in {}.", log.display()),
                    ));
                }
            }
        }
    }

    /// From its next boot on, the node is this machine.
    pub fn replace_machine(&self, machine: Config) -> Result<()> {
        Record::write(&self.dir, &machine)?;
        *self.machine.lock().expect("never poisoned") = machine;
        Ok(())
    }

    pub fn press_reset(&self) {
        self.reset.notify_one();
    }

    pub async fn reset(&self) -> Result<()> {
        let old = self.boot().id;
        self.press_reset();
        let _ = self.current.subscribe().wait_for(|boot| boot.id != old).await.map(drop);
        self.booted().await.map(drop)
    }

    /// Runs a shell line. If the guest reboots meanwhile, this returns when it is up again.
    pub async fn exec(&self, command: &str, limit: Duration, hold_smis: bool) -> Result<Output> {
        let boot = self.booted().await?;
        let panicked = |reason: &str| {
            let cure = "See DIR/console.log, then run `rimm lab reset DIR`.";
            Error::unreachable(format!("the guest panicked: {reason}"), cure)
        };
        if let Some(reason) = &boot.progress.borrow().panic {
            return Err(panicked(reason));
        }
        let kexec = match runs_kexec(command) {
            true => Some(Kexec::begin(&boot).await?),
            false => None,
        };
        let held = match hold_smis || may_bring_a_cpu_online(command) {
            true => Some(boot.hold_smis().await?),
            false => None,
        };
        let stuck = async {
            loop {
                boot.until(|progress| progress.paused).await;
                // A snapshot pauses the node too, but holds the gate while it does.
                let _gate = if held.is_none() { boot.hold_smis().await.ok() } else { None };
                if let Err(error) = boot.running().await {
                    return error;
                }
            }
        };
        let progress = tokio::select! {
            biased;
            progress = boot.until(|progress| progress.end.is_some() || progress.panic.is_some()) => progress,
            output = boot.shell.run(command) => return output,
            _ = boot.until(|progress| progress.up), if kexec.is_some() => {
                return Ok(Output { rebooted: true, ..Output::default() });
            }
            error = stuck => return Err(error),
            () = tokio::time::sleep(limit) => return Err(Error::limit(
                format!("the command did not end within {} s, and was killed", limit.as_secs()),
                "Give a longer --timeout, or end the line with & to leave it running.",
            )),
        };
        match progress.panic {
            Some(reason) => Err(panicked(&reason)),
            None => self.booted().await.map(|_| Output { rebooted: true, ..Output::default() }),
        }
    }
}

/// While a command may be starting another kernel, the node counts as booting. That ends with the
/// command, or when the new kernel's shell answers.
struct Kexec<'a>(&'a Boot);

impl<'a> Kexec<'a> {
    async fn begin(boot: &'a Boot) -> Result<Self> {
        // An SMI that is under way ends first, and later ones are refused.
        let _gate = boot.hold_smis().await?;
        boot.progress.send_modify(|progress| progress.up = false);
        Ok(Self(boot))
    }
}

impl Drop for Kexec<'_> {
    fn drop(&mut self) {
        self.0.progress.send_modify(|progress| progress.up = true);
    }
}

fn runs_kexec(command: &str) -> bool {
    command.split([' ', '\t', '\n', ';', '&', '|', '/']).any(|word| word == "kexec")
}

/// An SMI that meets a CPU between INIT and start-up can crash the emulator or the guest.
fn may_bring_a_cpu_online(command: &str) -> bool {
    let names_a_switch = ["online", "smt/control", "hotplug/"].iter().any(|w| command.contains(w));
    command.contains("chcpu")
        || (names_a_switch && (command.contains('>') || command.contains("tee")))
}
