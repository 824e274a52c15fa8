//! What the nodes of a group have in common: a Bundle for each kernel, a budget and a refresh policy.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, Weak};

use rimm_bundle::Bundle;
use rimm_error::{Error, Result};
use rimm_site::{Site, Waivers};

use super::bundles::BundleLoader;
use super::compiler::Compiler;
use super::folder::Folder;
use super::stored_bundle::StoredBundle;
use super::{Budget, Config, ConfiguredBundle, Override, Refresh, Rule};
use crate::system::lock;
use crate::workload;

pub struct LoadedGroup {
    pub name: String,
    /// One for each kernel that the group may run.
    pub bundles: Vec<Arc<GroupBundle>>,
    pub budget: Budget,
    pub refresh: Refresh,
    /// Why files in its folder are not used.
    pub unusable: Vec<String>,
    listed: Vec<Arc<StoredBundle>>,
    pub(super) folder: Option<Folder>,
}

/// A Bundle with a group's overrides, which is whole only while a node uses it.
pub struct GroupBundle {
    pub outline: ConfiguredBundle,
    stored: Arc<StoredBundle>,
    whole: Mutex<Weak<ConfiguredBundle>>,
}

impl GroupBundle {
    pub async fn load(&self) -> Result<Arc<ConfiguredBundle>> {
        Ok(self.over(self.stored.clone().load().await?))
    }

    /// The same for a caller that has the whole Bundle.
    pub fn over(&self, bundle: Arc<Bundle>) -> Arc<ConfiguredBundle> {
        let mut whole = lock(&self.whole);
        let configured = whole
            .upgrade()
            .unwrap_or_else(|| Arc::new(ConfiguredBundle { bundle, ..self.outline.clone() }));
        *whole = Arc::downgrade(&configured);
        configured
    }
}

impl LoadedGroup {
    pub(super) fn load(name: &str, loader: &mut BundleLoader, site: Option<&Site>) -> Result<Self> {
        let (config, group) = (loader.config, &loader.config.groups[name]);
        let listed = loader.listed(group)?;
        let read = |path| Folder::read(&config.at(path), group, loader, &Folder::default());
        let folder = group.folder().map(read).transpose()?;
        if let Some(folder) = folder.as_ref().filter(|f| f.bundles.is_empty() && listed.is_empty())
        {
            // What fails for every kernel is a mistake in the config, and not in one file.
            folder.failures.first().cloned().map_or(Ok(()), Err)?;
            if !group.packs.is_empty() {
                Compiler(config).check(group)?;
            }
        }
        let loaded = Self::of(config, site, name, listed, folder)?;
        all_name_something(&group.overrides, loaded.outlines())?;
        Ok(loaded)
    }

    /// The same group, with what its folder holds now.
    pub(super) fn with_folder_read(
        &self,
        loader: &mut BundleLoader,
        site: Option<&Site>,
    ) -> Result<Self> {
        let (config, group) = (loader.config, &loader.config.groups[&self.name]);
        let read = |(path, before)| Folder::read(&config.at(path), group, loader, before);
        let folder = group.folder().zip(self.folder.as_ref()).map(read).transpose()?;
        Self::of(config, site, &self.name, self.listed.clone(), folder)
    }

    /// The same Bundles, under the site file's entries that stand now.
    pub(super) fn with_rules_renewed(&self, config: &Config, site: Option<&Site>) -> Result<Self> {
        Self::of(config, site, &self.name, self.listed.clone(), self.folder.clone())
    }

    fn of(
        config: &Config,
        site: Option<&Site>,
        name: &str,
        listed: Vec<Arc<StoredBundle>>,
        folder: Option<Folder>,
    ) -> Result<Self> {
        let group = &config.groups[name];
        let mut loaded = Self {
            name: name.into(),
            bundles: Vec::new(),
            budget: group.budget.or(config.budget),
            refresh: group.refresh.clone(),
            unusable: Vec::new(),
            listed: listed.clone(),
            folder: folder.clone(),
        };
        let layers = [&config.overrides, &group.overrides];
        listed.into_iter().try_for_each(|stored| loaded.add(stored, &layers, site))?;
        let Folder { bundles, failures, problems, .. } = folder.unwrap_or_default();
        loaded.unusable.extend(failures.into_iter().map(|error| error.cause).chain(problems));
        for (file, stored) in bundles {
            if let Err(error) = loaded.add(stored, &layers, site) {
                loaded.unusable.push(error.context(file.display()).cause);
            }
        }
        Ok(loaded)
    }

    fn add(
        &mut self,
        stored: Arc<StoredBundle>,
        layers: &[&BTreeMap<String, Override>],
        site: Option<&Site>,
    ) -> Result<()> {
        let target = &stored.outline.plan.target;
        if self.outlines().any(|other| other.bundle.plan.target.id == target.id) {
            let cause = format!("two Bundles are for {}, and a node runs only one", target.name);
            return Err(Error::invalid(cause, "Give all the packs to one `rimm compile`."));
        }
        let outline = ConfiguredBundle::new(stored.outline.clone(), layers)
            .with_site(Waivers::new(&stored.outline.plan, site)?);
        if outline.periods().iter().all(Option::is_none) {
            return Err(Error::invalid(
                format!("nothing is scheduled in the Bundle for {}", target.name),
                "Enable a Check that has a schedule, or give one `every` under [overrides].",
            ));
        }
        self.bundles.push(Arc::new(GroupBundle { outline, stored, whole: Mutex::default() }));
        Ok(())
    }

    pub fn outlines(&self) -> impl Iterator<Item = &ConfiguredBundle> {
        self.bundles.iter().map(|one| &one.outline)
    }

    pub fn has_folder(&self) -> bool {
        self.folder.is_some()
    }

    /// What is allowed, and probably not meant.
    pub(super) fn warnings(&self) -> Vec<String> {
        let empty = self.bundles.is_empty().then(|| "its folder has no kernel yet".to_owned());
        let unusable = self.unusable.iter().map(|why| format!("not used: {why}"));
        let of_bundles = self.outlines().flat_map(|one| warnings_for(one, &self.budget));
        let all = empty.into_iter().chain(unusable).chain(of_bundles);
        all.map(|warning| format!("group {}: {warning}", self.name)).collect()
    }
}

/// A misspelt override would otherwise do nothing, and say nothing.
pub(super) fn all_name_something<'a>(
    overrides: &BTreeMap<String, Override>,
    bundles: impl Iterator<Item = &'a ConfiguredBundle>,
) -> Result<()> {
    let rules = bundles.flat_map(|one| one.checks.iter().chain(&one.triggers));
    let known: HashSet<String> = rules.flat_map(Rule::patterns).collect();
    // While its folder is empty, a group has no names to go by.
    match overrides.keys().find(|pattern| !known.is_empty() && !known.contains(*pattern)) {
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
    if let Some(site) = configured.waivers.report(plan) {
        let expired = site.entries.iter().filter(|entry| entry.expired).map(|entry| {
            let (kind, subject, detail) = (entry.kind, &entry.subject, &entry.detail);
            format!("this has expired, and waives nothing: [[{kind}]] {subject} {detail}")
        });
        let all = expired.chain(site.warnings);
        warnings.extend(all.map(|text| format!("{}: {}", site.file.display(), text.trim_end())));
    }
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
