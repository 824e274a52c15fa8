//! The read-only data of loaded modules, against their files.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use openssl::sha::sha256;
use rimm_error::{Error, Result};
use rimm_measure::confirm::{Confirmation, Limits, Observation, Verdict};
use rimm_measure::{Count, Finding, Outcome, Request};

use crate::findings::AddressNames;
use crate::node::{Module, Node, PAGE};
use crate::other_builds;
use crate::placed::Placed;
use crate::placed_data::PlacedPiece;

/// A module that keeps changing or moving gets this many rounds and this much time.
const ROUNDS: u32 = 12;
const TIME_LIMIT: Duration = Duration::from_secs(6);
/// A page that differs is measured again in blocks of this size, to say where.
const BLOCK: u64 = 64;
const FINDINGS_OF_A_MODULE: usize = 8;

/// A granule that is not as the file has it.
struct Difference {
    piece: usize,
    span: Range<u64>,
    digest: Vec<u8>,
}

/// One measurement of all of a module's pieces.
#[derive(Default)]
struct Compared {
    differences: Vec<Difference>,
    bytes: Count,
    granules: u64,
    gap: Option<Error>,
}

/// A module that has no verdict yet.
#[derive(Default)]
struct Pending {
    confirmation: Confirmation<Vec<u8>>,
    has_differed: bool,
}

impl Compared {
    fn observation(&self) -> Observation<Vec<u8>> {
        let key = |one: &Difference| [&one.span.start.to_le_bytes()[..], &one.digest].concat();
        let (keys, whole) = (Vec::from_iter(self.differences.iter().map(key)), self.gap.is_none());
        match (keys.is_empty(), whole) {
            (true, true) => Observation::Clean,
            (true, false) => Observation::Failed,
            (false, _) => Observation::Wrong { keys, whole, raced: false },
        }
    }

    fn count(&self, outcome: &mut Outcome) {
        outcome.tally.bytes += self.bytes;
        outcome.tally.elements += self.granules;
        outcome.records += self.granules;
    }
}

pub async fn judge(node: &Node<'_>, outcome: &mut Outcome) -> Result<()> {
    let mut modules = other_builds::modules(node).await?;
    outcome.count_own(1);
    account_for(node, &modules, outcome);
    let mut due: BTreeMap<_, Pending> =
        modules.iter().map(|module| (module.name.clone(), Pending::default())).collect();
    let (since, mut rounds) = (Instant::now(), 0);
    let allowed = node.job.context.patience.max(2 * TIME_LIMIT);
    loop {
        // One that is unformed has not been judged, and must be once it is formed.
        let stays = |module: &Module| !module.formed || module.placed.is_some();
        due.retain(|name, _| modules.iter().any(|module| module.name == *name && stays(module)));
        if due.is_empty() || (rounds > 2 * ROUNDS && since.elapsed() > allowed) {
            break;
        }
        modules = round(node, modules, &mut due, outcome).await?;
        rounds += 1;
    }
    let moving = due.keys().map(|name| format!("the module {name} does not hold still"));
    outcome.errors.extend(moving);
    if outcome.tally.bytes.asked == 0 {
        outcome.skipped = Some("no module with a file is loaded".into());
    }
    Ok(())
}

/// A module with no file is left to the judge of code, for which it is a finding.
fn account_for(node: &Node, modules: &[Module], outcome: &mut Outcome) {
    let list = node.rules.lists.as_ref().and_then(|lists| lists.modules.as_ref());
    let unknown = Vec::from_iter(modules.iter().filter(|x| x.formed && x.placed.is_none()));
    for name in unknown.iter().map(|module| &module.name).filter(|name| !node.rules.allows(name)) {
        if let Some(problem) = list.and_then(|list| list.problems.get(name)) {
            outcome.errors.push(format!("the module {name} cannot be judged: {problem}"));
        }
    }
    let judged = format!("{} of {} modules", modules.len() - unknown.len(), modules.len());
    outcome.note =
        Some(if unknown.is_empty() { judged } else { format!("{judged}; the rest have no file") });
}

/// Measures the modules that are due, and gives the list as it is afterwards.
///
/// A module's memory is freed when it goes, so a difference counts only if the module is listed in
/// the same place both before and after.
async fn round(
    node: &Node<'_>,
    modules: Vec<Module>,
    due: &mut BTreeMap<String, Pending>,
    outcome: &mut Outcome,
) -> Result<Vec<Module>> {
    let chosen = modules.iter().filter(|module| due.contains_key(&module.name));
    let chosen = Vec::from_iter(chosen.filter_map(|x| Some((&x.name, x.placed.as_ref()?))));
    let began = Instant::now();
    let results = join_all(Vec::from_iter(chosen.iter().map(|(_, x)| compare(node, x)))).await;
    let during = began..Instant::now();
    let is_clean = |result: &Compared| matches!(result.observation(), Observation::Clean);
    let all_clean = chosen.len() >= due.len() && results.iter().all(is_clean);
    let after = if all_clean { Vec::new() } else { node.modules().await? };

    let patience = node.job.context.patience;
    let limits = Limits { settle: Duration::ZERO, tries: ROUNDS, time: TIME_LIMIT, patience };
    let mut settled = Vec::new();
    for ((name, placed), result) in chosen.into_iter().zip(results) {
        let Some(pending) = due.get_mut(name) else { continue };
        if !is_clean(&result) && !after.iter().any(|now| now.placed.as_ref() == Some(placed)) {
            *pending = Pending::default();
            continue;
        }
        let verdict = pending.confirmation.observe(result.observation(), during.clone(), limits);
        pending.has_differed |= !result.differences.is_empty();
        let Some(verdict) = verdict else { continue };
        result.count(outcome);
        settled.push(name);
        if verdict == Verdict::Clean && pending.has_differed {
            let message = format!("the data of the module {name} differed for a moment");
            let finding = node.job.finding_at(placed.base(), 1, message);
            outcome.transient.push(Finding { label: Some(name.clone()), ..finding });
        }
        outcome.errors.extend(result.gap.map(|gap| format!("the module {name}: {}", gap.cause)));
        let names = AddressNames { node, modules: &after };
        for difference in result.differences.iter().take(FINDINGS_OF_A_MODULE) {
            outcome.findings.extend(finding(&names, name, placed, difference).await);
        }
    }
    due.retain(|name, _| !settled.contains(&name));
    Ok(after)
}

async fn compare(node: &Node<'_>, placed: &Placed) -> Compared {
    let mut all = Compared::default();
    let pieces = placed.object.data.pieces.iter().map(|piece| piece.placed(placed));
    let Some(pieces) = pieces.collect::<Option<Vec<_>>>() else {
        all.gap = Some(Error::unmeasured("it runs past the last address", ""));
        return all;
    };
    let each = pieces.iter().enumerate().map(|(n, x)| compare_in(node, x, n, x.span.clone(), PAGE));
    for one in join_all(Vec::from_iter(each)).await {
        all.differences.extend(one.differences);
        all.bytes += one.bytes;
        all.granules += one.granules;
        all.gap = all.gap.or(one.gap);
    }
    all
}

async fn compare_in(
    node: &Node<'_>,
    piece: &PlacedPiece<'_>,
    number: usize,
    span: Range<u64>,
    granule: u64,
) -> Compared {
    let request = Request { granule, split: true, ..node.request(span) };
    let spans = Vec::from_iter(request.granules());
    let measured = node.job.context.measure(request).await;
    let mut digests = BTreeMap::from_iter(measured.items.into_iter().map(|x| (x.key, x.value)));
    let mut result =
        Compared { gap: measured.gaps.first().map(|x| x.error()), ..Compared::default() };
    for span in spans {
        result.bytes.asked += span.end - span.start;
        let (Some(digest), Some(expected)) = (digests.remove(&span.start), piece.expected(&span))
        else {
            result.gap.get_or_insert_with(|| Error::unmeasured("the Inspector gave no digest", ""));
            continue;
        };
        result.bytes.measured += span.end - span.start;
        result.granules += 1;
        if sha256(expected)[..] != digest {
            result.differences.push(Difference { piece: number, span, digest });
        }
    }
    result
}

/// The first byte that differs, as closely as the firmware lets it be known.
async fn first_change(node: &Node<'_>, piece: &PlacedPiece<'_>, page: &Range<u64>) -> u64 {
    let blocks = compare_in(node, piece, 0, page.clone(), BLOCK).await.differences;
    let Some(Difference { span, .. }) = blocks.first() else { return page.start };
    let found = node.bytes(span.start, (span.end - span.start) as u8).await.ok().flatten();
    let expected = piece.expected(span).unwrap_or_default();
    let into = found.and_then(|found| found.iter().zip(expected).position(|(a, b)| a != b));
    span.start + into.unwrap_or(0) as u64
}

async fn finding(
    names: &AddressNames<'_>,
    module: &str,
    placed: &Placed,
    difference: &Difference,
) -> Option<Finding> {
    let (node, piece) = (names.node, placed.object.data.pieces[difference.piece].placed(placed)?);
    let changed = first_change(node, &piece, &difference.span).await;
    let pointer = piece.pointer_at(changed).filter(|at| piece.expected(at).is_some());
    let address = pointer.as_ref().map_or(changed, |at| at.start);
    let symbol = piece.name(address).map(|(name, into)| (format!("{module}::{name}"), into));
    let place = match &symbol {
        Some((name, 0)) => name.clone(),
        Some((name, into)) => format!("{name}+{into:#x}"),
        None => format!("the data of {module} at {address:#x}"),
    };
    let message = format!("{place} differs from the module's file");
    let mut finding = Finding {
        symbols: Vec::from_iter(symbol.map(|(name, _)| name)),
        label: Some(module.into()),
        ..node.job.finding_at(address, 1, message)
    };
    if let Some(at) = pointer {
        let word = |bytes: &[u8]| Some(u64::from_le_bytes(bytes.try_into().ok()?));
        let found = node.bytes(at.start, 8).await.ok().flatten().and_then(|bytes| word(&bytes));
        finding.expected = piece.expected(&at).and_then(word).map(|to| names.describe(to));
        finding.found = found.map(|to| names.describe(to));
        finding.words.extend(found);
    }
    Some(finding)
}
