//! Settings that the site file approves in place of their baselines.
//!
//! The baseline stays as it is, so that an approval which ends leaves nothing behind. But a setting
//! that is made at boot must not go back unseen. So once a node has had an approved value, a note
//! beside the baseline makes the baseline's own value a finding for the rest of that boot.

use rimm_measure::{Finding, Job};
use rimm_oracle::{APPROVED_ENTRY, Values};

use super::entry::Entry;

fn note_name(entry: &Entry) -> String {
    format!("{APPROVED_ENTRY}{}", entry.name)
}

/// Notes that the entry has an approved value, if its finding says so.
pub fn note(job: &Job, entry: &Entry, finding: &Finding, baseline: &mut Values) -> bool {
    let standing = finding.approval.as_ref().filter(|approval| approval.stands());
    let Some(content) = standing.and_then(|approval| approval.content.as_ref()) else {
        return false;
    };
    baseline.insert(note_name(entry), format!("{}\0{content}", job.boot).into());
    true
}

/// The finding for an entry that equals its baseline, and had a value that is still approved.
pub fn reverted(job: &Job, entry: &Entry, baseline: &Values) -> Option<Finding> {
    let note = str::from_utf8(baseline.get(&note_name(entry))?).ok()?;
    let (_, content) = note.split_once('\0').filter(|(boot, _)| *boot == job.boot)?;
    job.approval(content.into()).stands().then(|| Finding {
        expected: Some(content.into()),
        approval: job.setting_approval(entry.item),
        ..job.finding(entry.item, "has gone back from the value that was approved")
    })
}
