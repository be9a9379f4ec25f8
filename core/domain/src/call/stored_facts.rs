//! Completes a request's facts with what the log knows of the stored object that it is about.

use std::borrow::Cow;

use super::stored::{Holding, StoredObject};
use crate::content::{Content, Kept};
use crate::denial::Denial;
use crate::ids::{Digest, Owner, ProviderName};
use crate::money::{BYTES_PER_TOKEN, BilledTool};
use crate::route::{Billing, Route};
use crate::state::Rows;
use crate::time::Timestamp;

/// A request that may be about a stored object of its agent's.
pub(super) struct RequestOnStored<'a> {
    pub(super) content: &'a Content,
    pub(super) subject: Option<Digest>,
    pub(super) owner: &'a Owner,
    pub(super) provider: &'a ProviderName,
}

impl<'a> RequestOnStored<'a> {
    /// The facts that policy and prices judge.
    pub(super) fn completed(
        &self,
        route: Route,
        now: Timestamp,
        state: &mut impl Rows,
    ) -> Result<Cow<'a, Content>, Denial> {
        if route.billing() == Billing::Batch {
            return self.with_requests(state).map(Cow::Owned);
        }
        Ok(match self.content.kept {
            Some(kept) => Cow::Owned(self.with_storage(kept, now, state)),
            None => Cow::Borrowed(self.content),
        })
    }

    fn holding(&self, state: &mut impl Rows) -> Option<Holding> {
        let object = state.get(&StoredObject::key(self.subject?))?;
        object.holding(self.owner, self.provider).cloned()
    }

    /// A batch's facts, with those of the requests in the file that it names.
    fn with_requests(&self, state: &mut impl Rows) -> Result<Content, Denial> {
        let mut content = self.content.clone();
        if self.subject.is_some() {
            let parts = self.holding(state).map(|file| file.batch).unwrap_or_default();
            if parts.is_empty() {
                return Err(Denial::BatchNotInspected);
            }
            content.models.extend(parts.iter().filter_map(|part| part.model.clone()));
            content.batch.extend(parts);
        }
        if content.batch.is_empty() {
            return Err(Denial::BatchNotInspected);
        }
        content.unnamed_model |= content.models.is_empty();
        Ok(content)
    }

    /// The facts of a request that caches content or prolongs it, with the fees for keeping it.
    fn with_storage(&self, kept: Kept, now: Timestamp, state: &mut impl Rows) -> Content {
        let tokens = match self.holding(state) {
            Some(cached) => cached.tokens,
            None => self.content.text_bytes / BYTES_PER_TOKEN,
        };
        let mut content = self.content.clone();
        content.units.insert(BilledTool::CacheStorage, kept.fees(tokens, now));
        content
    }
}
