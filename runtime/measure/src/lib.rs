//! What every judge works with. Nothing here does I/O, or knows a primitive.
//!
//! A [`Job`] is one measurement of one Check. Its [`Context`] runs lists of steps, each of which
//! becomes a [`Request`] for the Inspector and gives [`Item`]s. A judge notes what it makes of those
//! in an [`Outcome`], and [`confirm`] decides whether a mismatch has lasted for long enough to count.

mod approval;
mod approving;
pub mod confirm;
mod cpus;
mod describe;
mod entries;
mod explanation;
mod finding;
mod job;
mod mark;
mod measurement;
mod outcome;
mod program;
mod ranges;
mod sharing;
mod tags;
mod tally;

pub use approval::Approval;
pub use cpus::{Absence, LeftOut};
pub use entries::{Entries, Unit};
pub use explanation::{Excerpt, Explanation, Named, parse_address};
pub use finding::Finding;
pub use job::{Job, StoredValues, Values};
pub use mark::Mark;
pub use measurement::{Gap, Item, Measured, Request, Sieve};
pub use outcome::{BaselineUpdate, Bounds, CheckStatus, Outcome, ValueSource};
pub use program::{Context, Inbox, Kernel, Run, Sample, Submission, joined};
pub use ranges::Ranges;
pub use tags::{Hashing, Tags};
pub use tally::{Count, Tally};
