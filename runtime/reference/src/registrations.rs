//! Reports what the kernel says that it has hooked into its own code, by function and owner.

use std::collections::{BTreeSet, HashMap};

use futures_util::future::join_all;
use rimm_error::Result;

use crate::findings::AddressNames;
use crate::node::{Entry, Node};
use rimm_bundle::Registry;
use rimm_measure::Finding;
use rimm_measure::Outcome;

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
    let owners = |entry: &Entry| -> BTreeSet<String> {
        let listed = [entry.site, 0].into_iter().filter_map(|site| handlers.get(&site)).flatten();
        let owners = if entry.owner == 0 { listed.copied().collect() } else { vec![entry.owner] };
        let name = |owner| labels.get(&owner).cloned().unwrap_or_else(|| names.describe(owner));
        owners.into_iter().map(name).collect()
    };

    for (registry, entries) in reported.iter().zip(&lists) {
        let kind = registry.kind.as_deref().unwrap_or_default();
        for entry in entries {
            let function = names.function(entry.site).map(|(name, _)| name);
            let owners = Vec::from_iter(owners(entry));
            let owned = !owners.is_empty() && owners.iter().all(|owner| node.rules.allows(owner));
            if owned || function.as_ref().is_some_and(|name| node.rules.allows(name)) {
                continue;
            }
            let owner = if owners.is_empty() { "no known owner".into() } else { owners.join(", ") };
            let message = format!("{kind} at {}, for {owner}", names.describe(entry.site));
            outcome.findings.push(Finding {
                symbols: Vec::from_iter(function),
                site: Some(kind.into()),
                owner: Some(owner),
                ..node.job.finding_at(entry.site, 1, message)
            });
        }
    }
    // Reports are cut short, and tracing every function must not push a lone probe out of one.
    let mut company: HashMap<_, usize> = HashMap::new();
    outcome.findings.iter().for_each(|f| *company.entry(f.owner.clone()).or_default() += 1);
    outcome.findings.sort_by_cached_key(|finding| company[&finding.owner]);
    outcome.note = Some(format!("{count} registered, all of them allowed"));
    Ok(())
}
