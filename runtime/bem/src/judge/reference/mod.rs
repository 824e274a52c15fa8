//! The judge of bytes that the kernel image vouches for.

use super::Outcome;
use crate::job::Job;

pub async fn judge(_job: &Job, _members: &serde_json::Value) -> Outcome {
    Outcome { errors: vec!["this runtime has no reference judge".into()], ..Outcome::default() }
}
