//! Gives axum's own refusals, which are plain text, the shape of Talon's.

use axum::body::to_bytes;
use axum::http::{StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};

use super::headers::is_json;
use crate::error::ApiError;

const REJECTION_BYTES_MAX: usize = 4096;

/// Turns a client error that is not JSON into one with a code. Any other response stays as it is.
pub(crate) async fn add_code(response: Response) -> Response {
    let status = response.status();
    if !status.is_client_error() || is_json(response.headers()) {
        return response;
    }
    let allow =
        response.headers().get(header::ALLOW).map(|methods| (header::ALLOW, methods.clone()));
    let error = match status {
        StatusCode::NOT_FOUND => ApiError::not_found("there is no such route"),
        StatusCode::METHOD_NOT_ALLOWED => {
            ApiError::new(status, "method_not_allowed", "this route takes another method")
        }
        _ => {
            // A text that is too long is left out. The status and the code still say what happened.
            let text =
                to_bytes(response.into_body(), REJECTION_BYTES_MAX).await.unwrap_or_default();
            ApiError::new(status, "invalid_request", String::from_utf8_lossy(&text))
        }
    };
    (AppendHeaders(allow), error).into_response()
}
