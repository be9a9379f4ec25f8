//! Finds evidence records, one by its id or many by a filter.

use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::ids::{AgentName, Label, RuntimeRef, TenantId};
use talon_projections::evidence::{Evidence, Filter, Handling, Index, WholeCall};
use talon_projections::export::Format;
use talon_projections::{Cursor, Order, Page};
use talon_runtime::ReadPermit;

use super::params::{Day, DayRange, OwnerParams, blank_as_none};
use super::{names, operations, people, sessions};
use crate::app::App;
use crate::error::ApiError;

/// No id that a caller sends is longer.
const VALUE_BYTES_MAX: usize = 1024;

/// Which records the caller asks for.
pub(crate) struct FilterParams {
    owner: OwnerParams,
    session_id: Option<String>,
    operation_id: Option<String>,
    sandbox_id: Option<RuntimeRef>,
    invocation_type: Option<String>,
    violations_only: bool,
    from: Option<Day>,
    to: Option<Day>,
    reason: Option<String>,
    model: Option<String>,
    data_kind: Option<Label>,
    handling: Option<Handling>,
    person: Option<String>,
}

/// Declares parameters that begin with those of a filter. `#[serde(flatten)]` cannot do that, since a
/// query's flattened fields would all be read as text.
macro_rules! with_filter_params {
    ($(#[$doc:meta])* struct $name:ident { $($own:tt)* }) => {
        $(#[$doc])*
        #[derive(Default, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct $name {
            #[serde(deserialize_with = "blank_as_none")]
            tenant_id: Option<TenantId>,
            #[serde(deserialize_with = "blank_as_none")]
            agent_id: Option<AgentName>,
            session_id: Option<String>,
            /// The caller's id, or Talon's reference.
            operation_id: Option<String>,
            sandbox_id: Option<RuntimeRef>,
            invocation_type: Option<String>,
            violations_only: bool,
            from: Option<Day>,
            to: Option<Day>,
            /// The code of a denial, a failure or a warning, such as `budget_exceeded` or `provider_404`.
            #[serde(deserialize_with = "blank_as_none")]
            reason: Option<String>,
            #[serde(deserialize_with = "blank_as_none")]
            model: Option<String>,
            /// An entity type that was found, such as `email`.
            #[serde(deserialize_with = "blank_as_none")]
            data_kind: Option<Label>,
            /// What was done with that kind or, without `data_kind`, with any.
            #[serde(deserialize_with = "blank_as_none")]
            handling: Option<Handling>,
            /// A person's whole name, or their opaque id.
            #[serde(deserialize_with = "blank_as_none")]
            person: Option<String>,
            $($own)*
        }

        impl From<$name> for FilterParams {
            fn from(params: $name) -> Self {
                Self {
                    owner: OwnerParams { tenant_id: params.tenant_id, agent_id: params.agent_id },
                    session_id: params.session_id,
                    operation_id: params.operation_id,
                    sandbox_id: params.sandbox_id,
                    invocation_type: params.invocation_type,
                    violations_only: params.violations_only,
                    from: params.from,
                    to: params.to,
                    reason: params.reason,
                    model: params.model,
                    data_kind: params.data_kind,
                    handling: params.handling,
                    person: params.person,
                }
            }
        }
    };
}

with_filter_params! {
    /// The parameters of a list of records.
    struct EvidenceParams {
        pub(crate) order: Order,
        pub(crate) limit: Option<usize>,
        pub(crate) cursor: Option<Cursor>,
    }
}

with_filter_params! {
    /// The parameters of an export.
    struct ExportParams {
        pub(crate) format: Format,
        /// The default, and 0, is all.
        pub(crate) limit: Option<u64>,
        /// For the admin key. Adds the sealed arguments and reasons, with their salts.
        pub(crate) with_content: bool,
        /// For a signed format. Adds the checkpoints that witnesses have cosigned.
        pub(crate) witnessed: bool,
    }
}

/// A filter, with the permit that its scope comes from.
pub(super) struct PermittedFilter {
    pub(super) permit: ReadPermit,
    pub(super) filter: Filter,
}

impl FilterParams {
    /// Checks the parameters, and looks up the operation and the session that they name. It gives
    /// `None` if they name a tenant or an agent outside the permit's scope.
    pub(super) async fn resolve(
        self,
        app: &App,
        permit: &ReadPermit,
    ) -> Result<Option<PermittedFilter>, ApiError> {
        let DayRange { from, to } = DayRange::new(self.from, self.to)?;
        let Some(permit) = self.owner.narrow(permit) else { return Ok(None) };
        let texts =
            [&self.session_id, &self.invocation_type, &self.reason, &self.model, &self.person];
        if texts.into_iter().flatten().any(|text| text.len() > VALUE_BYTES_MAX) {
            return Err(ApiError::invalid(format!(
                "a filter's value has at most {VALUE_BYTES_MAX} bytes"
            )));
        }
        let operation = match self.operation_id {
            Some(id) => Some(operations::find(app, &permit, id).await?.intent.reference),
            None => None,
        };
        let session = match self.session_id {
            Some(id) => Some(sessions::stored_id(app, &permit, id).await?),
            None => None,
        };
        let mut person = Vec::new();
        if let Some(name) = self.person {
            person = people::ids_of(app, &permit, &name).await?;
            if person.is_empty() {
                return Err(ApiError::not_found(
                    "no record names such a person; a search finds a part of a name",
                ));
            }
        }
        let filter = Filter {
            scope: permit.scope().clone(),
            operation,
            session,
            sandbox: self.sandbox_id,
            invocation_type: self.invocation_type,
            denials_only: self.violations_only,
            from,
            to,
            // A notice words a code with spaces.
            reason: self.reason.map(|reason| reason.replace(' ', "_")),
            model: self.model,
            data_kind: self.data_kind,
            handling: self.handling,
            person,
        };
        Ok(Some(PermittedFilter { permit, filter }))
    }
}

/// One page of the records that match. It is empty for a tenant or an agent outside the permit's scope.
pub(crate) async fn list(
    app: &App,
    permit: &ReadPermit,
    params: EvidenceParams,
    order: Order,
    limit: usize,
) -> Result<Page<Evidence>, ApiError> {
    let cursor = params.cursor.unwrap_or_default();
    let resolved = FilterParams::from(params).resolve(app, permit).await?;
    let Some(PermittedFilter { permit, filter }) = resolved else { return Ok(Page::default()) };
    let page = app
        .talon
        .views()
        .read(&permit, move |reader, _| Index::page(reader, filter, order, cursor, limit));
    let mut page = page.await?;
    names::add_to_all(app, &permit, &mut page.items).await?;
    Ok(page)
}

/// The record with this id.
pub(crate) async fn find(app: &App, permit: &ReadPermit, id: String) -> Result<Evidence, ApiError> {
    let found =
        app.talon.views().read(permit, move |reader, scope| Index::get(reader, &id, scope)).await?;
    let record = found.ok_or_else(|| ApiError::not_found("this log has no record with that id"))?;
    names::added(app, permit, record).await
}

/// The model call that the record with this id belongs to, if it belongs to one.
pub(crate) async fn whole_call(
    app: &App,
    permit: &ReadPermit,
    id: String,
) -> Result<Option<WholeCall>, ApiError> {
    let found = app
        .talon
        .views()
        .read(permit, move |reader, scope| WholeCall::of_record(reader, &id, scope));
    let Some(mut call) = found.await? else { return Ok(None) };
    names::add_to_all(app, permit, &mut call.records).await?;
    Ok(Some(call))
}
