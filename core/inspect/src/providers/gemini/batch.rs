//! Gemini's batches, whose requests are in the body or in a file. The path names the model of them all.

use talon_domain::route::Route;

use super::request::both;
use crate::json::Value;
use crate::providers::format::{BodyFormat, RouteFormat};
use crate::providers::stored::CreatedReply;
use crate::role::ID_IN_A_BATCH;
use crate::role::Role::{self, *};

const ENTRY: Role = Object(&[("key", ID_IN_A_BATCH), ("request", By(request))]);
const INPUT: Role = Object(both![
    "fileName" | "file_name" => BatchFile,
    "requests" => Object(&[("requests", ENTRY)]),
]);

pub(super) const ROUTES: &[RouteFormat] = &[RouteFormat {
    request: BodyFormat::Json(Object(&[(
        "batch",
        Object(both!["inputConfig" | "input_config" => INPUT]),
    )])),
    ..RouteFormat::new(Route::CreateContentBatch, &CreatedReply)
}];

fn request(request: Value<'_>) -> Role {
    let is_for_an_embedding = request.get("content").is_some() && request.get("contents").is_none();
    Batched(if is_for_an_embedding { Route::EmbedContent } else { Route::GenerateContent })
}

/// The role of each line of an uploaded file, if its first line is one of a batch's.
///
/// An upload does not say what its file is for. A line is a request, alone or under `request`.
pub(crate) fn uploaded_batch_line(first_line: Value<'_>) -> Option<Role> {
    const LINE: Role = By(|line| if line.get("request").is_some() { ENTRY } else { request(line) });
    let request = first_line.get("request").unwrap_or(first_line);
    let content =
        request.list("contents").next().or(request.get("contents")).or(request.get("content"))?;
    content.get("parts").map(|_| LINE)
}
