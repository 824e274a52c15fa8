//! Notices that the daemon itself has been paused, or is short of CPU time.

use std::time::{Duration, Instant};

pub const TICK: Duration = Duration::from_millis(500);
/// A pause of the daemon as long as this can make a Result seem late, for some time after it.
pub const STALL: Duration = Duration::from_secs(1);
const AFTER_A_STALL: Duration = Duration::from_secs(20);

/// How late the daemon's own timers are.
pub struct Load {
    pub ticked_at: Instant,
    stalled_at: Option<Instant>,
    /// The time that it has lost. Half of the time that it runs goes to pay that off.
    behind: Duration,
    pub overloaded: bool,
}

impl Load {
    pub fn new() -> Self {
        let ticked_at = Instant::now();
        Self { ticked_at, stalled_at: None, behind: Duration::ZERO, overloaded: false }
    }

    /// Returns how late this tick is.
    pub fn tick(&mut self, limit: Duration, now: Instant) -> Duration {
        let lag = (now - std::mem::replace(&mut self.ticked_at, now)).saturating_sub(TICK);
        self.stalled_at = (lag > STALL).then_some(now).or(self.stalled_at);
        self.behind = (self.behind + lag).saturating_sub(TICK / 2).min(limit * 3 / 2);
        self.overloaded = self.behind > limit;
        lag
    }

    /// Whether a delay that is seen now may be the daemon's own.
    pub fn has_stalled(&self, now: Instant) -> bool {
        now > self.ticked_at + TICK + STALL
            || self.stalled_at.is_some_and(|at| now < at + AFTER_A_STALL)
    }
}
