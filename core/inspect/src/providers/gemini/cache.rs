//! Gemini's cached contents, which are charged as input once and then for as long as they are kept.

use talon_domain::content::{Content, Kept};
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

/// How long content is kept unless its request says.
const DEFAULT_TIME: Kept = Kept::ForSeconds(3600);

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
        complete_facts: expect_storage,
        ..RouteFormat::new(Route::UpdateCachedContent, &ProlongedCacheReply)
    },
    RouteFormat::without_body(Route::ListCachedContents, ALL, &DescribedReply),
    RouteFormat::without_body(Route::GetCachedContent, ONE, &DescribedReply),
    RouteFormat::without_body(Route::DeleteCachedContent, ONE, &DescribedReply),
];

fn expect_storage(content: &mut Content, request: Value<'_>) {
    let seconds = request.string("ttl").strip_suffix('s').and_then(|number| number.parse().ok());
    let ttl = seconds.map(|seconds: f64| Kept::ForSeconds(seconds.ceil() as u64));
    let end = time_at(request, "expireTime").or(time_at(request, "expire_time"));
    content.kept = Some(ttl.or(end.map(Kept::Until)).unwrap_or(DEFAULT_TIME));
    content.output_cap = Some(0);
}

fn time_at(object: Value<'_>, key: &str) -> Option<Timestamp> {
    serde_json::from_str(object.get(key)?.source()).ok()
}

fn cached_tokens(reply: Value<'_>) -> Option<u64> {
    reply.count_in("usageMetadata", "totalTokenCount")
}

/// The storage from the moment of the call until the content expires.
fn storage(reply: Value<'_>) -> ReportedWork<'_> {
    let model = last_segment(reply.string("model"));
    let mut work = ReportedWork { model, ..ReportedWork::default() };
    if let Some(start) = time_at(reply, "updateTime").or(time_at(reply, "createTime"))
        && let Some(end) = time_at(reply, "expireTime")
    {
        let fees = Kept::Until(end).fees(cached_tokens(reply).unwrap_or(0), start);
        work.add_uses(BilledTool::CacheStorage, fees.into());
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
