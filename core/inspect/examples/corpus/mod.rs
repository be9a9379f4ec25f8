//! Reads a directory of source code as the requests that a coding agent would send about it.

use std::fs;
use std::path::Path;

use serde_json::json;
use talon_domain::route::Route;
use talon_inspect::Request;

/// Source code, and the configuration and documents that lie beside it.
const EXTENSIONS: &str = "rs c h cc cpp hpp cs py js jsx mjs ts tsx go java kt kts scala swift rb \
    erb php pl lua sql sh bash ps1 gradle tf tfvars hcl toml yaml yml json xml properties ini cfg \
    conf env md log";

/// `None` for a file that is not source code, or cannot be read as text.
pub(crate) fn read_source(path: &Path) -> Option<String> {
    // `Path::extension` gives nothing for `.env`.
    let (_, extension) = path.file_name()?.to_str()?.rsplit_once('.')?;
    let is_source = EXTENSIONS.split(' ').any(|known| known == extension);
    if is_source { fs::read_to_string(path).ok() } else { None }
}

/// The body of a request in which the text is the result of a tool call.
pub(crate) fn body_with(text: &str) -> Vec<u8> {
    json!({ "messages": [{ "role": "tool", "content": text }] }).to_string().into_bytes()
}

pub(crate) fn request_of(body: &[u8]) -> Request<'_> {
    Request {
        route: Route::ChatCompletions,
        body,
        query: "",
        content_encoding: None,
        model: None,
        finds_repeats: false,
    }
}
