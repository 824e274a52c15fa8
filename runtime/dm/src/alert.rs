//! The kinds of alert.

use rimm_bem::EventKind;
use rimm_bundle::Severity;
use rimm_oracle::{AlertKey, Occurrence, now_ms};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::word;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Changed,
    Detected,
    Transient,
    Error,
    Stale,
    Overdue,
    Silence,
    NoBundle,
    Reboot,
    Kexec,
    Rejects,
    SurplusSmis,
    MissingSmis,
    BadResult,
    Late,
    Hcm,
    RefreshFailed,
    Config,
    Overload,
}

impl Kind {
    /// None for silence, which is an alert only once it has lasted.
    pub(crate) fn of_event(kind: EventKind) -> Option<Self> {
        Some(match kind {
            EventKind::Rebooted => Self::Reboot,
            EventKind::Kexec => Self::Kexec,
            EventKind::SurplusSmis => Self::SurplusSmis,
            EventKind::MissingSmis => Self::MissingSmis,
            EventKind::Rejects => Self::Rejects,
            EventKind::BadResult => Self::BadResult,
            EventKind::LateResult => Self::Late,
            EventKind::Hcm => Self::Hcm,
            EventKind::Silence => return None,
        })
    }

    pub(crate) fn key(self, node: &str, subject: &str) -> AlertKey {
        AlertKey { node: node.into(), kind: word(self), subject: subject.into() }
    }

    /// One occurrence, now, at this kind's usual severity.
    pub(crate) fn seen(self, node: &str, subject: &str, title: impl Into<String>) -> Occurrence {
        use Kind::*;
        let severity = match self {
            Overdue | Late => Severity::Low,
            Error | Reboot | Kexec | Config => Severity::Medium,
            _ => Severity::High,
        };
        let now = now_ms();
        Occurrence {
            key: self.key(node, subject),
            severity: word(severity),
            title: title.into(),
            detail: Value::Null,
            finding_ids: Default::default(),
            against: Default::default(),
            lasting: !matches!(
                self,
                Reboot | Kexec | Rejects | SurplusSmis | MissingSmis | BadResult | Late | Hcm
            ),
            count: 1,
            opened_at_ms: now,
            seen_at_ms: now,
        }
    }
}

/// Whether a response that names `kinds` and a least severity applies.
pub(crate) fn concerns(seen: &Occurrence, kinds: &[Kind], least: Option<Severity>) -> bool {
    kinds.iter().any(|kind| word(kind) == seen.key.kind) && severity(&seen.severity) >= least
}

/// A severity as the Oracle keeps it.
pub(crate) fn severity(name: &str) -> Option<Severity> {
    serde_json::from_value(name.into()).ok()
}
