//! Notices what else has been talking to the Inspector, and that the node has rebooted.

use serde::{Deserialize, Serialize};

use crate::{Event, EventKind};

/// What has already been reported of one boot. The Oracle keeps it between processes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    boot_id: String,
    surplus_smis: u64,
    rejects: u64,
    hcm_alerts: usize,
}

/// The counts of this boot so far.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    /// SMIs with our command byte that the HCM did not raise.
    pub surplus_smis: u64,
    pub rejects: u64,
    /// Of `rejects`, those that were our own messages held back by a rate limit.
    pub throttled: u64,
}

impl Watch {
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

    pub fn on_counts(&mut self, counts: Counts, events: &mut Vec<Event>) {
        let surplus = counts.surplus_smis.saturating_sub(self.surplus_smis);
        if surplus > 0 {
            let message =
                format!("SMIs with our command byte that the HCM did not raise: {surplus}");
            events.push(Event::new(EventKind::SurplusSmis, message));
        }
        let rejects = counts.rejects.saturating_sub(self.rejects + counts.throttled);
        if rejects > 0 {
            let message = format!(
                "forged, replayed or malformed messages rejected by the Inspector: {rejects}"
            );
            events.push(Event::new(EventKind::Rejects, message));
        }
        (self.surplus_smis, self.rejects) = (counts.surplus_smis, counts.rejects);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(watch: &mut Watch, counts: Counts) -> Vec<EventKind> {
        let mut events = Vec::new();
        watch.on_counts(counts, &mut events);
        events.iter().map(|event| event.kind).collect()
    }

    #[test]
    fn each_stray_message_is_reported_once() {
        let (mut watch, counts) =
            (Watch::default(), Counts { surplus_smis: 2, rejects: 1, throttled: 0 });
        assert_eq!(kinds(&mut watch, counts), [EventKind::SurplusSmis, EventKind::Rejects]);
        assert_eq!(kinds(&mut watch, counts), []);
    }

    #[test]
    fn our_own_throttled_messages_are_no_alert() {
        let counts = Counts { surplus_smis: 0, rejects: 3, throttled: 3 };
        assert_eq!(kinds(&mut Watch::default(), counts), []);
    }
}
