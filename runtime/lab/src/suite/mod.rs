//! Runs a Bundle's `test` blocks through the real BEM: clean, tampered, and clean again.
//! On a snapshot, it then makes the drills that the compiler worked out for each Check.

mod aim;
mod pages;
mod report;
mod rig;
mod survey;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

pub use report::{Named, Outcome, Report, TestReport};
pub use rig::Rig;
use rimm_bem::{Keys, Options, Session};
use rimm_bundle::{Bundle, Test};
use rimm_oracle::Oracle;
use rimm_wire::Result;
use trial::Trial;

fn modules(test: &Test) -> BTreeSet<String> {
    test.given.iter().filter_map(|given| Some(given.module.as_ref()?.replace('-', "_"))).collect()
}

/// Runs the tests whose names contain one of `only`, or all. `tell` hears of each as it ends.
pub async fn run(
    mut bundle: Bundle,
    rig: &mut Rig,
    keys: &Keys,
    only: &[String],
    tell: impl Fn(&TestReport),
) -> Result<Report> {
    for check in &mut bundle.plan.checks {
        // A test must not pass or fail by chance, and in a snapshot nothing is left to settle.
        check.sample = None;
        check.settle_ms *= u64::from(rig.is_live());
    }
    let bundle = Arc::new(bundle);
    let mut reports = BTreeMap::new();
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (n, test) in bundle.plan.tests.iter().enumerate() {
        if !only.is_empty() && !only.iter().any(|part| test.name.contains(part)) {
            continue;
        }
        let unknown = test.given.iter().find_map(|given| given.other.keys().next());
        let unknown = unknown.map(|kind| format!("this runtime cannot give a test a `{kind}`"));
        let fatal = test.snapshot_only && rig.is_live();
        let fatal = fatal.then(|| {
            "it runs only on a snapshot: a running kernel would crash or undo it".to_owned()
        });
        match test.skipped.clone().or(unknown).or(fatal) {
            Some(reason) => {
                drop(reports.insert(n, TestReport::new(test, Outcome::Skipped, reason)))
            }
            None => groups.entry(modules(test)).or_default().push((n, test)),
        }
    }
    let mut trial: Option<Trial> = None;
    for (modules, tests) in groups {
        for (n, test) in tests {
            let started = Instant::now();
            let mut report = match rig.give(&modules).await {
                Err(error) => TestReport::new(test, Outcome::Error, error.cause),
                Ok(Err(reason)) => TestReport::new(test, Outcome::Skipped, reason),
                Ok(Ok(changed)) => {
                    // Baselines are taken with the modules in place, and never touch a node's own.
                    let trial = opened(&mut trial, changed, rig, keys, &bundle).await?;
                    trial.run(rig, test).await
                }
            };
            report.seconds = started.elapsed().as_secs_f64();
            tell(&report);
            reports.insert(n, report);
        }
    }
    let _ = rig.give(&BTreeSet::new()).await;
    let mut surveys = Vec::new();
    for (n, check) in bundle.plan.checks.iter().enumerate() {
        let chosen = only.is_empty() || only.contains(&check.name);
        if chosen && !rig.is_live() && !check.imported && check.skipped.is_none() {
            let trial = opened(&mut trial, false, rig, keys, &bundle).await?;
            surveys.push(survey::survey(trial, rig, n).await);
        }
    }
    Ok(Report::new(&bundle.plan, trial.map(|trial| trial.session.node()), reports, surveys))
}

/// The trial that is open, or a new one if there is none, it is broken, or `afresh` says so.
async fn opened<'a>(
    trial: &'a mut Option<Trial>,
    afresh: bool,
    rig: &mut Rig,
    keys: &Keys,
    bundle: &Arc<Bundle>,
) -> Result<&'a mut Trial> {
    if afresh || trial.as_ref().is_none_or(|trial| trial.session.broken().is_some()) {
        let hcm = rig.hcm(trial.take().map(|trial| trial.session.into_hcm())).await?;
        let oracle = Oracle::open(":memory:").await?;
        let session = Session::open(hcm, keys, bundle.clone(), oracle, Options::default()).await?;
        *trial = Some(Trial::new(session));
    }
    Ok(trial.as_mut().expect("just opened"))
}
