//! Reports what the kernel says that it has hooked into its own code, by function and owner.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures_util::future::join_all;
use rimm_error::Result;

use crate::findings::AddressNames;
use crate::node::{Entry, Module, Node};
use crate::other_builds::reporting;
use rimm_bundle::Registry;
use rimm_measure::{Approval, Finding, Outcome};

pub async fn judge(node: &Node<'_>, outcome: &mut Outcome) -> Result<()> {
    let reported: Vec<_> = node.lists()?.registries.iter().filter(|r| r.kind.is_some()).collect();
    let lists = join_all(reported.iter().map(|r| node.entries(r)).collect::<Vec<_>>()).await;
    let lists = lists.into_iter().collect::<Result<Vec<_>, _>>()?;
    let count: usize = lists.iter().map(Vec::len).sum();
    outcome.count_own(lists.len());
    (outcome.records, outcome.tally.elements) = ((lists.len() + count) as u64, count as u64);
    if count == 0 {
        outcome.note = Some("nothing is registered".into());
        return Ok(());
    }

    let modules = node.modules().await?;
    let names = AddressNames { node, modules: &modules };
    let labels: HashMap<_, _> = node
        .registry(Registry::NAMES)
        .await?
        .into_iter()
        .map(|e| (e.destination, e.label))
        .collect();
    let mut handlers: HashMap<u64, Vec<u64>> = HashMap::new();
    for entry in node.registry(Registry::OWNERS).await? {
        handlers.entry(entry.site).or_default().push(entry.owner);
    }
    let name = |owner: &u64| labels.get(owner).cloned().unwrap_or_else(|| names.describe(*owner));
    let start = |site| site - names.function(site).map_or(0, |(_, offset)| offset);
    let all = || reported.iter().zip(&lists).flat_map(|(r, all)| all.iter().map(move |e| (*r, e)));
    // A hook that the kernel makes by way of another is reported once, as what it is.
    let carried: HashSet<_> = all()
        .filter_map(|(registry, entry)| Some((start(entry.site), registry.via.clone()?)))
        .collect();

    for (registry, entry) in all() {
        let mut owners = BTreeSet::from([entry.owner]);
        if entry.owner == 0 {
            let listed = [entry.site, 0].into_iter().filter_map(|site| handlers.get(&site));
            owners = listed.flatten().copied().collect();
            let is_carrier = |owner: &u64| {
                node.job
                    .symbol_at(*owner)
                    .is_some_and(|via| carried.contains(&(start(entry.site), via)))
            };
            if owners.extract_if(.., is_carrier).count() > 0 && owners.is_empty() {
                continue;
            }
        }
        let function = names.function(entry.site).map(|(name, _)| name);
        let shown = Vec::from_iter(owners.iter().map(name).collect::<BTreeSet<_>>());
        let owned = !shown.is_empty() && shown.iter().all(|owner| node.rules.allows(owner));
        if owned || function.as_ref().is_some_and(|name| node.rules.allows(name)) {
            continue;
        }
        // The kernel drops a hook's owner first, and takes the hook out once every CPU has answered.
        if owners.is_empty() {
            outcome.settle = node.job.context.patience / 6;
        }
        let kind = registry.kind.as_deref().unwrap_or_default();
        let patcher = names.module(entry.owner).filter(|_| registry.replaces);
        // A live patch that has no file is one finding, which another Check makes.
        let unknown = patcher.filter(|m| m.formed && m.placed.is_none() && m.approved.is_none());
        if let Some((module, check)) = unknown.and_then(|m| Some((m, reporting(node.job, m)?))) {
            let name = &module.name;
            outcome.skipped = Some(format!("the {kind} {name} has no file, as {check} reports"));
            continue;
        }
        let approval = patcher.and_then(|module| patch_approval(&names, module, entry));
        let content = || content(&names, &labels, kind, entry.site, &owners);
        let owner = if shown.is_empty() { "no known owner".into() } else { shown.join(", ") };
        let message = format!("{kind} at {}, for {owner}", names.describe(entry.site));
        outcome.findings.push(Finding {
            symbols: Vec::from_iter(function),
            site: Some(kind.into()),
            owner: Some(owner),
            approval: approval.or_else(|| Some(node.job.approval(content()?))),
            ..node.job.finding_at(entry.site, 1, message)
        });
    }
    // Reports are cut short, and tracing every function must not push a lone probe out of one.
    let mut company: HashMap<_, usize> = HashMap::new();
    outcome.findings.iter().for_each(|f| *company.entry(f.owner.clone()).or_default() += 1);
    outcome.findings.sort_by_cached_key(|finding| company[&finding.owner]);
    outcome.note = Some(format!("{count} registered, all of them allowed"));
    Ok(())
}

/// The module's own approval, if its file replaces this function with this one of its own.
fn patch_approval(names: &AddressNames, module: &Module, entry: &Entry) -> Option<Approval> {
    let build = module.approved.as_ref().filter(|_| module.placed.is_some())?;
    let (function, _) = names.function(entry.site).filter(|(_, offset)| *offset == 0)?;
    let (old, new) = (function.rsplit("::").next()?, entry.owner - module.code.start);
    let listed = build.patches.iter().any(|patch| patch.old == old && patch.new == new);
    listed.then(|| names.node.job.module_approval(&module.name, Some(&build.content)))
}

/// A hook in words that hold in every boot. None if some of it lies in code that has no file.
///
/// Generated code is not called by its name, which is the kernel's to choose. The BPF programs
/// that it calls are approved by their instructions.
fn content(
    names: &AddressNames,
    generated: &HashMap<u64, String>,
    kind: &str,
    site: u64,
    owners: &BTreeSet<u64>,
) -> Option<String> {
    let known = |address: u64| {
        let has_file = names.module(address).is_some_and(|module| module.placed.is_some());
        (has_file || names.node.job.offset_of(address).is_some()).then(|| names.describe(address))
    };
    let owner = |address: &u64| known(*address).or(generated.get(address).map(|_| "BPF".into()));
    let owners = Vec::from_iter(owners.iter().map(owner).collect::<Option<BTreeSet<_>>>()?);
    let site = known(site).filter(|_| !owners.is_empty())?;
    Some(format!("{kind} at {site}, for {}", owners.join(", ")))
}
