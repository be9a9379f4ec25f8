//! Bounds how often a stranger can make Talon do something.

use std::time::{Duration, Instant};

/// Allows a burst, and then one for each interval.
pub(crate) struct Allowance {
    burst: u32,
    interval: Duration,
    full_at: Instant,
}

impl Allowance {
    pub(crate) fn new(burst: u32, interval: Duration) -> Self {
        Self { burst, interval, full_at: Instant::now() }
    }

    /// Uses up one, and says whether there was one left.
    pub(crate) fn take(&mut self) -> bool {
        let now = Instant::now();
        let full_at = self.full_at.max(now) + self.interval;
        let allowed = full_at <= now + self.interval * self.burst;
        if allowed {
            self.full_at = full_at;
        }
        allowed
    }
}
