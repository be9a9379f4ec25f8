//! Reads a request's body as JSON, or checks that it has none.

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::app::App;
use crate::error::ApiError;

/// One JSON object, whatever the request says its type is.
pub(super) struct JsonBody<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequest<App> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Self, ApiError> {
        let bytes = whole_body(request, app).await?;
        if !bytes.trim_ascii_start().starts_with(b"{") {
            let message = "the body is one JSON object, in UTF-8 with no byte-order mark";
            return Err(ApiError::invalid(message));
        }
        serde_json::from_slice(&bytes).map(Self).map_err(ApiError::invalid)
    }
}

/// Refuses a body on a route that takes none, so that its sender does not think that it counted.
/// `null` and `{}` pass, since many clients send one of them for nothing.
pub(super) struct NoBody;

impl FromRequest<App> for NoBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Self, ApiError> {
        let bytes = whole_body(request, app).await?;
        if bytes.trim_ascii().is_empty() {
            return Ok(Self);
        }
        match serde_json::from_slice::<Option<Map<String, Value>>>(&bytes) {
            Ok(None) => Ok(Self),
            Ok(Some(object)) if object.is_empty() => Ok(Self),
            _ => Err(ApiError::invalid("this route takes no body")),
        }
    }
}

async fn whole_body(request: Request, app: &App) -> Result<Bytes, ApiError> {
    let message = "a body arrives whole within 30 s, and has at most 512 KiB";
    let bytes = Bytes::from_request(request, app).await;
    bytes.map_err(|rejection| ApiError::new(rejection.status(), "invalid_request", message))
}
