//! OpenAI's batches: a file with one request on each line, and a request that names the file.

use talon_domain::route::Route;

use super::chat_reply::{ChatReply, DataReply};
use super::images::ImagesReply;
use super::responses_reply::ResponsesReply;
use crate::json::Value;
use crate::providers::endpoint_at;
use crate::providers::format::{BodyFormat, ReplyFormat, RouteFormat};
use crate::providers::stored::CreatedReply;
use crate::role::ID_IN_A_BATCH;
use crate::role::Role::{self, *};

pub(super) const ROUTES: &[RouteFormat] = &[RouteFormat {
    paths: &["/batches"],
    request: BodyFormat::Json(Object(&[("input_file_id", BatchFile)])),
    ..RouteFormat::new(Route::CreateBatch, &CreatedReply)
}];

/// One line of a batch's file.
pub(crate) const BATCH_LINE: Role = By(line);

fn line(line: Value<'_>) -> Role {
    const fn with_body(route: Route) -> [(&'static str, Role); 2] {
        [("custom_id", ID_IN_A_BATCH), ("body", Batched(route))]
    }
    let route = endpoint_at(line.string("url")).filter(|_| line.get("body").is_some());
    match route.filter(|endpoint| endpoint.model.is_none()).map(|endpoint| endpoint.route) {
        Some(Route::ChatCompletions) => Object(&const { with_body(Route::ChatCompletions) }),
        Some(Route::Completions) => Object(&const { with_body(Route::Completions) }),
        Some(Route::Responses) => Object(&const { with_body(Route::Responses) }),
        Some(Route::Embeddings) => Object(&const { with_body(Route::Embeddings) }),
        Some(Route::Moderations) => Object(&const { with_body(Route::Moderations) }),
        Some(Route::ImageGenerations) => Object(&const { with_body(Route::ImageGenerations) }),
        Some(Route::ImageEdits) => Object(&const { with_body(Route::ImageEdits) }),
        _ => Ambiguous,
    }
}

/// A line of results does not say which route its reply is from.
pub(in crate::providers) fn format_of_result(reply: Value<'_>) -> &'static dyn ReplyFormat {
    if reply.get("choices").is_some() {
        &ChatReply
    } else if reply.get("output").is_some() {
        &ResponsesReply
    } else if reply.get("data").is_some() && reply.string("object") != "list" {
        &ImagesReply
    } else {
        &DataReply
    }
}
