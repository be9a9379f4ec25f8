//! Who a presented key belongs to.

use talon_domain::{Owner, SameValue, VaultEntry};
use talon_engine::State;

use crate::keyring::Purpose;
use crate::{Fault, Talon};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Principal {
    Admin,
    Agent(Owner),
}

impl Talon {
    /// A value that is the key of two agents is neither's.
    pub async fn authenticate(&self, presented: &str) -> Result<Option<Principal>, Fault> {
        if self.admin_key.matches(presented) {
            return Ok(Some(Principal::Admin));
        }
        let (active, reader) = (self.active()?, self.engine.read().await?);
        let (generation, state) = (&active.generation, reader.fold::<State>());
        let fingerprint = self.keyring.digest(Purpose::Secret, presented.as_bytes());
        let SameValue(names) = state.get(&SameValue::key(fingerprint))?.unwrap_or_default();
        let mut holders = names.iter().filter_map(|name| {
            let agent = generation.key_holder(name)?.clone();
            Some((name, Owner { tenant: generation.agent(&agent)?.tenant.clone(), agent }))
        });
        let (Some((name, owner)), None) = (holders.next(), holders.next()) else { return Ok(None) };
        let permitted =
            state.get(&VaultEntry::key(name))?.is_some_and(|it| it.secret.permits(&owner));
        Ok(permitted.then_some(Principal::Agent(owner)))
    }
}
