//! The code of loaded modules, against their files.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rimm_bundle::ModuleList;
use rimm_error::{Error, Result};

use crate::approved;
use crate::findings::AddressNames;
use crate::node::{Module, Node};
use crate::other_builds;
use crate::page::Page;
use crate::placed::Placed;
use crate::prediction::predict;
use crate::sweep::{SweepResult, sweep};
use crate::validated::ValidatedPages;
use rimm_measure::Outcome;
use rimm_measure::joined;
use rimm_measure::{Finding, Request};

/// A module that has moved under the sweep is swept again where it is, at least this many times.
const SWEEPS: usize = 8;
/// A module is unformed only for a moment. One that stays so would escape every sweep.
const FORMING: Duration = Duration::from_secs(6);

pub async fn judge(
    node: &Node<'_>,
    known: &mut ValidatedPages,
    outcome: &mut Outcome,
) -> Result<()> {
    let mut modules = other_builds::modules(node).await?;
    outcome.count_own(1);
    known.keep_only(&modules.iter().filter_map(|module| module.placed.clone()).collect::<Vec<_>>());
    let mut swept = SweepResult::default();
    let mut due: BTreeSet<String> = modules.iter().map(|module| module.name.clone()).collect();
    let began = Instant::now();
    for round in 1.. {
        let chosen = modules.iter().filter(|module| module.formed && due.contains(&module.name));
        let spans = Vec::from_iter(chosen.clone().filter_map(code_of));
        predict(node, known, spans).await;
        let pages = chosen.inspect(|module| account_for(node, module, outcome));
        let pages = join_all(pages.map(|module| digests(node, module)).collect::<Vec<_>>()).await;
        let pages = pages.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
        let asked: u64 = pages.iter().map(|(page, _)| page.length()).sum();
        let mut part = sweep(node, known, pages.into_iter()).await;
        let moved = std::mem::take(&mut part.moved);
        outcome.tally.bytes.asked += asked - moved.iter().map(Page::length).sum::<u64>();
        swept.append(part);
        // One that is unformed now has not been judged, and must be once it is formed.
        let unformed = modules.iter().filter(|m| !m.formed && due.contains(&m.name));
        let unformed: Vec<_> = unformed.map(|module| module.name.clone()).collect();
        due = moved.iter().filter_map(|page| page.placed.module.clone()).chain(unformed).collect();
        if !due.is_empty() {
            modules = once_formed(node, &mut due, outcome).await?;
        }
        if due.is_empty() || (round >= SWEEPS && began.elapsed() >= node.job.context.patience) {
            break;
        }
    }
    let moving =
        due.iter().map(|name| format!("the module {name} keeps moving while it is judged"));
    outcome.errors.extend(moving);
    let names = AddressNames { node, modules: &modules };
    name_patches(&names, &mut outcome.findings).await;
    names.report(swept, outcome).await;
    let faulty: BTreeSet<_> = outcome.findings.iter().filter_map(|one| one.label.clone()).collect();
    let sound = modules.iter().filter(|one| one.placed.is_some() && !faulty.contains(&one.name));
    outcome.approved.extend(sound.filter_map(|module| as_approved(node, module)));

    let judged = modules.iter().filter(|module| module.placed.is_some()).count();
    outcome.note = Some(format!("{judged} of {} modules", modules.len()));
    if outcome.tally.bytes.asked == 0 {
        outcome.skipped = Some("no module with code and a file is loaded".into());
    }
    Ok(())
}

/// Reports a module that has no file, or has more code than its file.
fn account_for(node: &Node, module: &Module, outcome: &mut Outcome) {
    let name = &module.name;
    let list = node.rules.lists.as_ref().and_then(|lists| lists.modules.as_ref());
    let size = module.code.end - module.code.start;
    let has_file = |list: &ModuleList| {
        node.job.context.bundle.section(&format!("{}{name}", list.sections)).is_some()
    };
    let problem = match &module.approved {
        Some(build) => build.problem.as_ref(),
        None => list.and_then(|list| list.problems.get(name)),
    };
    let message = match (&module.placed, problem) {
        (Some(placed), _) if size <= placed.object.content.len() as u64 => return,
        (Some(_), _) => format!("the module {name} has more code than its file"),
        (None, _) if node.rules.allows(name) => return,
        (None, Some(problem)) => {
            return outcome.errors.push(format!("the module {name} cannot be judged: {problem}"));
        }
        (None, None) if !approved::builds(node.job, name).is_empty() => {
            format!("the module {name} is another build than the one that is approved")
        }
        (None, None) if list.is_some_and(has_file) => {
            format!("the module {name} is another build than its file")
        }
        (None, None) => format!("the module {name} is loaded, and there is no file for it"),
    };
    outcome.findings.push(about(node, module, message));
}

/// A finding about a whole module, which its file can approve.
fn about(node: &Node, module: &Module, message: String) -> Finding {
    let (Range { start, end }, name) = (module.code.clone(), &module.name);
    let (label, approval) = (Some(name.clone()), Some(node.job.module_approval(name, None)));
    Finding { label, approval, ..node.job.finding_at(start, end - start, message) }
}

/// Says which functions each of these modules replaces, as no other finding does.
async fn name_patches(names: &AddressNames<'_>, findings: &mut [Finding]) {
    let registries = names.node.rules.lists.iter().flat_map(|lists| &lists.registries);
    for registry in Vec::from_iter(registries.filter(|one| one.replaces && !findings.is_empty())) {
        for entry in names.node.entries(registry).await.unwrap_or_default() {
            let owner = names.module(entry.owner).map(|module| &module.name);
            for finding in
                findings.iter_mut().filter(|one| owner.is_some() && one.label.as_ref() == owner)
            {
                if finding.site.is_none() {
                    finding.site.clone_from(&registry.kind);
                    finding.message +=
                        &format!("; it is a {}", finding.site.as_deref().unwrap_or_default());
                }
                finding.symbols.push(names.describe(entry.site));
            }
        }
    }
}

/// What reports list for a module that has passed, if an approved file is what it was held to.
fn as_approved(node: &Node, module: &Module) -> Option<Finding> {
    let (build, name) = (module.approved.as_ref()?, &module.name);
    let approval = Some(node.job.module_approval(name, Some(&build.content)));
    let message = format!("the module {name} has the code of an approved file");
    Some(Finding { approval, ..about(node, module, message) })
}

fn code_of(module: &Module) -> Option<(Arc<Placed>, Range<u64>)> {
    let placed = module.placed.clone()?;
    let span = placed.base()..placed.base().checked_add(placed.object.content.len() as u64)?;
    Some((placed, span))
}

/// The pages to judge. The file says how many there are, and not the node.
async fn digests(node: &Node<'_>, module: &Module) -> Result<Vec<(Page, Vec<u8>)>> {
    let Some(placed) = module.placed.as_ref().filter(|placed| !placed.object.content.is_empty())
    else {
        return Ok(Vec::new());
    };
    let end = placed.base().checked_add(placed.object.content.len() as u64);
    let cause = || format!("the module {} runs past the last address", module.name);
    let end = end.ok_or_else(|| Error::unmeasured(cause(), ""))?;
    let whole = Request { split: true, marked: true, ..node.request(placed.base()..end) };
    let requests = match node.sample {
        Some(sample) => sample.of(&whole)?,
        None => vec![whole],
    };
    let spans: Vec<_> = requests.iter().flat_map(Request::granules).collect();
    let measure = |request| node.job.context.measure(request);
    let mut items = joined(join_all(requests.into_iter().map(measure)).await).items;
    items.sort_by_key(|item| item.key);
    let with_digest = |span: Range<u64>| {
        let found = items.binary_search_by_key(&span.start, |item| item.key);
        let digest = found.map_or_else(|_| Vec::new(), |index| items[index].value.clone());
        (Page { placed: placed.clone(), span }, digest)
    };
    Ok(spans.into_iter().map(with_digest).collect())
}

/// The list, once none of `due` is unformed. Those that have gone or stay so are due no more.
async fn once_formed(
    node: &Node<'_>,
    due: &mut BTreeSet<String>,
    outcome: &mut Outcome,
) -> Result<Vec<Module>> {
    let since = Instant::now();
    let mut waiting = due.clone();
    loop {
        let modules = node.modules().await?;
        due.retain(|name| modules.iter().any(|module| module.name == *name));
        waiting.retain(|name| modules.iter().any(|module| module.name == *name && !module.formed));
        if waiting.is_empty() || since.elapsed() >= FORMING.max(node.job.context.patience) {
            due.retain(|name| !waiting.contains(name));
            let stuck = waiting.iter().map(|name| format!("the module {name} stays half loaded"));
            outcome.errors.extend(stuck);
            return Ok(modules);
        }
    }
}
