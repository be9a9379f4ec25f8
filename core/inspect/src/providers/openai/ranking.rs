//! The routes that score text and write none: moderations, and rerank as Cohere, Jina, Voyage, vLLM and
//! llama.cpp serve it.

use talon_domain::content::Content;
use talon_domain::content::Unreadable::Image;
use talon_domain::money::{BilledTool, Usage};
use talon_domain::route::Route;

use super::errors;
use crate::event::Meaning;
use crate::json::Value;
use crate::providers::format::{BodyFormat, ReplyFormat, RouteFormat};
use crate::role::Role::{self, *};
use crate::role::in_reply::{ID, MODEL, USAGE};
use crate::work::ReportedWork;

/// Cohere charges for one query for each hundred documents.
const DOCUMENTS_PER_QUERY: usize = 100;

const MODERATIONS: Role = Object(&[
    ("model", Model),
    ("input", Object(&[("image_url", Object(&[("url", MediaUrl(Image))]))])),
]);
const RERANK: Role = Object(&[
    ("model", Model),
    ("query", Text),
    ("documents", Object(&[("image", MediaUrl(Image))])),
]);

pub(super) const ROUTES: &[RouteFormat] = &[
    RouteFormat {
        paths: &["/moderations"],
        request: BodyFormat::Json(MODERATIONS),
        complete_facts: |content, _| content.output_cap = Some(0),
        ..RouteFormat::new(Route::Moderations, &ScoresReply)
    },
    RouteFormat {
        paths: &["/rerank", "/v2/rerank"],
        request: BodyFormat::Json(RERANK),
        complete_facts: expect_queries,
        ..RouteFormat::new(Route::Rerank, &ScoresReply)
    },
];

fn expect_queries(content: &mut Content, request: Value<'_>) {
    let queries = request.list("documents").count().div_ceil(DOCUMENTS_PER_QUERY).max(1);
    content.units.insert(BilledTool::RerankQuery, queries as u32);
    content.output_cap = Some(0);
}

struct ScoresReply;

impl ReplyFormat for ScoresReply {
    fn whole(&self) -> Role {
        const RESULT: Role = Object(&[
            ("categories", Ignored),
            ("category_scores", Ignored),
            ("relevance_score", Number),
            ("score", Number),
        ]);
        Object(&[ID, MODEL, USAGE, ("meta", Ignored), ("results", RESULT), ("data", RESULT)])
    }

    fn interpret<'d>(&self, _event: Value<'d>, meaning: &mut Meaning<'d>) {
        meaning.is_unreadable = true;
    }

    fn usage(&self, reply: Value<'_>, _earlier: Option<Usage>) -> Option<Usage> {
        let counts = reply.get("usage").or(reply.at(&["meta", "billed_units"]))?;
        let mut keys = ["total_tokens", "prompt_tokens", "input_tokens"].into_iter();
        Some(Usage { input: keys.find_map(|key| counts.count(key))?, ..Usage::default() })
    }

    fn work<'d>(&self, reply: Value<'d>) -> ReportedWork<'d> {
        let mut work = ReportedWork { model: reply.string("model"), ..ReportedWork::default() };
        let queries =
            reply.get("meta").and_then(|meta| meta.count_in("billed_units", "search_units"));
        work.add_uses(BilledTool::RerankQuery, queries.unwrap_or(0));
        work
    }

    fn error_event(&self, _status: u16, code: &str, message: &str) -> String {
        errors::chat_event(code, message)
    }
}
