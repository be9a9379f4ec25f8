//! Finds whatever a piece of text names: a record, sessions, operations, agents or people.

use talon_projections::search::SearchResults;
use talon_runtime::{Active, CallerKind, ReadPermit};

use super::{names, people};
use crate::app::App;
use crate::error::ApiError;

/// No id that a caller sends is longer.
const TEXT_BYTES_MAX: usize = 1024;

/// The forms in which the log could hold a text if it were a session's id. A text that is too long is refused.
pub(crate) fn session_texts(
    app: &App,
    permit: &ReadPermit,
    text: &str,
) -> Result<[String; 2], ApiError> {
    if !(1..=TEXT_BYTES_MAX).contains(&text.len()) {
        return Err(ApiError::invalid(format!("a search has 1 to {TEXT_BYTES_MAX} bytes")));
    }
    Ok(app.talon.views().stored_forms(permit, text.into()))
}

/// Searches all of history that is in the permit's scope. If the text finds nothing, it is tried again as
/// the id that someone may have meant by `#48213` or `SUP 48213`.
pub(crate) async fn all(
    app: &App,
    permit: &ReadPermit,
    text: &str,
) -> Result<SearchResults, ApiError> {
    let text = text.trim();
    let results = as_typed(app, permit, text).await?;
    let bare = text.trim_matches(|character: char| !character.is_alphanumeric());
    let as_an_id = bare.split_whitespace().collect::<Vec<_>>().join("-");
    if results != SearchResults::default() || as_an_id.is_empty() || as_an_id == text {
        return Ok(results);
    }
    as_typed(app, permit, &as_an_id).await
}

async fn as_typed(app: &App, permit: &ReadPermit, text: &str) -> Result<SearchResults, ApiError> {
    let session_texts = session_texts(app, permit, text)?;
    let active = app.talon.policy().active()?;
    let wanted = text.to_owned();
    let results = app.talon.views().read(permit, move |reader, scope| {
        let Active { generation, settings, .. } = &*active;
        SearchResults::without_people(reader, generation, settings, scope, &wanted, &session_texts)
    });
    let mut results = results.await?;
    names::add_to_all(app, permit, results.record.as_mut_slice()).await?;
    names::add_to_all(app, permit, &mut results.operations.items).await?;
    // An agent is never told a name.
    if !permit.caller().is_a(CallerKind::Agent) {
        results.people = people::matching(app, permit, text).await?;
    }
    Ok(results)
}
