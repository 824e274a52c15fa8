//! Brings a Check to its verdict: measures it, and measures again while a mismatch is unconfirmed.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use rimm_measure::confirm::{Confirmation, Limits, Observation, Verdict};
use rimm_measure::{Bounds, Finding, Job, Outcome, Sample};

use crate::explain::explain;
use crate::judge::{SharedState, judge};
use crate::{CheckReport, crypto, labels, waiving};

/// A mismatch that moves must be in this many measurements in a row, and last for this many times
/// the Check's `settle`. A structure in mid-update may spoil as many measurements.
const TRIES: u32 = 8;
const SETTLES: u32 = 3;
const RACED: &str = "the kernel kept changing the lists that this Check goes by, so its mismatches could not be confirmed or cleared";
const MAX_FINDINGS: usize = 1000;
/// Added to a Check's priority when it is measured again.
const AT_ONCE: i64 = 1 << 20;

type Digest = [u8; 32];
type Place = (Option<u16>, Option<String>, String);

fn place(finding: &Finding) -> Place {
    (finding.cpu, finding.address.clone(), finding.message.clone())
}

/// A finding is known again by its label or its value: the address alone may have a new owner,
/// and a process can rename itself at will.
#[derive(Clone, PartialEq, Eq, Hash)]
enum FindingKey {
    Label(Place, Option<String>),
    Value(Place, String),
}

fn keys(finding: &Finding) -> impl Iterator<Item = FindingKey> + use<> {
    let value = finding.found.clone().map(|found| FindingKey::Value(place(finding), found));
    value.into_iter().chain([FindingKey::Label(place(finding), finding.label.clone())])
}

fn digest_of(lists: &[Vec<u8>]) -> Digest {
    crypto::sha256(&Vec::from_iter(lists.iter().map(Vec::as_slice)))
}

/// The values that each place has had since it was last found right.
#[derive(Default)]
struct PastValues(HashMap<Place, HashSet<String>>);

impl PastValues {
    fn has(&self, finding: &Finding) -> bool {
        let past = self.0.get(&place(finding));
        past.zip(finding.found.as_ref()).is_some_and(|(past, found)| past.contains(found))
    }

    fn add(&mut self, outcome: &Outcome) {
        if outcome.unmeasured().is_none() {
            let wrong: HashSet<_> = outcome.findings.iter().map(place).collect();
            self.0.retain(|place, _| wrong.contains(place));
        }
        for finding in outcome.findings.iter().take(MAX_FINDINGS) {
            self.0.entry(place(finding)).or_default().extend(finding.found.clone());
        }
    }
}

/// `lists` are those of the measurement before, if there was one.
fn observation(
    outcome: &Outcome,
    lists: Option<Digest>,
    past: &PastValues,
) -> Observation<FindingKey> {
    let whole = outcome.unmeasured().is_none();
    let raced =
        outcome.unsure.is_some() || lists.is_some_and(|lists| lists != digest_of(&outcome.lists));
    // In a race, one address has one owner after another, and only a label or a value tells them
    // apart. Yet one owner may have several values by turns, as a page has while the large page
    // around it is split and joined. So a value that comes back is the same owner's.
    let is_doubtful = |f: &Finding| raced && f.label.is_none() && !past.has(f);
    let telling = |f: &Finding| keys(f).take(if is_doubtful(f) { 1 } else { 2 });
    match (&outcome.findings[..], &outcome.unsure) {
        ([], None) if whole => Observation::Clean,
        ([], Some(_)) if whole => Observation::Pending,
        // With `raced`, what could not be read may have gone with its entry in a list.
        ([], _) if !raced => Observation::Failed,
        (all, _) => {
            Observation::Wrong { keys: all.iter().flat_map(telling).collect(), whole, raced }
        }
    }
}

/// What is `frozen` cannot change, so it is measured only once.
pub async fn run(mut job: Job, state: SharedState, frozen: bool) -> (CheckReport, Outcome) {
    // A mismatch is looked for again where it was seen, so a job draws one sample.
    let sample = job.sample.map(Sample::draw);
    let mut outcome = measure(&job, &state, sample).await;
    if frozen {
        outcome.findings = distinct(outcome.findings);
    } else if job.check().live || matches!(outcome.bounds, Some(Bounds::Broken(_))) {
        outcome = Box::pin(confirm(&mut job, &state, outcome, sample)).await;
    }
    let reported = outcome.findings.len().min(MAX_FINDINGS);
    Box::pin(labels::complete(&job, &mut outcome.findings[..reported])).await;
    Box::pin(explain(&job, &mut outcome.findings[..reported])).await;
    outcome.errors.extend(job.waivers.outdated(&job.check().pack));
    let (status, reason) = outcome.status();
    let kept = |findings: &mut Vec<Finding>| findings.drain(..).take(MAX_FINDINGS).collect();
    let report = CheckReport {
        findings: kept(&mut outcome.findings),
        transient: kept(&mut outcome.transient),
        approved: kept(&mut outcome.approved),
        vouched_by: outcome.source,
        records: outcome.records,
        elements: outcome.tally.elements,
        bytes: outcome.tally.bytes_read(),
        cpus: outcome.tally.cpus.measured as u16,
        cpus_left_out: outcome.left_out.clone(),
        withheld: outcome.withheld.iter().map(|what| what.to_string()).collect(),
        ..CheckReport::bare(job.index, job.check(), status, reason)
    };
    (report, outcome)
}

async fn measure(job: &Job, state: &SharedState, sample: Option<Sample>) -> Outcome {
    if let Some(reason) = &job.check().error {
        return Outcome { errors: vec![reason.clone()], ..Outcome::default() };
    }
    match (&job.check().skipped, &job.check().judge) {
        (None, Some(rule)) => {
            let mut outcome = judge(job, state, rule, sample).await;
            Box::pin(waiving::apply(job, &mut outcome)).await;
            outcome
        }
        (skipped, _) => Outcome { skipped: skipped.clone(), ..Outcome::default() },
    }
}

/// Measures again until there is a verdict, and makes the last measurement agree with it.
async fn confirm(
    job: &mut Job,
    state: &SharedState,
    mut latest: Outcome,
    sample: Option<Sample>,
) -> Outcome {
    let (mut confirmation, priority) = (Confirmation::default(), job.context.priority);
    let (mut earlier, mut began, mut tries) = (Vec::new(), Instant::now(), 0);
    // If the lists have changed since the last sweep, that change may not be over yet.
    let slot = || state.lock().expect("nothing panics under this lock");
    let mut lists = slot().lists.take().filter(|_| !job.context.patience.is_zero());
    let mut past = PastValues::default();
    let verdict = loop {
        let settle = Duration::from_millis(job.check().settle_ms).max(latest.settle);
        let settle = settle.min(job.context.patience);
        // What fails before it has asked the node anything will fail again.
        let asked = latest.tally.tasks.asked > 0;
        let patience = if asked { job.context.patience } else { Duration::ZERO };
        let limits = Limits { settle, tries: TRIES, time: settle * SETTLES, patience };
        let observation = observation(&latest, lists, &past);
        past.add(&latest);
        match confirmation.observe(observation, began..Instant::now(), limits) {
            Some(verdict) => break verdict,
            None => earlier = distinct([earlier, latest.findings, latest.transient].concat()),
        }
        earlier.truncate(MAX_FINDINGS);
        lists = Some(digest_of(&latest.lists));
        // Waiting for a mismatch to settle must not hold up the other Checks.
        tries += 1;
        job.context.priority = priority.saturating_add(if tries < TRIES { AT_ONCE } else { 0 });
        began = Instant::now();
        latest = measure(job, state, sample).await;
    };
    slot().lists = Some(digest_of(&latest.lists));
    match verdict {
        Verdict::Lasting(lasting) => earlier
            .extend(latest.findings.extract_if(.., |f| !keys(f).any(|key| lasting.contains(&key)))),
        Verdict::Moving => latest.moving = true,
        Verdict::Unknown if !latest.findings.is_empty() => {
            earlier.append(&mut latest.findings);
            latest.errors.push(RACED.into());
        }
        Verdict::Unknown if !earlier.is_empty() => {
            latest.errors.push("a mismatch could not be confirmed or cleared".into());
        }
        Verdict::Unknown | Verdict::Clean => {}
    }
    if latest.findings.is_empty() {
        // What was not confirmed must not be there for an operator to accept.
        latest.update.observed = None;
        latest.bounds.take_if(|bounds| matches!(bounds, Bounds::Broken(_)));
    }
    let found: HashSet<_> = latest.findings.iter().flat_map(keys).collect();
    earlier.retain(|finding| !keys(finding).any(|key| found.contains(&key)));
    latest.transient = distinct([earlier, latest.transient].concat());
    latest.findings = distinct(latest.findings);
    latest
}

/// A walk may come to one element twice, and so may two measurements.
fn distinct(mut findings: Vec<Finding>) -> Vec<Finding> {
    let mut seen = HashSet::new();
    findings.retain(|f| seen.insert((place(f), f.label.clone(), f.found.clone())));
    findings
}
