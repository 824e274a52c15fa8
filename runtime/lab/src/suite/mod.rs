//! Runs a Bundle's `test` blocks through the real BEM: clean, tampered, and clean again.
//! On a snapshot, it then makes the drills that the compiler worked out for each Check.

mod auto_drills;
mod pages;
mod report;
mod spot;
mod target;
mod tester;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Instant;

pub use report::{Named, Outcome, Report, TestReport};
use rimm_bem::{Keys, Options, Session};
use rimm_bundle::{Bundle, Judge, Test};
use rimm_error::Result;
use rimm_oracle::Oracle;
use rimm_site::{Site, Waivers};
use target::Modules;
pub use target::TestTarget;
use tester::{Tester, involved};

fn modules(test: &Test) -> BTreeSet<String> {
    test.given.iter().filter_map(|given| Some(given.module.as_ref()?.replace('-', "_"))).collect()
}

/// Runs the tests whose names contain one of `only`, or all. `tell` hears of each as it ends.
pub async fn run(
    mut bundle: Bundle,
    target: &mut TestTarget,
    keys: &Keys,
    site: Option<&Site>,
    only: &[String],
    tell: impl Fn(&TestReport),
) -> Result<Report> {
    let mut waivers = Waivers::new(&bundle.plan, site)?;
    let site = waivers.report(&bundle.plan);
    let mut baselined = HashSet::new();
    for check in &mut bundle.plan.checks {
        let subject = format!("{}.{}", check.pack, check.name);
        if let Some(terms) = waivers.site.switches_off(&subject) {
            check.error = None;
            check.skipped = Some(format!("the site file switches it off: {}", terms.reason));
        }
        baselined.extend(matches!(check.judge, Some(Judge::Baseline { .. })).then_some(subject));
        // A test must not pass or fail by chance.
        check.sample = None;
    }
    // A test takes its own baselines, so an approved value could only be what a tamper writes.
    waivers.site = waivers.site.without_approvals_for(&baselined);
    let (bundle, waivers) = (Arc::new(bundle), Arc::new(waivers));
    let mut reports = BTreeMap::new();
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (n, test) in bundle.plan.tests.iter().enumerate() {
        if !only.is_empty() && !only.iter().any(|part| test.name.contains(part)) {
            continue;
        }
        if let Some(reason) = &test.error {
            reports.insert(n, TestReport::new(test, Outcome::Error, reason.clone()));
            continue;
        }
        let unknown = test.given.iter().find_map(|given| given.other.keys().next());
        let unknown = unknown.map(|kind| format!("this runtime cannot give a test a `{kind}`"));
        let fatal = test.snapshot_only && target.is_live();
        let fatal = fatal.then(|| {
            "it runs only on a snapshot: a running kernel would crash or undo it".to_owned()
        });
        let off = involved(&bundle.plan, test).into_iter().find(|n| waivers.disabled.contains(n));
        let off = off
            .map(|n| &bundle.plan.checks[n])
            .map(|check| format!("the site file switches {} off", check.name));
        match test.skipped.clone().or(off).or(unknown).or(fatal) {
            Some(reason) => {
                drop(reports.insert(n, TestReport::new(test, Outcome::Skipped, reason)))
            }
            None => groups.entry(modules(test)).or_default().push((n, test)),
        }
    }
    let mut tester: Option<Tester> = None;
    for (modules, tests) in groups {
        for (n, test) in tests {
            let started = Instant::now();
            let mut report = match target.load_modules(&modules).await {
                Err(error) => TestReport::new(test, Outcome::Error, error.cause),
                Ok(Modules::Missing(reason)) => TestReport::new(test, Outcome::Skipped, reason),
                Ok(Modules::Loaded { changed }) => {
                    // Baselines are taken with the modules in place, and never touch a node's own.
                    let tester =
                        opened(&mut tester, changed, target, keys, &bundle, &waivers).await?;
                    tester.run(target, test).await
                }
            };
            report.seconds = started.elapsed().as_secs_f64();
            tell(&report);
            reports.insert(n, report);
        }
    }
    let _ = target.load_modules(&BTreeSet::new()).await;
    let mut drill_reports = Vec::new();
    for (n, check) in bundle.plan.checks.iter().enumerate() {
        let chosen = only.is_empty() || only.contains(&check.name);
        if chosen && !target.is_live() && !check.imported && check.skipped.is_none() {
            let tester = opened(&mut tester, false, target, keys, &bundle, &waivers).await?;
            drill_reports.push(auto_drills::run(tester, target, n).await);
        }
    }
    Ok(Report::new(
        &bundle.plan,
        tester.map(|tester| tester.session.node()),
        reports,
        drill_reports,
        site,
    ))
}

/// The tester that is open, or a new one if there is none, it is broken, or `afresh` says so.
async fn opened<'a>(
    tester: &'a mut Option<Tester>,
    afresh: bool,
    target: &mut TestTarget,
    keys: &Keys,
    bundle: &Arc<Bundle>,
    waivers: &Arc<Waivers>,
) -> Result<&'a mut Tester> {
    if afresh || tester.as_ref().is_none_or(|tester| tester.session.broken().is_some()) {
        let hcm = target.hcm(tester.take().map(|tester| tester.session.into_hcm())).await?;
        let oracle = Oracle::open(":memory:").await?;
        let mut session =
            Session::open(hcm, keys, bundle.clone(), oracle, Options::default()).await?;
        session.set_waivers(waivers.clone());
        *tester = Some(Tester::new(session));
    }
    Ok(tester.as_mut().expect("just opened"))
}
