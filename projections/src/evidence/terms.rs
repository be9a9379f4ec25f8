//! The values that a record can be found by.

use std::borrow::Cow;

use talon_domain::access::{AccessEvent, Administrator, SignedInAs, UsedKey};
use talon_domain::call::Reservation;
use talon_domain::event::{About, Entry, Event};
use talon_domain::ids::{Label, PersonId};

use super::handling::Handling;
use super::{causes, handling};

/// What a term is a value of. Its byte is part of the index's keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Field {
    Tenant = b't',
    Agent = b'a',
    Session = b's',
    Sandbox = b'b',
    Operation = b'o',
    Type = b'y',
    Denied = b'd',
    Reason = b'r',
    Model = b'm',
    DataKind = b'k',
    Handling = b'h',
    HandledKind = b'K',
    /// Someone who holds a key, reviews, signs in or administers.
    Staff = b'p',
    EndUser = b'u',
}

/// One value of one field.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Term<'a> {
    pub(super) field: Field,
    pub(super) value: Cow<'a, str>,
}

impl<'a> Term<'a> {
    /// The ids of tenants, agents, sessions, sandboxes and operations are compared exactly, and all other
    /// values in any letter case.
    pub(super) fn new(field: Field, value: impl Into<Cow<'a, str>>) -> Self {
        use Field::{Agent, Operation, Sandbox, Session, Tenant};
        let mut value = value.into();
        let is_exact = matches!(field, Tenant | Agent | Session | Sandbox | Operation);
        if !is_exact && value.contains(char::is_uppercase) {
            value = value.to_lowercase().into();
        }
        Self { field, value }
    }

    pub(super) fn handled_kind(kind: &Label, handling: Handling) -> Self {
        Self::new(Field::HandledKind, format!("{kind} {handling}"))
    }
}

#[derive(Default)]
struct Terms<'a>(Vec<Term<'a>>);

/// The terms of an entry that has evidence of this type. None comes twice.
pub(super) fn of<'a>(entry: &'a Entry, invocation_type: &'static str) -> Vec<Term<'a>> {
    let mut terms = Terms::default();
    terms.add(Field::Type, invocation_type);
    terms.add_subjects(entry.event.about());
    terms.add_own_fields(&entry.event);
    if let Some(Administrator::Person(person)) = entry.by {
        terms.add_staff(person);
    }
    for cause in causes::of(&entry.event) {
        terms.add(Field::Reason, cause.code);
    }
    for data in handling::of(&entry.event) {
        terms.add(Field::DataKind, data.kind.to_string());
        terms.add(Field::Handling, data.handling.to_string());
        terms.add_term(Term::handled_kind(&data.kind, data.handling));
    }
    terms.0
}

impl<'a> Terms<'a> {
    fn add_term(&mut self, term: Term<'a>) {
        if !self.0.contains(&term) {
            self.0.push(term);
        }
    }

    fn add(&mut self, field: Field, value: impl Into<Cow<'a, str>>) {
        self.add_term(Term::new(field, value));
    }

    fn add_if_any(&mut self, field: Field, value: Option<&'a impl AsRef<str>>) {
        if let Some(value) = value {
            self.add(field, value.as_ref());
        }
    }

    fn add_staff(&mut self, person: PersonId) {
        self.add(Field::Staff, person.to_string());
    }

    fn add_holder(&mut self, key: Option<UsedKey>) {
        if let Some(holder) = key.and_then(|key| key.holder) {
            self.add_staff(holder);
        }
    }

    fn add_end_user(&mut self, end_user: Option<PersonId>) {
        if let Some(end_user) = end_user {
            self.add(Field::EndUser, end_user.to_string());
        }
    }

    fn add_subjects(&mut self, About { owner, session, sandbox, denial }: About<'a>) {
        let (tenant, agent) = owner.unzip();
        self.add_if_any(Field::Tenant, tenant);
        self.add_if_any(Field::Agent, agent);
        self.add_if_any(Field::Session, session.map(|(_, asserted)| asserted));
        self.add_if_any(Field::Sandbox, sandbox);
        if denial {
            self.add(Field::Denied, "");
        }
    }

    fn add_own_fields(&mut self, event: &'a Event) {
        match event {
            Event::CallDecided(decided) => {
                self.add_if_any(Field::Model, decided.model());
                self.add_holder(decided.caller.as_ref().and_then(|caller| caller.key));
                self.add_end_user(decided.call.claims.labels.end_user);
            }
            Event::CallSettled(settled) => self.add_reservation(&settled.reservation),
            Event::CallFailed(failed) => self.add_reservation(&failed.reservation),
            Event::Operation(step) => {
                self.add(Field::Operation, step.intent.reference.to_string());
                self.add_holder(step.intent.key);
                let reviewer = step.change.reviewer();
                self.add_if_any(Field::Staff, reviewer.map(|reviewer| &reviewer.name));
            }
            Event::Run(step) => self.add_holder(step.task.key),
            Event::IdentityRefused { key, .. } => self.add_holder(*key),
            Event::CredentialIssued(credential) => self.add(Field::Staff, credential.name.as_str()),
            Event::CredentialRevoked { name, .. } => self.add(Field::Staff, name.as_str()),
            Event::Access(event) => {
                if let Some(person) = person_in(event) {
                    self.add_staff(person);
                }
            }
            _ => {}
        }
    }

    fn add_reservation(&mut self, reservation: &'a Reservation) {
        self.add_if_any(Field::Model, reservation.model.as_ref());
        self.add_holder(reservation.key);
        self.add_end_user(reservation.labels.end_user);
    }
}

fn person_in(event: &AccessEvent) -> Option<PersonId> {
    match event {
        AccessEvent::KeyIssued(key) => key.holder,
        AccessEvent::KeyRevoked { key, .. } => key.holder,
        AccessEvent::SignedIn(sign_in) => Some(sign_in.person),
        AccessEvent::SignedOut { who: SignedInAs::Person(person), .. }
        | AccessEvent::RightsChanged { person, .. }
        | AccessEvent::RightsLapsed { person }
        | AccessEvent::Offboarded { person } => Some(*person),
        AccessEvent::NameErased { id } => id.person(),
        AccessEvent::SignedOut { .. } | AccessEvent::RightsConfirmed { .. } => None,
    }
}
