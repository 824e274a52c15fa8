//! Runs a list of steps: relocates each template, and waits for its records.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_channel::oneshot;
use futures_util::TryFutureExt;
use futures_util::future::OptionFuture;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rimm_bundle::{Bundle, DataPart, EmptyStatus, Expr, Root, Scope, Step};
use rimm_error::{Error, Result};
use rimm_wire::RecordKind;

use crate::sharing::{Sharing, Table};
use crate::{Entries, Gap, Item, Measured, Ranges, Request, Sieve, Tags};

/// A sample is drawn from a list of all granules, so their number needs a bound.
const MAX_SAMPLED_GRANULES: u64 = 1 << 22;

/// Where the kernel is in this boot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Kernel {
    pub base: u64,
    /// The physical address of the kernel's own top page table.
    pub root: u64,
    /// How many levels its page tables have. With 0, the mode of a CPU decides.
    pub levels: u8,
}

impl Kernel {
    /// A Task's `root`, for one of this kernel's top page tables.
    pub fn task_root(&self, table: u64) -> u64 {
        table & !0xfff | u64::from(self.levels)
    }
}

/// A request as a program hands it in.
pub struct Submission {
    pub request: Request,
    pub priority: i64,
    pub check: Option<usize>,
    pub sieve: Option<Sieve>,
    pub reply: oneshot::Sender<Measured>,
}

/// Where programs leave their requests for the session to pick up.
pub type Inbox = Arc<Mutex<Vec<Submission>>>;

/// A program's way to the Inspector.
#[derive(Clone)]
pub struct Context {
    pub bundle: Arc<Bundle>,
    pub kernel: Kernel,
    pub cpus: u16,
    pub priority: i64,
    pub check: Option<usize>,
    pub inbox: Inbox,
    /// How long the kernel may take over what it has begun. It is zero for a snapshot.
    pub patience: Duration,
    pub tags: Tags,
}

/// A share of a range's granules. One sample of one range always has the same granules.
#[derive(Clone, Copy)]
pub struct Sample {
    percent: f64,
    seed: [u8; 32],
}

impl Sample {
    /// A fresh one, from a cryptographic generator.
    pub fn draw(percent: f64) -> Self {
        Self { percent, seed: rand::random() }
    }

    /// One request for each granule of the sample.
    pub fn of(self, request: &Request) -> Result<Vec<Request>> {
        let Some(span) = request.span.as_ref().filter(|_| request.split) else {
            return Ok(vec![request.clone()]);
        };
        if (span.end - span.start) / request.granule > MAX_SAMPLED_GRANULES {
            let cause = format!(
                "the range is over the limit of {MAX_SAMPLED_GRANULES} granules for sampling"
            );
            return Err(Error::limit(cause, ""));
        }
        let count = (request.granules().count() as f64 * self.percent / 100.0).ceil() as usize;
        let chosen = request.granules().sample(&mut StdRng::from_seed(self.seed), count);
        Ok(chosen.into_iter().map(|span| Request { span: Some(span), ..request.clone() }).collect())
    }
}

/// How a list of steps is run. The sample, the sieve and the marks are for the last step.
#[derive(Default)]
pub(crate) struct Manner {
    pub sample: Option<Sample>,
    pub sieve: Option<Sieve>,
    pub marked: bool,
    pub sharing: Sharing,
}

/// The requests for one record of a step's `each`, or for the step as a whole.
type Part<'a> = (Option<&'a Item>, Result<Vec<Request>>);

/// What a list of steps gave on one CPU, or on none in particular.
pub struct Run {
    base: u64,
    given: Option<u64>,
    pub cpu: Option<u16>,
    /// The system's own number for that CPU, if it was asked for.
    pub(crate) cpu_number: Option<Result<u64, Gap>>,
    /// One entry for each step. After a stop, the later ones are empty. The runs of several CPUs
    /// share the entry of a step that no CPU has a bearing on.
    pub steps: Vec<Arc<Measured>>,
    /// The step that said that there is nothing to measure, if one did, and why.
    pub skipped: Option<(usize, String)>,
}

impl Run {
    pub fn evaluate(&self, expr: &Expr) -> Result<u64> {
        expr.evaluate(&self.at(None))
    }

    /// The value of `expr` for one record of a step, with `given` as the word of that name.
    pub fn evaluate_for(
        &self,
        expr: &Expr,
        current: Option<(usize, &Item)>,
        given: Option<u64>,
    ) -> Result<u64> {
        expr.evaluate(&RecordScope { given, ..self.at(current) })
    }

    /// The bytes of a table, as the records of this run make them.
    pub fn table(&self, parts: &[DataPart]) -> Result<Vec<u8>> {
        table(parts, &self.at(None))
    }

    /// Everything that went unmeasured, in any step.
    pub fn gaps(&self) -> impl Iterator<Item = &Gap> {
        self.steps.iter().flat_map(|step| &step.gaps)
    }

    /// The records of the last step.
    pub fn items(&self) -> &[Item] {
        self.steps.last().map_or(&[], |step| &step.items)
    }

    /// This run, if all of it was measured.
    pub fn complete(self) -> Result<Self> {
        let skipped = self.skipped.as_ref().map(|(_, reason)| reason);
        let reason = self.gaps().next().map(|gap| &gap.reason).or(skipped);
        reason.map(unmeasured).map_or(Ok(self), Err)
    }

    /// The scope in which `current`'s step stands for that record of it.
    pub fn at<'a>(&'a self, current: Option<(usize, &'a Item)>) -> RecordScope<'a> {
        RecordScope { run: self, given: self.given, current: current.into_iter().collect() }
    }
}

#[derive(Clone)]
pub struct RecordScope<'a> {
    run: &'a Run,
    given: Option<u64>,
    current: Vec<(usize, &'a Item)>,
}

impl RecordScope<'_> {
    fn item(&self, step: usize) -> Result<&Item> {
        let current = self.current.iter().rev().find(|(index, _)| *index == step);
        let first = || self.run.steps.get(step)?.items.first();
        let item = current.map(|(_, item)| *item).or_else(first);
        item.ok_or_else(|| unmeasured(format!("step {step} gave no value for a later one to use")))
    }
}

impl Scope for RecordScope<'_> {
    fn base(&self) -> Result<u64> {
        Ok(self.run.base)
    }

    fn cpu(&self) -> Result<u64> {
        match &self.run.cpu_number {
            Some(number) => number.clone().map_err(|gap| gap.error()),
            None => Ok(self.run.cpu.unwrap_or(0).into()),
        }
    }

    fn given(&self) -> Result<u64> {
        self.given.ok_or_else(|| unmeasured("no word is given here"))
    }

    fn word(&self, step: usize, index: usize) -> Result<u64> {
        match self.item(step)? {
            item if item.value_withheld => {
                Err(unmeasured("the firmware withheld a value that is needed"))
            }
            item => item
                .word(index)
                .ok_or_else(|| unmeasured(format!("step {step} gave no word {index}"))),
        }
    }

    fn key(&self, step: usize) -> Result<u64> {
        Ok(self.item(step)?.key)
    }

    fn count(&self, step: usize) -> Result<u64> {
        let measured = self
            .run
            .steps
            .get(step)
            .ok_or_else(|| unmeasured(format!("step {step} has not run")))?;
        Ok(measured.items.len() as u64)
    }
}

impl Context {
    pub async fn measure(&self, request: Request) -> Measured {
        self.submit(request, None).await
    }

    /// The request is handed in at once, so the future that waits for its answer is small.
    fn submit(&self, request: Request, sieve: Option<Sieve>) -> impl Future<Output = Measured> {
        let ((reply, answer), priority, check) = (oneshot::channel(), self.priority, self.check);
        let submission = Submission { request, priority, check, sieve, reply };
        self.inbox.lock().expect("nothing panics under this lock").push(submission);
        answer.unwrap_or_else(|_| Measured::failed("the session ended"))
    }

    /// Runs `steps` in order. With `sample`, the last covers only those of its granules.
    pub async fn run(&self, steps: &[Step], cpu: Option<u16>, sample: Option<Sample>) -> Run {
        self.run_given(steps, cpu, sample, None).await
    }

    /// The same, for a caller whose own expressions may use the system's number for the CPU.
    pub async fn run_numbered(
        &self,
        steps: &[Step],
        cpu: Option<u16>,
        sample: Option<Sample>,
    ) -> Run {
        let run = Run { cpu_number: self.number_of(cpu).await, ..self.begin(cpu) };
        self.carry_out(run, steps, &Manner { sample, ..Manner::default() }).await
    }

    /// The same for steps that are given a word.
    pub async fn run_given(
        &self,
        steps: &[Step],
        cpu: Option<u16>,
        sample: Option<Sample>,
        given: Option<u64>,
    ) -> Run {
        let numbered = cpu.filter(|_| steps.iter().any(Step::uses_cpu_number));
        let run = Run { given, cpu_number: self.number_of(numbered).await, ..self.begin(cpu) };
        self.carry_out(run, steps, &Manner { sample, ..Manner::default() }).await
    }

    /// One CPU's run of a job's steps. `numbered` asks for the system's number for it.
    pub(crate) async fn run_on(
        &self,
        cpu: Option<u16>,
        numbered: bool,
        steps: &[Step],
        manner: &Manner,
    ) -> Run {
        let cpu_number = self.number_of(cpu.filter(|_| numbered)).await;
        self.carry_out(Run { cpu_number, ..self.begin(cpu) }, steps, manner).await
    }

    /// What the last steps of `runs` left to a run with no CPU. Like requests are made once.
    pub(crate) async fn run_common(
        &self,
        runs: &[Run],
        steps: &[Step],
        manner: &Manner,
    ) -> Option<Run> {
        let last = steps.len().checked_sub(1).filter(|_| manner.sharing.leaves_common)?;
        let came_so_far = |run: &&Run| {
            run.skipped.is_none() && run.steps[..last].iter().all(|step| step.gaps.is_empty())
        };
        let mut distinct: Vec<Vec<Part>> = Vec::new();
        for run in runs.iter().filter(came_so_far) {
            let mut parts = self.parts(steps, last, run, None, manner);
            // The CPU's own run has the error of a request that cannot be made.
            parts.retain(|(_, requests)| requests.is_ok());
            let is_same =
                |other: &Vec<Part>| other.iter().map(|p| &p.1).eq(parts.iter().map(|p| &p.1));
            if !parts.is_empty() && !distinct.iter().any(is_same) {
                distinct.push(parts);
            }
        }
        let parts: Vec<_> = distinct.into_iter().flatten().collect();
        if parts.is_empty() {
            return None;
        }
        let mut run = self.begin(None);
        run.steps.resize_with(last, Arc::default);
        run.steps.push(Arc::new(self.measure_parts(parts, None, None).await));
        Some(run)
    }

    pub(crate) fn begin(&self, cpu: Option<u16>) -> Run {
        let base = self.kernel.base;
        Run { base, given: None, cpu, cpu_number: None, steps: Vec::new(), skipped: None }
    }

    pub(crate) async fn carry_out(&self, mut run: Run, steps: &[Step], manner: &Manner) -> Run {
        for (index, step) in steps.iter().enumerate() {
            let mut shared =
                OptionFuture::from(manner.sharing.records(index).map(|x| x.lock())).await;
            let measured = match shared.as_deref() {
                Some(Some(known)) => known.clone(),
                _ => {
                    let cpu = run.cpu.filter(|_| shared.is_none());
                    Arc::new(self.step(steps, index, &run, cpu, manner).await)
                }
            };
            shared.iter_mut().for_each(|shared| **shared = Some(measured.clone()));
            if let Some(rule) = step.if_empty.as_ref().filter(|_| measured.is_empty()) {
                run.skipped = Some((index, rule.reason.clone()));
            }
            // What follows would judge against half of what it needs, and might raise a false alarm.
            let stop = run.skipped.is_some() || !measured.gaps.is_empty();
            run.steps.push(measured);
            if stop {
                break;
            }
        }
        run.steps.resize_with(steps.len(), Arc::default);
        run
    }

    /// The functions of the kernel, and of the modules that `run` has listed.
    pub fn entries(&self, run: &Run, rule: &rimm_bundle::Entries) -> Result<Entries> {
        let listed = rule.modules.and_then(|step| run.steps.get(step));
        let listed = listed.map_or(&[][..], |step| &step.items);
        if listed.iter().any(|item| item.label_withheld || item.value_withheld) {
            return Err(Error::unmeasured("the firmware withheld the list of modules", ""));
        }
        let words = |item: &Item| Vec::from_iter((0..).map_while(|index| item.word(index)));
        let listed = listed.iter().map(|item| (item.label.as_str(), words(item)));
        Entries::new(self.bundle.clone(), self.kernel.base, listed)
    }

    /// The records that a step keeps. It is empty only if that is no error.
    async fn step(
        &self,
        steps: &[Step],
        index: usize,
        run: &Run,
        cpu: Option<u16>,
        manner: &Manner,
    ) -> Measured {
        let step = &steps[index];
        if let Some(Err(gap)) = run.cpu_number.as_ref().filter(|_| step.uses_cpu_number()) {
            return Measured { gaps: vec![gap.clone()], ..Measured::default() };
        }
        let keeps_all = step.label.is_none() && !step.findings;
        let sieve = manner.sieve.as_ref().filter(|_| index + 1 == steps.len() && keeps_all);
        let parts = self.parts(steps, index, run, cpu, manner);
        let mut measured = self.measure_parts(parts, cpu, sieve).await;
        if let Some(label) = &step.label {
            if measured.items.iter().any(|item| item.label_withheld) {
                measured.gaps.push(Gap::because("the firmware withheld labels that are needed"));
            }
            measured.items.retain(|item| item.label == *label);
        }
        if step.findings {
            measured.items.retain(|item| item.kind == RecordKind::Finding);
        }
        let rule = step.if_empty.as_ref().filter(|_| measured.is_empty());
        let error = rule.filter(|rule| rule.status == EmptyStatus::Error);
        measured.gaps.extend(error.map(|rule| Gap::because(&rule.reason)));
        measured
    }

    /// A step's requests, as the records of `run` make them, for `cpu` or for none.
    fn parts<'a>(
        &self,
        steps: &[Step],
        index: usize,
        run: &'a Run,
        cpu: Option<u16>,
        manner: &Manner,
    ) -> Vec<Part<'a>> {
        let (step, is_last) = (&steps[index], index + 1 == steps.len());
        let differences_only = is_last && manner.sharing.leaves_common && cpu.is_some();
        let part = |source: Option<(usize, &'a Item)>| {
            let request = self.request(step, &run.at(source), cpu, manner.sharing.table(index));
            let requests = request.and_then(|request| {
                let marked = is_last && manner.marked;
                let request = request.map(|one| Request { differences_only, marked, ..one });
                match (request, manner.sample.filter(|_| is_last)) {
                    (Some(request), Some(sample)) => sample.of(&request),
                    (request, _) => Ok(request.into_iter().collect()),
                }
            });
            (source.map(|(_, item)| item), requests)
        };
        match step.each {
            Some(each) => usable(&run.steps[each]).map(|item| part(Some((each, item)))).collect(),
            None => vec![part(None)],
        }
    }

    async fn measure_parts(
        &self,
        parts: Vec<Part<'_>>,
        cpu: Option<u16>,
        sieve: Option<&Sieve>,
    ) -> Measured {
        let submit = |requests: Vec<Request>| {
            Vec::from_iter(requests.into_iter().map(|one| self.submit(one, sieve.cloned())))
        };
        let asked = parts.into_iter().map(|(source, requests)| (source, requests.map(submit)));
        let mut all = Measured::default();
        for (source, answers) in Vec::from_iter(asked) {
            let first = all.items.len();
            match answers {
                Ok(answers) => {
                    for answer in answers {
                        all.append(answer.await);
                    }
                }
                Err(error) => all.gaps.push(Gap::because(error.cause)),
            }
            for item in &mut all.items[first..] {
                item.cpu = cpu;
                if let Some(source) = source.filter(|_| item.label.is_empty()) {
                    (item.label, item.label_withheld) =
                        (source.label.clone(), source.label_withheld);
                }
            }
        }
        all
    }

    /// The step with its relocations made, or None where its `only` rules it out.
    fn request(
        &self,
        step: &Step,
        scope: &RecordScope,
        cpu: Option<u16>,
        shared_table: Option<&OnceLock<Table>>,
    ) -> Result<Option<Request>> {
        if step.only.as_ref().map(|only| only.evaluate(scope)).transpose()? == Some(0) {
            return Ok(None);
        }
        let mut parameters = step.parameters.clone();
        for relocation in &step.relocations {
            let value = relocation.value.evaluate(scope)?.to_le_bytes();
            parameters[relocation.offset..][..relocation.width]
                .copy_from_slice(&value[..relocation.width]);
        }
        let mut span = None;
        if let Some(template) = &step.span {
            let (start, length) =
                (template.start.evaluate(scope)?, template.length.evaluate(scope)?);
            let end = start.checked_add(length).filter(|_| length > 0);
            let wrong = || unmeasured(format!("the range at {start:#x} is empty or wraps around"));
            span = Some(start..end.ok_or_else(wrong)?);
        }
        let (root, cpu) = match &step.root {
            Root::Kernel => (self.kernel.task_root(self.kernel.root), cpu),
            Root::Cpu => (0, cpu.or(Some(0))),
            Root::At(address) => match address.evaluate(scope)? {
                0..0x1000 => return Err(unmeasured("the page-table root is 0")),
                root => (self.kernel.task_root(root), cpu),
            },
        };
        let primitive = &self.bundle.plan.primitives[step.primitive];
        let (data, ranges) = match shared_table.and_then(OnceLock::get) {
            Some(known) => known.clone(),
            None => {
                let (mut data, rule) = (table(&step.data, scope)?, primitive.long_ranges.as_ref());
                let entries = step.entries.as_ref().map(|own| self.entries(scope.run, own));
                let entries = entries.transpose()?;
                let ranges =
                    rule.and_then(|rule| Ranges::take(rule, &parameters, &mut data, entries));
                let made = (data, ranges.map(Arc::new));
                shared_table.map_or(&made, |slot| slot.get_or_init(|| made.clone())).clone()
            }
        };
        Ok(Some(Request {
            primitive: step.primitive,
            cpu,
            root,
            granule: step.granule,
            span,
            split: step.split,
            parameters,
            data,
            ranges,
            differences_only: false,
            translates: primitive.translates(),
            marked: false,
        }))
    }
}

fn unmeasured(reason: impl Into<String>) -> Error {
    Error::unmeasured(reason, "")
}

/// The records that a later step can be run for.
fn usable(measured: &Measured) -> impl Iterator<Item = &Item> {
    measured.items.iter().filter(|item| item.kind != RecordKind::Finding)
}

pub fn joined(parts: Vec<Measured>) -> Measured {
    let mut all = Measured::default();
    parts.into_iter().for_each(|part| all.append(part));
    all
}

fn table(parts: &[DataPart], scope: &RecordScope) -> Result<Vec<u8>> {
    let mut table = Vec::new();
    for part in parts {
        match part {
            DataPart::Bytes { bytes } => table.extend(bytes),
            DataPart::Words { words, each } => {
                let mut scopes = vec![scope.clone()];
                if let Some(each) = *each {
                    let current = |item| [&scope.current[..], &[(each, item)]].concat();
                    let at = |item| RecordScope { current: current(item), ..*scope };
                    scopes = usable(&scope.run.steps[each]).map(at).collect();
                }
                for scope in &scopes {
                    for word in words {
                        table.extend(word.evaluate(scope)?.to_le_bytes());
                    }
                }
            }
        }
    }
    Ok(table)
}
