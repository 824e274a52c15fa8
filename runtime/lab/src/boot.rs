//! One boot of a lab node: from a wiped mailbox and held CPUs to the next reset.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rimm_error::{Error, Result};
use rimm_hcm::in_band::InBand;
use rimm_hcm::mailbox::{Mailbox, Pinned, Watch};
use rimm_hcm::snapshot::Range;
use rimm_hcm::{State, Status, Transport};
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::time::{sleep, timeout};

use crate::boot_state::{BootState, End};
use crate::config::{self, Config};
use crate::console;
use crate::enrolment::firmware_is_alone;
use crate::open_drills::OpenDrills;
use crate::qemu::{self, Processes};
use crate::qmp::{CURE, Qmp};
use crate::ram::Ram;
use crate::shell::Shell;

/// Time for the rest of a crash report to reach the console.
pub const CRASH_REPORT_WAIT: Duration = Duration::from_millis(300);
const GATE_WITHIN: Duration = Duration::from_secs(45);
const PAUSE_GRACE: Duration = Duration::from_secs(5);

pub type Agent = Mutex<InBand>;

pub struct Boot {
    pub id: [u8; 16],
    pub dir: PathBuf,
    pub machine: Config,
    pub qemu_pid: Option<u32>,
    pub qmp: Qmp,
    pub shell: Shell,
    pub ram: Ram,
    pub progress: watch::Sender<BootState>,
    pub drills: Mutex<OpenDrills>,
    pub mailbox: Mailbox,
    /// On an in-band node, this is used and the mailbox is not.
    pub agent: Option<Agent>,
    /// The count of our SMIs. Whoever holds it keeps any more from being raised.
    gate: Mutex<u64>,
}

impl Boot {
    /// Wipes the mailbox, then starts QEMU with its CPUs held. [`Boot::run`] releases them.
    pub fn start(dir: &Path, machine: &Config) -> std::io::Result<(Arc<Self>, Processes)> {
        let (likeness, size) =
            machine.board().map_err(|error| std::io::Error::other(error.cause))?;
        let mailbox = Mailbox::open(&dir.join(config::MAILBOX), size)?;
        mailbox.wipe()?;
        let log = File::options().append(true).create(true).open(dir.join(config::CONSOLE_LOG))?;
        let mut id = [0; 16];
        openssl::rand::rand_bytes(&mut id)?;
        let qemu = qemu::start(dir, machine, likeness, size)?;
        let progress = watch::Sender::new(BootState::default());
        let [events, console_events, ready] = [(); 3].map(|()| progress.clone());
        tokio::spawn(console::watch(qemu.console, log, move |event| {
            console_events.send_modify(|progress| progress.on_console_event(event));
        }));
        let boot = Self {
            id,
            dir: dir.into(),
            machine: machine.clone(),
            qemu_pid: qemu.processes.qemu.id(),
            qmp: Qmp::new(qemu.monitor, move |event| events.send_modify(|f| f.on_event(event))),
            shell: Shell::new(qemu.shell, move || ready.send_modify(|progress| progress.up = true)),
            ram: qemu.ram,
            progress,
            drills: Mutex::default(),
            mailbox,
            agent: qemu.agent.map(|line| InBand::over(line, !machine.kvm).into()),
            gate: Mutex::new(0),
        };
        Ok((Arc::new(boot), qemu.processes))
    }

    /// Lets the node run, and returns when this boot has ended.
    pub async fn run(&self, processes: &mut Processes) -> End {
        let off = tokio::select! {
            progress = self.until(|progress| progress.end.is_some()) => {
                if progress.end != Some(End::Reset) {
                    sleep(CRASH_REPORT_WAIT).await;
                }
                return progress.end.expect("waited for");
            }
            reason = self.guard() => reason,
            status = processes.qemu.wait() => {
                let log = std::fs::read_to_string(self.dir.join(config::QEMU_LOG)).unwrap_or_default();
                let mut complaints = log.lines().filter(|line| !line.contains("warning:"));
                let status = status.map_or_else(|error| error.to_string(), |end| end.to_string());
                format!("QEMU ended: {}", complaints.next().unwrap_or(&status))
            }
        };
        self.finish(End::Off(off))
    }

    /// Ends this boot, unless it has ended. Returns how it ended.
    pub fn finish(&self, end: End) -> End {
        self.progress.send_modify(|progress| progress.finish(end));
        self.progress.borrow().end.clone().expect("just set")
    }

    /// Pins the key, and then watches over it. Returns only if the boot fails.
    async fn guard(&self) -> String {
        let limit = self.machine.boot_timeout_s;
        let booting = async {
            self.qmp.order("qmp_capabilities").await?;
            let window = self.mailbox.wipe().map_err(|error| Error::io(error.to_string(), ""))?;
            self.show_reset().await;
            self.qmp.order("cont").await?;
            let is_relayed = self.progress.borrow().relay_looks.is_some();
            let pinned = match &self.agent {
                Some(agent) => self.meet(agent).await,
                None if is_relayed => self.stand_by().await,
                None => self.pin(window).await,
            };
            let bar = self.qmp.mailbox_address().await.ok().filter(|&address| address > 0);
            self.progress
                .send_modify(|progress| (progress.pinned, progress.bar) = (Some(pinned), bar));
            Ok::<_, Error>(self.until(|progress| progress.up).await)
        };
        match timeout(Duration::from_secs(limit), booting).await {
            Err(_) => format!("the guest's shell did not come up within {limit} s"),
            Ok(Err(error)) => {
                // If QEMU is on its way out, its own words say more.
                sleep(Duration::from_secs(2)).await;
                error.cause
            }
            Ok(Ok(_)) => loop {
                self.audit();
                sleep(Duration::from_millis(250)).await;
            },
        }
    }

    async fn pin(&self, mut window: Watch) -> Result<Pinned> {
        loop {
            let os_has_run = self.progress.borrow().up;
            if let Some(pinned) = window.look(&self.mailbox, firmware_is_alone(&self.qmp)).await? {
                return Ok(pinned);
            }
            if os_has_run {
                let cause =
                    "the firmware published no key: it has no Inspector, or that did not start";
                return Err(Error::unmeasured(cause, ""));
            }
            sleep(Duration::from_millis(10)).await;
        }
    }

    fn audit(&self) {
        if self.agent.is_some() {
            return;
        }
        let alert = match &*self.progress.borrow() {
            BootState { pinned: Some(Ok(pinned)), end: None, .. } => {
                self.mailbox.audit(&pinned.key)
            }
            _ => None,
        };
        if let Some(alert) = alert {
            self.progress.send_modify(|progress| progress.alert(alert));
        }
    }

    pub async fn until(&self, condition: impl FnMut(&BootState) -> bool) -> BootState {
        self.progress.subscribe().wait_for(condition).await.expect("we hold the sender").clone()
    }

    pub fn state(&self) -> State {
        let progress = self.progress.borrow();
        match (&progress.end, &progress.pinned) {
            (Some(End::Off(reason)), _) => State::failed(reason),
            (None, Some(Ok(_))) if progress.up && progress.relay_looks.is_some() => {
                State::failed("a BMC relay serves this boot, and the lab's own HCM does not")
            }
            (None, Some(Ok(pinned))) if progress.up => State::Ready { key: pinned.key.clone() },
            (None, Some(Err(error))) if progress.up => State::failed(&error.cause),
            _ => State::Booting,
        }
    }

    /// Whether the guest is up, and the boot window has closed.
    pub fn is_live(&self) -> bool {
        let progress = self.progress.borrow();
        progress.up && progress.pinned.is_some() && progress.end.is_none()
    }

    pub async fn status(&self) -> Result<Status> {
        match &self.agent {
            Some(agent) if self.is_live() => self.status_through(agent).await,
            _ => Ok(self.own_status()),
        }
    }

    /// What the lab sees from outside the guest.
    pub fn own_status(&self) -> Status {
        self.audit();
        let state = self.state();
        Status {
            boot_id: hex::encode(self.id),
            state,
            transport: if self.agent.is_some() { Transport::InBand } else { Transport::OutOfBand },
            emulated: !self.machine.kvm,
            alerts: self.progress.borrow().alerts.clone(),
        }
    }

    /// Fails unless the CPUs are running. A brief pause, such as a debugger's, is waited out.
    pub async fn running(&self) -> Result<()> {
        let progress =
            timeout(PAUSE_GRACE, self.until(|progress| !progress.paused || progress.end.is_some()));
        match progress.await.map(|progress| progress.end) {
            Ok(None) => Ok(()),
            Ok(Some(End::Off(reason))) => Err(Error::unreachable(reason, CURE)),
            Ok(Some(End::Reset)) => {
                Err(Error::unreachable("the node is rebooting", "Try again shortly."))
            }
            Err(_) => Err(Error::unreachable(
                "the node is paused",
                "Continue or detach the debugger on DIR/gdb.sock, or run `rimm lab reset DIR`.",
            )),
        }
    }

    /// The RAM that the Inspector may read, and its SMRAM.
    pub fn memory_map(&self) -> Result<Vec<Range>> {
        match &self.progress.borrow().pinned {
            Some(Ok(pinned)) => Ok(pinned.memory_map.clone()),
            Some(Err(error)) => Err(error.clone().with_cure(CURE)),
            None => Err(Error::unreachable("the node is booting", "Try again shortly.")),
        }
    }

    /// Keeps SMIs from being raised until the guard is dropped.
    pub async fn hold_smis(&self) -> Result<MutexGuard<'_, u64>> {
        timeout(GATE_WITHIN, self.gate.lock()).await.map_err(|_| {
            let cause = "SMIs are held back for a command that may bring a CPU online";
            Error::busy(cause, "Try again when that `rimm lab exec` has ended.")
        })
    }
}
