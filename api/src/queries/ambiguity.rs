//! A caller chooses its own ids for sessions and operations, so several agents may use the same one.

use axum::http::StatusCode;

use crate::error::ApiError;

/// Gives the one match, if there is any. Several are refused with `code`.
pub(super) fn only_one<T>(mut found: Vec<T>, code: &'static str) -> Result<Option<T>, ApiError> {
    if found.len() > 1 {
        let message = "several agents use this id; name the agent, or use the id that Talon gave";
        return Err(ApiError::new(StatusCode::CONFLICT, code, message));
    }
    Ok(found.pop())
}
