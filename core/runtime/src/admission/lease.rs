//! What one request, connection or reply holds of a pool.

use std::time::Duration;

use bytes::Bytes;

use super::pool::{Holding, Pool};
use super::{Account, Overloaded, Resource, Share};

/// An amount of a pool. It goes back when the lease is dropped.
pub struct Lease {
    share: Share,
    resource: Resource,
    amount: usize,
    /// What it stands for beyond `amount`, because its party's share had no room for that.
    overdraft: usize,
}

impl Lease {
    pub(super) fn empty(share: Share, resource: Resource) -> Self {
        Self { share, resource, amount: 0, overdraft: 0 }
    }

    pub fn share(&self) -> &Share {
        &self.share
    }

    pub fn amount(&self) -> usize {
        self.amount + self.overdraft
    }

    fn pool(&self) -> (&Pool, &Holding) {
        let Account { commons, holdings, .. } = &*self.share.0;
        (&commons.pools[self.resource as usize], &holdings[self.resource as usize])
    }

    fn refuse(&self) -> Overloaded {
        self.share.0.refuse(self.resource.name())
    }

    fn try_grow_to(&mut self, amount: usize) -> bool {
        let more = amount.saturating_sub(self.amount());
        let (pool, holding) = self.pool();
        let has_grown = more == 0 || pool.take(holding, more);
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
        let commons = self.share.0.commons.clone();
        let pool = &commons.pools[self.resource as usize];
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
            let (pool, holding) = self.pool();
            pool.give_back(holding, self.amount - amount);
            self.amount = amount;
        } else if !self.try_grow_to(amount) {
            self.set_overdraft(amount - self.amount);
        }
    }

    fn set_overdraft(&mut self, overdraft: usize) {
        if overdraft != self.overdraft {
            let (pool, holding) = self.pool();
            pool.change_overdraft(holding, self.overdraft, overdraft);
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
