//! The parameters of a list, and paging by a `Link` header.

use std::fmt::Display;

use axum::Json;
use axum::http::{HeaderName, Uri, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::de::value::{Error as ValueError, StrDeserializer};
use serde::{Deserialize, Serialize};
use talon_domain::ids::{AgentName, TenantId};
use talon_engine::{EngineError, Reader};
use talon_projections::{Cursor, Order, Page, Selection};
use talon_runtime::ReadPermit;

use crate::app::App;
use crate::error::ApiError;
use crate::queries::params::{OwnerParams, blank_as_none};
use crate::queries::sessions;

const PAGE_ITEMS_DEFAULT: usize = 100;
const PAGE_ITEMS_MAX: usize = 1000;

/// The parameters of the lists of sessions, operations, approvals, reviews and runs.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ListParams {
    #[serde(deserialize_with = "blank_as_none")]
    tenant_id: Option<TenantId>,
    #[serde(deserialize_with = "blank_as_none")]
    agent_id: Option<AgentName>,
    /// Not for the list of sessions.
    #[serde(deserialize_with = "blank_as_none")]
    pub(super) session_id: Option<String>,
    /// One of the listed object's own statuses.
    #[serde(deserialize_with = "blank_as_none")]
    status: Option<String>,
    /// Only for the list of sessions.
    pub(super) attention_required: bool,
    /// Only for the list of operations: the authorized and failed ones that a restore holds.
    pub(super) recovery_hold: bool,
    pub(super) order: Option<Order>,
    /// 1 to 1000. The default is 100.
    limit: Option<usize>,
    /// From the `Link` header of the page before.
    cursor: Option<Cursor>,
}

impl ListParams {
    /// Reads `status` as a status of the listed kind of object.
    pub(super) fn status<Status: DeserializeOwned>(&self) -> Result<Option<Status>, ApiError> {
        let Some(text) = &self.status else { return Ok(None) };
        match Status::deserialize(StrDeserializer::<ValueError>::new(text)) {
            Ok(status) => Ok(Some(status)),
            Err(error) => Err(ApiError::invalid(format!("status: {error}"))),
        }
    }

    /// Runs `list` on the selection that the parameters make within the permit's scope. The page is
    /// empty for a tenant or an agent outside that scope.
    pub(super) async fn page<T: Send + 'static>(
        self,
        app: &App,
        permit: &ReadPermit,
        list: impl FnOnce(&Reader, &Selection) -> Result<Page<T>, EngineError> + Send + 'static,
    ) -> Result<Page<T>, ApiError> {
        if self.attention_required {
            return Err(ApiError::invalid("attention_required filters only sessions"));
        }
        if self.recovery_hold {
            return Err(ApiError::invalid("recovery_hold filters only operations"));
        }
        let limit = page_size(self.limit)?;
        let order = self.order.unwrap_or_default();
        let cursor = self.cursor.unwrap_or_default();
        let owner = OwnerParams { tenant_id: self.tenant_id, agent_id: self.agent_id };
        let Some(permit) = owner.narrow(permit) else { return Ok(Page::default()) };
        let session = match self.session_id {
            Some(id) => Some(sessions::find(app, &permit, id).await?.id),
            None => None,
        };
        let page = app.talon.views().read(&permit, move |reader, scope| {
            list(reader, &Selection { scope: scope.clone(), session, order, cursor, limit })
        });
        Ok(page.await?)
    }
}

/// Checks a `limit` parameter, or gives its default.
pub(super) fn page_size(limit: Option<usize>) -> Result<usize, ApiError> {
    let limit = limit.unwrap_or(PAGE_ITEMS_DEFAULT);
    if !(1..=PAGE_ITEMS_MAX).contains(&limit) {
        return Err(ApiError::invalid(format!("limit is 1 to {PAGE_ITEMS_MAX}")));
    }
    Ok(limit)
}

/// Answers with the items as a bare array, and the way to the rest in a header.
pub(super) fn paged<T: Serialize>(page: Page<T>, uri: &Uri) -> Response {
    (link_to_next(page.next, uri), Json(page.items)).into_response()
}

/// The `Link` header that repeats this request at the next cursor, if there is one.
pub(super) fn link_to_next(
    cursor: Option<impl Display>,
    uri: &Uri,
) -> AppendHeaders<Option<(HeaderName, String)>> {
    let Some(cursor) = cursor else { return AppendHeaders(None) };
    let mut others = String::new();
    for pair in uri.query().unwrap_or_default().split('&') {
        if !pair.is_empty() && !pair.starts_with("cursor=") {
            others.push_str(pair);
            others.push('&');
        }
    }
    let link = format!("<{}?{others}cursor={cursor}>; rel=\"next\"", uri.path());
    AppendHeaders(Some((header::LINK, link)))
}
