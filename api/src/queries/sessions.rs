//! Finds a session by Talon's id for it, or by its caller's own.

use talon_domain::command::Refusal;
use talon_projections::Until;
use talon_projections::session::{Session, Sessions};
use talon_runtime::ReadPermit;

use super::ambiguity::only_one;
use crate::app::App;
use crate::error::ApiError;

/// The session's summary, without its timeline.
pub(crate) async fn find(app: &App, permit: &ReadPermit, id: String) -> Result<Session, ApiError> {
    let found = app
        .talon
        .views()
        .read(permit, move |reader, scope| Sessions::find(reader, &id, scope))
        .await?;
    the_session(found)
}

/// The session with its timeline, as it stands or as it stood at `as_of`.
pub(crate) async fn in_detail(
    app: &App,
    permit: &ReadPermit,
    id: String,
    as_of: Option<Until>,
) -> Result<Session, ApiError> {
    if let Some(Until::Record(seq)) = as_of
        && seq > app.talon.views().last_seq()
    {
        return Err(ApiError::invalid("as_of is past the log's last record"));
    }
    // One read serves the summary and its timeline, so that they agree.
    let found = app.talon.views().read(permit, move |reader, scope| {
        let mut detailed = Vec::new();
        for session in Sessions::find(reader, &id, scope)? {
            match as_of {
                Some(until) => detailed.extend(Sessions::as_of(reader, &session, until)?),
                None => detailed.push(Sessions::in_detail(reader, session)?),
            }
        }
        Ok(detailed)
    });
    the_session(found.await?)
}

fn the_session(found: Vec<Session>) -> Result<Session, ApiError> {
    Ok(only_one(found, "session_ambiguous")?.ok_or(Refusal::SessionNotFound)?)
}
