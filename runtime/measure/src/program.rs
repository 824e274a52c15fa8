//! Runs a list of steps: relocates each template, and waits for its records.

use std::sync::{Arc, Mutex};

use futures_channel::oneshot;
use futures_util::future::join_all;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rimm_bundle::{Bundle, DataPart, EmptyStatus, Expr, Root, Scope, Step};
use rimm_error::{Error, Result};
use rimm_wire::RecordKind;

use crate::{Gap, Item, Measured, Request};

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

/// What a list of steps gave on one CPU, or on none in particular.
pub struct Run {
    base: u64,
    given: Option<u64>,
    pub cpu: Option<u16>,
    /// The system's own number for that CPU, if it was asked for.
    pub(crate) cpu_number: Option<Result<u64, Gap>>,
    /// One entry for each step. After a stop, the later ones are empty.
    pub steps: Vec<Measured>,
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
        let (reply, answer) = oneshot::channel();
        let submission = Submission { request, priority: self.priority, check: self.check, reply };
        self.inbox.lock().expect("nothing panics under this lock").push(submission);
        answer.await.unwrap_or_else(|_| Measured::failed("the session ended"))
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
        let cpu_number = self.number_of(cpu).await;
        self.carry_out(Run { cpu_number, ..self.begin(cpu) }, steps, sample).await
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
        let cpu_number = self.number_of(numbered).await;
        self.carry_out(Run { given, cpu_number, ..self.begin(cpu) }, steps, sample).await
    }

    pub(crate) fn begin(&self, cpu: Option<u16>) -> Run {
        let base = self.kernel.base;
        Run { base, given: None, cpu, cpu_number: None, steps: Vec::new(), skipped: None }
    }

    pub(crate) async fn carry_out(
        &self,
        mut run: Run,
        steps: &[Step],
        sample: Option<Sample>,
    ) -> Run {
        for (index, step) in steps.iter().enumerate() {
            let sample = sample.filter(|_| index + 1 == steps.len());
            let mut measured = self.step(step, &run, sample).await;
            if let Some(label) = &step.label {
                if measured.items.iter().any(|item| item.label_withheld) {
                    measured
                        .gaps
                        .push(Gap::because("the firmware withheld labels that are needed"));
                }
                measured.items.retain(|item| item.label == *label);
            }
            if step.findings {
                measured.items.retain(|item| item.kind == RecordKind::Finding);
            }
            let empty = measured.items.is_empty() && measured.gaps.is_empty();
            match step.if_empty.as_ref().filter(|_| empty) {
                Some(rule) if rule.status == EmptyStatus::Skipped => {
                    run.skipped = Some((index, rule.reason.clone()))
                }
                Some(rule) => measured.gaps.push(Gap::because(&rule.reason)),
                None => {}
            }
            // What follows would judge against half of what it needs, and might raise a false alarm.
            let stop = run.skipped.is_some() || !measured.gaps.is_empty();
            run.steps.push(measured);
            if stop {
                break;
            }
        }
        run.steps.resize_with(steps.len(), Measured::default);
        run
    }

    async fn step(&self, step: &Step, run: &Run, sample: Option<Sample>) -> Measured {
        if let Some(Err(gap)) = run.cpu_number.as_ref().filter(|_| step.uses_cpu_number()) {
            return Measured { gaps: vec![gap.clone()], ..Measured::default() };
        }
        let sources: Vec<Option<(usize, &Item)>> = match step.each {
            Some(each) => usable(&run.steps[each]).map(|item| Some((each, item))).collect(),
            None => vec![None],
        };
        let parts = sources.into_iter().map(|source| async move {
            let requests =
                self.request(step, &run.at(source)).and_then(|request| match (request, sample) {
                    (Some(request), Some(sample)) => sample.of(&request),
                    (request, _) => Ok(request.into_iter().collect()),
                });
            let mut measured = match requests {
                Ok(requests) => {
                    joined(join_all(requests.into_iter().map(|r| self.measure(r))).await)
                }
                Err(error) => Measured::failed(error.cause),
            };
            for item in &mut measured.items {
                item.cpu = run.cpu;
                if let Some((_, source)) = source.filter(|_| item.label.is_empty()) {
                    (item.label, item.label_withheld) =
                        (source.label.clone(), source.label_withheld);
                }
            }
            measured
        });
        joined(join_all(parts.collect::<Vec<_>>()).await)
    }

    /// The step with its relocations made, or None where its `only` rules it out.
    pub fn request(&self, step: &Step, scope: &RecordScope) -> Result<Option<Request>> {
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
            Root::Kernel => (self.kernel.task_root(self.kernel.root), scope.run.cpu),
            Root::Cpu => (0, scope.run.cpu.or(Some(0))),
            Root::At(address) => match address.evaluate(scope)? {
                0..0x1000 => return Err(unmeasured("the page-table root is 0")),
                root => (self.kernel.task_root(root), scope.run.cpu),
            },
        };
        let Step { primitive, granule, split, .. } = *step;
        let data = table(&step.data, scope)?;
        Ok(Some(Request { primitive, cpu, root, granule, span, split, parameters, data }))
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
