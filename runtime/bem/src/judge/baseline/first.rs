//! Holds a value to the Check's `initially` before it may become the baseline.
//!
//! A baseline that is already there is not judged again, so one that an operator accepted stands.

use futures_util::future::join_all;
use rimm_measure::{Finding, Job, Outcome, Run, ValueSource};

/// Returns what the measurement was judged by.
pub async fn vouch(job: &Job, runs: &[Run], outcome: &mut Outcome) -> ValueSource {
    let Some(rule) = job.check().initially.as_ref().filter(|_| outcome.update.first_seen.is_some())
    else {
        return ValueSource::Baseline;
    };
    let answers = join_all(runs.iter().map(|run| job.context.decides(rule, run.cpu))).await;
    let breaking = runs.iter().zip(&answers).filter(|(_, keeps)| matches!(keeps, Ok(false)));
    let findings: Vec<_> = breaking.map(|(run, _)| breach(job, run, &rule.name)).collect();
    let is_approved = |one: &Finding| one.approval.as_ref().is_some_and(|terms| terms.stands());
    let refused = !findings.iter().all(is_approved);
    outcome.findings.extend(findings);

    let update = &mut outcome.update;
    if refused {
        let seen = update.first_seen.take();
        (update.observed, update.refused) = (update.observed.take().or(seen), true);
    } else if let Some(Err(error)) = answers.iter().find(|answer| answer.is_err()) {
        let (name, cause) = (&rule.name, &error.cause);
        outcome.note = Some(format!("first value recorded unverified: {name} is unknown: {cause}"));
        return ValueSource::Baseline;
    } else {
        (update.vouched, outcome.note) = (true, None);
    }
    ValueSource::Rule
}

fn breach(job: &Job, run: &Run, rule: &str) -> Finding {
    let message = format!("the first value that was seen breaks {rule}");
    match run.items() {
        [only] => Finding { approval: job.setting_approval(only), ..job.finding(only, message) },
        _ => {
            Finding { cpu: run.cpu, message, severity: job.check().severity, ..Finding::default() }
        }
    }
}
