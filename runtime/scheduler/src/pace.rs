//! When the next measurement happens.

use std::time::Duration;

use rand::{CryptoRng, RngExt};

/// A wait that averages `mean`, from a tenth of it to 1.9 times it.
///
/// A fixed period would let an attacker clean up just before each SMI. The bounds keep SMIs from
/// bunching, and put a limit on the time between two measurements.
pub fn random_gap(mean: Duration, rng: &mut impl CryptoRng) -> Duration {
    mean.mul_f64(rng.random_range(0.1..1.9))
}
