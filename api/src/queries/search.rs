//! Finds whatever a piece of text names: a record, sessions, operations, agents or people.

use talon_domain::ids::{OpaqueId, PersonId};
use talon_projections::evidence::{Filter, Index, KnownValues};
use talon_projections::search::{Found, PersonMatch, SearchResults};
use talon_projections::{Cursor, Order};
use talon_runtime::{Active, CallerKind, ReadPermit};

use super::names;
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

/// Searches all of history that is in the permit's scope.
pub(crate) async fn all(
    app: &App,
    permit: &ReadPermit,
    text: &str,
) -> Result<SearchResults, ApiError> {
    let text = text.trim();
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
        results.people = people(app, permit, text).await?;
    }
    Ok(results)
}

/// Anyone is found by their whole name or id. Those who hold keys, review or sign in are few, so they are
/// found by any part of their names too.
async fn people(
    app: &App,
    permit: &ReadPermit,
    text: &str,
) -> Result<Found<PersonMatch>, ApiError> {
    let lower_case = text.to_lowercase();
    let mut candidates = app.talon.views().people_named(permit, text.into()).await?;
    candidates.extend(lower_case.parse::<PersonId>());
    let read = app.talon.views().read(permit, move |reader, scope| {
        let mut named = Vec::new();
        for id in candidates {
            let filter =
                Filter { scope: scope.clone(), person: Some(id.to_string()), ..Filter::default() };
            if !Index::page(reader, filter, Order::Newest, Cursor::default(), 1)?.items.is_empty() {
                named.push(id.to_string());
            }
        }
        Ok((named, KnownValues::staff(reader, scope)?))
    });
    let (named, staff) = read.await?;

    let opaque = |id: &String| id.parse::<OpaqueId>().ok();
    let ids = named.iter().chain(&staff.values).filter_map(opaque).collect();
    let book = app.talon.views().names_of(permit, ids).await?;
    let with_name = |id: &String| PersonMatch {
        id: id.clone(),
        name: opaque(id).and_then(|id| book.get(id)).unwrap_or(id).into(),
    };
    let mut matches: Vec<_> = staff.values.iter().map(with_name).collect();
    // The id of someone who has been erased is no name, and would match by chance.
    matches.retain(|person| opaque(&person.name).is_none());
    matches.retain(|person| person.name.to_lowercase().contains(&lower_case));
    matches.sort_by_cached_key(|person| {
        (person.name.to_lowercase() != lower_case, person.name.clone())
    });
    matches.splice(0..0, named.iter().map(with_name));

    let mut found =
        Found::first_distinct(matches, SearchResults::OF_A_KIND_MAX, |person| person.id.clone());
    found.has_more |= staff.is_partial;
    Ok(found)
}
