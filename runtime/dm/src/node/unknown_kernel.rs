//! When a node whose kernel is none of its group's becomes an alert, and what that alert says.

use std::time::{Duration, Instant};

use rimm_oracle::Occurrence;
use serde_json::json;

use super::finding_tracker::digest;
use super::recognise::UnknownKernel;
use crate::alert::Kind;
use crate::config::{Alerts, LoadedGroup};

const UNUSABLE_IN_AN_ALERT: usize = 10;

/// The time since a node was first found with no known kernel. No reboot starts it again.
#[derive(Clone, Copy)]
pub struct Unrecognised {
    pub since: Instant,
    /// How many times the folders had been read by then.
    pub folder_readings: u64,
}

impl Unrecognised {
    /// It waits for a kernel that may still be loading, and for one that may have just been put in
    /// the folder. Neither wait is without end.
    pub fn is_due(
        &self,
        kernel: &UnknownKernel,
        folder_readings: Option<u64>,
        timing: &Alerts,
        now: Instant,
    ) -> bool {
        let waited = now - self.since;
        let is_new_release = kernel.release.is_some() && !kernel.has_namesake;
        let has_loaded =
            is_new_release || waited >= timing.silence_after.0.min(timing.recheck.0 * 3);
        // One reading may have been under way.
        let is_read = folder_readings.is_none_or(|count| count >= self.folder_readings + 2);
        (has_loaded && is_read) || waited >= timing.error_after.0
    }
}

/// How long to wait before looking again, unless the node reboots or its group changes. Each look
/// costs the node SMIs.
pub fn pause(timing: &Alerts, alerted: bool) -> Duration {
    timing.recheck.0 * if alerted { 6 } else { 1 }
}

pub fn alert(node: &str, kernel: &UnknownKernel, group: &LoadedGroup) -> Occurrence {
    let error = kernel.error(group);
    let mut seen = Kind::NoBundle.seen(node, "", &error.cause);
    seen.detail = json!(error);
    seen.detail["release"] = json!(kernel.release);
    seen.detail["unusable"] = group.unusable.iter().take(UNUSABLE_IN_AN_ALERT).cloned().collect();
    // A move to yet another kernel is news to someone who has acknowledged the alert.
    seen.finding_ids = kernel.release.iter().map(|release| digest(json!(release))).collect();
    seen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_alert_waits_for_a_boot_and_for_the_folder_but_not_for_ever() {
        let since = Instant::now();
        let first_due = |release: Option<&str>, has_namesake, readings| {
            let kernel = UnknownKernel { release: release.map(String::from), has_namesake };
            let waiting = Unrecognised { since, folder_readings: 7 };
            (0..9999).find(|&seconds| {
                let now = since + Duration::from_secs(seconds);
                waiting.is_due(&kernel, readings, &Alerts::default(), now)
            })
        };
        assert_eq!(first_due(Some("6.1"), false, None), Some(0));
        assert_eq!(first_due(Some("6.1"), false, Some(9)), Some(0));
        assert_eq!(first_due(Some("6.1"), true, None), Some(30));
        assert_eq!(first_due(None, false, Some(9)), Some(30));
        assert_eq!(first_due(Some("6.1"), false, Some(8)), Some(300));
    }
}
