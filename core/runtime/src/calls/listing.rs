//! Takes other agents' files, batches and cached contents out of a provider's list.

use std::sync::Arc;

use talon_domain::call::{ReplyFault, StoredObject};
use talon_domain::ids::{Owner, ProviderName};
use talon_domain::policy::Generation;
use talon_inspect::Listing;

use crate::ledger::service::Ledger;

/// Whose list it is, and from which provider.
pub(super) struct ListFilter<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) generation: &'a Arc<Generation>,
    pub(super) owner: &'a Owner,
    pub(super) provider: &'a ProviderName,
}

/// A page with only one agent's entries.
pub(super) struct OwnPage {
    pub(super) body: Vec<u8>,
    pub(super) is_empty: bool,
}

impl ListFilter<'_> {
    /// A fault means that nothing of the page may be delivered.
    pub(super) async fn apply(&self, page: &Listing<'_>) -> Result<OwnPage, ReplyFault> {
        let ids = page.ids();
        let generation = self.generation.clone();
        let owner = self.owner.clone();
        let provider = self.provider.clone();
        // A page can have 10,000 entries, which is too many to look up in the writer's turn.
        let is_own = self.ledger.query(move |state| {
            let mut is_own = Vec::with_capacity(ids.len());
            for id in ids {
                let object = state.get(&StoredObject::key(generation.stored_id(&id)))?;
                is_own.push(object.is_some_and(|object| object.is_held_by(&owner, &provider)));
            }
            Ok(is_own)
        });
        // If the log cannot be read, the settlement that follows says so.
        let is_own = is_own.await.or(Err(ReplyFault::NoRoom))?;
        Ok(OwnPage { body: page.keeping(&is_own), is_empty: !is_own.contains(&true) })
    }
}
