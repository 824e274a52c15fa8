//! A config with everything that it names loaded and checked. The daemon runs only on one of these.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rimm_bem::Keys;
use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_hcm::capture::GuestAddress;
use rimm_site::{Moment, Site};

use super::bundles::BundleLoader;
use super::group::{LoadedGroup, all_name_something};
use super::{Config, Node, SEE, folder};
use crate::outputs::Sink;

pub struct LoadedConfig {
    pub config: Config,
    pub site: Option<Site>,
    /// When the next of the entries that the groups' rules rest on will expire.
    pub next_expiry: Option<Moment>,
    pub keys: Keys,
    pub sinks: Vec<Arc<Sink>>,
    pub groups: BTreeMap<String, Arc<LoadedGroup>>,
    pub nodes: BTreeMap<String, NodeSpec>,
    /// What is allowed, and probably not meant.
    pub warnings: Vec<String>,
}

#[derive(Clone)]
pub struct NodeSpec {
    pub address: Address,
    pub group: Arc<LoadedGroup>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    Remote { address: String, credentials: PathBuf, attestation_key: Option<PathBuf> },
    Lab(PathBuf),
    Hosted { program: PathBuf, snapshot: PathBuf },
    Guest { program: PathBuf, guest: GuestAddress },
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Remote { address, .. } => write!(f, "hcm {address}"),
            Self::Lab(folder) => write!(f, "lab {}", folder.display()),
            Self::Hosted { snapshot, .. } => write!(f, "snapshot {}", snapshot.display()),
            Self::Guest { guest: GuestAddress::Qmp(socket), .. } => {
                write!(f, "qmp {}", socket.display())
            }
            Self::Guest { guest: GuestAddress::Libvirt(name), .. } => write!(f, "libvirt {name}"),
        }
    }
}

impl Config {
    fn keys_folder(&self) -> PathBuf {
        self.keys.as_ref().map_or_else(Keys::default_folder, |path| self.at(path))
    }

    fn credentials_folder(&self) -> PathBuf {
        self.credentials
            .as_ref()
            .map_or_else(|| self.keys_folder().join("tls"), |path| self.at(path))
    }

    pub fn address(&self, node: &Node) -> Address {
        let at = |path: &Option<PathBuf>| self.at(path.as_deref().unwrap_or(Path::new("")));
        let guest = |guest| Address::Guest { program: at(&self.hosted_inspector), guest };
        match node {
            Node { hcm: Some(address), .. } => Address::Remote {
                address: address.clone(),
                credentials: self.credentials_folder(),
                attestation_key: node.attestation_key.as_ref().map(|path| self.at(path)),
            },
            Node { lab: Some(_), .. } => Address::Lab(at(&node.lab)),
            Node { qmp: Some(_), .. } => guest(GuestAddress::Qmp(at(&node.qmp))),
            Node { libvirt: Some(name), .. } => guest(GuestAddress::Libvirt(name.clone())),
            _ => Address::Hosted {
                program: at(&self.hosted_inspector),
                snapshot: at(&node.snapshot),
            },
        }
    }
}

impl LoadedConfig {
    /// May run the compiler, and so take a while.
    pub async fn load(path: &Path) -> Result<Self> {
        let config = Config::load(path)?;
        tokio::task::spawn_blocking(|| Self::of(config)).await.explain_as(
            ErrorKind::Internal,
            "loading the config",
            "",
        )?
    }

    fn of(config: Config) -> Result<Self> {
        let began = Moment::now();
        let site = Site::find(
            config.site.as_ref().map(|_| config.site_file()).as_deref(),
            &config.at(""),
        )?;
        let keys = Keys::load(&config.keys_folder())?;
        let sinks = Sink::all(&config)?.into_iter().map(Arc::new).collect();
        if config.api.token_file.is_some() {
            crate::state::token(&config)?;
        }
        let (mut loader, mut groups) = (BundleLoader::new(&config)?, BTreeMap::new());
        for name in config.groups.keys() {
            let group = LoadedGroup::load(name, &mut loader, site.as_ref())
                .map_err(|error| error.context(format!("group {name}")))?;
            groups.insert(name.clone(), Arc::new(group));
        }
        if groups.values().all(|group| !group.bundles.is_empty()) {
            all_name_something(&config.overrides, groups.values().flat_map(|one| one.outlines()))?;
        }

        if config.nodes.values().any(|node| node.hcm.is_some()) {
            rimm_hcm::tls::check_credentials(&config.credentials_folder())?;
        }
        for path in config.nodes.values().filter_map(|node| node.attestation_key.as_ref()) {
            rimm_bem::attestation::pinned_key(&config.at(path))?;
        }
        let snapshots = config.nodes.values().filter_map(|node| node.snapshot.as_ref());
        let mut files = snapshots.chain(&config.hosted_inspector).map(|path| config.at(path));
        if let Some(missing) = files.find(|path| !path.is_file()) {
            return Err(Error::not_found(format!("there is no file {}", missing.display()), SEE));
        }
        Ok(Self::of_groups(config, site, keys, sinks, groups, began))
    }

    /// The groups' rules were all worked out at `ruled` or later.
    fn of_groups(
        config: Config,
        site: Option<Site>,
        keys: Keys,
        sinks: Vec<Arc<Sink>>,
        groups: BTreeMap<String, Arc<LoadedGroup>>,
        ruled: Moment,
    ) -> Self {
        let mut warnings: Vec<_> = groups.values().flat_map(|group| group.warnings()).collect();
        let mut nodes = BTreeMap::new();
        for (name, node) in &config.nodes {
            let address = config.address(node);
            nodes.insert(name.clone(), NodeSpec { address, group: groups[&node.group].clone() });
        }
        if nodes.is_empty() {
            warnings.push("there are no nodes, so nothing is measured".into());
        }
        let mut seen = HashSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        let waivers = groups.values().flat_map(|group| group.outlines()).map(|one| &one.waivers);
        let next_expiry = waivers.filter_map(|one| one.next_expiry(ruled)).min();
        Self { config, site, next_expiry, keys, sinks, groups, nodes, warnings }
    }

    /// The same config, less the site file's entries that have expired. Nothing is read or compiled.
    pub(crate) fn with_rules_renewed(&self) -> Result<Self> {
        self.with_groups(|group| group.with_rules_renewed(&self.config, self.site.as_ref()))
    }

    fn with_groups(&self, renew: impl Fn(&LoadedGroup) -> Result<LoadedGroup>) -> Result<Self> {
        let Self { config, site, keys, sinks, .. } = self;
        let began = Moment::now();
        let groups =
            self.groups.iter().map(|(name, old)| Ok((name.clone(), Arc::new(renew(old)?))));
        let groups = groups.collect::<Result<_>>()?;
        Ok(Self::of_groups(
            config.clone(),
            site.clone(),
            keys.clone(),
            sinks.clone(),
            groups,
            began,
        ))
    }

    /// Whether a Bundle that the daemon compiles has a parameter that has expired since.
    pub(crate) fn needs_compiling(&self) -> bool {
        let own =
            self.groups.values().filter(|one| !self.config.groups[&one.name].packs.is_empty());
        own.flat_map(|group| group.outlines()).any(|one| {
            one.bundle.plan.packs.iter().any(|pack| one.waivers.outdated(&pack.name).is_some())
        })
    }

    /// The groups whose folders have changed since they were read, each with a stamp of its folder
    /// as it is now. This blocks.
    pub(crate) fn changed_folders(&self) -> BTreeMap<String, Result<u64>> {
        let changed = self.groups.iter().filter_map(|(name, group)| {
            let now = folder::stamp(&self.config.at(self.config.groups[name].folder()?));
            (now != Ok(group.folder.as_ref()?.stamp)).then(|| (name.clone(), now))
        });
        changed.collect()
    }

    /// The same config, with what one group's folder holds now. This blocks, and may compile.
    pub(crate) fn with_folder_read(&self, group: &str) -> Result<Self> {
        let (config, site) = (&self.config, self.site.as_ref());
        self.with_groups(|old| match old.name == group {
            true => old.with_folder_read(&mut BundleLoader::new(config)?, site),
            false => old.with_rules_renewed(config, site),
        })
    }
}
