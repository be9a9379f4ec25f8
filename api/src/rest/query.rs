//! What routes share: bodies, parameters, and paging by a `Link` header.

use std::str::FromStr;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderName, StatusCode, Uri, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use talon_domain::{AgentName, TenantId, Timestamp};
use talon_engine::{EngineError, Reader};
use talon_projections::{Cursor, Order, Page, Scope, Selection};

use super::auth::Caller;
use super::{ApiError, App, sessions};

const PAGE_ITEMS_DEFAULT: usize = 100;
const PAGE_ITEMS_MAX: usize = 1000;

/// One JSON object, whatever the request says its type is.
pub(super) struct Body<T>(pub(super) T);

impl<T: de::DeserializeOwned> FromRequest<App> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Self, ApiError> {
        let bytes = whole_body(request, app).await?;
        if !bytes.trim_ascii_start().starts_with(b"{") {
            return Err(ApiError::invalid(
                "the body is one JSON object, in UTF-8 with no byte-order mark",
            ));
        }
        serde_json::from_slice(&bytes).map(Self).map_err(ApiError::invalid)
    }
}

/// For a route that takes no body. A caller that sends arguments must not think that they counted.
pub(super) struct NoBody;

impl FromRequest<App> for NoBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Self, ApiError> {
        let bytes = whole_body(request, app).await?;
        let is_empty = bytes.trim_ascii().is_empty()
            || serde_json::from_slice::<Option<serde_json::Map<_, _>>>(&bytes)
                .is_ok_and(|it| it.is_none_or(|it| it.is_empty()));
        is_empty.then_some(Self).ok_or_else(|| ApiError::invalid("this route takes no body"))
    }
}

async fn whole_body(request: Request, app: &App) -> Result<Bytes, ApiError> {
    let message = "a body arrives whole within 30 s, and has at most 512 KiB";
    let bytes = Bytes::from_request(request, app).await;
    bytes.map_err(|it| ApiError::new(it.status(), "invalid_request", message))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Whose {
    #[serde(deserialize_with = "or_blank")]
    pub(super) tenant_id: Option<TenantId>,
    #[serde(deserialize_with = "or_blank")]
    pub(super) agent_id: Option<AgentName>,
}

impl Whose {
    /// `None` if the caller asks for what is not its own.
    pub(super) fn scope(self, caller: &Caller) -> Option<Scope> {
        Scope { tenant: self.tenant_id, agent: self.agent_id }.within(caller.scope())
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Listing {
    #[serde(deserialize_with = "or_blank")]
    tenant_id: Option<TenantId>,
    #[serde(deserialize_with = "or_blank")]
    agent_id: Option<AgentName>,
    /// Not for the list of sessions.
    #[serde(deserialize_with = "or_blank")]
    pub(super) session_id: Option<String>,
    /// One of the listed object's own statuses.
    #[serde(deserialize_with = "or_blank")]
    status: Option<String>,
    /// Only for the list of sessions.
    pub(super) attention_required: bool,
    pub(super) order: Option<Order>,
    /// 1 to 1000. The default is 100.
    limit: Option<usize>,
    /// From the `Link` header of the page before.
    cursor: Option<Cursor>,
}

impl Listing {
    pub(super) fn status<T: de::DeserializeOwned>(&self) -> Result<Option<T>, ApiError> {
        let read =
            |text: &str| T::deserialize(de::value::StrDeserializer::<de::value::Error>::new(text));
        self.status
            .as_deref()
            .map(read)
            .transpose()
            .map_err(|error| ApiError::invalid(format!("status: {error}")))
    }

    pub(super) async fn page<T: Send + 'static>(
        self,
        app: &App,
        caller: &Caller,
        list: impl FnOnce(&Reader, &Selection) -> Result<Page<T>, EngineError> + Send + 'static,
    ) -> Result<Page<T>, ApiError> {
        if self.attention_required {
            return Err(ApiError::invalid("attention_required filters only sessions"));
        }
        let (limit, order, cursor) = (
            page_size(self.limit)?,
            self.order.unwrap_or_default(),
            self.cursor.unwrap_or_default(),
        );
        let Some(scope) =
            (Whose { tenant_id: self.tenant_id, agent_id: self.agent_id }).scope(caller)
        else {
            return Ok(Page::default());
        };
        let session = match self.session_id {
            Some(id) => Some(sessions::find(app, id, Some(scope.clone())).await?.id),
            None => None,
        };
        app.read(move |reader| list(reader, &Selection { scope, session, order, cursor, limit }))
            .await
    }
}

/// A caller's own id can be several agents'.
pub(super) fn only_one<T>(mut found: Vec<T>, code: &'static str) -> Result<Option<T>, ApiError> {
    let message = "several agents use this id; name the agent, or use the id that Talon gave";
    if found.len() > 1 {
        Err(ApiError::new(StatusCode::CONFLICT, code, message))
    } else {
        Ok(found.pop())
    }
}

pub(super) fn page_size(limit: Option<usize>) -> Result<usize, ApiError> {
    let limit =
        Some(limit.unwrap_or(PAGE_ITEMS_DEFAULT)).filter(|it| (1..=PAGE_ITEMS_MAX).contains(it));
    limit.ok_or_else(|| ApiError::invalid(format!("limit is 1 to {PAGE_ITEMS_MAX}")))
}

/// A parameter that is given empty counts as absent, as in `?tenant_id=&status=open`.
pub(super) fn or_blank<'de, D: Deserializer<'de>, T: de::DeserializeOwned>(
    from: D,
) -> Result<Option<T>, D::Error> {
    let text = Option::<String>::deserialize(from)?.filter(|text| !text.is_empty());
    text.map(|text| T::deserialize(de::IntoDeserializer::into_deserializer(text))).transpose()
}

/// The items as a bare array, and the way to the rest in a header.
pub(super) fn paged<T: Serialize>(page: Page<T>, uri: &Uri) -> Response {
    (link(page.next, uri), Json(page.items)).into_response()
}

pub(super) fn link(
    next: Option<impl std::fmt::Display>,
    uri: &Uri,
) -> AppendHeaders<Option<(HeaderName, String)>> {
    AppendHeaders(next.map(|cursor| {
        let others = uri.query().unwrap_or_default().split('&');
        let others = others.filter(|pair| !pair.is_empty() && !pair.starts_with("cursor="));
        let others: String = others.flat_map(|pair| [pair, "&"]).collect();
        (header::LINK, format!("<{}?{others}cursor={cursor}>; rel=\"next\"", uri.path()))
    }))
}

/// A UTC day.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub struct Day(pub(super) Timestamp);

impl FromStr for Day {
    type Err = &'static str;

    /// Only the year first, since 03/04/2026 is two different days.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let date = jiff::civil::Date::strptime("%Y-%m-%d", text.trim().replace(['/', '.'], "-"));
        let date = date.ok().filter(|date| date.year() >= 1970);
        let start = date.and_then(|date| jiff::tz::Offset::UTC.to_timestamp(date.into()).ok());
        start.map(|start| Self(start.into())).ok_or("expected a UTC day as YYYY-MM-DD")
    }
}

impl TryFrom<String> for Day {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Day> for String {
    fn from(day: Day) -> Self {
        day.0.date().to_string()
    }
}

pub(super) fn days(from: Option<Day>, to: Option<Day>) -> Result<[Option<Timestamp>; 2], ApiError> {
    match (from, to) {
        (Some(from), Some(to)) if from.0 > to.0 => Err(ApiError::invalid("from is later than to")),
        _ => Ok([from, to].map(|day| day.map(|day| day.0))),
    }
}
