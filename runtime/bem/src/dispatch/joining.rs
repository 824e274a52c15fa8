//! Lets Checks share one measurement, such as a walk of the list of modules.
//!
//! A request joins an equal one only while no Task of that one has been run. So every answer is
//! measured wholly after it was asked for: none is stale, and what is asked again is measured again.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use rimm_measure::Submission;

use super::open_request::OpenRequest;

/// The latest open request for each fingerprint.
#[derive(Default)]
pub struct Joinable {
    hasher: RandomState,
    ids: HashMap<u64, u64>,
}

impl Joinable {
    /// The request that may be equal to this one.
    pub fn candidate(&self, submission: &Submission) -> Option<u64> {
        self.ids.get(&self.fingerprint(submission)?).copied()
    }

    pub fn insert(&mut self, id: u64, submission: &Submission) {
        self.ids.extend(self.fingerprint(submission).map(|key| (key, id)));
    }

    pub fn remove(&mut self, id: u64, submission: &Submission) {
        if let Some(key) = self.fingerprint(submission).filter(|key| self.ids.get(key) == Some(&id))
        {
            self.ids.remove(&key);
        }
        if self.ids.is_empty() {
            self.ids.shrink_to_fit();
        }
    }

    /// None for what is never shared: a range that is split, and records that go through a sieve.
    fn fingerprint(&self, Submission { request, sieve, .. }: &Submission) -> Option<u64> {
        let place = (request.primitive, request.cpu, request.root, &request.span);
        (!request.split && sieve.is_none())
            .then(|| self.hasher.hash_one((place, &request.parameters, &request.data)))
    }
}

impl OpenRequest {
    /// Whether `other` would get from this one all that it asks for, and no later.
    pub fn can_serve(&self, other: &Submission) -> bool {
        self.tasks_sent == 0
            && self.submission.priority >= other.priority
            && self.submission.request == other.request
    }
}
