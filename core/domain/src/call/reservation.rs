//! Reservations, and the settlements that end them.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{
    AppLabels, CallDecided, Channel, Charge, ConnectFailure, Ending, InSession, LaterTry,
    ReplyFacts, TraceParent,
};
use crate::access::UsedKey;
use crate::choices::choices;
use crate::content::BatchPart;
use crate::encoding::is_default;
use crate::ids::{Digest, ModelName, Owner, ProviderName, RuntimeRef, Seq, Token};
use crate::money::{AskedPrice, Estimate, Money, Price, PricingBasis};
use crate::route::{Billing, Route, RouteGroup};
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

/// What an allowed call holds of its budgets until its reply is known.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    /// The record of the decision that allowed the call.
    pub call: Seq,
    /// The cost falls in the day and month of this moment, whenever it is settled.
    pub at: Timestamp,
    /// After a jump of the clock, the cost also counts against the caps of this moment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub other_day: Option<Timestamp>,
    pub owner: Owner,
    #[serde(default, skip_serializing_if = "is_default")]
    pub team: SmolStr,
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<UsedKey>,
    /// The session's id as the caller asserted it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub session: Option<Token>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub correlation: Option<Token>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub trace: Option<TraceParent>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: AppLabels,
    pub via: Via,
    pub route: Route,
    pub provider: ProviderName,
    pub model: Option<ModelName>,
    pub estimate: Estimate,
    pub currency: SmolStr,
    /// The stored object that the call is about.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subject: Option<Digest>,
    /// The provider may go on with the work after it has answered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_be_deferred: bool,
    /// The requests in the batch file that the call uploads.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uploaded_batch: Vec<BatchPart>,
    /// Flow rules are on for the reply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_exposed: bool,
    /// The estimate counts against limits on tokens, so the settlement must correct it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counts_tokens: bool,
}

/// The way by which a call went, and by which its reply comes back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    Proxy(Option<LaterTry>),
    Sandbox(SandboxRequest),
}

impl Via {
    /// Whether Talon can change this reply on its way. A sandbox's stream passes as it is, unless
    /// its runtime lets Talon hold it.
    pub(crate) fn can_rewrite(&self, reply: &ReplyFacts) -> bool {
        matches!(self, Self::Proxy(_)) || reply.could_change_in_a_sandbox()
    }
}

/// The ids by which a runtime ties a response to its request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SandboxRequest {
    pub sandbox: RuntimeRef,
    pub request: Option<RuntimeRef>,
}

/// A reservation that is not settled yet, with the prices that it was made at.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenCall(pub Reservation, pub(super) Price, pub(super) Option<Box<AskedPrice>>);

impl Row for OpenCall {
    const TABLE: u8 = b'p';
}

/// A call that the provider has taken on and answered, and whose reservation waits for its results.
/// No sweep settles it, since the work may take days.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct DeferredCall(pub(super) OpenCall);

impl Row for DeferredCall {
    const TABLE: u8 = b'L';
}

impl DeferredCall {
    pub(super) fn key(call: Seq) -> Key<Self> {
        Key::all().number(call)
    }
}

/// Finds an open call by the id that its response will carry.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct AwaitedCall(Seq);

impl Row for AwaitedCall {
    const TABLE: u8 = b'q';
}

impl SandboxRequest {
    fn key(&self) -> Option<Key<AwaitedCall>> {
        Some(Key::all().text(&self.sandbox).text(self.request.as_ref()?))
    }

    /// The reservation that a response with these ids settles, if it is still open.
    pub fn reservation(&self, state: &mut impl Rows) -> Option<Reservation> {
        let AwaitedCall(call) = state.get(&self.key()?)?;
        let OpenCall(reservation, ..) = state.get(&OpenCall::key(call))?;
        Some(reservation)
    }
}

impl Reservation {
    /// The reservation that a decision makes, given its record and time. It is `None` for a denied
    /// call, and for one whose reply Talon will not see.
    pub fn of(decided: &CallDecided, call: Seq, at: Timestamp) -> Option<Self> {
        let verdict = &decided.verdict;
        verdict.reserved_price()?;
        let caller = decided.caller.as_ref()?;
        let claims = &decided.call.claims;
        let via = match &decided.call.channel {
            Channel::Proxied(proxying) => Via::Proxy(proxying.later),
            Channel::Delegated(delegation) => Via::Sandbox(SandboxRequest {
                sandbox: delegation.sandbox.clone(),
                request: delegation.request.clone(),
            }),
        };
        let route = decided.call.route?;
        let content = decided.call.body.content()?;
        let in_background = content.route_groups.contains(&RouteGroup::Background);
        let is_a_batch = route.billing() == Billing::Batch;
        Some(Self {
            call,
            at,
            other_day: verdict.other_day,
            owner: caller.owner(),
            team: caller.team.clone(),
            key: caller.key,
            session: claims.asserted_session().cloned(),
            correlation: claims.correlation.clone(),
            trace: claims.trace,
            labels: claims.labels.clone(),
            via,
            route,
            provider: verdict.destination.as_ref()?.provider.clone(),
            model: decided.model().cloned(),
            estimate: verdict.estimate?,
            currency: verdict.currency().into(),
            subject: decided.call.stored.subject,
            may_be_deferred: is_a_batch || (in_background && route.is_for_a_model()),
            uploaded_batch: if is_a_batch { Vec::new() } else { content.batch.clone() },
            is_exposed: verdict.is_exposed,
            counts_tokens: verdict.counts_tokens,
        })
    }

    /// Which retry or fallback this is, or `None` for a caller's own request.
    pub fn later(&self) -> Option<LaterTry> {
        match self.via {
            Via::Proxy(later) => later,
            Via::Sandbox(_) => None,
        }
    }

    /// The record of the decision on the first try at the same call.
    pub fn first_try(&self) -> Seq {
        self.later().map_or(self.call, |later| later.first)
    }

    pub(crate) fn sandbox_request(&self) -> Option<&SandboxRequest> {
        match &self.via {
            Via::Sandbox(request) => Some(request),
            Via::Proxy(_) => None,
        }
    }

    fn awaited(&self) -> Option<Key<AwaitedCall>> {
        self.sandbox_request()?.key()
    }
}

impl OpenCall {
    /// The key of the row for the decision at this record.
    pub fn key(call: Seq) -> Key<Self> {
        Key::all().number(call)
    }

    /// Keeps the reservation of an allowed call, if it has one.
    pub(crate) fn open(decided: &CallDecided, call: Seq, at: Timestamp, state: &mut impl Rows) {
        let Some(price) = decided.verdict.reserved_price() else { return };
        let Some(reservation) = Reservation::of(decided, call, at) else { return };
        if let Some(key) = reservation.awaited() {
            state.put(key, AwaitedCall(call));
        }
        let asked_price = decided.verdict.asked_price.clone();
        state.insert(Self::key(call), Self(reservation, price, asked_price));
    }

    /// Ends a reservation, or keeps it apart if its cost is deferred.
    pub(crate) fn close(settled: &CallSettled, state: &mut impl Rows) {
        let reservation = &settled.reservation;
        if !settled.reply.finished.is_empty() {
            state.remove(DeferredCall::key(reservation.call));
            return;
        }
        if settled.is_deferred()
            && let Some(open) = state.get(&Self::key(reservation.call))
        {
            state.insert(DeferredCall::key(reservation.call), DeferredCall(open));
        }
        state.remove(Self::key(reservation.call));
        if let Some(key) = reservation.awaited()
            && state.get(&key) == Some(AwaitedCall(reservation.call))
        {
            state.remove(key);
        }
    }
}

choices! {
    /// Where the cost of a call comes from.
    CostBasis {
        /// From the provider's own count.
        #[default]
        Reported = "reported",
        Estimated = "estimated",
        /// The provider did no work.
        Released = "released",
        /// The provider does the work later. The reservation stays, and a second settlement has the
        /// cost.
        Deferred = "deferred",
    }
}

/// The end of one try at a call. Its cost takes the place of the reservation's estimate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallSettled {
    pub reservation: Reservation,
    #[serde(default, skip_serializing_if = "is_default")]
    pub session: Option<InSession>,
    pub reply: ReplyFacts,
    pub cost: Money,
    pub basis: CostBasis,
    /// The parts of the cost. The list is empty if all of it is tokens at the reserved price.
    #[serde(default, skip_serializing_if = "is_default")]
    pub charges: Vec<Charge>,
}

impl CallSettled {
    /// Whether the call keeps its reservation until a later call fetches its results.
    pub fn is_deferred(&self) -> bool {
        self.basis == CostBasis::Deferred
    }

    /// Where the prices of the cost came from. One part without a price of its own makes it a guess.
    pub fn pricing_basis(&self) -> PricingBasis {
        let least_certain = self.charges.iter().map(Charge::basis).max();
        least_certain.unwrap_or(self.reservation.estimate.basis)
    }

    /// Whether this is a failed try of the proxy's. A sandbox sends and retries by itself.
    pub fn is_failed_try(&self) -> bool {
        let is_sent_on =
            self.reservation.later().is_some() && self.reply.ending == Ending::ProviderError;
        matches!(self.reservation.via, Via::Proxy(_)) && (self.reply.is_failure() || is_sent_on)
    }

    /// Whether this try succeeded where the first try at the same call had failed.
    pub fn recovers(&self) -> bool {
        self.reservation.later().is_some()
            && self.reply.finished.is_empty()
            && matches!(self.reply.meant_status(), Some(200..300))
            && !self.reply.is_failure()
    }
}

/// A proxied call that no retry or fallback saved.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallFailed {
    /// The reservation of the last try, which is settled already.
    pub reservation: Reservation,
    pub session: Option<InSession>,
    pub ending: Ending,
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub connect_failure: Option<ConnectFailure>,
}

/// A sandbox's response whose request has no open reservation. It is judged, and costs nothing
/// more.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StrayReply {
    pub owner: Owner,
    pub request: SandboxRequest,
    pub reply: ReplyFacts,
}
