//! Reservations, and their one settlement each.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{CallDecided, Channel, Ending, InSession, LaterTry, ReplyFacts};
use crate::choices::choices;
use crate::encoding::is_default;
use crate::ids::{ModelName, Owner, ProviderName, RuntimeRef, Seq, Token};
use crate::money::{BYTES_PER_TOKEN, Estimate, Money, Price, Usage};
use crate::policy::Organization;
use crate::route::Route;
use crate::state::{Key, Row, Rows, SessionState};
use crate::time::Timestamp;

/// What an allowed call holds of its budgets until its reply is known.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    /// The decision's record.
    pub call: Seq,
    /// The cost falls in the day and month of this moment, whenever it is settled.
    pub at: Timestamp,
    pub owner: Owner,
    #[serde(default, skip_serializing_if = "is_default")]
    pub team: SmolStr,
    #[serde(default, skip_serializing_if = "is_default")]
    pub session: Option<Token>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub correlation: Option<Token>,
    pub via: Via,
    pub route: Route,
    pub provider: ProviderName,
    pub model: Option<ModelName>,
    pub estimate: Estimate,
    pub currency: SmolStr,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    Proxy(Option<LaterTry>),
    Sandbox(SandboxRequest),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SandboxRequest {
    pub sandbox: RuntimeRef,
    pub request: Option<RuntimeRef>,
}

/// A reservation that is not settled yet, with the prices that it was made at.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenCall(pub Reservation, Price);

impl Row for OpenCall {
    const TABLE: u8 = b'p';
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

    pub fn reservation(&self, state: &mut impl Rows) -> Option<Reservation> {
        let AwaitedCall(call) = state.get(&self.key()?)?;
        Some(state.get(&OpenCall::key(call))?.0)
    }
}

impl Reservation {
    /// `None` for a call whose reply Talon will not see.
    pub fn of(decided: &CallDecided, call: Seq, at: Timestamp) -> Option<Self> {
        let (verdict, claims) = (&decided.verdict, &decided.call.claims);
        let caller = decided.caller.as_ref().filter(|_| verdict.reserved_at.is_some())?;
        let via = match &decided.call.channel {
            Channel::Proxied(proxying) => Via::Proxy(proxying.later),
            Channel::Delegated(it) => Via::Sandbox(SandboxRequest {
                sandbox: it.sandbox.clone(),
                request: it.request.clone(),
            }),
        };
        Some(Self {
            call,
            at,
            owner: caller.owner(),
            team: caller.team.clone(),
            session: claims.session.as_ref().map(|(id, _)| id.clone()),
            correlation: claims.correlation.clone(),
            via,
            route: decided.call.route?,
            provider: verdict.destination.as_ref()?.provider.clone(),
            model: decided.model().cloned(),
            estimate: verdict.estimate?,
            currency: verdict.currency().into(),
        })
    }

    pub fn later(&self) -> Option<LaterTry> {
        if let Via::Proxy(later) = self.via { later } else { None }
    }

    /// The decision on the first try at the same call.
    pub fn first_try(&self) -> Seq {
        self.later().map_or(self.call, |it| it.first)
    }

    fn awaited(&self) -> Option<Key<AwaitedCall>> {
        if let Via::Sandbox(request) = &self.via { request.key() } else { None }
    }

    fn next_place(&self, state: &mut impl Rows) -> Option<InSession> {
        Some(SessionState::next_place(state, &self.owner, self.session.as_ref()?))
    }
}

impl OpenCall {
    pub fn key(call: Seq) -> Key<Self> {
        Key::all().number(call)
    }

    pub(crate) fn open(decided: &CallDecided, (call, at): (Seq, Timestamp), state: &mut impl Rows) {
        let opened = Reservation::of(decided, call, at).zip(decided.verdict.reserved_at);
        let Some((reservation, price)) = opened else { return };
        reservation.awaited().into_iter().for_each(|key| state.put(key, AwaitedCall(call)));
        state.insert(Self::key(call), Self(reservation, price));
    }

    pub(crate) fn close(reservation: &Reservation, state: &mut impl Rows) {
        state.remove(Self::key(reservation.call));
        if let Some(key) = reservation.awaited()
            && state.get(&key) == Some(AwaitedCall(reservation.call))
        {
            state.remove(key);
        }
    }
}

choices! {
    CostBasis {
        /// From the provider's own count.
        #[default]
        Reported = "reported",
        Estimated = "estimated",
        /// The provider did no work.
        Released = "released",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallSettled {
    pub reservation: Reservation,
    #[serde(default, skip_serializing_if = "is_default")]
    pub session: Option<InSession>,
    pub reply: ReplyFacts,
    pub cost: Money,
    pub basis: CostBasis,
}

impl CallSettled {
    /// `None` if the call is settled already.
    pub(crate) fn decide(
        organization: &Organization,
        (call, reply): (Seq, ReplyFacts),
        state: &mut impl Rows,
    ) -> Option<Self> {
        let OpenCall(reservation, price) = state.get(&OpenCall::key(call))?;
        let (usage, basis) = billed(&reservation.estimate, &reply, organization);
        let (session, cost) = (reservation.next_place(state), price.of(&usage));
        Some(Self { reservation, session, reply, cost, basis })
    }

    /// A sandbox sends and retries by itself, so only the proxy has tries.
    pub fn is_failed_try(&self) -> bool {
        let is_sent_on =
            self.reservation.later().is_some() && self.reply.ending == Ending::ProviderError;
        matches!(self.reservation.via, Via::Proxy(_)) && (self.reply.is_failure() || is_sent_on)
    }

    /// Whether it ends well a call whose first try failed.
    pub fn recovers(&self) -> bool {
        self.reservation.later().is_some()
            && matches!(self.reply.status, Some(200..300))
            && !self.reply.is_failure()
    }
}

fn billed(
    estimate: &Estimate,
    reply: &ReplyFacts,
    organization: &Organization,
) -> (Usage, CostBasis) {
    let did_no_work = matches!(reply.ending, Ending::NotSent | Ending::Withdrawn)
        || reply.status.is_some_and(|status| status >= 300);
    match reply.usage {
        Some(usage) if !reply.usage_is_partial => (usage, CostBasis::Reported),
        _ if did_no_work => (Usage::default(), CostBasis::Released),
        _ if estimate.cost == Money::ZERO => (Usage::default(), CostBasis::Reported),
        so_far => {
            let usage =
                so_far.unwrap_or(Usage { input: estimate.input_tokens, ..Usage::default() });
            // Reasoning is billed and not shown, so what was seen is only a floor.
            let assumed = estimate.output_tokens.min(organization.assumed_output_tokens);
            let output =
                reply.output_bytes.div_ceil(BYTES_PER_TOKEN).max(assumed).max(usage.output);
            (Usage { output, ..usage }, CostBasis::Estimated)
        }
    }
}

/// A proxied call that no retry or fallback saved.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallFailed {
    /// Of the last try.
    pub reservation: Reservation,
    pub session: Option<InSession>,
    pub ending: Ending,
    pub status: Option<u16>,
}

impl CallFailed {
    pub(crate) fn after(last: CallSettled, state: &mut impl Rows) -> Self {
        let CallSettled { reservation, reply: ReplyFacts { ending, status, .. }, .. } = last;
        Self { session: reservation.next_place(state), reservation, ending, status }
    }
}

/// A sandbox's response whose request has no open reservation. It is judged, and costs nothing more.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StrayReply {
    pub owner: Owner,
    pub request: SandboxRequest,
    pub reply: ReplyFacts,
}
