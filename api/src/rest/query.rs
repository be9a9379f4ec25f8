//! What the list routes share: parameters, and paging by a `Link` header.

use std::str::FromStr;

use axum::Json;
use axum::http::{Uri, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use serde::{Deserialize, Deserializer, Serialize, de};
use talon_domain::Timestamp;
use talon_projections::Page;

use super::ApiError;

const PAGE_ITEMS_DEFAULT: usize = 100;
const PAGE_ITEMS_MAX: usize = 1000;

pub(super) fn page_size(limit: Option<usize>) -> Result<usize, ApiError> {
    let limit =
        Some(limit.unwrap_or(PAGE_ITEMS_DEFAULT)).filter(|it| (1..=PAGE_ITEMS_MAX).contains(it));
    limit.ok_or_else(|| ApiError::invalid(format!("limit is 1 to {PAGE_ITEMS_MAX}")))
}

/// A parameter that is given empty counts as absent, as in `?tenant_id=&status=open`.
pub(super) fn or_blank<'de, D: Deserializer<'de>, T: de::DeserializeOwned>(
    from: D,
) -> Result<Option<T>, D::Error> {
    let text = Some(String::deserialize(from)?).filter(|text| !text.is_empty());
    text.map(|text| T::deserialize(de::IntoDeserializer::into_deserializer(text))).transpose()
}

/// The items as a bare array, and the way to the rest in a header.
pub(super) fn paged<T: Serialize>(page: Page<T>, uri: &Uri) -> Response {
    let link = page.next.map(|cursor| {
        let others = uri.query().unwrap_or_default().split('&');
        let others = others.filter(|pair| !pair.is_empty() && !pair.starts_with("cursor="));
        let others: String = others.flat_map(|pair| [pair, "&"]).collect();
        (header::LINK, format!("<{}?{others}cursor={cursor}>; rel=\"next\"", uri.path()))
    });
    (AppendHeaders(link), Json(page.items)).into_response()
}

/// A UTC day.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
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
