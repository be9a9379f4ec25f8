//! Finds the people whom records name. No fold holds a name, so this also reads the sealed ones.

use talon_domain::ids::OpaqueId;
use talon_projections::evidence::{Filter, Index, KnownValues};
use talon_projections::search::{Found, PersonMatch, SearchResults};
use talon_projections::{Cursor, Order};
use talon_runtime::ReadPermit;

use crate::app::App;
use crate::error::ApiError;

/// What the records in scope call the person with this whole name or id: their opaque ids, and the name of
/// their credential. The list is empty if no such record names them.
pub(super) async fn ids_of(
    app: &App,
    permit: &ReadPermit,
    name: &str,
) -> Result<Vec<String>, ApiError> {
    let sealed = app.talon.views().people_named(permit, name.into()).await?;
    let mut candidates: Vec<_> = sealed.iter().map(ToString::to_string).collect();
    candidates.push(name.to_lowercase());
    let ids = app.talon.views().read(permit, move |reader, scope| {
        let mut ids = Vec::new();
        for id in candidates {
            let filter =
                Filter { scope: scope.clone(), person: vec![id.clone()], ..Filter::default() };
            if !Index::page(reader, filter, Order::Newest, Cursor::default(), 1)?.items.is_empty() {
                ids.push(id);
            }
        }
        Ok(ids)
    });
    Ok(ids.await?)
}

/// Anyone is found by their whole name or id. Those who hold keys, review or sign in are few, so they are
/// found by any part of their names too.
pub(super) async fn matching(
    app: &App,
    permit: &ReadPermit,
    text: &str,
) -> Result<Found<PersonMatch>, ApiError> {
    let exact = ids_of(app, permit, text).await?;
    let staff = app.talon.views().read(permit, KnownValues::staff).await?;
    let opaque = |id: &String| id.parse::<OpaqueId>().ok();
    let ids = exact.iter().chain(&staff.values).filter_map(opaque).collect();
    let book = app.talon.views().names_of(permit, ids).await?;
    let with_name = |id: &String| PersonMatch {
        id: id.clone(),
        name: opaque(id).and_then(|id| book.get(id)).unwrap_or(id).into(),
    };

    let lower_case = text.to_lowercase();
    let mut by_a_part: Vec<_> = staff.values.iter().map(with_name).collect();
    // The id of someone who has been erased is no name, and would match by chance.
    by_a_part.retain(|person| {
        opaque(&person.name).is_none() && person.name.to_lowercase().contains(&lower_case)
    });
    by_a_part.sort_by_cached_key(|person| person.name.to_lowercase());

    let matches = exact.iter().map(with_name).chain(by_a_part).collect();
    let mut found =
        Found::first_distinct(matches, SearchResults::OF_A_KIND_MAX, |person| person.id.clone());
    found.has_more |= staff.is_partial;
    Ok(found)
}
