//! The site file, in which an operator says what is intended, and why.
//!
//! This is its only reader. A [`Site`] is the file as written, and [`Waivers`] is what it means for
//! one Bundle. An entry is compared with the clock each time that it is used, so none outlives its
//! expiry.

mod entries;
mod file;
mod moment;
mod recording;
mod time_span;
mod waivers;

pub use entries::{Approval, Entry, Listed, Off, Override, Parameter, Terms, patterns};
pub use file::{FILE_NAME, Site, VARIABLE};
pub use moment::Moment;
pub use recording::{Recorded, record};
pub use time_span::TimeSpan;
pub use waivers::{SiteReport, Waivers};
