//! The daemon's config file, as written. [`LoadedConfig`] is the same after its Bundles are loaded.

mod budget;
mod bundles;
mod compiler;
mod configured_bundle;
pub mod edit;
mod folder;
mod group;
mod loaded;
mod stored_bundle;
mod summary;
mod validate;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use budget::Budget;
pub use configured_bundle::{ConfiguredBundle, Override, Rule};
use rimm_bundle::Severity;
use rimm_error::{Error, Explain, Result};
pub(crate) use summary::ConfigSummary;

pub use group::{GroupBundle, LoadedGroup};
pub use loaded::{Address, LoadedConfig, NodeSpec};
pub use rimm_site::TimeSpan;
use serde::{Deserialize, Serialize};
pub(crate) use validate::is_host_and_port;

use crate::alert::Kind;

pub(crate) const SEE: &str = "See the reference page on the daemon's config.";

/// Relative paths start from the file's own folder: see [`Config::at`].
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(skip)]
    pub path: PathBuf,
    pub format: Option<u32>,
    pub name: Option<String>,
    pub state: Option<PathBuf>,
    pub oracle: Option<String>,
    pub retention: Option<TimeSpan>,
    pub keys: Option<PathBuf>,
    pub bundle_keys: Vec<PathBuf>,
    pub site: Option<PathBuf>,
    pub compiler: Option<PathBuf>,
    pub hosted_inspector: Option<PathBuf>,
    pub credentials: Option<PathBuf>,
    pub api: Api,
    pub alerts: Alerts,
    pub outputs: Outputs,
    pub fleet: Fleet,
    pub budget: Budget,
    pub overrides: BTreeMap<String, Override>,
    pub commands: Vec<Command>,
    pub groups: BTreeMap<String, Group>,
    pub nodes: BTreeMap<String, Node>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Api {
    pub listen: SocketAddr,
    pub token_file: Option<PathBuf>,
    pub token_for_reads: bool,
}

impl Default for Api {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 9470).into(), token_file: None, token_for_reads: false }
    }
}

#[derive(Debug, Clone, Copy, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    pub repeat: TimeSpan,
    pub resolve_after: TimeSpan,
    pub silence_after: TimeSpan,
    pub error_after: TimeSpan,
    /// A Check is stale when its last verdict is older than this many of its periods.
    pub stale_after_periods: u32,
    pub transients: Transients,
    /// How often a Check that is changed, failing or escalated is measured.
    pub recheck: TimeSpan,
    pub heartbeat: TimeSpan,
}

impl Default for Alerts {
    fn default() -> Self {
        Self {
            repeat: TimeSpan::seconds(3600),
            resolve_after: TimeSpan::seconds(60),
            silence_after: TimeSpan::seconds(30),
            error_after: TimeSpan::seconds(300),
            stale_after_periods: 5,
            transients: Transients::default(),
            recheck: TimeSpan::seconds(10),
            heartbeat: TimeSpan::seconds(60),
        }
    }
}

impl Alerts {
    /// No Check is stale sooner than this, however short its period.
    pub fn shortest_stale_age(&self) -> Duration {
        self.silence_after.0.min(self.error_after.0)
    }
}

/// In how many of a Check's last `within` measurements transients are an alert.
#[derive(Debug, Clone, Copy, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Transients {
    pub within: usize,
    /// For a Check of fixed places, such as registers: wherever they were.
    pub fixed: usize,
    /// For a Check that walks what the kernel changes: in one place.
    pub walks: usize,
}

impl Default for Transients {
    fn default() -> Self {
        Self { within: 40, fixed: 5, walks: 28 }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Outputs {
    pub format: Option<MessageFormat>,
    pub jsonl: Option<PathBuf>,
    pub syslog: Option<String>,
    pub webhook: Option<String>,
    pub webhook_token_file: Option<PathBuf>,
    pub webhook_ca: Option<PathBuf>,
    pub webhook_secret_in_clear: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MessageFormat {
    Rimm,
    Ocsf,
}

impl Outputs {
    pub const NAMES: [&str; 3] = ["jsonl", "syslog", "webhook"];

    /// Those in use, as the outbox names them.
    pub fn names(&self) -> Vec<&'static str> {
        let given = [self.jsonl.is_some(), self.syslog.is_some(), self.webhook.is_some()];
        let all = Self::NAMES.into_iter().zip(given);
        all.filter_map(|(name, given)| given.then_some(name)).collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fleet {
    pub lease: TimeSpan,
    pub hysteresis: f64,
}

impl Default for Fleet {
    fn default() -> Self {
        Self { lease: TimeSpan::seconds(15), hysteresis: 0.25 }
    }
}

/// A program that is run when an alert opens or grows.
#[derive(Debug, Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Command {
    pub run: Vec<String>,
    pub on: Vec<Kind>,
    pub severity: Option<Severity>,
    pub timeout: Option<TimeSpan>,
}

/// When a node is reset to its gold image.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Refresh {
    pub on: Vec<Kind>,
    pub severity: Option<Severity>,
    pub every: Option<TimeSpan>,
    pub cooldown: Option<TimeSpan>,
    /// How long a refresh may wait for the evidence to be taken.
    pub evidence_within: Option<TimeSpan>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Group {
    pub bundles: Vec<PathBuf>,
    pub bundle_folder: Option<PathBuf>,
    pub packs: Vec<String>,
    pub kernels: Vec<Kernel>,
    pub kernel_folder: Option<PathBuf>,
    pub plugins: Vec<String>,
    pub parameters: toml::Table,
    pub budget: Budget,
    pub overrides: BTreeMap<String, Override>,
    pub refresh: Refresh,
}

impl Group {
    /// The folder of kernels or of Bundles that the daemon watches for this group.
    fn folder(&self) -> Option<&PathBuf> {
        self.kernel_folder.as_ref().or(self.bundle_folder.as_ref())
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kernel {
    pub image: PathBuf,
    pub symbols: Option<PathBuf>,
    pub modules: Option<PathBuf>,
    pub types: Option<PathBuf>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Node {
    pub group: String,
    pub hcm: Option<String>,
    pub attestation_key: Option<PathBuf>,
    pub lab: Option<PathBuf>,
    pub snapshot: Option<PathBuf>,
    pub qmp: Option<PathBuf>,
    pub libvirt: Option<String>,
}

impl Config {
    /// Reads and validates the file, and opens nothing that it names.
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(path, &read(path)?)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let mut config: Self = toml::from_str(text).map_err(|error| {
            // Not the library's own rendering, which quotes the line and so may show a password.
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
            let line = before.matches('\n').count() + 1;
            let column = before.rsplit('\n').next().unwrap_or("").chars().count() + 1;
            Error::invalid(format!("{}:{line}:{column}: {}", path.display(), error.message()), SEE)
        })?;
        config.path = std::path::absolute(path).explain("the config's path", SEE)?;
        config.validate().map_err(|error| error.context(path.display()).with_cure(SEE))?;
        Ok(config)
    }

    /// A path as the file means it.
    pub fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("/")).join(path)
    }

    pub fn state_folder(&self) -> PathBuf {
        self.state.as_ref().map_or_else(|| self.path.with_extension("state"), |path| self.at(path))
    }

    /// Where its site file is, or would be.
    pub fn site_file(&self) -> PathBuf {
        self.at(self.site.as_deref().unwrap_or(Path::new(rimm_site::FILE_NAME)))
    }

    pub fn oracle_location(&self) -> String {
        match &self.oracle {
            Some(url) if url.contains("://") => url.clone(),
            Some(path) => self.at(path).to_string_lossy().into(),
            None => self.state_folder().join("oracle.sqlite").to_string_lossy().into(),
        }
    }

    /// The daemon's name in heartbeats, leases and the audit log.
    pub fn daemon_name(&self) -> String {
        self.name.clone().unwrap_or_else(crate::system::host_name)
    }

    pub fn node(&self, name: &str) -> Result<&Node> {
        self.nodes.get(name).ok_or_else(|| {
            let cause = format!("{} has no node {name:?}", self.path.display());
            Error::not_found(cause, "`rimm node list` shows its nodes.")
        })
    }
}

fn read(path: &Path) -> Result<String> {
    rimm_files::read_text(path)
        .explain(format!("cannot read {}", path.display()), "Give the daemon's config, in UTF-8.")
}
