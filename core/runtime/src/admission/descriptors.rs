//! Divides the process's file descriptors, so that no caller can take those that the store needs.

use rustix::process::{Resource, getrlimit};

/// How many connections of each kind may be open.
#[derive(Debug, Clone, Copy)]
pub struct Descriptors {
    /// All but those that are kept for the store, sealed files, the database and commands.
    for_connections: usize,
}

impl Descriptors {
    /// Divides the limit that the process has now.
    pub fn of_this_process() -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self::within(usize::try_from(limit).unwrap_or(usize::MAX))
    }

    pub(super) fn within(limit: usize) -> Self {
        let kept = (limit / 4).clamp(64, 4096);
        Self { for_connections: limit.saturating_sub(kept) }
    }

    fn sixteenths(self, count: usize, at_most: usize) -> usize {
        (self.for_connections / 16 * count).clamp(4, at_most)
    }

    /// Connections that have not said who they are, on each of the two ports.
    pub fn unknown_connections(self) -> usize {
        self.sixteenths(2, 2048)
    }

    pub(super) fn known_connections(self) -> usize {
        self.sixteenths(6, 16_384)
    }

    pub(super) fn provider_calls(self) -> usize {
        self.sixteenths(4, 16_384)
    }

    pub(super) fn attempts(self) -> usize {
        self.sixteenths(1, 1024)
    }

    /// Idle connections that are kept to providers, all together.
    pub(crate) fn idle_connections(self) -> usize {
        self.sixteenths(1, 16_384)
    }
}
