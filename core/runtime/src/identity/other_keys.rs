//! Checks a key that a caller has sent beside another, and that may not be meant for Talon.

use crate::access::service::Access;
use crate::error::Fault;
use crate::permits::caller::VerifiedCaller;

impl Access {
    /// Like [`identify`](Self::identify), but an unknown key is not recorded as a refusal. The caller's
    /// last key must go to `identify` instead.
    pub async fn recognize(&self, key: &str) -> Result<Option<VerifiedCaller>, Fault> {
        self.holder_of(key).await
    }
}
