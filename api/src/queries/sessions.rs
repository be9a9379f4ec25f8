//! Finds a session by Talon's id for it, or by its caller's own.

use talon_domain::access::Scope;
use talon_domain::command::Refusal;
use talon_engine::{EngineError, Reader};
use talon_projections::Until;
use talon_projections::session::{Session, Sessions};
use talon_runtime::{ReadPermit, now};

use super::ambiguity::only_one;
use crate::app::App;
use crate::error::ApiError;

/// The form in which the log holds the session that a client named `id`, which may be a stand-in. If
/// there is no such session yet, it is the form that one would get.
pub(crate) async fn stored_id(
    app: &App,
    permit: &ReadPermit,
    id: String,
) -> Result<String, ApiError> {
    if id.is_empty() {
        return Ok(id);
    }
    let [likelier, other] = app.talon.views().stored_forms(permit, id);
    let stored = app.talon.views().read(permit, move |reader, scope| {
        let is_only_under_other = Sessions::find(reader, &likelier, scope)?.is_empty()
            && !Sessions::find(reader, &other, scope)?.is_empty();
        Ok(if is_only_under_other { other } else { likelier })
    });
    Ok(stored.await?)
}

/// The session's summary, without its timeline.
pub(crate) async fn find(app: &App, permit: &ReadPermit, id: String) -> Result<Session, ApiError> {
    let forms = app.talon.views().stored_forms(permit, id);
    let found = app
        .talon
        .views()
        .read(permit, move |reader, scope| find_under(reader, &forms, scope))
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
    let forms = app.talon.views().stored_forms(permit, id);
    // One read serves the summary and its timeline, so that they agree.
    let found = app.talon.views().read(permit, move |reader, scope| {
        let mut detailed = Vec::new();
        for session in find_under(reader, &forms, scope)? {
            match as_of {
                Some(Until::Time(time)) => {
                    detailed.extend(Sessions::as_of_time(reader, &session, time, now())?)
                }
                Some(until) => detailed.extend(Sessions::as_of(reader, &session, until)?),
                None => detailed.push(Sessions::in_detail(reader, session)?),
            }
        }
        Ok(detailed)
    });
    the_session(found.await?)
}

/// Agents with different recognizers can hold one id in different forms. Of an agent that has it in both,
/// only the session under the first form counts.
fn find_under(
    reader: &Reader,
    forms: &[String],
    scope: &Scope,
) -> Result<Vec<Session>, EngineError> {
    let mut found: Vec<Session> = Vec::new();
    for form in forms {
        for session in Sessions::find(reader, form, scope)? {
            let has_same_owner = |earlier: &Session| {
                earlier.tenant_id == session.tenant_id && earlier.agent_id == session.agent_id
            };
            if !found.iter().any(has_same_owner) {
                found.push(session);
            }
        }
    }
    Ok(found)
}

fn the_session(found: Vec<Session>) -> Result<Session, ApiError> {
    Ok(only_one(found, "session_ambiguous")?.ok_or(Refusal::SessionNotFound)?)
}
