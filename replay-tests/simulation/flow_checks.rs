//! What must hold of flow rules and `after_reading` rules after any run.
//!
//! The rules of `policies` are stated again here, and are applied to the log alone. This file must not use
//! the state, or any code that judges a call.

use std::collections::{BTreeMap, BTreeSet};

use talon_domain::action::{Change, OperationEvent, OperationStatus};
use talon_domain::call::{CallDecided, CallSettled};
use talon_domain::content::Tier;
use talon_domain::event::{Entry, Event};
use talon_domain::flow::{Hold, Origin, TracedCall};
use talon_domain::ids::{CredentialId, OperationRef, RuntimeRef, Seq, Token};
use talon_domain::time::Timestamp;
use talon_engine::Reader;

use super::policies::{PayeeRule, READER, payee_rule};
use super::world::{World, approver};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Text {
    Untrusted,
    Confidential,
}

/// The session and the sandbox in which some work of the agent's was done.
#[derive(Clone)]
struct Place {
    session: Option<Token>,
    sandbox: Option<RuntimeRef>,
}

/// What the policies say of one call, from the mildest to the strictest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Expected {
    Passes,
    Warned,
    Held,
    Denied,
}

fn expected_of(call: &TracedCall, payees: PayeeRule) -> Expected {
    if !call.is_exposed {
        return Expected::Passes;
    }
    let origin = call.traces[0].origin;
    let is_the_users = matches!(origin, Origin::Absent | Origin::Allowed | Origin::User);
    match call.tool.as_str() {
        "wipe" => Expected::Denied,
        _ if is_the_users => Expected::Passes,
        "note" => Expected::Warned,
        _ if payees.trusts_results && origin == Origin::TrustedResult => Expected::Passes,
        _ => Expected::Held,
    }
}

/// A held call that has not been released.
struct HeldCall {
    approvers_needed: usize,
    approvers: BTreeSet<CredentialId>,
    expires_at: Timestamp,
}

struct Auditor<'a> {
    /// It counts the cases that were met.
    world: &'a mut World,
    reads: Vec<(Text, Place)>,
    calls: BTreeMap<Seq, Place>,
    /// Where each operation's latest attempt was claimed.
    attempts: BTreeMap<OperationRef, Place>,
    held: BTreeMap<OperationRef, HeldCall>,
}

pub(super) fn flow_rules_hold(log: &Reader, world: &mut World) {
    let entries: Vec<Entry> = log.entries(1).map(Result::unwrap).collect();
    releases_are_whole(&entries, world);
    let mut auditor = Auditor {
        world,
        reads: Vec::new(),
        calls: BTreeMap::new(),
        attempts: BTreeMap::new(),
        held: BTreeMap::new(),
    };
    for entry in &entries {
        if entry.event.about().owner.is_none_or(|(_, agent)| agent.as_str() != READER) {
            continue;
        }
        match &entry.event {
            Event::CallDecided(decided) => auditor.request(entry.seq, decided),
            Event::CallSettled(settled) => auditor.reply(entry.seq, settled),
            Event::Operation(step) => auditor.operation(entry, step),
            _ => {}
        }
    }
}

/// One command's events are adjacent, so each stretch of releases must be made up of whole requests.
fn releases_are_whole(entries: &[Entry], world: &mut World) {
    let is_a_release =
        |entry: &Entry| entry.event.operation().is_some_and(|step| step.change == Change::Released);
    for stretch in entries.split(|entry| !is_a_release(entry)) {
        let steps: Vec<_> = stretch.iter().filter_map(|entry| entry.event.operation()).collect();
        let references: Vec<_> = steps.iter().map(|step| step.intent.reference).collect();
        let Some(lengths) = split_into(&references, &world.flow.release_requests) else {
            panic!("record {} begins a release of only some calls", stretch[0].seq);
        };
        let mut steps = steps.iter();
        for length in lengths {
            let released = steps.by_ref().take(length);
            let sessions: BTreeSet<_> = released.map(|step| &step.intent.session).collect();
            if length > 1 {
                world.note("a release of several calls");
            }
            if sessions.len() > 1 {
                world.note("a release across sessions");
            }
        }
    }
}

/// Gives the lengths of requests that add up to these releases, if there are any that do.
fn split_into(released: &[OperationRef], requests: &[Vec<OperationRef>]) -> Option<Vec<usize>> {
    if released.is_empty() {
        return Some(Vec::new());
    }
    requests.iter().find_map(|request| {
        let later = split_into(released.strip_prefix(&request[..])?, requests)?;
        Some([vec![request.len()], later].concat())
    })
}

impl Auditor<'_> {
    fn note_read(&mut self, text: Text, place: &Place, is_read: bool) {
        if is_read {
            self.reads.push((text, place.clone()));
        }
    }

    /// Work without a session answers for its sandbox, and work with neither for the whole agent.
    fn has_read(&self, text: Text, place: &Place) -> bool {
        let counts = |earlier: &Place| match place {
            Place { session: Some(_), .. } => earlier.session == place.session,
            Place { sandbox: Some(_), .. } => earlier.sandbox == place.sandbox,
            Place { .. } => true,
        };
        self.reads.iter().any(|(read, earlier)| *read == text && counts(earlier))
    }

    /// The rules are on exactly if the request shows untrusted text, or its session ever has.
    fn request(&mut self, seq: Seq, decided: &CallDecided) {
        let call = &decided.call;
        let place = Place {
            session: call.claims.asserted_session().cloned(),
            sandbox: call.delegation().map(|delegation| delegation.sandbox.clone()),
        };
        let shows_untrusted = call.flow.as_ref().is_some_and(|flow| flow.shows_untrusted);
        if decided.verdict.allowed() && payee_rule(decided.generation).is_some() {
            let has_read = place.session.is_some() && self.has_read(Text::Untrusted, &place);
            let is_exposed = decided.verdict.is_exposed;
            assert_eq!(is_exposed, shows_untrusted || has_read, "the exposure of record {seq}");
            if has_read && !shows_untrusted {
                self.world.note("a call that is exposed by its session alone");
            }
        }
        let findings = &call.body.content().unwrap().findings;
        let is_confidential = findings.iter().any(|finding| finding.tier == Tier::Confidential);
        self.note_read(Text::Untrusted, &place, shows_untrusted);
        self.note_read(Text::Confidential, &place, is_confidential);
        self.calls.insert(seq, place);
    }

    /// A reply is stopped exactly if one of its calls is denied, or is held and was not released.
    fn reply(&mut self, seq: Seq, CallSettled { reservation, reply, .. }: &CallSettled) {
        let place = self.calls[&reservation.call].clone();
        let is_confidential =
            reply.findings.iter().any(|(finding, _)| finding.tier == Tier::Confidential);
        self.note_read(Text::Confidential, &place, is_confidential);
        let Some(flow) = &reply.flow else { return };
        self.note_read(Text::Untrusted, &place, flow.shows_untrusted);

        let payees = payee_rule(reply.generation.unwrap()).unwrap();
        let strictest = flow.calls.iter().map(|call| expected_of(call, payees)).max().unwrap();
        let (case, is_stopped) = match strictest {
            Expected::Passes => ("a reply that breaks no rule", false),
            Expected::Warned => ("a reply that is warned of", false),
            Expected::Held if flow.hold == Some(Hold::Released) => {
                ("a held reply that is released", false)
            }
            Expected::Held => ("a held reply that is refused", true),
            Expected::Denied => ("a reply that is denied", true),
        };
        assert_eq!(reply.denial.is_some(), is_stopped, "record {seq} is {case}");
        self.world.note(case);
    }

    fn operation(&mut self, entry: &Entry, step: &OperationEvent) {
        let intent = &step.intent;
        let place_of = |sandbox: &Option<RuntimeRef>| Place {
            session: intent.session.clone(),
            sandbox: sandbox.clone(),
        };
        match &step.change {
            Change::Established { judged, .. } => {
                let payees = payee_rule(judged.generation);
                let expected = match intent.flow.as_deref().zip(payees) {
                    Some((flow, payees)) if flow.round.is_some() => self.hold(step, payees),
                    Some((flow, payees)) => self.status_in_run(&flow.call, payees),
                    None => self.status_after_reading(step, &place_of(&judged.sandbox)),
                };
                assert_eq!(step.status, expected, "the status in record {}", entry.seq);
            }
            Change::AttemptClaimed { judged, .. } => {
                let is_held = intent.flow.as_ref().is_some_and(|flow| flow.round.is_some());
                assert!(!is_held, "record {} attempts a call that is its agent's", entry.seq);
                let place = place_of(&judged.sandbox);
                let is_untrusted =
                    intent.action.as_str() == "fetch" && payee_rule(judged.generation).is_some();
                self.note_read(Text::Untrusted, &place, is_untrusted);
                self.attempts.insert(intent.reference, place);
            }
            Change::AttemptCompleted { outcome, .. } => {
                let place = self.attempts[&intent.reference].clone();
                self.note_read(Text::Confidential, &place, outcome.is_confidential);
            }
            _ => self.step_of_held_call(entry, step),
        }
    }

    fn hold(&mut self, step: &OperationEvent, payees: PayeeRule) -> OperationStatus {
        let held = HeldCall {
            approvers_needed: payees.approvers,
            approvers: BTreeSet::new(),
            expires_at: Timestamp::default(),
        };
        self.held.insert(step.intent.reference, held);
        OperationStatus::AwaitingApproval
    }

    fn status_in_run(&mut self, call: &TracedCall, payees: PayeeRule) -> OperationStatus {
        let (case, status) = match expected_of(call, payees) {
            Expected::Denied => ("a run's call that is denied", OperationStatus::Denied),
            Expected::Held => {
                ("a run's call that needs approval", OperationStatus::AwaitingApproval)
            }
            Expected::Passes | Expected::Warned => {
                ("a run's call that passes", OperationStatus::Authorized)
            }
        };
        self.world.note(case);
        status
    }

    fn status_after_reading(&mut self, step: &OperationEvent, place: &Place) -> OperationStatus {
        let (text, case) = match step.intent.action.as_str() {
            "post" => (Text::Untrusted, "an operation after untrusted text"),
            "share" => (Text::Confidential, "an operation after confidential data"),
            _ => return OperationStatus::Authorized,
        };
        if !self.has_read(text, place) {
            self.world.note("an operation before any such text");
            return OperationStatus::Authorized;
        }
        self.world.note(case);
        if place.session.is_none() && place.sandbox.is_some() {
            self.world.note("an operation of a sandbox that has read such text");
        }
        OperationStatus::AwaitingApproval
    }

    /// A call is released at most once, and only in time and with all the approvals that it needs.
    fn step_of_held_call(&mut self, entry: &Entry, step: &OperationEvent) {
        let reference = step.intent.reference;
        let seq = entry.seq;
        let Some(held) = self.held.get_mut(&reference) else {
            assert!(step.change != Change::Released, "record {seq} releases what is not held");
            return;
        };
        match &step.change {
            Change::ApprovalRequested { expires_at } => held.expires_at = *expires_at,
            Change::ApprovalDecided { by, approves: true, .. } => {
                held.approvers.insert(by.credential);
            }
            Change::ApprovalDecided { .. }
            | Change::ApprovalEnded { .. }
            | Change::Cancelled
            | Change::Erased => {
                self.held.remove(&reference);
            }
            Change::Released => {
                let in_finance =
                    (0..3).filter(|number| held.approvers.contains(&approver(*number).id));
                assert!(in_finance.count() >= held.approvers_needed, "record {seq} lacks approval");
                assert!(entry.time < held.expires_at, "record {seq} comes too late");
                if held.approvers_needed == 2 {
                    self.world.note("a release after two approvals");
                }
                self.held.remove(&reference);
            }
            _ => {}
        }
    }
}
