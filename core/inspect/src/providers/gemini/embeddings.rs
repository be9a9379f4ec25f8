//! Embeddings as Gemini serves them, and as Vertex AI's `predict` does.

use talon_domain::content::Unreadable::{File, Image};
use talon_domain::money::Usage;
use talon_domain::route::Route;

use super::reply::CandidatesReply;
use super::request::{CONTENT, both};
use crate::event::Meaning;
use crate::json::Value;
use crate::providers::format::{BodyFormat, ReplyFormat, RouteFormat};
use crate::role::Role::{self, *};
use crate::work::ReportedWork;

const ONE: Role = Object(&[("content", CONTENT)]);
const INSTANCE: Role = Object(&[
    ("image", Object(both!["bytesBase64Encoded" => MediaData(Image), "gcsUri" => MediaUri(Image)])),
    ("video", Object(both!["bytesBase64Encoded" => MediaData(File), "gcsUri" => MediaUri(File)])),
]);

pub(super) const ROUTES: &[RouteFormat] = &[
    RouteFormat {
        request: BodyFormat::Json(Object(&[("content", CONTENT), ("requests", ONE)])),
        complete_facts: |content, _| content.output_cap = Some(0),
        ..RouteFormat::new(Route::EmbedContent, &EmbeddingsReply)
    },
    RouteFormat {
        request: BodyFormat::Json(Object(&[("instances", INSTANCE)])),
        complete_facts: |content, _| content.output_cap = Some(0),
        ..RouteFormat::new(Route::Predict, &EmbeddingsReply)
    },
];

pub(in crate::providers) struct EmbeddingsReply;

impl ReplyFormat for EmbeddingsReply {
    fn whole(&self) -> Role {
        Object(
            both!["embedding" | "embeddings" | "predictions" | "usageMetadata" | "metadata" => Ignored],
        )
    }

    fn interpret<'d>(&self, _event: Value<'d>, meaning: &mut Meaning<'d>) {
        meaning.finishes = true;
    }

    fn usage(&self, reply: Value<'_>, _earlier: Option<Usage>) -> Option<Usage> {
        let of_predictions = reply.list("predictions").filter_map(|prediction| {
            prediction.get("embeddings")?.count_in("statistics", "token_count")
        });
        match of_predictions.reduce(u64::saturating_add) {
            Some(input) => Some(Usage { input, ..Usage::default() }),
            None => CandidatesReply.usage(reply, None),
        }
    }

    fn work<'d>(&self, _reply: Value<'d>) -> ReportedWork<'d> {
        ReportedWork::default()
    }

    fn error_event(&self, status: u16, code: &str, message: &str) -> String {
        CandidatesReply.error_event(status, code, message)
    }
}
