//! Evaluates a trigger's hypothesis in written order, asking for one Check at a time.
//!
//! A Check that verified nothing leaves its part of the hypothesis unknown. Only a detection
//! elsewhere outweighs that; nothing turns it into `clear`.

use rimm_bundle::Detect;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TriggerStatus {
    Clear,
    Detected,
    Error,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Evaluation {
    /// Measure this Check, then evaluate again.
    Needs(usize),
    /// `ran` lists the Checks that were consulted, in order, each once.
    Done { status: TriggerStatus, ran: Vec<usize> },
}

/// `known` says what a Check showed, or `None` if it has not been measured yet.
pub fn evaluate(detect: &Detect, known: &impl Fn(usize) -> Option<TriggerStatus>) -> Evaluation {
    let mut ran = Vec::new();
    match walk(detect, known, &mut ran) {
        Ok(status) => Evaluation::Done { status, ran },
        Err(check) => Evaluation::Needs(check),
    }
}

/// The Checks that the hypothesis asks for while nothing has changed.
pub fn routine_checks(detect: &Detect) -> Vec<usize> {
    let mut ran = Vec::new();
    let _ = walk(detect, &|_| Some(TriggerStatus::Clear), &mut ran);
    ran
}

fn walk(
    detect: &Detect,
    known: &impl Fn(usize) -> Option<TriggerStatus>,
    ran: &mut Vec<usize>,
) -> Result<TriggerStatus, usize> {
    use TriggerStatus::{Clear, Detected, Error};
    match detect {
        Detect::Check(check) => {
            let status = known(*check).ok_or(*check)?;
            if !ran.contains(check) {
                ran.push(*check);
            }
            Ok(status)
        }
        Detect::Or(parts) | Detect::And(parts) if parts.is_empty() => Ok(Error),
        Detect::Or(parts) => {
            let mut status = Clear;
            for part in parts {
                match walk(part, known, ran)? {
                    Detected => return Ok(Detected),
                    Error => status = Error,
                    Clear => {}
                }
            }
            Ok(status)
        }
        Detect::And(parts) => {
            for part in parts {
                match walk(part, known, ran)? {
                    Detected => {}
                    other => return Ok(other),
                }
            }
            Ok(Detected)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::TriggerStatus::{Clear, Detected, Error};
    use super::*;
    use Detect::{And, Check, Or};

    /// Drives an evaluation as the daemon does, and returns what it had measured.
    fn drive(detect: &Detect, truth: &[TriggerStatus]) -> (TriggerStatus, Vec<usize>) {
        let mut measured = Vec::new();
        loop {
            match evaluate(detect, &|check| measured.contains(&check).then(|| truth[check])) {
                Evaluation::Needs(check) => measured.push(check),
                Evaluation::Done { status, ran } => {
                    assert_eq!(ran, measured);
                    return (status, ran);
                }
            }
        }
    }

    #[test]
    fn a_cheap_detection_spares_the_dear_check() {
        let detect = Or(vec![Check(0), Check(1)]);
        assert_eq!(drive(&detect, &[Detected, Clear]), (Detected, vec![0]));
        assert_eq!(drive(&detect, &[Clear, Detected]), (Detected, vec![0, 1]));
        assert_eq!(drive(&detect, &[Clear, Clear]), (Clear, vec![0, 1]));
    }

    #[test]
    fn a_dependent_check_runs_only_after_a_change() {
        let detect = And(vec![Check(0), Check(1)]);
        assert_eq!(drive(&detect, &[Clear, Detected]), (Clear, vec![0]));
        assert_eq!(drive(&detect, &[Detected, Clear]), (Clear, vec![0, 1]));
        assert_eq!(drive(&detect, &[Detected, Detected]), (Detected, vec![0, 1]));
    }

    #[test]
    fn a_check_that_verified_nothing_is_never_clear_and_hides_no_detection() {
        let detect = Or(vec![And(vec![Check(0), Check(1)]), Or(vec![Check(2), Check(0)])]);
        let all = [Clear, Detected, Error];
        for truth in (0..27).map(|n| [all[n % 3], all[n / 3 % 3], all[n / 9]]) {
            let (status, ran) = drive(&detect, &truth);
            assert_eq!(status == Detected, truth[0] == Detected || truth[2] == Detected);
            assert!(status != Clear || ran.iter().all(|&check| truth[check] != Error));
        }
        assert_eq!(drive(&And(vec![Check(0), Check(1)]), &[Error, Clear]).0, Error);
    }

    #[test]
    fn an_empty_hypothesis_proves_nothing() {
        assert_eq!(drive(&Or(vec![]), &[]).0, Error);
        assert_eq!(drive(&And(vec![]), &[]).0, Error);
    }
}
