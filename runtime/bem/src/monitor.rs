//! Notices what else has been talking to the Inspector, and that a new kernel has started.

use serde::{Deserialize, Serialize};

use crate::{Event, EventKind, crypto};

/// What has already been reported of one boot. The Oracle keeps it between processes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChannelMonitor {
    boot_id: String,
    surplus_smis: u64,
    missing_smis: u64,
    rejects: u64,
    hcm_alerts: usize,
    /// Which kernel was last found in this boot, and where.
    kernel: String,
    /// The name of that kernel's run, which is `boot_id` for the first.
    kernel_run: String,
    /// The kernel's own mark of that run, if it has one.
    start_mark: Option<u64>,
}

/// The counts of this boot so far.
#[derive(Debug, Clone, Copy)]
pub struct Counts {
    /// SMIs with our command byte, as the Inspector counted them.
    pub smis: u64,
    /// The same, as the HCM counted them.
    pub smis_raised: u64,
    pub rejects: u64,
}

impl ChannelMonitor {
    pub fn on_status(&mut self, status: &rimm_hcm::Status, events: &mut Vec<Event>) {
        if self.boot_id != status.boot_id {
            if !self.boot_id.is_empty() {
                let message =
                    "the node rebooted since it was last measured, and has a new identity";
                events.push(Event::new(EventKind::Rebooted, message));
            }
            *self = Self { boot_id: status.boot_id.clone(), ..Self::default() };
        }
        let fresh = status.alerts.iter().skip(self.hcm_alerts);
        events.extend(fresh.map(|alert| Event::new(EventKind::Hcm, alert)));
        self.hcm_alerts = status.alerts.len();
    }

    /// Whether the kernel is where it was, and says that it has started again.
    pub fn claims_restart(&self, place: &str, mark: Option<u64>) -> bool {
        self.kernel == place && self.start_mark.zip(mark).is_some_and(|(old, new)| old != new)
    }

    /// Gives the name under which the running kernel's baselines of one boot are kept. A kernel
    /// that kexec has started gets a new one, although the HCM has seen no boot. One that only
    /// says so keeps the old name, or a single word of its memory could have any change accepted.
    pub fn on_kernel(
        &mut self,
        name: &str,
        place: String,
        mark: Option<u64>,
        events: &mut Vec<Event>,
    ) -> String {
        let message = format!("the node has started {name} by kexec, with no platform reset");
        if self.kernel.is_empty() {
            self.kernel_run.clone_from(&self.boot_id);
        } else if self.claims_restart(&place, mark) {
            let doubt = "there is only the kernel's own word for that, so its baselines stand";
            events.push(Event::new(EventKind::Kexec, format!("{message}; {doubt}")));
        } else if self.kernel != place {
            events.push(Event::new(EventKind::Kexec, message));
            let digest = crypto::sha256(&[self.kernel_run.as_bytes(), place.as_bytes()]);
            self.kernel_run = hex::encode(&digest[..16]);
        }
        self.start_mark = mark.or(self.start_mark.filter(|_| self.kernel == place));
        self.kernel = place;
        self.kernel_run.clone()
    }

    pub fn on_counts(&mut self, counts: Option<Counts>, events: &mut Vec<Event>) {
        let Some(Counts { smis, smis_raised, rejects }) = counts else { return };
        // An SMI of the OS's own can make up for one of ours that it swallowed, and the other way
        // round, so each move of the balance is reported.
        let balance = i128::from(smis) - i128::from(smis_raised);
        let moved = balance - (i128::from(self.surplus_smis) - i128::from(self.missing_smis));
        if moved > 0 {
            let message = format!("SMIs with our command byte that the HCM did not raise: {moved}");
            events.push(Event::new(EventKind::SurplusSmis, message));
        } else if moved < 0 {
            let message =
                format!("SMIs that the HCM raised and the Inspector never saw: {}", -moved);
            events.push(Event::new(EventKind::MissingSmis, message));
        }
        if rejects > self.rejects {
            let message = format!(
                "forged, replayed or malformed messages rejected by the Inspector: {}",
                rejects - self.rejects
            );
            events.push(Event::new(EventKind::Rejects, message));
        }
        self.surplus_smis = smis.saturating_sub(smis_raised);
        self.missing_smis = smis_raised.saturating_sub(smis);
        self.rejects = rejects;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use EventKind::{MissingSmis, Rejects, SurplusSmis};

    fn kinds(
        monitor: &mut ChannelMonitor,
        smis: u64,
        smis_raised: u64,
        rejects: u64,
    ) -> Vec<EventKind> {
        let mut events = Vec::new();
        monitor.on_counts(None, &mut events);
        monitor.on_counts(Some(Counts { smis, smis_raised, rejects }), &mut events);
        events.iter().map(|event| event.kind).collect()
    }

    #[test]
    fn each_kernel_of_one_boot_is_reported_once_and_has_a_name_of_its_own() {
        let mut monitor = ChannelMonitor { boot_id: "boot".into(), ..ChannelMonitor::default() };
        let mut events = Vec::new();
        let [first, same, second, again, third] = ["a", "a", "b", "b", "a"]
            .map(|at| monitor.on_kernel("Linux", at.into(), None, &mut events));
        assert_eq!([&first, &same, &again], ["boot", "boot", &second]);
        assert!(second != first && third != first && third != second);
        assert_eq!(
            events.iter().map(|event| event.kind).collect::<Vec<_>>(),
            [EventKind::Kexec; 2]
        );
    }

    #[test]
    fn a_kernel_that_only_says_it_has_started_again_is_reported_and_keeps_its_baselines() {
        let mut monitor = ChannelMonitor { boot_id: "boot".into(), ..ChannelMonitor::default() };
        let mut events = Vec::new();
        let runs = [None, Some(1), None, Some(1), Some(2), Some(2)]
            .map(|mark| monitor.on_kernel("Linux", "a".into(), mark, &mut events));
        assert_eq!(runs, ["boot"; 6]);
        assert_eq!(events.len(), 1);
    }

    #[test]
    fn each_stray_message_is_reported_once() {
        let mut monitor = ChannelMonitor::default();
        assert_eq!(kinds(&mut monitor, 3, 3, 0), []);
        assert_eq!(kinds(&mut monitor, 6, 4, 1), [SurplusSmis, Rejects]);
        assert_eq!(kinds(&mut monitor, 7, 5, 1), []);
    }

    #[test]
    fn a_missing_smi_is_reported_once_and_hides_no_surplus_one() {
        let mut monitor = ChannelMonitor::default();
        assert_eq!(kinds(&mut monitor, 3, 4, 0), [MissingSmis]);
        assert_eq!(kinds(&mut monitor, 4, 5, 0), []);
        assert_eq!(kinds(&mut monitor, 8, 6, 0), [SurplusSmis]);
        assert_eq!(kinds(&mut monitor, 9, 8, 0), [MissingSmis]);
    }
}
