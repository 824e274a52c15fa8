//! The code of loaded modules, against their files.

use std::time::Instant;

use futures_util::future::join_all;

use super::findings::Names;
use super::node::{Module, Node};
use super::page::Page;
use super::sweep::{PATIENCE, Validated, sweep};
use crate::judge::Outcome;
use crate::program::{joined, sampled};
use crate::{Finding, Request};

pub async fn judge(node: &Node<'_>, known: &mut Validated) -> Result<Outcome, String> {
    let modules = node.modules().await?;
    let mut outcome = Outcome::default();
    let mut pages = Vec::new();
    for module in modules.iter().filter(|module| module.formed) {
        account_for(node, module, &mut outcome);
        pages.push(digests(node, module));
    }
    let pages = join_all(pages).await.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
    known.keep_only(&modules.iter().filter_map(|module| module.placed.clone()).collect::<Vec<_>>());
    let swept = sweep(node, known, pages).await;
    Names { node, modules: &modules }.report(&swept, &mut outcome).await;

    outcome.errors.extend(stuck(node, &modules).await.unwrap_or_else(|reason| vec![reason]));
    let judged = modules.iter().filter(|module| module.placed.is_some()).count();
    outcome.note = Some(format!("{judged} of {} modules", modules.len()));
    if swept.pages == 0 {
        outcome.skipped = Some("no module with code and a file is loaded".into());
    }
    Ok(outcome)
}

/// Reports a module that has no file, or has more code than its file.
fn account_for(node: &Node, module: &Module, outcome: &mut Outcome) {
    let name = &module.name;
    let list = node.members.lists.as_ref().and_then(|lists| lists.modules.as_ref());
    let size = module.code.end - module.code.start;
    let message = match (&module.placed, list.and_then(|list| list.problems.get(name))) {
        (Some(placed), _) if size <= placed.object.content.len() as u64 => return,
        (Some(_), _) => format!("the module {name} has more code than its file"),
        (None, _) if node.members.allows(name) => return,
        (None, Some(problem)) => {
            return outcome.errors.push(format!("the module {name} cannot be judged: {problem}"));
        }
        (None, None) => format!("the module {name} is loaded, and there is no file for it"),
    };
    let finding = node.job.finding_at(module.code.start, size, message);
    outcome.findings.push(Finding { label: Some(name.clone()), ..finding });
}

/// The pages to judge. The file says how many there are, and not the node.
async fn digests(node: &Node<'_>, module: &Module) -> Result<Vec<(Page, Vec<u8>)>, String> {
    let Some(placed) = module.placed.as_ref().filter(|placed| !placed.object.content.is_empty())
    else {
        return Ok(Vec::new());
    };
    let end = placed.base().checked_add(placed.object.content.len() as u64);
    let end =
        end.ok_or_else(|| format!("the module {} runs past the last address", module.name))?;
    let whole = Request { split: true, ..node.request(placed.base()..end) };
    let requests = match node.job.sample {
        Some(percent) if percent < 100.0 => sampled(&whole, percent)?,
        _ => vec![whole],
    };
    let spans: Vec<_> = requests.iter().flat_map(Request::granules).collect();
    let measure = |request| node.job.context.measure(request);
    let mut items = joined(join_all(requests.into_iter().map(measure)).await).items;
    items.sort_by_key(|item| item.key);
    let with_digest = |span: std::ops::Range<u64>| {
        let found = items.binary_search_by_key(&span.start, |item| item.key);
        let digest = found.map_or_else(|_| Vec::new(), |index| items[index].value.clone());
        (Page { placed: placed.clone(), span }, digest)
    };
    Ok(spans.into_iter().map(with_digest).collect())
}

/// A module is unformed only for a moment. One that stays so would escape every sweep.
async fn stuck(node: &Node<'_>, modules: &[Module]) -> Result<Vec<String>, String> {
    let mut unformed: Vec<_> = modules.iter().filter(|module| !module.formed).collect();
    let since = Instant::now();
    while !unformed.is_empty() && since.elapsed() < 2 * PATIENCE {
        let now = node.modules().await?;
        unformed.retain(|module| now.iter().any(|same| same.name == module.name && !same.formed));
    }
    Ok(unformed
        .iter()
        .map(|module| format!("the module {} stays half loaded", module.name))
        .collect())
}
