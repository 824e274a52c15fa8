//! The one rule from verdicts to an exit status, which `scan`, `status` and `verify` share.
//!
//! Status 0 means that something was verified, and that nothing failed to be.

use rimm_bem::CheckStatus;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

/// What some verdicts come to. The outcome of several parts is the greatest of theirs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Verified,
    /// Under `--strict`, a Check was skipped or baselined.
    Partial,
    /// No Check applies.
    NothingMeasured,
    OnlyBaselined,
    /// Something that should have been measured was not.
    Failed,
    /// A change or an alert.
    Finding,
}

impl Outcome {
    /// The outcome of one node's Checks. `None` is a Check with no verdict that can be relied on.
    pub fn of(verdicts: impl IntoIterator<Item = Option<CheckStatus>>, strict: bool) -> Self {
        let verdicts: Vec<_> = verdicts.into_iter().collect();
        let any = |status| verdicts.contains(&Some(status));
        if any(CheckStatus::Changed) {
            Self::Finding
        } else if any(CheckStatus::Error) || verdicts.contains(&None) {
            Self::Failed
        } else if !any(CheckStatus::Unchanged) {
            if any(CheckStatus::Baselined) { Self::OnlyBaselined } else { Self::NothingMeasured }
        } else if strict && (any(CheckStatus::Baselined) || any(CheckStatus::Skipped)) {
            Self::Partial
        } else {
            Self::Verified
        }
    }

    /// The outcome of a scan's JSON document, whether it is fresh or comes from evidence.
    pub fn of_scan(document: &Value, strict: bool) -> Self {
        let list = |name: &str| document[name].as_array().into_iter().flatten();
        let verdicts = list("checks").map(|check| CheckStatus::deserialize(&check["status"]).ok());
        let undecided = document["triggers_only"] == true
            && list("triggers").any(|trigger| trigger["status"] == "error");
        let checks = Self::of(verdicts, strict);
        if list("alerts").any(|alert| alert["kind"] != "silence") {
            Self::Finding
        } else if !document["failure"].is_null() || (undecided && checks <= Self::Partial) {
            checks.max(Self::Failed)
        } else {
            checks
        }
    }

    pub fn exit_status(self) -> u8 {
        match self {
            Self::Verified => 0,
            Self::Finding => 1,
            Self::Partial | Self::NothingMeasured | Self::OnlyBaselined | Self::Failed => 2,
        }
    }

    /// A sentence for the user.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Verified => "All that was compared is as expected.",
            Self::Partial => "A Check was skipped or baselined, which --strict does not allow.",
            Self::NothingMeasured => "Nothing was verified, because no Check ran.",
            Self::OnlyBaselined => {
                "Nothing was verified: only first values were recorded. To compare with them, \
                 scan again."
            }
            Self::Failed => "Something that should have been verified was not.",
            Self::Finding => "There is a change or an alert.",
        }
    }
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({"exit_status": self.exit_status(), "reason": self.reason()}).serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use CheckStatus::*;

    use super::*;

    fn status_of(statuses: &[CheckStatus], strict: bool) -> u8 {
        Outcome::of(statuses.iter().copied().map(Some), strict).exit_status()
    }

    #[test]
    fn a_change_outranks_an_error() {
        assert_eq!(status_of(&[Error, Changed], false), 1);
        assert_eq!(status_of(&[Error, Unchanged], false), 2);
    }

    #[test]
    fn verifying_nothing_is_never_success() {
        for statuses in [&[][..], &[Skipped, Skipped], &[Baselined], &[Baselined, Skipped]] {
            assert_eq!(status_of(statuses, false), 2);
        }
    }

    #[test]
    fn a_check_without_a_verdict_is_a_failure() {
        assert_eq!(Outcome::of([Some(Unchanged), None], false), Outcome::Failed);
    }

    #[test]
    fn only_a_strict_scan_fails_on_what_it_could_not_compare() {
        for status in [Skipped, Baselined] {
            assert_eq!(status_of(&[status, Unchanged], false), 0);
            assert_eq!(status_of(&[status, Unchanged], true), 2);
        }
    }

    #[test]
    fn a_scan_is_also_judged_by_its_alerts_its_link_and_its_triggers() {
        let with = |name: &str, value: Value| {
            let mut document =
                json!({"checks": [{"status": "unchanged"}], "triggers": [{"status": "error"}]});
            document[name] = value;
            Outcome::of_scan(&document, false)
        };
        assert_eq!(with("alerts", json!([])), Outcome::Verified);
        assert_eq!(with("alerts", json!([{"kind": "rejects"}])), Outcome::Finding);
        assert_eq!(with("failure", json!({"cause": "silence"})), Outcome::Failed);
        assert_eq!(with("triggers_only", json!(true)), Outcome::Failed);
        assert_eq!(with("checks", json!([{"status": "unheard of"}])), Outcome::Failed);
        assert_eq!(with("checks", Value::Null), Outcome::NothingMeasured);
    }
}
