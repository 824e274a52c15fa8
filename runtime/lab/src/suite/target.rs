//! What tests run on: a snapshot under the hosted Inspector, or a lab node.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rimm_error::{Error, Result};
use rimm_hcm::snapshot::Header;
use rimm_hcm::{Fault, Hcm, Hosted};

use crate::control::Lab;
use crate::drill::{self, Applied, Change, HostedMachine};

/// What came of asking for a test's modules.
pub(super) enum Modules {
    /// `changed` says whether the machine changed for that.
    Loaded { changed: bool },
    /// The test cannot run, for this reason.
    Missing(String),
}

pub enum TestTarget {
    Snapshot(Snapshot),
    Live(Live),
}

pub struct Snapshot {
    hosted: Option<Hosted>,
    machine: HostedMachine,
    modules: Vec<String>,
    applied: Vec<Applied>,
}

pub struct Live {
    dir: PathBuf,
    lab: Lab,
    /// Nobody else uses the node, so it may be reset if a test kills it.
    disposable: bool,
    boot_id: String,
    /// The modules that were loaded for tests in this boot, in order.
    loaded: Vec<String>,
    given: Option<BTreeSet<String>>,
    drills: Vec<u64>,
}

impl Live {
    async fn modules(&mut self) -> Result<Vec<String>> {
        let listing = self.lab.ask("cut -d' ' -f1 /proc/modules").await?;
        Ok(listing.lines().rev().map(String::from).collect())
    }

    async fn load_modules(&mut self, wanted: &BTreeSet<String>) -> Result<Modules> {
        if self.disposable && self.lab.ask("true").await.is_err() {
            self.lab.reset(None).await?;
        }
        let boot_id = self.lab.status().await?.boot_id;
        if std::mem::replace(&mut self.boot_id, boot_id) != self.boot_id {
            (self.loaded, self.given) = (Vec::new(), None);
        }
        if self.given.as_ref() == Some(wanted) {
            return Ok(Modules::Loaded { changed: false });
        }
        self.load(wanted).await
    }

    async fn load(&mut self, wanted: &BTreeSet<String>) -> Result<Modules> {
        self.given = None;
        while let Some(name) = self.loaded.pop() {
            // One that cannot be unloaded stays, and is part of the next baseline.
            self.lab.exec(&format!("rmmod {name}"), 120, false).await?;
        }
        let before = self.modules().await?;
        for name in wanted {
            // A Bundle is data: nothing but a name reaches the shell.
            if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                return Ok(Modules::Missing(format!("{name:?} cannot be a module's name")));
            }
            self.lab.exec(&format!("modprobe {name}"), 120, false).await?;
        }
        let after = self.modules().await?;
        self.loaded = after.iter().filter(|name| !before.contains(name)).cloned().collect();
        if let Some(name) = wanted.iter().find(|name| !after.contains(name)) {
            return Ok(Modules::Missing(format!(
                "the guest cannot load module {name}: it is missing or built in"
            )));
        }
        self.given = Some(wanted.clone());
        Ok(Modules::Loaded { changed: true })
    }
}

impl TestTarget {
    pub async fn snapshot(program: &Path, snapshot: &Path, root_key: &[u8]) -> Result<Self> {
        let header = Header::read(snapshot)?;
        let hosted = Hosted::start(program, snapshot, root_key).await?;
        Ok(Self::Snapshot(Snapshot {
            machine: HostedMachine { handle: hosted.handle(), cpus: header.cpus.len() as u32 },
            hosted: Some(hosted),
            modules: serde_json::from_value(header.metadata["modules"].clone()).unwrap_or_default(),
            applied: Vec::new(),
        }))
    }

    pub async fn live(dir: &Path, disposable: bool) -> Result<Self> {
        let mut lab = Lab::open(dir).await?;
        lab.ask("true").await?;
        let (boot_id, loaded, given, drills) = Default::default();
        Ok(Self::Live(Live { dir: dir.into(), lab, disposable, boot_id, loaded, given, drills }))
    }

    pub(super) fn is_live(&self) -> bool {
        matches!(self, Self::Live(_))
    }

    /// The transport for a new session, given that of the last one.
    pub(super) async fn hcm(&mut self, last: Option<Box<dyn Hcm>>) -> Result<Box<dyn Hcm>> {
        match (last, self) {
            (Some(hcm), _) => Ok(hcm),
            (None, Self::Live(live)) => rimm_hcm::connect(&live.dir).await,
            (None, Self::Snapshot(snapshot)) => match snapshot.hosted.take() {
                Some(hosted) => Ok(Box::new(hosted)),
                None => Err(Error::tool("the hosted Inspector has stopped", "")),
            },
        }
    }

    /// Has these modules loaded, if it can.
    pub(super) async fn load_modules(&mut self, modules: &BTreeSet<String>) -> Result<Modules> {
        match self {
            Self::Live(live) => live.load_modules(modules).await,
            Self::Snapshot(snapshot) => {
                Ok(match modules.iter().find(|m| !snapshot.modules.contains(m)) {
                    Some(name) => {
                        Modules::Missing(format!("module {name} is not loaded in the snapshot"))
                    }
                    None => Modules::Loaded { changed: false },
                })
            }
        }
    }

    pub(super) async fn apply(&mut self, changes: &[Change]) -> Result<Vec<Applied>> {
        match self {
            Self::Live(live) => {
                let drill = live.lab.drill(changes, true).await?;
                live.drills.extend(drill.id);
                Ok(drill.changes)
            }
            Self::Snapshot(snapshot) => {
                let applied = drill::apply(&mut snapshot.machine, changes).await?;
                snapshot.applied.extend(applied.iter().cloned());
                Ok(applied)
            }
        }
    }

    /// The parts of `within` that are mapped. Only a snapshot stands still for long enough to say.
    pub(super) async fn mapped(
        &mut self,
        root: u64,
        within: &Range<u64>,
    ) -> Result<Vec<Range<u64>>> {
        match self {
            Self::Live(_) => Ok(Vec::new()),
            Self::Snapshot(snapshot) => {
                super::pages::mapped(&mut snapshot.machine, root, within).await
            }
        }
    }

    /// Makes one of the hosted Inspector's primitives fail to do its work. Firmware has no such switch.
    pub(super) async fn fault(&mut self, fault: Fault, primitive: &str) -> Result<()> {
        match self {
            Self::Live(_) => Ok(()),
            Self::Snapshot(snapshot) => snapshot.machine.handle.fault(fault, primitive).await,
        }
    }

    pub(super) async fn undo(&mut self) -> Result<()> {
        match self {
            Self::Live(live) => {
                for id in std::mem::take(&mut live.drills).into_iter().rev() {
                    live.lab.undo(Some(id)).await?;
                }
                Ok(())
            }
            Self::Snapshot(snapshot) => {
                let changes = drill::undoing(&std::mem::take(&mut snapshot.applied));
                drill::apply(&mut snapshot.machine, &changes).await.map(drop)
            }
        }
    }

    /// A panicked guest still answers SMIs, so only its shell can show that it lives.
    pub(super) async fn check_alive(&mut self) -> Result<()> {
        match self {
            Self::Live(live) => live.lab.ask("true").await.map(drop),
            Self::Snapshot(_) => Ok(()),
        }
    }
}
