//! Finds the sealed content that an operator wants destroyed before its time, and what cannot be destroyed.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::action::Operation;
use talon_domain::custody::ChosenBy;
use talon_domain::encoding::to_cbor;
use talon_domain::ids::{
    AgentName, Digest, OpaqueId, OperationRef, Owner, PersonId, RunId, SessionId, TenantId,
};
use talon_domain::run::Run;
use talon_domain::state::{Key, SessionState};
use talon_engine::FoldView;
use talon_inspect::SoughtValue;

use super::service::Audit;
use crate::access::people::FoundName;
use crate::error::Fault;
use crate::permits::rules::AdminPermit;
use crate::storage::contents::{ContentOwner, Contents};
use crate::storage::names::NameKind;
use crate::storage::pseudonyms::{KeptValue, PseudonymStore, ValueScope};
use crate::storage::texts::cbor_has_text;

/// Which content to erase. A run's checkpoints repeat its operations' arguments and reasons, so they go
/// with any of those.
#[derive(Clone)]
pub enum Erasable {
    /// The content of one operation.
    Operation(OperationRef),
    /// The content of a session's operations and runs.
    Session(SessionId),
    /// Whatever holds a text, however it is spelled: an argument, a reason, a conversation, the value
    /// behind a pseudonym, or the name of an end user or a tag.
    Containing { text: String, tenant: Option<TenantId>, agent: Option<AgentName> },
}

/// What an erasure would destroy.
#[derive(Default)]
pub struct FoundContent {
    pub operations: Vec<OperationRef>,
    pub runs: Vec<RunId>,
    /// The ids that lose their names.
    pub names: Vec<FoundName>,
    /// Where else the text is.
    pub remaining: NotErased,
    pub(crate) chosen_by: ChosenBy,
    /// The name that `names` were found by, if they were.
    pub(crate) known_name: Option<String>,
    /// The files with values behind pseudonyms that go, each with how many.
    pub(crate) pseudonym_files: Vec<(Digest, u64)>,
    /// Those values are chosen by this again when they are erased, so that their texts need not be held.
    pub(crate) criterion: Option<Criterion>,
}

impl FoundContent {
    /// The names of one person, end user or tag. `name_or_id` is what they were found by.
    pub fn of_person(name_or_id: &str, names: Vec<FoundName>) -> Self {
        let known_name = Some(name_or_id.trim().into());
        Self { names, known_name, chosen_by: ChosenBy::Person, ..Self::default() }
    }

    /// How many values behind pseudonyms go.
    pub fn pseudonym_values(&self) -> u64 {
        self.pseudonym_files.iter().map(|(_, values)| values).sum()
    }
}

/// The places that hold a text, and that an erasure of that text leaves as they are.
#[derive(Default)]
pub struct NotErased {
    pub ids: Vec<PermanentId>,
    /// Their names go only when they are asked for as people, since that ends their keys and sign-ins.
    pub people: Vec<PersonId>,
    /// These end users and tags belong to a whole tenant, and the erasure was limited to one agent.
    pub shared_names: Vec<OpaqueId>,
    /// The configuration files hold it, so the sealed settings do too.
    pub is_in_settings: bool,
}

/// An id that a caller chose, and that the log keeps for good.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PermanentId {
    /// `operation` or `session`.
    pub of: String,
    pub id: String,
    pub tenant_id: TenantId,
    pub agent_id: AgentName,
}

impl PermanentId {
    fn new(of: &str, id: &str, owner: Owner) -> Self {
        Self { of: of.into(), id: id.into(), tenant_id: owner.tenant, agent_id: owner.agent }
    }
}

/// An [`Erasable`], ready to be held against content.
#[derive(Clone)]
pub(crate) enum Criterion {
    /// One operation takes the pseudonyms of its whole session with it, since replies share them.
    Operation {
        reference: OperationRef,
        session: Option<ValueScope>,
    },
    Session(SessionId),
    Text(SoughtText),
}

#[derive(Clone)]
pub(crate) struct SoughtText {
    value: SoughtValue,
    tenant: Option<TenantId>,
    agent: Option<AgentName>,
}

impl SoughtText {
    fn searches_tenant(&self, tenant: &TenantId) -> bool {
        self.tenant.as_ref().is_none_or(|wanted| wanted == tenant)
    }

    fn searches(&self, owner: &Owner) -> bool {
        self.searches_tenant(&owner.tenant)
            && self.agent.as_ref().is_none_or(|wanted| *wanted == owner.agent)
    }

    fn is_in(&self, owner: &Owner, text: &str) -> bool {
        self.searches(owner) && self.value.is_in(text)
    }
}

impl Criterion {
    fn new(what: Erasable, state: FoldView<'_>) -> Result<Self, Fault> {
        Ok(match what {
            Erasable::Operation(reference) => {
                let operation = state.get(&Operation::key(reference))?;
                Self::Operation {
                    reference,
                    session: operation.map(|found| ValueScope::of(&found.intent)),
                }
            }
            Erasable::Session(id) => Self::Session(id),
            Erasable::Containing { text, tenant, agent } => {
                let value = SoughtValue::new(&text)
                    .ok_or_else(|| Fault::invalid_request("the value has no visible character"))?;
                Self::Text(SoughtText { value, tenant, agent })
            }
        })
    }

    pub(super) fn covers_value(&self, scope: &ValueScope, kept: &KeptValue) -> bool {
        let ValueScope { owner, session } = scope;
        match self {
            Self::Operation { session: of_operation, .. } => of_operation.as_ref() == Some(scope),
            Self::Session(id) => session
                .as_ref()
                .is_some_and(|session| SessionId::of(&owner.tenant, &owner.agent, session) == *id),
            Self::Text(sought) => sought.is_in(owner, &kept.original.value),
        }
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
            Search { criterion: Criterion::new(what, state)?, contents, pseudonyms, state }.run()
        });
        let mut found = searched.await?;
        if let Some(Criterion::Text(sought)) = found.criterion.clone() {
            found.remaining.is_in_settings = self.policy.active().is_ok_and(|active| {
                cbor_has_text(&to_cbor(&active.settings), &|text| sought.value.is_in(text))
            });
            self.add_names(&sought, &mut found).await?;
        }
        Ok(found)
    }

    async fn add_names(&self, sought: &SoughtText, found: &mut FoundContent) -> Result<(), Fault> {
        let value = sought.value.clone();
        let named =
            self.names.on_files(move |files| files.ids_of_names_that(|name| value.is_in(name)));
        for (kind, id) in named.await? {
            match kind {
                NameKind::Person => found.remaining.people.extend(id.person()),
                // The same id is listed as a person.
                NameKind::Account => {}
                NameKind::EndUser(tenant) | NameKind::Tag(tenant)
                    if !sought.searches_tenant(&tenant) => {}
                NameKind::EndUser(_) | NameKind::Tag(_) if sought.agent.is_some() => {
                    found.remaining.shared_names.push(id)
                }
                NameKind::EndUser(tenant) | NameKind::Tag(tenant) => {
                    found.names.push(FoundName { id, tenant: Some(tenant), keys: Vec::new() })
                }
            }
        }
        Ok(())
    }
}

struct Search<'a> {
    criterion: Criterion,
    contents: Contents,
    pseudonyms: PseudonymStore,
    state: FoldView<'a>,
}

impl Search<'_> {
    /// The folders are listed, and not the state's rows, since some content has no event: what a crash, an
    /// accepted loss or an earlier release's refusal has left.
    fn run(self) -> Result<FoundContent, Fault> {
        let mut operations = BTreeSet::new();
        let mut runs = BTreeSet::new();
        let mut runs_with_content = BTreeSet::new();
        for folder in self.contents.folders() {
            match folder?.owner {
                ContentOwner::Operation(reference) => {
                    let operation = self.state.get(&Operation::key(reference))?;
                    if self.covers_operation(reference, operation.as_ref())? {
                        operations.insert(reference);
                        runs.extend(operation.and_then(|operation| operation.intent.run));
                    }
                }
                ContentOwner::Run(id) => {
                    runs_with_content.insert(id);
                    if self.covers_run(id)? {
                        runs.insert(id);
                    }
                }
            }
        }
        let (chosen_by, ids) = match &self.criterion {
            Criterion::Operation { .. } => (ChosenBy::Operation, Vec::new()),
            Criterion::Session(_) => (ChosenBy::Session, Vec::new()),
            Criterion::Text(sought) => (ChosenBy::Value, self.ids_that_hold(sought)?),
        };
        operations.extend(self.named_operations()?);
        Ok(FoundContent {
            operations: operations.into_iter().collect(),
            runs: runs.intersection(&runs_with_content).copied().collect(),
            pseudonym_files: self
                .pseudonyms
                .find(|scope, kept| self.criterion.covers_value(scope, kept))?,
            remaining: NotErased { ids, ..NotErased::default() },
            chosen_by,
            criterion: Some(self.criterion),
            ..FoundContent::default()
        })
    }

    /// The chosen operations that the log takes to have content. Their files may be gone, if an earlier
    /// release was stopped while it erased them.
    fn named_operations(&self) -> Result<Vec<OperationRef>, Fault> {
        let candidates = match self.criterion {
            Criterion::Operation { reference, .. } => Operation::key(reference),
            Criterion::Session(_) => Key::all(),
            Criterion::Text(_) => return Ok(Vec::new()),
        };
        let mut named = Vec::new();
        for operation in self.state.under(candidates) {
            let operation = operation?;
            let reference = operation.intent.reference;
            if operation.erase_at.is_some() && self.covers_operation(reference, Some(&operation))? {
                named.push(reference);
            }
        }
        Ok(named)
    }

    fn covers_operation(
        &self,
        reference: OperationRef,
        known: Option<&Operation>,
    ) -> Result<bool, Fault> {
        let intent = known.map(|operation| &operation.intent);
        match &self.criterion {
            Criterion::Operation { reference: wanted, .. } => Ok(reference == *wanted),
            Criterion::Session(id) => {
                Ok(intent.is_some_and(|intent| intent.session_id() == Some(*id)))
            }
            Criterion::Text(sought) => self.holds(
                sought,
                ContentOwner::Operation(reference),
                intent.map(|intent| &intent.owner),
            ),
        }
    }

    fn covers_run(&self, id: RunId) -> Result<bool, Fault> {
        let task = self.state.get(&Run::key(id))?.map(|run| run.task);
        match &self.criterion {
            Criterion::Operation { .. } => Ok(false),
            Criterion::Session(session) => Ok(task.is_some_and(|task| {
                SessionId::of(&task.owner.tenant, &task.owner.agent, &task.session) == *session
            })),
            Criterion::Text(sought) => {
                self.holds(sought, ContentOwner::Run(id), task.as_ref().map(|task| &task.owner))
            }
        }
    }

    /// Content whose owner is not known is always searched.
    fn holds(
        &self,
        sought: &SoughtText,
        folder: ContentOwner,
        owner: Option<&Owner>,
    ) -> Result<bool, Fault> {
        if owner.is_some_and(|owner| !sought.searches(owner)) {
            return Ok(false);
        }
        self.contents.has_text(folder, &|text| sought.value.is_in(text))
    }

    fn ids_that_hold(&self, sought: &SoughtText) -> Result<Vec<PermanentId>, Fault> {
        let mut ids = Vec::new();
        for operation in self.state.under(Key::<Operation>::all()) {
            let intent = operation?.intent;
            if sought.is_in(&intent.owner, intent.id.as_str()) {
                ids.push(PermanentId::new("operation", intent.id.as_str(), intent.owner));
            }
        }
        for session in self.state.under(Key::<SessionState>::all()) {
            let SessionState { owner, asserted, .. } = session?;
            if sought.is_in(&owner, asserted.as_str()) {
                ids.push(PermanentId::new("session", asserted.as_str(), owner));
            }
        }
        Ok(ids)
    }
}
