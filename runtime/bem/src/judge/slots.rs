//! The judge of the function pointers in static data. The Bundle says where they are.

use std::ops::Range;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use rimm_bundle::SlotsJudge;
use rimm_error::Result;
use rimm_measure::{Entries, Item, Job, Measured, Outcome, Request, Run, Tally, Unit};

const PAGE: u64 = 4096;
const WORD: u64 = 8;
/// So many pages keep a Bin full.
const AT_ONCE: usize = 64;
const OUTSIDE: &str = "the pointer leads outside the allowed ranges";

struct Rules<'a> {
    job: &'a Job,
    primitive: usize,
    entries: Entries,
    within: Vec<Range<u64>>,
}

pub async fn judge(job: &Job, judge: &SlotsJudge, run: &Run, outcome: &mut Outcome) -> Result<()> {
    let entries = job.context.entries(run, &judge.entries)?;
    let table = run.table(&judge.within)?;
    let words = Vec::from_iter(table.as_chunks().0.iter().copied().map(u64::from_le_bytes));
    let within = words.as_chunks().0.iter().map(|[at, size]| *at..at.saturating_add(*size));
    let rules = Rules { job, primitive: judge.primitive, entries, within: within.collect() };
    let listed = judge.entries.modules.map_or(&[][..], |step| &run.steps[step].items);
    outcome.lists.push(table);
    outcome.lists.push(listed.iter().flat_map(|item| &item.value).copied().collect());
    outcome.tally.elements = 0;
    if !judge.of_modules {
        add(outcome, rules.unit(rules.entries.kernel()).await);
        return Ok(());
    }
    let modules = rules.entries.modules();
    let parts = join_all(Vec::from_iter(modules.iter().map(|module| rules.unit(module)))).await;
    // What was read of a module that has been unloaded meanwhile means nothing.
    let is_sound = |part: &Outcome| part.errors.is_empty() && part.findings.is_empty();
    let now = if parts.iter().all(is_sound) { None } else { listed_now(job, judge).await };
    for (module, part) in modules.iter().zip(parts) {
        if now.as_ref().is_none_or(|now| now.modules().contains(module)) {
            add(outcome, part);
        }
    }
    outcome.note = Some(format!("{} of {} modules", modules.len(), listed.len()));
    if modules.is_empty() {
        outcome.skipped = Some("no module with a file is loaded".into());
    }
    Ok(())
}

async fn listed_now(job: &Job, judge: &SlotsJudge) -> Option<Entries> {
    let steps = &job.check().steps[..=judge.entries.modules?];
    let run = job.context.run(steps, None, None).await.complete().ok()?;
    job.context.entries(&run, &judge.entries).ok()
}

fn add(outcome: &mut Outcome, part: Outcome) {
    outcome.findings.extend(part.findings);
    outcome.errors.extend(part.errors);
    outcome.withheld.extend(part.withheld);
    outcome.records += part.records;
    outcome.tally += part.tally;
}

impl Rules<'_> {
    async fn unit(&self, unit: &Unit) -> Outcome {
        let place = |(part, offset): (usize, u64)| {
            unit.parts.get(part)?.checked_add(offset).filter(|at| *at < u64::MAX - WORD)
        };
        let (functions, mut outcome) = (self.entries.functions_of(unit), Outcome::default());
        let Some(places) = functions.slots().map(place).collect::<Option<Vec<_>>>() else {
            outcome.errors.push("a module's data lies past the last address".into());
            return outcome;
        };
        let pages = Vec::from_iter(places.chunk_by(|a, b| a / PAGE == b / PAGE && a + WORD <= *b));
        let ask = |page: usize| self.job.context.measure(self.request(pages[page]));
        let (mut answers, mut slot) = (stream::iter(0..pages.len()).map(ask).buffered(AT_ONCE), 0);
        for places in &pages {
            let measured = answers.next().await.expect("each page has an answer");
            for (index, pointer) in pointers(measured, places.len(), &mut outcome).enumerate() {
                if let Some(message) = self.fault_of(pointer) {
                    let item = Item::bare(places[index], pointer.to_le_bytes().into());
                    let mut finding = self.job.finding(&item, message);
                    let variable = functions.variable_of(slot + index).unwrap_or_default();
                    finding.label = unit.module.as_ref().map(|name| format!("{name}::{variable}"));
                    outcome.findings.push(finding);
                }
            }
            slot += places.len();
        }
        outcome
    }

    /// For the words at these places, which lie in one page, and for no byte between them.
    fn request(&self, places: &[u64]) -> Request {
        let (mut data, mut end) = (vec![0; 4], places[0]);
        for place in places {
            let gap = place - end;
            data.extend([u8::MAX, 0].repeat((gap / 255) as usize));
            data.extend([(gap % 255) as u8, WORD as u8]);
            end = place + WORD;
        }
        let kernel = self.job.context.kernel;
        let (primitive, root, span) =
            (self.primitive, kernel.task_root(kernel.root), Some(places[0]..end));
        Request { primitive, root, granule: PAGE, span, data, ..Request::default() }
    }

    fn fault_of(&self, pointer: u64) -> Option<&'static str> {
        if pointer == 0 {
            None
        } else if !self.within.iter().any(|range| range.contains(&pointer)) {
            Some(OUTSIDE)
        } else {
            self.entries.is_inside_a_function(pointer).then_some(Entries::INSIDE)
        }
    }
}

/// The `count` words of an answer. If it lacks any, there are none, and the outcome says why.
fn pointers(
    measured: Measured,
    count: usize,
    outcome: &mut Outcome,
) -> impl Iterator<Item = u64> + use<> {
    let bytes = Vec::from_iter(measured.items.iter().flat_map(|item| &item.value).copied());
    let words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes));
    let problem = if let Some(gap) = measured.gaps.first() {
        Some(gap.reason.clone())
    } else if measured.items.iter().any(|item| item.value_withheld) {
        outcome.withheld.insert("values");
        Some("the firmware withheld the values that this Check judges".into())
    } else {
        (words.len() != count).then(|| format!("{} of {count} pointers were read", words.len()))
    };
    let judged = if problem.is_some() { 0 } else { count };
    outcome.errors.extend(problem);
    outcome.records += judged as u64;
    outcome.tally += Tally { elements: judged as u64, ..measured.tally };
    words.into_iter().take(judged)
}
