//! Gemini's cached contents, which are charged as input once and then for as long as they are kept.

use talon_domain::content::Content;
use talon_domain::money::{BilledTool, Usage};
use talon_domain::route::Route;
use talon_domain::time::Timestamp;

use super::request::CACHED_CONTENT;
use crate::json::Value;
use crate::providers::format::{BodyFormat, RouteFormat};
use crate::providers::stored::{CreatedReply, DescribedReply, Describes};
use crate::role::Role;
use crate::walk::last_segment;
use crate::work::{ReportedWork, StoredInReply};

const SECONDS_PER_HOUR: f64 = 3600.0;
/// The fee for storage is for this many tokens.
const TOKENS_PER_FEE: f64 = 1000.0;
const BYTES_PER_TOKEN: u64 = 4;

const ALL: &[&str] = &["/cachedContents"];
const ONE: &[&str] = &["/cachedContents/{id}"];

pub(super) const ROUTES: &[RouteFormat] = &[
    RouteFormat {
        paths: ALL,
        request: BodyFormat::Json(Role::Object(CACHED_CONTENT)),
        complete_facts: expect_storage,
        ..RouteFormat::new(Route::CreateCachedContent, &NewCacheReply)
    },
    RouteFormat {
        paths: ONE,
        request: BodyFormat::Json(Role::Object(&[])),
        ..RouteFormat::new(Route::UpdateCachedContent, &ProlongedCacheReply)
    },
    RouteFormat::without_body(Route::ListCachedContents, ALL, &DescribedReply),
    RouteFormat::without_body(Route::GetCachedContent, ONE, &DescribedReply),
    RouteFormat::without_body(Route::DeleteCachedContent, ONE, &DescribedReply),
];

fn storage_fees(tokens: u64, seconds: f64) -> u64 {
    (tokens as f64 / TOKENS_PER_FEE * seconds / SECONDS_PER_HOUR).ceil() as u64
}

/// Without a `ttl`, content is kept for an hour or until a time that only the reply makes a span of.
fn expect_storage(content: &mut Content, request: Value<'_>) {
    let ttl = request.string("ttl").strip_suffix('s').and_then(|seconds| seconds.parse().ok());
    let fees = storage_fees(content.text_bytes / BYTES_PER_TOKEN, ttl.unwrap_or(SECONDS_PER_HOUR));
    content.units.insert(BilledTool::CacheStorage, u32::try_from(fees).unwrap_or(u32::MAX));
    content.output_cap = Some(0);
}

fn cached_tokens(reply: Value<'_>) -> Option<u64> {
    reply.count_in("usageMetadata", "totalTokenCount")
}

/// The storage from the moment of the call until the content expires.
fn storage(reply: Value<'_>) -> ReportedWork<'_> {
    let time = |key| serde_json::from_str::<Timestamp>(reply.get(key)?.source()).ok();
    let model = last_segment(reply.string("model"));
    let mut work = ReportedWork { model, ..ReportedWork::default() };
    if let Some(from) = time("updateTime").or(time("createTime"))
        && let Some(until) = time("expireTime")
    {
        let seconds = until.micros().saturating_sub(from.micros()) / 1_000_000;
        let fees = storage_fees(cached_tokens(reply).unwrap_or(0), seconds as f64);
        work.add_uses(BilledTool::CacheStorage, fees);
    }
    work
}

struct NewCacheReply;

impl Describes for NewCacheReply {
    fn stored<'d>(&self, reply: Value<'d>) -> StoredInReply<'d> {
        Describes::stored(&CreatedReply, reply)
    }

    fn usage(&self, reply: Value<'_>) -> Option<Usage> {
        Some(Usage { input: cached_tokens(reply)?, ..Usage::default() })
    }

    fn work<'d>(&self, reply: Value<'d>) -> ReportedWork<'d> {
        storage(reply)
    }
}

struct ProlongedCacheReply;

impl Describes for ProlongedCacheReply {
    fn work<'d>(&self, reply: Value<'d>) -> ReportedWork<'d> {
        storage(reply)
    }
}
