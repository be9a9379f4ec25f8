//! `/v1/erasures`: destroys the sealed content of operations and runs, or the name of a person, and gives
//! receipts for that.

use axum::Json;
use axum::extract::Path;
use axum::response::Response;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::ids::{
    AgentName, CredentialId, ErasureId, OperationId, PersonId, RunId, TenantId,
};
use talon_domain::policy::Agent;
use talon_log::DamageKind;
use talon_projections::export::{Choice, ChosenRecords, Format};
use talon_projections::operation::{OperationView, Operations};
use talon_runtime::{
    AdminPermit, AuditPermit, Erasable, ErasureReceipt, Fault, FoundContent, FoundName, NotErased,
    PermanentId, Permit, ReadPermit,
};

use super::json::JsonBody;
use super::people::RevokedKey;
use crate::app::App;
use crate::error::ApiError;
use crate::http::download::download;
use crate::http::permits::Permitted;
use crate::queries::params::OwnerParams;
use crate::queries::{operations, sessions};

const ERASED_LISTED_MAX: usize = 1000;
const ONE_THING: &str =
    "name one operation, one session, one person or one value that is not empty";

/// It has one of the first four.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Erasure {
    pub operation_id: Option<String>,
    pub session_id: Option<String>,
    pub containing: Option<String>,
    /// The name or id of someone who signs in, holds a key or uses an app, or of a tag.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    pub tenant_id: Option<TenantId>,
    pub agent_id: Option<AgentName>,
    pub dry_run: bool,
    /// Your own id for the request, such as a ticket's. The log and the receipt keep it for good.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<OperationId>,
}

// What was erased, or in a dry run would be. `count` is the number of operations.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Erased {
    pub dry_run: bool,
    pub count: usize,
    /// The first 1,000.
    pub operations: Vec<OperationView>,
    /// Their checkpoints go too. One that was open is cancelled.
    pub runs: Vec<RunId>,
    /// How many values behind pseudonyms go too.
    #[serde(default)]
    pub pseudonym_values: usize,
    /// The opaque ids that lose their name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<ErasedName>,
    /// The credentials that have the person's name or the value in theirs, which the log keeps for good.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub permanent_credentials: Vec<CredentialId>,
    /// The first 1,000 ids of operations and sessions that hold the value. The log keeps them for good.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub permanent_ids: Vec<PermanentId>,
    #[serde(default)]
    pub permanent_id_count: usize,
    /// Those who sign in or hold keys, and whose name holds the value. Erase each as a `person`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remaining_people: Vec<PersonId>,
    /// The end users and tags that hold the value, and that an erasure for one agent leaves to their tenant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remaining_names: Vec<String>,
    /// The configuration files hold the value.
    #[serde(default)]
    pub in_configuration: bool,
    /// It names the receipt. A dry run has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub erasure_id: Option<ErasureId>,
    /// Earlier erasures that were interrupted, and have now been finished.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resumed_erasures: Vec<ErasureId>,
}

/// An opaque id that loses its name. The records that hold it stay as they are.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ErasedName {
    pub id: String,
    /// The tenant, if the name is that of its end user or its tag.
    pub tenant_id: Option<TenantId>,
    pub revoked_keys: Vec<RevokedKey>,
}

impl Erased {
    fn is_empty(&self) -> bool {
        self.count == 0
            && self.runs.is_empty()
            && self.pseudonym_values == 0
            && self.names.is_empty()
            && self.permanent_id_count == 0
    }
}

impl Erasure {
    /// A search that finds nothing under a mistyped name must not pass for an answer. The content of an agent
    /// that has left the policy is still found.
    fn is_for_a_known_owner(&self, app: &App) -> bool {
        let is_narrowed = self.tenant_id.is_some() || self.agent_id.is_some();
        let is_a_search = self.containing.is_some() || self.person.is_some();
        let Ok(active) = app.talon.policy().active() else { return true };
        let is_named = |(name, agent): (&AgentName, &Agent)| {
            self.agent_id.as_ref().is_none_or(|wanted| wanted == name)
                && self.tenant_id.as_ref().is_none_or(|wanted| *wanted == agent.tenant)
        };
        !(is_a_search && is_narrowed) || active.generation.policy().agents.iter().any(is_named)
    }

    /// Checks that the request names exactly one thing, and finds it.
    async fn target(&self, app: &App, permit: &ReadPermit) -> Result<Erasable, ApiError> {
        let Self { operation_id, session_id, containing, tenant_id, agent_id, .. } = self;
        let owner = OwnerParams { tenant_id: tenant_id.clone(), agent_id: agent_id.clone() };
        let permit = owner.narrow(permit).ok_or_else(ApiError::owner_not_found)?;
        match (operation_id, session_id, containing.as_deref().map(str::trim)) {
            (Some(id), None, None) => {
                let operation = operations::find(app, &permit, id.clone()).await?;
                Ok(Erasable::Operation(operation.intent.reference))
            }
            (None, Some(id), None) => {
                Ok(Erasable::Session(sessions::find(app, &permit, id.clone()).await?.id))
            }
            (None, None, Some(text)) if !text.is_empty() => Ok(Erasable::Containing {
                text: text.into(),
                tenant: tenant_id.clone(),
                agent: agent_id.clone(),
            }),
            _ => Err(ApiError::invalid(ONE_THING)),
        }
    }
}

pub(super) async fn erase(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    JsonBody(erasure): JsonBody<Erasure>,
) -> Result<Json<Erased>, ApiError> {
    let audit = app.talon.audit();
    let (found, permanent_credentials) = match &erasure.person {
        Some(person) => find_person(&app, &permit, person, &erasure).await?,
        None => {
            let found =
                audit.find_erasable(&permit, erasure.target(&app, permit.read()).await?).await?;
            (found, credentials_that_hold(&app, &permit, &erasure).await?)
        }
    };
    let listed: Vec<_> = found.operations.iter().copied().take(ERASED_LISTED_MAX).collect();
    let mut erased =
        Erased { dry_run: erasure.dry_run, permanent_credentials, ..Erased::of(&found) };
    if erased.is_empty() && !erasure.is_for_a_known_owner(&app) {
        return Err(ApiError::owner_not_found());
    }
    if !erasure.dry_run {
        erased.erasure_id = Some(audit.erase(&permit, found, erasure.reference).await?);
        erased.resumed_erasures = audit.take_resumed_erasures(&permit);
    }
    let operations = app.talon.views().read(permit.read(), move |reader, scope| {
        let mut views = Vec::new();
        for reference in listed {
            if let Some(operation) = Operations::get(reader, reference, scope)? {
                views.push(OperationView::from(&operation));
            }
        }
        Ok(views)
    });
    Ok(Json(Erased { operations: operations.await?, ..erased }))
}

pub(super) async fn receipt(
    Permitted(permit): Permitted<AuditPermit>,
    app: App,
    Path(id): Path<String>,
) -> Result<Response, ApiError> {
    let not_found = || ApiError::not_found("this log has no erasure with that id");
    let id: ErasureId = id.trim().to_ascii_lowercase().parse().map_err(|_| not_found())?;
    let ErasureReceipt { view, records } =
        app.talon.audit().erasure_receipt(&permit, id).await?.ok_or_else(not_found)?;
    let format = Format::SignedJson;
    download(&app, format.media_type(), move |output| {
        let note = &view.reader.log().head()?.checkpoint(&view.signer);
        let tree = Some(view.reader.log());
        let receipt =
            ChosenRecords { format, choice: Choice::Erasure(id), note, tree, signer: &view.signer };
        let first = records.first().map_or(0, |record| record.seq);
        if receipt.write::<Fault>(records.into_iter().map(Ok), output)?.unproven > 0 {
            return Err(DamageKind::Changed
                .at(first, "the tree does not prove this erasure")
                .into());
        }
        Ok(())
    })
}

impl Erased {
    fn of(found: &FoundContent) -> Self {
        let names = found.names.iter().map(|FoundName { id, tenant, keys }| ErasedName {
            id: id.to_string(),
            tenant_id: tenant.clone(),
            revoked_keys: keys.iter().map(RevokedKey::from).collect(),
        });
        let NotErased { ids, people, shared_names, is_in_settings } = &found.remaining;
        Self {
            count: found.operations.len(),
            runs: found.runs.clone(),
            pseudonym_values: found.pseudonym_values() as usize,
            names: names.collect(),
            permanent_ids: ids.iter().take(ERASED_LISTED_MAX).cloned().collect(),
            permanent_id_count: ids.len(),
            remaining_people: people.clone(),
            remaining_names: shared_names.iter().map(ToString::to_string).collect(),
            in_configuration: *is_in_settings,
            ..Self::default()
        }
    }
}

async fn credentials_that_hold(
    app: &App,
    permit: &AdminPermit,
    erasure: &Erasure,
) -> Result<Vec<CredentialId>, ApiError> {
    let Some(text) = &erasure.containing else { return Ok(Vec::new()) };
    let credentials = app.talon.access().credentials_whose_name_holds(permit, text).await?;
    Ok(credentials.iter().map(|credential| credential.id).collect())
}

/// Finds a person's names, and the credentials that have their name for good.
async fn find_person(
    app: &App,
    permit: &AdminPermit,
    person: &str,
    erasure: &Erasure,
) -> Result<(FoundContent, Vec<CredentialId>), ApiError> {
    let Erasure { operation_id, session_id, containing, tenant_id, agent_id, .. } = erasure;
    if operation_id.is_some()
        || session_id.is_some()
        || containing.is_some()
        || person.trim().is_empty()
    {
        return Err(ApiError::invalid(ONE_THING));
    }
    if agent_id.is_some() {
        return Err(ApiError::invalid(
            "a name is shared by all agents of a tenant; leave the agent out",
        ));
    }
    let access = app.talon.access();
    let found = access.find_names(permit, person, tenant_id.as_ref()).await?;
    // The person may have been asked for by their id.
    let book = app
        .talon
        .views()
        .names_of(permit.read(), found.iter().map(|name| name.id).collect())
        .await?;
    let name = found.first().and_then(|first| book.get(first.id)).unwrap_or(person);
    let credentials = access.credentials_named(permit, name).await?;
    let credentials = credentials.iter().map(|credential| credential.id).collect();
    Ok((FoundContent::of_person(person, found), credentials))
}
