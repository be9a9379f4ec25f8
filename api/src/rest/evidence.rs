//! `/v1/evidence`.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::Uri;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::{AgentName, Refusal, RuntimeRef, TenantId};
use talon_projections::evidence::{Evidence, Filter, Index};
use talon_projections::{Cursor, Order, Page};

use talon_projections::export::{Content, Export, Format, Sealed};
use talon_projections::session::Sessions;
use talon_runtime::{Contents, Fault, Principal};

use super::auth::{Caller, admin_key_required};
use super::query::{Whose, days, page_size, paged};
use super::{ApiError, App, Day, operations};

/// The filter's fields are written once, since a query's flattened fields would lose their types.
macro_rules! with_filter {
    ($($name:ident { $($own:tt)* })*) => {$(
        #[derive(Default, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub(super) struct $name {
            #[serde(deserialize_with = "super::query::or_blank")]
            tenant_id: Option<TenantId>,
            #[serde(deserialize_with = "super::query::or_blank")]
            agent_id: Option<AgentName>,
            session_id: Option<String>,
            /// The caller's id, or Talon's reference.
            operation_id: Option<String>,
            sandbox_id: Option<RuntimeRef>,
            invocation_type: Option<String>,
            violations_only: bool,
            from: Option<Day>,
            to: Option<Day>,
            $($own)*
        }

        impl $name {
            /// `None` if the caller asks for what is not its own.
            pub(super) async fn filter(self, app: &App, caller: &Caller) -> Result<Option<Filter>, ApiError> {
                let [from, to] = days(self.from, self.to)?;
                let whose = Whose { tenant_id: self.tenant_id, agent_id: self.agent_id };
                let Some(scope) = whose.scope(caller) else { return Ok(None) };
                let found = match self.operation_id {
                    Some(id) => Some(operations::find(app, id, Some(scope.clone())).await?),
                    None => None,
                };
                Ok(Some(Filter {
                    scope,
                    operation: found.map(|it| it.intent.reference),
                    session: self.session_id,
                    sandbox: self.sandbox_id,
                    invocation_type: self.invocation_type,
                    denials_only: self.violations_only,
                    from,
                    to,
                }))
            }
        }
    )*};
}

with_filter! {
    Parameters {
        order: Order,
        limit: Option<usize>,
        pub(super) cursor: Option<Cursor>,
    }
    Exporting {
        format: Format,
        /// The default, and 0, is all.
        limit: Option<u64>,
        /// For the admin key. Adds the sealed arguments and reasons, with their salts.
        with_content: bool,
    }
}

pub(super) async fn list(
    caller: Caller,
    app: App,
    Query(parameters): Query<Parameters>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let (order, page) =
        (parameters.order, (parameters.cursor.unwrap_or_default(), page_size(parameters.limit)?));
    let Some(filter) = parameters.filter(&app, &caller).await? else {
        return Ok(paged(Page::<Evidence>::default(), &uri));
    };
    app.read(move |reader| Index::list(reader, filter, order, page).map(|page| paged(page, &uri)))
        .await
}

fn content(contents: &Contents, sealed: Sealed<'_>) -> Result<Option<Content>, Fault> {
    let (intent, arguments, reason) = match sealed {
        Sealed::Arguments(it) => (it, contents.arguments(it)?.map(|it| it.0.as_str().into()), None),
        Sealed::Reason(it, id) => (it, None, contents.reason(it.reference, id)?),
    };
    let is_kept = arguments.is_some() || reason.is_some();
    Ok(is_kept.then(|| Content { salt: contents.salt(intent.reference), arguments, reason }))
}

pub(super) async fn export(
    caller: Caller,
    app: App,
    Query(asked): Query<Exporting>,
) -> Result<Response, ApiError> {
    let Exporting { format, limit, with_content, .. } = asked;
    if with_content && !matches!(caller.0, Principal::Admin) {
        return Err(admin_key_required());
    } else if with_content && format == Format::Csv {
        return Err(ApiError::invalid("csv has no place for content; choose another format"));
    }
    let filter = asked
        .filter(&app, &caller)
        .await?
        .ok_or_else(|| ApiError::not_found("there is no such tenant or agent"))?;
    if let Some((id, scope)) = filter.session.clone().map(|id| (id, filter.scope.clone())) {
        app.read(move |reader| Sessions::find(reader, &id, &scope))
            .await?
            .first()
            .ok_or(Refusal::SessionNotFound)?;
    }
    let (reader, signer) = match format {
        Format::Csv | Format::Json | Format::Ndjson => {
            (app.talon.engine().read().await?, app.talon.engine().signer())
        }
        Format::Html | Format::SignedJson | Format::SignedNdjson => {
            app.signed_view(&caller).await?
        }
    };
    let contents = with_content.then(|| app.talon.contents().clone());
    app.download(format.media_type(), move |output| {
        let content =
            |sealed: Sealed<'_>| contents.as_ref().map_or(Ok(None), |it| content(it, sealed));
        Export {
            format,
            filter,
            limit: limit.filter(|it| *it > 0),
            signer: &signer,
            content: &content,
        }
        .write(&reader, output)
    })
}

pub(super) async fn show(
    caller: Caller,
    app: App,
    Path(id): Path<String>,
) -> Result<Json<Evidence>, ApiError> {
    let found = app.read(move |reader| Index::get(reader, &id, &caller.scope())).await?;
    found.map(Json).ok_or_else(|| ApiError::not_found("this log has no record with that id"))
}
