//! Sets aside the findings that the site file approves. Any judge may give a finding an approval.

use rimm_bundle::Judge;
use rimm_measure::{Finding, Job, Outcome};

use crate::labels;

pub async fn apply(job: &Job, outcome: &mut Outcome) {
    if matches!(job.check().judge, Some(Judge::Allow { section: Some(_), .. })) {
        offer_for_files(job, &mut outcome.findings).await;
    }
    let stands = |finding: &mut Finding| finding.approval.as_ref().is_some_and(|one| one.stands());
    outcome.approved.extend(outcome.findings.extract_if(.., stands));
    for finding in &mut outcome.findings {
        if let Some(expiry) = finding.approval.as_ref().and_then(|a| a.terms.as_ref()?.expires) {
            finding.message += &format!("; its approval expired on {expiry}");
        }
    }
}

/// What is not on a list of digests is approved by its digest. One that has none has only its name.
async fn offer_for_files(job: &Job, findings: &mut [Finding]) {
    let mut unhashed = Vec::new();
    for finding in findings.iter_mut().filter(|finding| !finding.of_a_bound) {
        match &finding.found {
            Some(digest) => finding.approval = Some(job.approval(format!("sha256:{digest}"))),
            None => unhashed.push(finding),
        }
    }
    let mut named: Vec<_> = unhashed.iter().map(|finding| Finding::clone(finding)).collect();
    labels::complete(job, &mut named).await;
    for (finding, named) in unhashed.into_iter().zip(named) {
        let name = named.label.filter(|label| labels::is_whole(job, label));
        finding.approval = name.map(|name| job.approval(format!("no digest for {name:?}")));
    }
}
