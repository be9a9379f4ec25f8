//! What a caller can select evidence by.

use std::ops::Range;

use talon_domain::access::Scope;
use talon_domain::ids::{Label, OperationRef, RuntimeRef};
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader};

use super::handling::Handling;
use super::known::KnownValues;
use super::postings::Condition;
use super::terms::{Field, Term};

/// Selects evidence. A record must match every part that is set.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub scope: Scope,
    pub operation: Option<OperationRef>,
    /// Talon's id for a session, or the asserted one.
    pub session: Option<String>,
    pub sandbox: Option<RuntimeRef>,
    /// A final `*` stands for any ending.
    pub invocation_type: Option<String>,
    pub denials_only: bool,
    /// Any instant in the first UTC day.
    pub from: Option<Timestamp>,
    /// Any instant in the last UTC day.
    pub to: Option<Timestamp>,
    /// The code of a denial, a failure or a warning. This and the parts below match in any letter case.
    pub reason: Option<String>,
    pub model: Option<String>,
    /// An entity type that was found. With `handling`, that must have been done with this very kind.
    pub data_kind: Option<Label>,
    pub handling: Option<Handling>,
    /// The opaque ids and the credential's name that one person goes by. A record must have one of them.
    pub person: Vec<String>,
}

impl Filter {
    /// What a record must meet, the most selective first.
    pub(super) fn conditions(&self, reader: &Reader) -> Result<Vec<Condition<'_>>, EngineError> {
        let single_terms = [
            self.operation.map(|reference| Term::new(Field::Operation, reference.to_string())),
            term(Field::Session, &self.session),
            term(Field::Sandbox, &self.sandbox),
            term(Field::Reason, &self.reason),
            self.term_of_data(),
            self.denials_only.then(|| Term::new(Field::Denied, "")),
            term(Field::Agent, &self.scope.agent),
            term(Field::Model, &self.model),
            term(Field::Tenant, &self.scope.tenant),
        ];
        let mut conditions: Vec<_> =
            single_terms.into_iter().flatten().map(|term| vec![term]).collect();
        if !self.person.is_empty() {
            let mut in_any_role = Vec::new();
            for id in &self.person {
                in_any_role.push(Term::new(Field::Staff, id));
                in_any_role.push(Term::new(Field::EndUser, id));
            }
            conditions.push(in_any_role);
        }
        if let Some(pattern) = &self.invocation_type {
            conditions.push(types_like(reader, pattern)?);
        }
        Ok(conditions)
    }

    fn term_of_data(&self) -> Option<Term<'_>> {
        match (&self.data_kind, self.handling) {
            (Some(kind), Some(handling)) => Some(Term::handled_kind(kind, handling)),
            (None, Some(handling)) => Some(Term::new(Field::Handling, handling.to_string())),
            (_, None) => term(Field::DataKind, &self.data_kind),
        }
    }

    pub(super) fn days(&self) -> Range<Timestamp> {
        let from = self.from.unwrap_or_default().day_start();
        let until = self.to.map_or(Timestamp::from_micros(i64::MAX), Timestamp::next_day);
        from..until.max(from)
    }
}

fn term(field: Field, value: &Option<impl AsRef<str>>) -> Option<Term<'_>> {
    value.as_ref().map(|value| Term::new(field, value.as_ref()))
}

fn types_like<'a>(reader: &Reader, pattern: &'a str) -> Result<Condition<'a>, EngineError> {
    let Some(stem) = pattern.strip_suffix('*') else {
        return Ok(vec![Term::new(Field::Type, pattern)]);
    };
    let types = KnownValues::of(reader, Field::Type, &Scope::default())?.values;
    let matching = types.into_iter().filter(|name| name.starts_with(stem));
    Ok(matching.map(|name| Term::new(Field::Type, name)).collect())
}
