//! Adds the sealed names to views that hold opaque ids.

use talon_projections::names::{Names, WithNames};
use talon_runtime::ReadPermit;

use crate::app::App;
use crate::error::ApiError;

/// The views must have been read with this permit.
pub(crate) async fn add_to_all(
    app: &App,
    permit: &ReadPermit,
    views: &mut [impl WithNames],
) -> Result<(), ApiError> {
    let ids = views.iter().flat_map(WithNames::opaque_ids).collect();
    let book = app.talon.views().names_of(permit, ids).await?;
    for view in views {
        let mut names = Names::new();
        for id in view.opaque_ids() {
            if let Some(name) = book.get(id) {
                names.insert(id.to_string(), name.into());
            }
        }
        view.set_names(names);
    }
    Ok(())
}

/// The same for one view.
pub(crate) async fn added<V: WithNames>(
    app: &App,
    permit: &ReadPermit,
    mut view: V,
) -> Result<V, ApiError> {
    add_to_all(app, permit, std::slice::from_mut(&mut view)).await?;
    Ok(view)
}
