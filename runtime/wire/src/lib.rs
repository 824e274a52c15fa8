//! Messages between the BEM and the Inspector.

mod error;

pub use error::{Error, Explain, Result};
