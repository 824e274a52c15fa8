//! How many alerts each node has, and how bad its worst one is.

use std::collections::BTreeMap;

use rimm_bundle::Severity;

use crate::alert::severity;

#[derive(Debug, Clone, Copy, Default)]
pub struct AlertCount {
    pub count: i64,
    pub worst: Option<Severity>,
}

impl AlertCount {
    fn plus(self, other: Self) -> Self {
        Self { count: self.count + other.count, worst: self.worst.max(other.worst) }
    }
}

#[derive(Default)]
pub struct AlertCounts(BTreeMap<String, AlertCount>);

impl AlertCounts {
    pub fn add(&mut self, node: &str, severity_name: &str, count: i64) {
        let sum = self.0.entry(node.into()).or_default();
        *sum = sum.plus(AlertCount { count, worst: severity(severity_name) });
    }

    /// Takes the counts that were `read`, which may lack what has just been opened on some nodes.
    pub fn renew(&mut self, mut read: Self, opened_on: impl IntoIterator<Item = String>) {
        for node in opened_on {
            let (old, new) = (self.of(&node), read.of(&node));
            let (count, worst) = (old.count.max(new.count), old.worst.max(new.worst));
            read.0.insert(node, AlertCount { count, worst });
        }
        *self = read;
    }

    pub fn of(&self, node: &str) -> AlertCount {
        self.0.get(node).copied().unwrap_or_default()
    }

    pub fn total(&self) -> AlertCount {
        self.0.values().copied().fold(AlertCount::default(), AlertCount::plus)
    }
}

/// From the Oracle's rows of node, severity and count.
impl FromIterator<(String, String, i64)> for AlertCounts {
    fn from_iter<I: IntoIterator<Item = (String, String, i64)>>(rows: I) -> Self {
        let mut counts = Self::default();
        rows.into_iter().for_each(|(node, severity, count)| counts.add(&node, &severity, count));
        counts
    }
}
