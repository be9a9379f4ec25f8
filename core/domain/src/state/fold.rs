//! The fold that keeps the rows that decisions read. It records and never judges.

use super::tables::{Continued, Published, SessionState};
use super::{Binding, BoundSubject, InForce, Rejected, Rows, SameValue, Switch, VaultEntry};
use crate::access::{Credential, Secret, apply_access};
use crate::action::apply_to_operation;
use crate::call::{CallDecided, Method, OpenCall, SocketClaims, StoredObject};
use crate::clock::LogClock;
use crate::custody::apply_custody;
use crate::denial::{FormerOwner, Imported, SingleRecords};
use crate::event::{Delivered, Entry, Event, Notice, Paused};
use crate::flow::note_exposure;
use crate::ids::{Label, Owner, SecretName, Seq};
use crate::limits::{
    Booking, Tallies, change_spend, draw_on_rate_limits, reserve_tokens, settle_tokens,
};
use crate::mcp::McpDecided;
use crate::run::apply_to_run;
use crate::time::Timestamp;

/// The version of [`apply`] and its rows. Raise it when either changes, and the rows are rebuilt
/// from the log.
pub const STATE_VERSION: u32 = 7;

/// Folds one entry into the state. Each entry of a log must be applied once, and in order.
#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
pub fn apply(state: &mut impl Rows, entry: &Entry) {
    let Entry { seq, time, .. } = *entry;
    state.upsert(LogClock::key(), LogClock::default, |clock| clock.advance(time));
    if let Some(topic) = entry.event.topic() {
        state.put(Notice::key(seq), Notice(seq, topic));
    }
    count_in_session(state, &entry.event);
    note_exposure(state, &entry.event);
    if let Some(run) = entry.event.run() {
        apply_to_run(state, run, entry);
    }
    match &entry.event {
        Event::LogContinued(_) => state.put(Continued::key(), Continued(seq)),
        Event::CheckpointPublished { .. } => state.put(Published::key(), Published(time)),
        Event::GenerationActivated { generation, parts, .. } => {
            let first_part = seq.saturating_sub(*parts);
            let in_force =
                InForce { generation: *generation, first_part, activated: seq, since: time };
            state.put(InForce::key(), in_force);
            state.remove(Rejected::key());
        }
        Event::GenerationRejected(rejection) => {
            state.put(Rejected::key(), Rejected { rejection: rejection.clone(), since: time });
        }
        Event::AgentDisabled { owner } => {
            state.put(Switch::key(&owner.agent), Switch { enabled: false });
        }
        Event::AgentEnabled { owner, overrides_file: true } => {
            state.put(Switch::key(&owner.agent), Switch { enabled: true });
        }
        Event::AgentEnabled { owner, overrides_file: false } => {
            state.remove(Switch::key(&owner.agent));
        }
        Event::SubjectBound { owner, subject, by_label } => {
            state.put(Binding::key(subject), Binding { owner: owner.clone(), by_label: *by_label });
            state.put(BoundSubject::key(&owner.agent).text(subject), BoundSubject(subject.clone()));
        }
        Event::SubjectUnbound { owner, subject } => {
            state.remove(Binding::key(subject));
            state.remove(BoundSubject::key(&owner.agent).text(subject));
            state.put(FormerOwner::key(subject), FormerOwner(owner.clone()));
        }
        Event::FileBindingEnded { owner, subject } => {
            state.put(FormerOwner::key(subject), FormerOwner(owner.clone()));
        }
        Event::ExternalDenied { denial, .. } => state.put(Imported::key(denial.id), Imported),
        Event::SecretSet(secret) => remember_secret(state, secret, time),
        Event::SecretDeleted { name } => forget_secret(state, name),
        Event::CallDecided(decided) => book_call(state, decided, seq, time),
        Event::CallSettled(settled) => {
            let reservation = &settled.reservation;
            change_spend(state, &reservation.owner, reservation.at, Booking::Settled(settled));
            settle_tokens(state, settled, time);
            OpenCall::close(settled, state);
            StoredObject::note_created(settled, state);
        }
        Event::BudgetThresholdCrossed(threshold) => threshold.apply(state, time),
        Event::Operation(event) => apply_to_operation(state, event, entry),
        Event::ToolCallRefused(refused) => {
            if refused.is_countable() {
                SingleRecords::use_for_refusal(state, &refused.owner.agent, time);
            }
        }
        Event::SelfCallDecided(call) => {
            if let Some(caller) = call.admitted_caller() {
                SingleRecords::use_for_self_call(state, &caller.agent, time);
            }
        }
        Event::McpDecided(decided) => book_mcp_request(state, decided, time),
        Event::McpReplied(replied) => replied.forget_attempt(state),
        Event::CredentialIssued(credential) => {
            Credential { issued_at: time, ..credential.clone() }.store(state);
        }
        Event::CredentialRevoked { id, .. } => {
            if let Some(credential) = state.get(&Credential::key(*id)) {
                Credential { revoked_at: Some(time), ..credential }.store(state);
            }
        }
        Event::Access(event) => apply_access(state, event, time),
        Event::Custody(event) => apply_custody(state, event, entry),
        Event::WebhookSwitched { name, paused: true } => state.put(Paused::key(name), Paused(time)),
        Event::WebhookSwitched { name, paused: false } => state.remove(Paused::key(name)),
        Event::WebhookAdded { name } => state.put(Delivered::key(name), Delivered(seq)),
        Event::WebhookDelivered { name, through } | Event::WebhookSkipped { name, through } => {
            mark_delivered(state, name, *through)
        }
        // These change nothing besides the session's and the run's rows, which are kept above.
        Event::LogCreated { .. }
        | Event::KeysRotated(_)
        | Event::GenerationPart { .. }
        | Event::CallFailed(_)
        | Event::StrayReply(_)
        | Event::IdentityRefused { .. }
        | Event::IdentityRefusalsCounted { .. }
        | Event::AgentRefusalsCounted(_)
        | Event::SessionCompleted { .. }
        | Event::Intercepted(_)
        | Event::Run(_) => {}
    }
}

fn book_call(state: &mut impl Rows, decided: &CallDecided, seq: Seq, time: Timestamp) {
    let CallDecided { call, verdict, .. } = decided;
    let Some(caller) = &decided.caller else { return };
    if !verdict.allowed() {
        if decided.countable_denial().is_some() {
            SingleRecords::use_for_refusal(state, &caller.agent, time);
        }
        return;
    }
    change_spend(state, &caller.owner(), time, Booking::Decided(decided));
    draw_on_rate_limits(state, &caller.agent, verdict.pace, time);
    reserve_tokens(state, decided, time);
    OpenCall::open(decided, seq, time, state);
    if call.method == Method::Upgrade
        && let Some(delegation) = call.delegation()
    {
        state.put(SocketClaims::key(&delegation.sandbox), SocketClaims(call.claims.clone()));
    }
}

fn book_mcp_request(state: &mut impl Rows, decided: &McpDecided, time: Timestamp) {
    let Some(caller) = &decided.caller else { return };
    decided.remember_held_call(state);
    if decided.verdict.denials.is_empty() {
        draw_on_rate_limits(state, &caller.agent, decided.verdict.pace, time);
    } else if decided.countable_denial().is_some() {
        SingleRecords::use_for_refusal(state, &caller.agent, time);
    }
}

fn remember_secret(state: &mut impl Rows, secret: &Secret, set_at: Timestamp) {
    forget_secret(state, &secret.name);
    state.upsert(SameValue::key(secret.fingerprint), SameValue::default, |SameValue(names)| {
        names.push(secret.name.clone());
    });
    state.put(VaultEntry::key(&secret.name), VaultEntry { secret: secret.clone(), set_at });
}

fn forget_secret(state: &mut impl Rows, name: &SecretName) {
    let Some(VaultEntry { secret, .. }) = state.get(&VaultEntry::key(name)) else { return };
    state.remove(VaultEntry::key(name));
    state.upsert(SameValue::key(secret.fingerprint), SameValue::default, |SameValue(names)| {
        names.retain(|other| other != name);
    });
}

/// A webhook's mark only moves forward, in whichever order its deliveries are recorded.
fn mark_delivered(state: &mut impl Rows, webhook: &Label, through: Seq) {
    let first = || Delivered(through);
    state.upsert(Delivered::key(webhook), first, |Delivered(mark)| *mark = through.max(*mark));
}

#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
fn count_in_session(state: &mut impl Rows, event: &Event) {
    let about = event.about();
    let Some((place, asserted)) = about.session else { return };
    let Some((tenant, agent)) = about.owner else { return };
    let opened = || SessionState {
        owner: Owner { tenant: tenant.clone(), agent: agent.clone() },
        asserted: asserted.clone(),
        events: 0,
        spent: Tallies::default(),
        completed: false,
    };
    state.upsert(SessionState::key(place.id), opened, |session| {
        session.events = place.ordinal;
        match event {
            Event::CallDecided(decided) => session.spent.book(&decided.verdict),
            Event::CallSettled(settled) => session.spent.settle(settled),
            Event::SessionCompleted { .. } => session.completed = true,
            Event::LogCreated { .. }
            | Event::LogContinued(_)
            | Event::KeysRotated(_)
            | Event::CheckpointPublished { .. }
            | Event::GenerationPart { .. }
            | Event::GenerationActivated { .. }
            | Event::GenerationRejected(_)
            | Event::AgentDisabled { .. }
            | Event::AgentEnabled { .. }
            | Event::SubjectBound { .. }
            | Event::SubjectUnbound { .. }
            | Event::FileBindingEnded { .. }
            | Event::ExternalDenied { .. }
            | Event::SecretSet(_)
            | Event::SecretDeleted { .. }
            | Event::CallFailed(_)
            | Event::StrayReply(_)
            | Event::IdentityRefused { .. }
            | Event::IdentityRefusalsCounted { .. }
            | Event::AgentRefusalsCounted(_)
            | Event::BudgetThresholdCrossed(_)
            | Event::Operation(_)
            | Event::Run(_)
            | Event::ToolCallRefused(_)
            | Event::SelfCallDecided(_)
            | Event::Intercepted(_)
            | Event::McpDecided(_)
            | Event::McpReplied(_)
            | Event::CredentialIssued(_)
            | Event::CredentialRevoked { .. }
            | Event::Access(_)
            | Event::Custody(_)
            | Event::WebhookSwitched { .. }
            | Event::WebhookSkipped { .. }
            | Event::WebhookAdded { .. }
            | Event::WebhookDelivered { .. } => {}
        }
    });
}
