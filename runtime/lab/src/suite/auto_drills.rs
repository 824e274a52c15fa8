//! Shows that a Check covers all that it says: the drills that the compiler worked out for it are
//! found wherever they are made, zeroing a word that it relies on hides none of them, and it is
//! never clean when a primitive stops short.

use std::collections::BTreeSet;

use rimm_bem::{CheckReport, CheckStatus};
use rimm_bundle::{Bundle, Drill, Expectation, ExpectedOfCheck, Judge};
use rimm_error::Result;
use rimm_hcm::Fault;

use super::report::{Attempt, DrillReport, described};
use super::spot::{DrillSpot, spots};
use super::tester::{Tester, expressions, placed};
use super::{Outcome, TestTarget};
use crate::drill::Change;

struct DrillRunner<'a> {
    tester: &'a mut Tester,
    target: &'a mut TestTarget,
    bundle: &'a Bundle,
    check: usize,
    /// What each list of changes has given. CPUs that share a table share its drills.
    tried: Vec<(Vec<Change>, Option<CheckReport>)>,
    attempts: Vec<Attempt>,
}

pub async fn run(tester: &mut Tester, target: &mut TestTarget, check: usize) -> DrillReport {
    let bundle = tester.session.bundle().clone();
    let (tried, attempts) = Default::default();
    let mut runner = DrillRunner { tester, target, bundle: &bundle, check, tried, attempts };
    let (status, reason) = runner.run().await.unwrap_or_else(|error| (Outcome::Error, error.cause));
    let check = &bundle.plan.checks[check];
    let (pack, name) = (check.pack.clone(), check.name.clone());
    DrillReport { pack, name, status, reason, attempts: runner.attempts }
}

impl DrillRunner<'_> {
    async fn run(&mut self) -> Result<(Outcome, String)> {
        if let Some(reason) = &self.bundle.plan.checks[self.check].error {
            return Ok((Outcome::Error, reason.clone()));
        }
        let before = self.tester.settled([self.check].into()).await?.remove(&self.check);
        let left_out = before.as_ref().map(|one| one.cpus_left_out.clone()).unwrap_or_default();
        let is_empty = before.as_ref().is_some_and(|one| one.elements == 0);
        if let Some(before) = before.filter(|report| report.status != CheckStatus::Unchanged) {
            return Ok((Outcome::Skipped, described(&before)));
        }
        let drills = self.bundle.plan.drills.iter().filter(|drill| drill.check == self.check);
        let (blinding, drills): (Vec<_>, Vec<_>) = drills.partition(|drill| drill.blinding);
        let per_cpu = self.bundle.plan.checks[self.check].per_cpu;
        let is_measured = |cpu: &u16| left_out.iter().all(|one| one.cpu != *cpu);
        let cpus = (0..self.tester.session.info().cpus).filter(is_measured);
        let cpus = cpus.map(|cpu| per_cpu.then_some(cpu));
        for cpu in cpus.take(if per_cpu { usize::MAX } else { 1 }) {
            let mut found = None;
            for drill in &drills {
                found = found.or(self.drill(drill, cpu).await?);
            }
            if !blinding.is_empty() && found.is_none() {
                found = self.authors_drill().await?;
            }
            for drill in &blinding {
                self.blind(drill, cpu, found.as_deref()).await?;
            }
        }
        self.stop_short(is_empty).await?;
        let after = self.measure().await?;
        if after.status != CheckStatus::Unchanged {
            return Ok((Outcome::Failed, format!("after its drills, {}", described(&after))));
        }
        let missed = |sure| self.attempts.iter().find(|one| !one.passed && one.sure == sure);
        Ok(match (missed(true), missed(false)) {
            (Some(miss), _) => (Outcome::Failed, miss.to_string()),
            (None, Some(miss)) => (Outcome::Skipped, format!("{miss}, which the Check may allow")),
            _ if drills.is_empty() => {
                (Outcome::Skipped, "no drill can be worked out for it".into())
            }
            _ if self.attempts.iter().all(|one| one.position.is_none()) => {
                (Outcome::Skipped, "it has no element here to make a drill in".into())
            }
            _ => (Outcome::Passed, String::new()),
        })
    }

    async fn measure(&mut self) -> Result<CheckReport> {
        let mut reports = self.tester.measure([self.check]).await?;
        Ok(reports.remove(&self.check).expect("it was measured"))
    }

    /// The report under these changes, or None if they cannot be made or change nothing.
    async fn under(&mut self, changes: &[Change]) -> Result<Option<CheckReport>> {
        if let Some((_, report)) = self.tried.iter().find(|(tried, _)| tried == changes) {
            return Ok(report.clone());
        }
        let applied = self.target.apply(changes).await.unwrap_or_default();
        let report = match applied.iter().any(|change| change.old != change.new) {
            true => self.tester.tampered([self.check]).await.map(|mut all| all.remove(&self.check)),
            false => Ok(None),
        };
        self.target.undo().await?;
        self.tried.push((changes.to_vec(), report.clone()?));
        report
    }

    /// Each spot of a drill, with the changes of each of its ways.
    async fn ways(
        &mut self,
        drill: &Drill,
        cpu: Option<u16>,
    ) -> Result<Vec<(&'static str, Vec<Vec<Change>>)>> {
        let (cpu, root) = (cpu.unwrap_or(0), self.tester.session.kernel().root);
        let run = self.tester.session.run_steps(&drill.steps, cpu).await;
        let Ok(run) = run.complete() else { return Ok(Vec::new()) };
        let ways_at = |spot: &DrillSpot| {
            let changes = drill.ways.iter().map(|way| {
                let values: Result<Vec<_>> = expressions(way).map(|e| spot.evaluate(&e)).collect();
                Ok(placed(way, &values?, root, cpu))
            });
            Ok((spot.position, changes.collect::<Result<_>>()?))
        };
        spots(drill, &run, self.target, root).await?.iter().map(ways_at).collect()
    }

    /// Makes a drill at each of its spots. Gives changes that were found, if any were.
    async fn drill(&mut self, drill: &Drill, cpu: Option<u16>) -> Result<Option<Vec<Change>>> {
        let mut found = None;
        for (position, ways) in self.ways(drill, cpu).await? {
            let mut attempt = Attempt::new(drill.name.clone(), Some(position), cpu);
            for changes in ways {
                let Some(report) = self.under(&changes).await? else { continue };
                attempt.note(drill.sure, &changes, &report);
                attempt.passed = report.findings.iter().any(|f| f.cpu.is_none() || f.cpu == cpu);
                if attempt.passed {
                    found = Some(changes);
                    break;
                }
            }
            self.attempts.push(attempt);
        }
        Ok(found)
    }

    async fn stop_short(&mut self, is_empty: bool) -> Result<()> {
        let plan = &self.bundle.plan;
        let check = &plan.checks[self.check];
        // With no element, a step that runs for each one has no Task to stop.
        let running = check.steps.iter().filter(|step| !(is_empty && step.each.is_some()));
        let used = running.map(|step| plan.primitives[step.primitive].name.as_str());
        // This judge runs steps of its own, which the Check does not list.
        let used: BTreeSet<_> = match check.judge {
            Some(Judge::Reference(_)) => [""].into(),
            _ => used.collect(),
        };
        for primitive in used {
            for (fault, how) in
                [(Fault::Nothing, "doing nothing"), (Fault::Half, "stopping half way")]
            {
                self.target.fault(fault, primitive).await?;
                let report = self.measure().await;
                self.target.fault(Fault::None, "").await?;
                let who = if primitive.is_empty() { "every primitive" } else { primitive };
                let (mut attempt, report) =
                    (Attempt::new(format!("{who} {how}"), None, None), report?);
                attempt.note(true, &[], &report);
                attempt.passed = report.status == CheckStatus::Error;
                self.attempts.push(attempt);
            }
        }
        Ok(())
    }

    /// The tampers of the first test of the pack that changes this Check.
    async fn authors_drill(&mut self) -> Result<Option<Vec<Change>>> {
        let check = self.check;
        let changes_it = |expected: &Expectation| match *expected {
            Expectation::Check { check: n, status } => {
                (n, status) == (check, ExpectedOfCheck::Changed)
            }
            Expectation::Trigger { .. } => false,
        };
        for test in self.bundle.plan.tests.iter().filter(|test| test.expect.iter().any(changes_it))
        {
            let mut changes = Vec::new();
            for tamper in &test.tampers {
                changes.extend(self.tester.changes(tamper).await.unwrap_or_default());
            }
            if self.under(&changes).await?.is_some_and(|seen| seen.status == CheckStatus::Changed) {
                return Ok(Some(changes));
            }
        }
        Ok(None)
    }

    /// With the word zeroed, a drill that was found is still not clean, and the Check not skipped.
    async fn blind(
        &mut self,
        drill: &Drill,
        cpu: Option<u16>,
        found: Option<&[Change]>,
    ) -> Result<()> {
        for zeroing in self.ways(drill, cpu).await?.into_iter().flat_map(|(_, ways)| ways) {
            let changes = [found.unwrap_or_default(), &zeroing].concat();
            let Some(report) = self.under(&changes).await? else { continue };
            let mut attempt = Attempt::new(format!("{} zeroed", drill.name), None, cpu);
            attempt.note(drill.sure, &changes, &report);
            attempt.passed = match report.status {
                CheckStatus::Changed | CheckStatus::Error => true,
                CheckStatus::Unchanged => found.is_none(),
                CheckStatus::Skipped | CheckStatus::Baselined => false,
            };
            self.attempts.push(attempt);
        }
        Ok(())
    }
}
