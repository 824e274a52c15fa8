//! A config with everything that it names loaded and checked. The daemon runs only on one of these.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rimm_bem::Keys;
use rimm_error::{Error, ErrorKind, Explain, Result};

use super::bundles::BundleLoader;
use super::{Budget, Config, ConfiguredBundle, Group, Node, Override, Refresh, Rule, SEE};
use crate::outputs::Sink;
use crate::workload;

pub struct LoadedConfig {
    pub config: Config,
    pub keys: Keys,
    pub sinks: Vec<Arc<Sink>>,
    pub groups: BTreeMap<String, Arc<LoadedGroup>>,
    pub nodes: BTreeMap<String, NodeSpec>,
    /// What is allowed, and probably not meant.
    pub warnings: Vec<String>,
}

/// What the nodes of a group have in common.
pub struct LoadedGroup {
    pub name: String,
    /// One for each kernel that the group may run.
    pub bundles: Vec<Arc<ConfiguredBundle>>,
    pub budget: Budget,
    pub refresh: Refresh,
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
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Remote { address, .. } => write!(f, "hcm {address}"),
            Self::Lab(folder) => write!(f, "lab {}", folder.display()),
            Self::Hosted { snapshot, .. } => write!(f, "snapshot {}", snapshot.display()),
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
        match (&node.hcm, &node.lab) {
            (Some(address), _) => Address::Remote {
                address: address.clone(),
                credentials: self.credentials_folder(),
                attestation_key: node.attestation_key.as_ref().map(|path| self.at(path)),
            },
            (None, Some(_)) => Address::Lab(at(&node.lab)),
            (None, None) => Address::Hosted {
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
        let keys = Keys::load(&config.keys_folder())?;
        let sinks = Sink::all(&config)?.into_iter().map(Arc::new).collect();
        if config.api.token_file.is_some() {
            crate::state::token(&config)?;
        }
        let (mut loader, mut groups, mut warnings) =
            (BundleLoader::new(&config)?, BTreeMap::new(), Vec::new());
        for (name, group) in &config.groups {
            let loaded_group = load_group(&config, name, group, &mut loader)
                .map_err(|error| error.context(format!("group {name}")))?;
            let found =
                loaded_group.bundles.iter().flat_map(|one| warnings_for(one, &loaded_group.budget));
            warnings.extend(found.map(|warning| format!("group {name}: {warning}")));
            groups.insert(name.clone(), Arc::new(loaded_group));
        }
        all_name_something(&config.overrides, groups.values().flat_map(|one| &one.bundles))?;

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
        let mut nodes = BTreeMap::new();
        for (name, node) in &config.nodes {
            let address = config.address(node);
            nodes.insert(name.clone(), NodeSpec { address, group: groups[&node.group].clone() });
        }
        if nodes.is_empty() {
            warnings.push("there are no nodes, so nothing is measured".into());
        }
        Ok(Self { config, keys, sinks, groups, nodes, warnings })
    }
}

fn load_group(
    config: &Config,
    name: &str,
    group: &Group,
    loader: &mut BundleLoader,
) -> Result<LoadedGroup> {
    let (mut bundles, mut kernels) = (Vec::new(), HashSet::new());
    for bundle in loader.of(group)? {
        let kernel = bundle.plan.target.name.clone();
        if !kernels.insert(bundle.plan.target.id.clone()) {
            let cause = format!("two Bundles are for {kernel}, and a node runs only one");
            return Err(Error::invalid(cause, "Give all the packs to one `rimm compile`."));
        }
        let configured = ConfiguredBundle::new(bundle, &[&config.overrides, &group.overrides]);
        if configured.periods().iter().all(Option::is_none) {
            return Err(Error::invalid(
                format!("nothing is scheduled in the Bundle for {kernel}"),
                "Enable a Check that has a schedule, or give one `every` under [overrides].",
            ));
        }
        bundles.push(Arc::new(configured));
    }
    all_name_something(&group.overrides, bundles.iter())?;
    let (budget, refresh) = (group.budget.or(config.budget), group.refresh.clone());
    Ok(LoadedGroup { name: name.into(), bundles, budget, refresh })
}

/// A misspelt override would otherwise do nothing, and say nothing.
fn all_name_something<'a>(
    overrides: &BTreeMap<String, Override>,
    bundles: impl Iterator<Item = &'a Arc<ConfiguredBundle>>,
) -> Result<()> {
    let rules = bundles.flat_map(|one| one.checks.iter().chain(&one.triggers));
    let known: HashSet<String> = rules.flat_map(Rule::patterns).collect();
    match overrides.keys().find(|pattern| !known.contains(*pattern)) {
        Some(pattern) => Err(Error::invalid(
            format!("the override {pattern:?} names no Check or trigger"),
            "Write \"pack.name\", \"pack.*\" or \"*\". `rimm inspect BUNDLE` lists the names.",
        )),
        None => Ok(()),
    }
}

fn warnings_for(configured: &ConfiguredBundle, budget: &Budget) -> Vec<String> {
    let plan = &configured.bundle.plan;
    let mut warnings = Vec::new();
    for (trigger, rule) in plan.triggers.iter().zip(&configured.triggers) {
        let needed = trigger.detect.checks();
        if let Some(&check) = needed.iter().find(|&&check| rule.enabled && !configured.runs(check))
        {
            warnings.push(format!(
                "the trigger {} needs {}, which does not run on {}",
                rule.subject, configured.checks[check].subject, plan.target.name
            ));
        }
    }
    let loads = workload::loads(configured, 1);
    let each =
        loads.iter().filter_map(|load| Some(load.costs_us.iter().sum::<f64>() / load.every_s?));
    let (needed, allowed) =
        (each.sum::<f64>(), budget.bin_us(false) * budget.bins_per_second(false));
    if needed > allowed {
        warnings.push(format!(
            "the schedules for {} need about {needed:.0} µs of one CPU a second, and the budget \
             gives {allowed:.0}",
            plan.target.name
        ));
    }
    warnings
}
