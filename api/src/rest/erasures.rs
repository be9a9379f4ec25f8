//! `/v1/erasures`: destroys the sealed content of operations and runs, or the name of a person.

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::ids::{AgentName, CredentialId, RunId, TenantId};
use talon_projections::operation::{OperationView, Operations};
use talon_runtime::{AdminPermit, Erasable, FoundName, Permit, ReadPermit};

use super::json::JsonBody;
use super::people::RevokedKey;
use crate::app::App;
use crate::error::ApiError;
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
    /// The credentials that have the person's name, which the log keeps for good.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub permanent_credentials: Vec<CredentialId>,
}

/// An opaque id that loses its name. The records that hold it stay as they are.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ErasedName {
    pub id: String,
    /// The tenant, if the name is that of its end user or its tag.
    pub tenant_id: Option<TenantId>,
    pub revoked_keys: Vec<RevokedKey>,
}

impl Erasure {
    /// Checks that the request names exactly one thing, and finds it.
    async fn target(self, app: &App, permit: &ReadPermit) -> Result<Erasable, ApiError> {
        let Self { operation_id, session_id, containing, tenant_id, agent_id, .. } = self;
        let owner = OwnerParams { tenant_id: tenant_id.clone(), agent_id: agent_id.clone() };
        let permit = owner.narrow(permit).ok_or_else(ApiError::owner_not_found)?;
        match (operation_id, session_id, containing.as_deref().map(str::trim)) {
            (Some(id), None, None) => {
                let operation = operations::find(app, &permit, id).await?;
                Ok(Erasable::Operation(operation.intent.reference))
            }
            (None, Some(id), None) => {
                Ok(Erasable::Session(sessions::find(app, &permit, id).await?.id))
            }
            (None, None, Some(text)) if !text.is_empty() => {
                Ok(Erasable::Containing { text: text.into(), tenant: tenant_id, agent: agent_id })
            }
            _ => Err(ApiError::invalid(ONE_THING)),
        }
    }
}

pub(super) async fn erase(
    Permitted(permit): Permitted<AdminPermit>,
    app: App,
    JsonBody(erasure): JsonBody<Erasure>,
) -> Result<Json<Erased>, ApiError> {
    if let Some(person) = &erasure.person {
        return erase_person(&app, &permit, person, &erasure).await.map(Json);
    }
    let dry_run = erasure.dry_run;
    let target = erasure.target(&app, permit.read()).await?;
    let found = app.talon.audit().find_erasable(&permit, target).await?;
    let count = found.operations.len();
    let runs = found.runs.clone();
    let pseudonym_values = found.pseudonym_values;
    let listed = found.operations[..count.min(ERASED_LISTED_MAX)].to_vec();
    if !dry_run {
        app.talon.audit().erase(&permit, found).await?;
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
    Ok(Json(Erased {
        dry_run,
        count,
        runs,
        pseudonym_values,
        operations: operations.await?,
        ..Erased::default()
    }))
}

async fn erase_person(
    app: &App,
    permit: &AdminPermit,
    person: &str,
    erasure: &Erasure,
) -> Result<Erased, ApiError> {
    let Erasure { operation_id, session_id, containing, tenant_id, agent_id, dry_run, .. } =
        erasure;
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
    if !dry_run {
        access.erase_names(permit, person, &found).await?;
    }
    let names = found.into_iter().map(|FoundName { id, tenant, keys }| ErasedName {
        id: id.to_string(),
        tenant_id: tenant,
        revoked_keys: keys.iter().map(RevokedKey::from).collect(),
    });
    Ok(Erased {
        dry_run: *dry_run,
        names: names.collect(),
        permanent_credentials: credentials.iter().map(|credential| credential.id).collect(),
        ..Erased::default()
    })
}
