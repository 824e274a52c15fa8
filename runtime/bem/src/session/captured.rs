//! What a report must say when it comes from a dump or a hypervisor, and not from SMM.
//!
//! A Check that needed something that was not captured is never `unchanged`. Nor is one that only
//! compared a dump with itself.

use rimm_bundle::{Check, Judge};
use rimm_hcm::capture::Dump;
use rimm_measure::{CheckStatus, Outcome};
use rimm_oracle::Records;

use crate::dispatch::Refusals;
use crate::{CheckReport, Event, EventKind};

const TORN: &str = "the kernel ran while the dump was taken, so this may be a torn reading";
const ONE_MOMENT: &str = "a dump shows one moment, so this could not be measured again";
const OWN_TABLES: &str = "only through the kernel's own page tables, as the dump has no CPU state";

/// What a scan of this dump does not promise.
pub fn caveats(dump: &Dump) -> impl Iterator<Item = &'static str> {
    let all = [
        (dump.may_be_torn, "the kernel may have run while it was taken, so it may be torn"),
        (!dump.has_cpus(), "it has no CPU state, so Checks of registers are skipped"),
        (dump.is_filtered, "makedumpfile has erased some of the kernel's data in it"),
    ];
    all.into_iter().filter_map(|(holds, caveat)| holds.then_some(caveat))
}

/// A hypervisor does not count its guest's boots, so a new kernel is the only sign of one.
pub fn call_kexec_a_reboot(events: &mut [Event]) {
    for event in events.iter_mut().filter(|event| event.kind == EventKind::Kexec) {
        let message = "the guest has started a kernel since it was last measured";
        *event = Event::new(EventKind::Rebooted, message);
    }
}

/// Skips a Check for what was not captured. Its findings stand, and so do its other failures.
pub fn allow_for_lack(report: &mut CheckReport, outcome: &mut Outcome, refusals: &Refusals) {
    let Some(lack) = refusals.lack.clone() else { return };
    match report.status {
        CheckStatus::Error if refusals.other => {}
        CheckStatus::Changed if outcome.unmeasured().is_some() => {}
        CheckStatus::Changed => report.remark(&format!("not all was measured: {}", lack.reason)),
        _ => {
            (report.status, report.reason) = (CheckStatus::Skipped, lack.reason);
            (report.vouched_by, outcome.update) = Default::default();
        }
    }
}

/// Says what one moment of a machine cannot tell.
pub fn allow_for_dump(report: &mut CheckReport, outcome: &Outcome, check: &Check, dump: &Dump) {
    match (report.status, &outcome.unsure) {
        // What was under way will never end in this dump.
        (CheckStatus::Error, Some(unsure)) if outcome.unmeasured().is_none() => {
            report.status = CheckStatus::Skipped;
            report.reason = format!("when the dump was taken, {unsure}");
        }
        (CheckStatus::Changed | CheckStatus::Error, _) if check.live => {
            report.remark(if dump.may_be_torn { TORN } else { ONE_MOMENT });
        }
        _ => {}
    }
    if check.per_cpu && !dump.has_cpus() {
        report.cpus = 0;
        report.findings.iter_mut().for_each(|finding| finding.cpu = None);
        if matches!(report.status, CheckStatus::Unchanged | CheckStatus::Baselined) {
            report.remark(OWN_TABLES);
        }
    }
}

/// Notes which `moment` of a boot gave a baseline. Returns whether there is something to store.
pub fn refuse_own_baseline(
    report: &mut CheckReport,
    check: &Check,
    records: &Records,
    moment: &str,
) -> bool {
    let name = format!("dumped/{}/{}", check.pack, check.name);
    let is_own = || records.state(&name).ok().flatten().is_some_and(|first| first == moment);
    match (report.status, &check.judge) {
        (CheckStatus::Baselined, _) => {
            records.set_state(&name, moment);
            return true;
        }
        (CheckStatus::Unchanged, Some(Judge::Baseline { .. } | Judge::Track(_))) if is_own() => {
            report.status = CheckStatus::Baselined;
            report.reason =
                "this dump gave the first value, so only a later one verifies it".into();
            report.against.clear();
        }
        _ => {}
    }
    false
}
