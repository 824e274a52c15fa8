//! Runs a Bundle's `test` blocks through the real BEM: clean, tampered, and clean again.

mod report;
mod rig;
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
    // A test must not pass or fail by chance.
    bundle.plan.checks.iter_mut().for_each(|check| check.sample = None);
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
    let mut node = None;
    let mut trial: Option<Trial> = None;
    for (modules, tests) in groups {
        for (n, test) in tests {
            let started = Instant::now();
            let mut report = match rig.give(&modules).await {
                Err(error) => TestReport::new(test, Outcome::Error, error.cause),
                Ok(Err(reason)) => TestReport::new(test, Outcome::Skipped, reason),
                Ok(Ok(changed)) => {
                    // Baselines are taken with the modules in place, and never touch a node's own.
                    if changed || trial.as_ref().is_none_or(|t| t.session.broken().is_some()) {
                        let hcm = rig.hcm(trial.take().map(|t| t.session.into_hcm())).await?;
                        let oracle = Oracle::open(":memory:").await?;
                        let session =
                            Session::open(hcm, keys, bundle.clone(), oracle, Options::default());
                        trial = Some(Trial::new(session.await?));
                    }
                    let trial = trial.as_mut().expect("just opened");
                    node = Some(trial.session.node());
                    trial.run(rig, test).await
                }
            };
            report.seconds = started.elapsed().as_secs_f64();
            tell(&report);
            reports.insert(n, report);
        }
    }
    let _ = rig.give(&BTreeSet::new()).await;
    Ok(Report::new(&bundle.plan, node, reports))
}
