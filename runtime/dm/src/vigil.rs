//! Looks again and again at the programs and probes of a node, to see those that are there only
//! for a moment. One scan would miss them, and a daemon would meet them in the end.

use std::collections::HashSet;
use std::time::Duration;

use rimm_bem::{CheckReport, CheckStatus, Finding, Session};
use rimm_bundle::{Check, Judge, ReferenceJudge, ReferenceRules, Subject};

use crate::ScanReport;
use crate::config::ConfiguredBundle;

/// The node has this long for its own work after each Bin.
const PAUSE: Duration = Duration::from_millis(20);

/// Whether a Check finds what tools load and unload, and an operator approves by its content.
fn comes_and_goes(check: &Check) -> bool {
    matches!(
        check.judge,
        Some(
            Judge::Programs(_)
                | Judge::Reference(ReferenceJudge::Ready(ReferenceRules {
                    subject: Subject::Registrations,
                    ..
                }))
        )
    )
}

/// The reports in which something was seen for the first time, each with only that.
#[derive(Default)]
struct News {
    reports: Vec<CheckReport>,
    known: HashSet<(usize, String)>,
}

impl News {
    fn take(&mut self, mut report: CheckReport) {
        let mut is_new = |what: &String| self.known.insert((report.index, what.clone()));
        let id = |finding: &Finding| finding.approval.as_ref().map(|approval| approval.id.clone());
        report.findings.retain(|one| is_new(id(one).as_ref().unwrap_or(&one.message)));
        report.transient.retain(|one| id(one).is_some_and(|id| is_new(&id)));
        let failed = report.status == CheckStatus::Error && is_new(&report.reason);
        if failed || !report.findings.is_empty() || !report.transient.is_empty() {
            self.reports.push(report);
        }
    }
}

/// Measures those Checks without a break until it `is_over`. A Check may have many reports, or none.
pub async fn vigil(session: &mut Session, is_over: impl Fn() -> bool) -> ScanReport {
    let bundle = session.bundle().clone();
    let configured =
        ConfiguredBundle::new(bundle.clone(), &[]).with_site(session.waivers().as_ref().clone());
    for (index, check) in bundle.plan.checks.iter().enumerate() {
        if !check.imported && configured.runs(index) && comes_and_goes(check) {
            session.submit(index, 0);
        }
    }
    let mut news = News::default();
    while session.has_work() {
        for report in session.run_bin().await {
            if !is_over() && session.broken().is_none() {
                session.submit(report.index, 0);
            }
            news.take(report);
        }
        tokio::time::sleep(PAUSE).await;
    }
    ScanReport { checks: news.reports, ..ScanReport::default() }
}
