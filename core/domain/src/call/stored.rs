//! The objects that providers store, such as files, batches and responses, and whose they are.
//!
//! Agents share a provider's key, so the provider cannot keep them apart. An object is the agent's
//! whose call made it. The log names an object only by a salted digest of its id.

use serde::{Deserialize, Serialize};

use super::CallSettled;
use super::reservation::DeferredCall;
use crate::content::BatchPart;
use crate::denial::Denial;
use crate::encoding::is_default;
use crate::ids::{Digest, Owner, ProviderName, Seq};
use crate::route::Route;
use crate::state::{Key, Row, Rows};

/// The stored objects that one request names.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredIds {
    /// The object that the request is about: the one in its path, a batch's file, or a container.
    #[serde(skip_serializing_if = "is_default")]
    pub subject: Option<Digest>,
    /// The other objects, in its body or its query.
    #[serde(skip_serializing_if = "is_default")]
    pub others: Vec<Digest>,
}

impl StoredIds {
    /// The most objects that one request may name. Their digests take half of a record.
    pub const MAX: usize = 2048;

    /// Every object, the subject first.
    pub fn all(&self) -> impl Iterator<Item = Digest> {
        self.subject.into_iter().chain(self.others.iter().copied())
    }

    /// Denies a request that names an object which is not its agent's.
    pub(super) fn check(
        &self,
        route: Route,
        owner: &Owner,
        provider: &ProviderName,
        state: &mut impl Rows,
    ) -> Result<(), Denial> {
        for id in self.all() {
            let object = state.get(&StoredObject::key(id)).unwrap_or_default();
            if object.is_held_by(owner, provider) {
                continue;
            }
            // Two providers may be one account, so another agent's object is refused at any of them.
            let is_anothers = object.holdings.iter().any(|holding| holding.owner != *owner);
            if is_anothers || !route.takes_unknown_objects() {
                return Err(Denial::ObjectNotOwned);
            }
        }
        Ok(())
    }
}

/// A file that holds the results of a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResultsFile {
    pub batch: Digest,
    pub file: Digest,
}

/// What is known of the object with one id. It stays after the object is deleted, since a list may
/// go on from a deleted entry.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredObject {
    /// There is more than one only if several providers or calls have made the same id.
    holdings: Vec<Holding>,
}

/// One agent's hold on an object at one provider.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Holding {
    owner: Owner,
    provider: ProviderName,
    /// The decision on the call whose cost this object reports, such as a batch's.
    #[serde(default, skip_serializing_if = "is_default")]
    reports_on: Option<Seq>,
    /// The requests in a file that was inspected as a batch's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) batch: Vec<BatchPart>,
    /// The length of cached content.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) tokens: u64,
}

impl Row for StoredObject {
    const TABLE: u8 = b'O';
}

impl StoredObject {
    /// The key of the row for the id with this digest.
    pub fn key(id: Digest) -> Key<Self> {
        Key::all().bytes(id)
    }

    /// The agent's hold on the object at this provider, if it has one.
    pub(super) fn holding(&self, owner: &Owner, provider: &ProviderName) -> Option<&Holding> {
        self.holdings
            .iter()
            .find(|holding| holding.owner == *owner && holding.provider == *provider)
    }

    /// Whether the object at this provider is the agent's.
    pub fn is_held_by(&self, owner: &Owner, provider: &ProviderName) -> bool {
        self.holding(owner, provider).is_some()
    }

    /// The decision on the call whose reservation waits for what an agent's object reports, if one does.
    pub fn deferred_call(
        id: Digest,
        owner: &Owner,
        provider: &ProviderName,
        state: &mut impl Rows,
    ) -> Option<Seq> {
        let call = state.get(&Self::key(id))?.holding(owner, provider)?.reports_on?;
        state.get(&DeferredCall::key(call)).map(|_| call)
    }

    /// The provider at which the agent has last made an object with this id.
    pub fn provider_for(&self, owner: &Owner) -> Option<&ProviderName> {
        let holding = self.holdings.iter().rfind(|holding| holding.owner == *owner)?;
        Some(&holding.provider)
    }

    /// Gives the agent of a settled call the objects that its reply shows to be made for it.
    pub(crate) fn note_created(settled: &CallSettled, state: &mut impl Rows) {
        let CallSettled { reservation, reply, .. } = settled;
        let tokens = match reservation.route {
            Route::CreateCachedContent => {
                reply.usage.map_or(reservation.estimate.input_tokens, |usage| usage.input)
            }
            _ => 0,
        };
        let holding = |reports_on| Holding {
            owner: reservation.owner.clone(),
            provider: reservation.provider.clone(),
            reports_on,
            batch: reservation.uploaded_batch.clone(),
            tokens,
        };
        // The caller may name one of Gemini's files, and so reuse the name of one that has expired.
        let takes_over = matches!(reservation.route, Route::StartUpload | Route::ContinueUpload);
        // A reply repeats the id of a container that its request named, and that others may share.
        let repeated = reservation.subject.filter(|_| reservation.route.is_for_a_model());
        for id in reply.created.iter().filter(|id| Some(**id) != repeated) {
            let reports_on = settled.is_deferred().then_some(reservation.call);
            Self::hold(*id, holding(reports_on), takes_over, state);
        }
        for ResultsFile { batch, file } in &reply.results_files {
            let batch = state.get(&Self::key(*batch)).unwrap_or_default();
            let batch = batch.holding(&reservation.owner, &reservation.provider);
            Self::hold(*file, holding(batch.and_then(|batch| batch.reports_on)), false, state);
        }
    }

    fn hold(id: Digest, new: Holding, takes_over: bool, state: &mut impl Rows) {
        state.upsert(Self::key(id), Self::default, |object| {
            if takes_over {
                object.holdings.retain(|holding| holding.provider != new.provider);
            }
            let is_the_same = |holding: &&mut Holding| {
                holding.owner == new.owner && holding.provider == new.provider
            };
            match object.holdings.iter_mut().find(is_the_same) {
                Some(known) => {
                    known.reports_on = new.reports_on.or(known.reports_on);
                    known.batch = new.batch;
                    known.tokens = new.tokens;
                }
                None => object.holdings.push(new),
            }
        });
    }
}
