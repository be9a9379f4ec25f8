//! An amount of something that callers share, and the rule by which they share it.
//!
//! A party may hold up to four times what it leaves free. One party alone can so use about two thirds
//! of a pool, and each further one that takes all it can gets a fifth of what the last one got. A part
//! of the pool is never free in that sense. It is kept for parties that hold little, and another part
//! is kept for the operator.
//!
//! Memory that is already in use cannot be refused. What the rule does not allow of it is the party's
//! overdraft, which counts against that party alone and so never takes room from another.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use super::descriptors::Descriptors;
use crate::support::locked;

const MIB: usize = 1024 * 1024;
const HELD_PER_FREE_MAX: usize = 4;

/// Something that callers share, and of which each can hold only a part.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    /// Connections whose caller is known.
    Connections,
    /// Proxied calls, from their decision to the end of their reply.
    ProviderCalls,
    /// Attempts, from their claim to their outcome.
    Attempts,
    /// New work that waits for the writer.
    Decisions,
    /// Event feeds, and reads with `wait`.
    Waiters,
    /// Exports and backups. Each has a thread, and keeps a view of the store open.
    Downloads,
    /// Bytes of model requests that have no answer yet.
    ModelRequests,
    /// Bytes of REST, MCP and console requests. They have a pool of their own, so that an agent can
    /// report an outcome whatever its model calls hold.
    ApiRequests,
    /// Bytes of replies that are being gathered, or that their caller has not read.
    Replies,
}

impl Resource {
    pub(super) const ALL: [Self; 9] = [
        Self::Connections,
        Self::ProviderCalls,
        Self::Attempts,
        Self::Decisions,
        Self::Waiters,
        Self::Downloads,
        Self::ModelRequests,
        Self::ApiRequests,
        Self::Replies,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Connections => "connections",
            Self::ProviderCalls => "provider_calls",
            Self::Attempts => "attempts",
            Self::Decisions => "decisions",
            Self::Waiters => "waiters",
            Self::Downloads => "downloads",
            Self::ModelRequests => "model_requests",
            Self::ApiRequests => "api_requests",
            Self::Replies => "replies",
        }
    }

    pub(super) fn capacity(self, descriptors: Descriptors) -> usize {
        match self {
            Self::Connections => descriptors.known_connections(),
            Self::ProviderCalls => descriptors.provider_calls(),
            Self::Attempts => descriptors.attempts(),
            // The writer's own queue holds as many, so a caller meets its share first.
            Self::Decisions | Self::Waiters => 4096,
            Self::Downloads => 16,
            Self::ModelRequests => 384 * MIB,
            Self::ApiRequests => 64 * MIB,
            Self::Replies => 256 * MIB,
        }
    }
}

/// What one party holds of one pool. It changes only under that pool's lock.
pub(super) struct Holding {
    amount: AtomicUsize,
    overdraft: AtomicUsize,
    has_reserve: bool,
}

impl Holding {
    pub(super) fn new(has_reserve: bool) -> Self {
        Self { amount: AtomicUsize::new(0), overdraft: AtomicUsize::new(0), has_reserve }
    }
}

pub(super) struct Pool {
    /// What only the operator may take.
    reserve: usize,
    /// What any party may take.
    common: usize,
    /// The part of `common` that is only for parties that hold little, and how much that is.
    kept_for_small: usize,
    small_holding: usize,
    /// How much of `common` is held.
    used: Mutex<usize>,
    freed: Notify,
}

impl Pool {
    pub(super) fn new(capacity: usize) -> Self {
        let reserve = (capacity / 16).max(2).min(capacity / 2);
        Self {
            reserve,
            common: capacity - reserve,
            kept_for_small: capacity / 8,
            small_holding: (capacity / 64).max(1),
            used: Mutex::new(0),
            freed: Notify::new(),
        }
    }

    /// How much of `common` a holding of this size uses.
    fn in_common(&self, holding: &Holding, amount: usize) -> usize {
        if holding.has_reserve { amount.saturating_sub(self.reserve) } else { amount }
    }

    /// Adds to a holding, if the rule allows it.
    pub(super) fn take(&self, holding: &Holding, more: usize) -> bool {
        let mut used = locked(&self.used);
        let before = holding.amount.load(Ordering::Relaxed);
        let after = before.saturating_add(more);
        let used_by_others = *used - self.in_common(holding, before);
        let overdraft = holding.overdraft.load(Ordering::Relaxed);
        let held = self.in_common(holding, after.saturating_add(overdraft));
        let is_allowed = match self.common.checked_sub(used_by_others.saturating_add(held)) {
            _ if held == 0 => true,
            None => false,
            Some(_) if held <= self.small_holding => true,
            Some(free) => held <= HELD_PER_FREE_MAX * free.saturating_sub(self.kept_for_small),
        };
        if is_allowed {
            *used = used_by_others + self.in_common(holding, after);
            holding.amount.store(after, Ordering::Relaxed);
        }
        is_allowed
    }

    pub(super) fn give_back(&self, holding: &Holding, amount: usize) {
        let mut used = locked(&self.used);
        let before = holding.amount.fetch_sub(amount, Ordering::Relaxed);
        *used -= self.in_common(holding, before) - self.in_common(holding, before - amount);
        drop(used);
        self.freed.notify_waiters();
    }

    /// Changes one lease's part of a holding's overdraft from one size to another.
    pub(super) fn change_overdraft(&self, holding: &Holding, from: usize, to: usize) {
        let lock = locked(&self.used);
        let before = holding.overdraft.load(Ordering::Relaxed);
        holding.overdraft.store(before - from + to, Ordering::Relaxed);
        drop(lock);
        if to < from {
            self.freed.notify_waiters();
        }
    }

    /// Completes when something is given back after this call.
    pub(super) fn freed(&self) -> Notified<'_> {
        self.freed.notified()
    }

    pub(super) fn used_ratio(&self) -> f64 {
        *locked(&self.used) as f64 / self.common as f64
    }
}
