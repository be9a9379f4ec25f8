//! What one request, connection or reply holds of a pool.

use std::time::Duration;

use bytes::Bytes;

use super::pool::{Holding, Pool, Resource};
use super::share::{Overloaded, Share};

/// An amount of a pool. It goes back when the lease is dropped.
pub struct Lease {
    share: Share,
    resource: Resource,
    amount: usize,
    /// What it stands for beyond `amount`, because its party's share had no room for that.
    overdraft: usize,
}

impl Share {
    /// Takes an amount of a pool, or refuses at once if the party has no room for so much.
    pub fn take(&self, resource: Resource, amount: usize) -> Result<Lease, Overloaded> {
        let mut lease = self.empty_lease(resource);
        lease.grow_to(amount)?;
        Ok(lease)
    }

    /// Gives a lease on nothing yet, which can grow.
    pub fn empty_lease(&self, resource: Resource) -> Lease {
        Lease { share: self.clone(), resource, amount: 0, overdraft: 0 }
    }
}

impl Lease {
    /// The share that it counts against.
    pub fn share(&self) -> &Share {
        &self.share
    }

    /// How much it stands for, in its resource's unit.
    pub fn amount(&self) -> usize {
        self.amount + self.overdraft
    }

    fn pool(&self) -> &Pool {
        self.share.pool(self.resource)
    }

    fn holding(&self) -> &Holding {
        self.share.holding(self.resource)
    }

    fn refuse(&self) -> Overloaded {
        self.share.refuse(self.resource.name())
    }

    fn try_grow_to(&mut self, amount: usize) -> bool {
        let more = amount.saturating_sub(self.amount());
        let has_grown = more == 0 || self.pool().take(self.holding(), more);
        if has_grown {
            self.amount += more;
        }
        has_grown
    }

    /// Makes it at least this large, or refuses at once.
    pub fn grow_to(&mut self, amount: usize) -> Result<(), Overloaded> {
        if self.try_grow_to(amount) { Ok(()) } else { Err(self.refuse()) }
    }

    /// The same, but it waits for room. That is for what a provider has already been paid for.
    pub async fn grow_within(&mut self, amount: usize, wait: Duration) -> Result<(), Overloaded> {
        if self.try_grow_to(amount) {
            return Ok(());
        }
        let share = self.share.clone();
        let pool = share.pool(self.resource);
        let grown = async {
            loop {
                let freed = pool.freed();
                if self.try_grow_to(amount) {
                    return;
                }
                freed.await;
            }
        };
        let grown = tokio::time::timeout(wait, grown).await;
        grown.map_err(|_| self.refuse())
    }

    /// Sets its size even past the share, for memory that is in use already and cannot be given up. The
    /// party is then refused more of the pool until it is within its share again.
    pub fn resize(&mut self, amount: usize) {
        self.set_overdraft(0);
        if amount < self.amount {
            self.pool().give_back(self.holding(), self.amount - amount);
            self.amount = amount;
        } else if !self.try_grow_to(amount) {
            self.set_overdraft(amount - self.amount);
        }
    }

    fn set_overdraft(&mut self, overdraft: usize) {
        if overdraft != self.overdraft {
            self.pool().change_overdraft(self.holding(), self.overdraft, overdraft);
            self.overdraft = overdraft;
        }
    }

    /// The same bytes, which keep the lease until their last copy is dropped or written.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        Bytes::from_owner(LeasedBytes { bytes, _lease: self })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.resize(0);
    }
}

struct LeasedBytes {
    bytes: Bytes,
    _lease: Lease,
}

impl AsRef<[u8]> for LeasedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
