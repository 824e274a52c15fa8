//! One test: its Checks are clean, its tampers bring what it expects, and they are clean again.

use std::collections::{BTreeMap, BTreeSet};

use rimm_bem::{CheckReport, CheckStatus, Session};
use rimm_bundle::{Expectation, ExpectedOfCheck, Expr, Place, Plan, Tamper, Test};
use rimm_dm::text::word;
use rimm_dm::{Evaluation, evaluate};
use rimm_error::Result;
use rimm_hcm::snapshot::REGISTERS;
use rimm_wire::Status;

use super::report::described;
use super::{Outcome, TestReport, TestTarget};
use crate::drill::{self, Applied, Change};

/// A live kernel may put a register back by itself, before the scan has seen it.
const ATTEMPTS: u32 = 3;

type Reports = BTreeMap<usize, CheckReport>;

pub struct Tester {
    pub session: Session,
    /// Checks that a snapshot has shown clean. It stays so between tests; a live node may not.
    clean: BTreeSet<usize>,
}

pub fn involved(plan: &Plan, test: &Test) -> BTreeSet<usize> {
    let checks = test.expect.iter().flat_map(|expected| match expected {
        Expectation::Check { check, .. } => vec![*check],
        Expectation::Trigger { trigger, .. } => plan.triggers[*trigger].detect.checks(),
    });
    checks.collect()
}

/// The expectations that `reports` do not meet.
fn unmet(plan: &Plan, test: &Test, reports: &Reports) -> Vec<String> {
    let complaints = test.expect.iter().filter_map(|expected| match expected {
        Expectation::Check { check, status } => {
            let (report, status) = (&reports[check], word(status));
            (word(report.status) != status).then(|| format!("{}, not {status}", described(report)))
        }
        Expectation::Trigger { trigger, status: wanted } => {
            let (trigger, wanted) = (&plan.triggers[*trigger], word(wanted));
            let known = |check| reports.get(&check).map(|report| report.status.into());
            let Evaluation::Done { status, ran } = evaluate(&trigger.detect, &known) else {
                unreachable!("every Check of the trigger was measured");
            };
            let ran: Vec<_> = ran.iter().map(|check| described(&reports[check])).collect();
            (word(status) != wanted).then(|| {
                format!("{} is {}, not {wanted}: {}", trigger.name, word(status), ran.join(", "))
            })
        }
    });
    complaints.collect()
}

/// The first Check that cannot run on this machine, though the test needs it to.
fn cannot_run<'a>(test: &Test, reports: &'a Reports) -> Option<&'a CheckReport> {
    let needed = |index| {
        test.expect.iter().any(|expected| match expected {
            Expectation::Check { check, status } => {
                *check == index && *status != ExpectedOfCheck::Skipped
            }
            Expectation::Trigger { .. } => false,
        })
    };
    reports.values().find(|report| report.status == CheckStatus::Skipped && needed(report.index))
}

/// Why no Check can see this test's tampers, if all are of registers that are not saved.
fn invisible(test: &Test, unsaved: u32) -> Option<String> {
    let changes = test.tampers.iter().flat_map(|tamper| &tamper.changes);
    let registers = changes.map(|change| match &change.place {
        Place::Register { name } => {
            REGISTERS.iter().position(|known| known == name).filter(|id| unsaved >> id & 1 != 0)
        }
        _ => None,
    });
    let first = *registers.collect::<Option<Vec<_>>>()?.first()?;
    Some(Status::NOT_SAVED.describe(first as u64))
}

/// The Checks that are not clean. One that cannot run counts only if the test needs it to.
fn unclean(test: &Test, reports: &Reports) -> Vec<String> {
    let dirty = reports
        .values()
        .filter(|report| !matches!(report.status, CheckStatus::Unchanged | CheckStatus::Skipped));
    dirty.chain(cannot_run(test, reports)).map(described).collect()
}

/// Fails the test if there are complaints, and says whether it did.
fn fails(report: &mut TestReport, when: &str, complaints: &[String], checks: Reports) -> bool {
    if !complaints.is_empty() {
        (report.status, report.reason) =
            (Outcome::Failed, format!("{when}{}", complaints.join("; ")));
        report.checks = checks.into_values().collect();
    }
    !complaints.is_empty()
}

impl Tester {
    pub fn new(session: Session) -> Self {
        Self { session, clean: BTreeSet::new() }
    }

    pub async fn run(&mut self, target: &mut TestTarget, test: &Test) -> TestReport {
        let mut report = TestReport::new(test, Outcome::Passed, String::new());
        let phases = self.phases(target, test, &mut report).await;
        let undone = target.undo().await;
        if let Err(error) = target.check_alive().await.and(phases).and(undone) {
            (report.status, report.reason) = (Outcome::Error, error.cause);
        }
        report
    }

    pub async fn measure(&mut self, checks: impl IntoIterator<Item = usize>) -> Result<Reports> {
        let reports = self.session.measure(&Vec::from_iter(checks)).await?;
        match self.session.broken() {
            Some(error) => Err(error.clone()),
            None => Ok(reports.into_iter().map(|report| (report.index, report)).collect()),
        }
    }

    /// The same while a tamper is in place.
    pub async fn tampered(&mut self, checks: impl IntoIterator<Item = usize>) -> Result<Reports> {
        self.session.freeze_baselines(true);
        let reports = self.measure(checks).await;
        self.session.freeze_baselines(false);
        reports
    }

    /// Measures again whatever the first measurement only made a baseline of.
    pub async fn settled(&mut self, checks: BTreeSet<usize>) -> Result<Reports> {
        let mut reports = self.measure(checks).await?;
        let fresh = reports.values().filter(|report| report.status == CheckStatus::Baselined);
        let fresh: Vec<_> = fresh.map(|report| report.index).collect();
        reports.extend(self.measure(fresh).await?);
        Ok(reports)
    }

    async fn phases(
        &mut self,
        target: &mut TestTarget,
        test: &Test,
        report: &mut TestReport,
    ) -> Result<()> {
        let bundle = self.session.bundle().clone();
        if let Some(guard) = &test.when {
            let run = self.session.run_steps(&guard.steps, 0).await.complete();
            let holds = run.and_then(|run| run.evaluate(&guard.value));
            if holds.map_err(|error| error.context("cannot work out its `when`"))? == 0 {
                (report.status, report.reason) = (Outcome::Skipped, guard.name.clone());
                return Ok(());
            }
        }
        let checks = involved(&bundle.plan, test);
        if test.tampers.is_empty() {
            let seen = self.settled(checks).await?;
            report.checks = seen.values().cloned().collect();
            fails(report, "", &unmet(&bundle.plan, test, &seen), seen);
            return Ok(());
        }
        if let Some(reason) = self.session.info().board.and_then(|b| invisible(test, b.unsaved)) {
            (report.status, report.reason) = (Outcome::Skipped, reason);
            return Ok(());
        }
        let before = self.settled(&checks - &self.clean).await?;
        if let Some(skipped) = cannot_run(test, &before) {
            (report.status, report.reason) = (Outcome::Skipped, described(skipped));
            return Ok(());
        }
        if fails(report, "before the tamper, ", &unclean(test, &before), before) {
            return Ok(());
        }
        for attempt in 1..=ATTEMPTS {
            let mut applied = Vec::new();
            for tamper in &test.tampers {
                let changes = self.changes(tamper).await?;
                applied.extend(target.apply(&changes).await?);
            }
            report.changes = applied.iter().map(Applied::to_string).collect();
            if applied.iter().all(|change| change.old == change.new) {
                fails(report, "", &["the tamper changed nothing".into()], Reports::new());
                return Ok(());
            }
            let during = self.tampered(checks.clone()).await?;
            let complaints = unmet(&bundle.plan, test, &during);
            let slipped =
                !complaints.is_empty() && target.is_live() && !holds(target, &applied).await?;
            target.undo().await?;
            if slipped && attempt < ATTEMPTS {
                continue;
            }
            report.checks = during.values().cloned().collect();
            let when = if slipped { "the kernel keeps undoing the tamper: " } else { "" };
            if fails(report, when, &complaints, during) {
                return Ok(());
            }
            break;
        }
        let after = self.measure(checks).await?;
        if !target.is_live() {
            self.clean.retain(|check| !after.contains_key(check));
            self.clean.extend(
                after.values().filter(|r| r.status == CheckStatus::Unchanged).map(|r| r.index),
            );
        }
        fails(report, "after the tamper was undone, ", &unclean(test, &after), after);
        Ok(())
    }

    /// Works out a tamper's expressions, by measuring what they need.
    pub async fn changes(&mut self, tamper: &Tamper) -> Result<Vec<Change>> {
        let run = self.session.run_steps(&tamper.steps, tamper.cpu).await.complete();
        let values: Vec<u64> = run
            .and_then(|run| expressions(&tamper.changes).map(|e| run.evaluate(&e)).collect())
            .map_err(|error| error.context("cannot work out the tamper"))?;
        Ok(placed(&tamper.changes, &values, self.session.kernel().root, tamper.cpu))
    }
}

/// Four for each change: its address, and what it clears, sets and flips.
pub fn expressions(changes: &[rimm_bundle::Change]) -> impl Iterator<Item = Expr> {
    changes.iter().flat_map(|change| {
        let address = match &change.place {
            Place::Memory { address, .. }
            | Place::Physical { address, .. }
            | Place::Msr { index: address }
            | Place::Page { address } => address.clone(),
            Place::Register { .. } => Expr::Number(0),
        };
        [address, change.clear.clone(), change.set.clone(), change.xor.clone()]
    })
}

/// The changes, given the values of their [`expressions`].
pub fn placed(changes: &[rimm_bundle::Change], values: &[u64], root: u64, cpu: u16) -> Vec<Change> {
    let (root, cpu) = (Some(root), cpu.into());
    let changes = changes.iter().zip(values.as_chunks().0);
    let changes = changes.map(|(change, &[address, clear, set, xor])| {
        let place = match &change.place {
            &Place::Memory { width, .. } => {
                drill::Place::Memory { address, width: width.into(), root }
            }
            &Place::Physical { width, .. } => {
                drill::Place::Physical { address, width: width.into() }
            }
            Place::Register { name } => drill::Place::Register { name: name.clone(), cpu },
            Place::Msr { .. } => drill::Place::Msr { index: address as u32, cpu },
            Place::Page { .. } => drill::Place::Page { address, root },
        };
        Change { place, clear, set, xor }
    });
    changes.collect()
}

/// Whether the bits that were changed are still as they were left.
async fn holds(target: &mut TestTarget, applied: &[Applied]) -> Result<bool> {
    let read = |one: &Applied| Change { place: one.place.clone(), clear: 0, set: 0, xor: 0 };
    let now = target.apply(&applied.iter().map(read).collect::<Vec<_>>()).await?;
    Ok(applied.iter().zip(now).all(|(then, now)| (then.new ^ now.old) & (then.old ^ then.new) == 0))
}
