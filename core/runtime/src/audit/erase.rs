//! Finds the sealed content that an operator wants destroyed before its time.

use std::collections::BTreeSet;

use serde_json::Value;
use talon_domain::access::Administrator;
use talon_domain::action::Operation;
use talon_domain::ids::{AgentName, OperationRef, Owner, RunId, SessionId, TenantId};
use talon_domain::run::Run;
use talon_domain::state::Key;
use talon_engine::FoldView;

use super::service::Audit;
use crate::error::Fault;
use crate::permits::rules::AdminPermit;
use crate::storage::contents::{ContentOwner, Contents};
use crate::storage::pseudonyms::{KeptValue, ValueScope};
use crate::support::{blocking, to_the_end};

/// Which content to erase. A run's checkpoints repeat its operations' arguments and reasons, so they go
/// with any of those.
#[derive(Clone)]
pub enum Erasable {
    /// The content of one operation.
    Operation(OperationRef),
    /// The content of a session's operations and runs.
    Session(SessionId),
    /// Whatever holds a text, in any letter case, in an argument, a reason, a conversation or the value
    /// behind a pseudonym.
    Containing { text: String, tenant: Option<TenantId>, agent: Option<AgentName> },
}

/// Operations and runs that still have content.
#[derive(Default)]
pub struct FoundContent {
    pub operations: Vec<OperationRef>,
    pub runs: Vec<RunId>,
    /// How many values behind pseudonyms go too.
    pub pseudonym_values: usize,
    /// Those are chosen by this again when they are erased, so that their texts need not be held.
    pub(crate) chosen_values: Option<ValueChoice>,
}

/// Which values behind pseudonyms an erasure covers.
pub(crate) struct ValueChoice {
    what: Erasable,
    /// One operation takes the values of its whole session with it, since replies share them.
    session_of_operation: Option<ValueScope>,
}

impl ValueChoice {
    fn new(what: Erasable, state: &FoldView<'_>) -> Result<Self, Fault> {
        let mut session_of_operation = None;
        if let Erasable::Operation(reference) = what
            && let Some(Operation { intent, .. }) = state.get(&Operation::key(reference))?
        {
            session_of_operation = Some(ValueScope::of(&intent));
        }
        Ok(Self { what, session_of_operation })
    }

    fn covers(&self, scope: &ValueScope, kept: &KeptValue) -> bool {
        let ValueScope { owner, session } = scope;
        match &self.what {
            Erasable::Operation(_) => self.session_of_operation.as_ref() == Some(scope),
            Erasable::Session(id) => session
                .as_ref()
                .is_some_and(|session| SessionId::of(&owner.tenant, &owner.agent, session) == *id),
            Erasable::Containing { .. } => {
                let text = self.what.text_for(Some(owner));
                text.is_some_and(|text| kept.original.value.to_lowercase().contains(&text))
            }
        }
    }
}

impl Erasable {
    /// The text to look for in this owner's content, in lower case. Content whose owner is not known is
    /// always searched.
    fn text_for(&self, owner: Option<&Owner>) -> Option<String> {
        let Self::Containing { text, tenant, agent } = self else { return None };
        let is_anothers = owner.is_some_and(|owner| {
            tenant.as_ref().is_some_and(|wanted| *wanted != owner.tenant)
                || agent.as_ref().is_some_and(|wanted| *wanted != owner.agent)
        });
        (!is_anothers).then(|| text.to_lowercase())
    }
}

impl Audit {
    /// Finds what an erasure would destroy, and changes nothing.
    pub async fn find_erasable(
        &self,
        _: &AdminPermit,
        what: Erasable,
    ) -> Result<FoundContent, Fault> {
        self.search(what).await
    }

    pub(crate) async fn search(&self, what: Erasable) -> Result<FoundContent, Fault> {
        let contents = self.contents.clone();
        let pseudonyms = self.pseudonyms.clone();
        let searched = self.ledger.query(move |state| {
            let choice = ValueChoice::new(what.clone(), &state)?;
            let pseudonym_values = pseudonyms.count(|scope, kept| choice.covers(scope, kept))?;
            let found = Search { what, contents, state }.run()?;
            Ok(FoundContent { pseudonym_values, chosen_values: Some(choice), ..found })
        });
        searched.await
    }

    /// Destroys content for good, and cancels any of the runs that is open. It goes on to its end even if
    /// this future is dropped.
    pub async fn erase(&self, permit: &AdminPermit, found: FoundContent) -> Result<(), Fault> {
        self.destroy(permit.administrator(), found).await
    }

    pub(crate) async fn destroy(
        &self,
        by: Administrator,
        found: FoundContent,
    ) -> Result<(), Fault> {
        let eraser = self.eraser.clone();
        let pseudonyms = self.pseudonyms.clone();
        to_the_end(async move {
            if let Some(choice) = found.chosen_values {
                blocking(move || pseudonyms.erase(|scope, kept| choice.covers(scope, kept)))
                    .await?;
            }
            eraser.erase_runs(by, found.runs).await?;
            eraser.erase_operations(by, found.operations).await
        })
        .await
    }
}

struct Search<'a> {
    what: Erasable,
    contents: Contents,
    state: FoldView<'a>,
}

impl Search<'_> {
    fn run(&self) -> Result<FoundContent, Fault> {
        let mut found = FoundContent::default();
        let mut runs_of_found = BTreeSet::new();
        let candidates = match self.what {
            Erasable::Operation(reference) => Operation::key(reference),
            Erasable::Session(_) | Erasable::Containing { .. } => Key::all(),
        };
        for operation in self.state.under(candidates) {
            let operation = operation?;
            if operation.erase_at.is_some() && self.covers_operation(&operation)? {
                found.operations.push(operation.intent.reference);
                runs_of_found.extend(operation.intent.run);
            }
        }
        // The folders are listed, because an accepted loss leaves content that the log no longer names.
        for folder in self.contents.folders() {
            match folder?.owner {
                ContentOwner::Operation(reference) if self.covers_lost_operation(reference)? => {
                    found.operations.push(reference);
                }
                ContentOwner::Run(id) if runs_of_found.contains(&id) || self.covers_run(id)? => {
                    found.runs.push(id);
                }
                ContentOwner::Operation(_) | ContentOwner::Run(_) => {}
            }
        }
        Ok(found)
    }

    fn covers_operation(&self, Operation { intent, .. }: &Operation) -> Result<bool, Fault> {
        match self.what {
            Erasable::Operation(reference) => return Ok(intent.reference == reference),
            Erasable::Session(id) => return Ok(intent.session_id() == Some(id)),
            Erasable::Containing { .. } => {}
        }
        let Some(text) = self.what.text_for(Some(&intent.owner)) else { return Ok(false) };
        // An operation keeps no note of the reasons of its earlier attempts, so every file is read. Only a
        // reason is plain text.
        let is_such_a_reason = |bytes: &[u8]| {
            str::from_utf8(bytes).is_ok_and(|reason| reason.to_lowercase().contains(&text))
        };
        let store = self.contents.store_of(ContentOwner::Operation(intent.reference));
        if store.any_content(is_such_a_reason)? {
            return Ok(true);
        }
        let Some((arguments, _)) = self.contents.arguments(intent)? else { return Ok(false) };
        // The names of the arguments themselves are the schema's, and no one's data.
        let Some(members) = arguments.value().as_object() else { return Ok(false) };
        Ok(members.values().any(|value| holds(value, &text)))
    }

    fn covers_lost_operation(&self, reference: OperationRef) -> Result<bool, Fault> {
        let Some(text) = self.what.text_for(None) else { return Ok(false) };
        if self.state.get(&Operation::key(reference))?.is_some() {
            return Ok(false);
        }
        let store = self.contents.store_of(ContentOwner::Operation(reference));
        store.any_content(|bytes| String::from_utf8_lossy(bytes).to_lowercase().contains(&text))
    }

    fn covers_run(&self, id: RunId) -> Result<bool, Fault> {
        let task = self.state.get(&Run::key(id))?.map(|run| run.task);
        if let (Erasable::Session(session), Some(task)) = (&self.what, &task) {
            return Ok(
                SessionId::of(&task.owner.tenant, &task.owner.agent, &task.session) == *session
            );
        }
        let Some(text) = self.what.text_for(task.as_ref().map(|task| &task.owner)) else {
            return Ok(false);
        };
        // A model's arguments and a destination's reply hold the text as JSON writes it.
        let quoted = Value::from(text.as_str()).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        self.contents.store_of(ContentOwner::Run(id)).any_content(|bytes| {
            let checkpoint = String::from_utf8_lossy(bytes).to_lowercase();
            checkpoint.contains(&text) || checkpoint.contains(escaped)
        })
    }
}

/// Whether any key or value holds a text that is in lower case.
fn holds(value: &Value, text: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| holds(item, text)),
        Value::Object(members) => members
            .iter()
            .any(|(key, member)| key.to_lowercase().contains(text) || holds(member, text)),
        Value::String(string) => string.to_lowercase().contains(text),
        other => other.to_string().contains(text),
    }
}
