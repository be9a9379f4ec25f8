//! Tells a page that what its viewer may see has changed. The page then fetches itself again.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use talon_domain::ids::Seq;
use talon_projections::evidence::{Filter, Index};
use talon_projections::{Cursor, Order};

use super::cookies::ConsoleCookie;
use super::document::PageResult;
use super::viewer::Viewer;
use crate::http::feed::{self, FeedSender};

/// Under any load, a page is fetched no more often than this.
const PAUSE: Duration = Duration::from_millis(750);
/// A page is fetched this often with no change at all, so that charts and the time left move on.
const IDLE: Duration = Duration::from_secs(15);

pub(super) async fn changes(viewer: Viewer, headers: HeaderMap) -> PageResult {
    let cookie = ConsoleCookie::sign_in().value_in(&headers);
    let app = viewer.app.clone();
    let events = feed::spawn(&app, |sender| announce_changes(viewer, cookie, sender))?;
    // An nginx in front of Talon would gather the stream.
    Ok(([("x-accel-buffering", "no")], Sse::new(events)).into_response())
}

/// This ends on a fault, or once the cookie no longer holds.
async fn announce_changes(viewer: Viewer, cookie: String, sender: FeedSender) {
    let talon = &viewer.app.talon;
    loop {
        let seen = talon.views().last_seq();
        sender.send(Event::default().retry(2 * PAUSE).data("changed")).await;
        let Ok(Some(_)) = talon.access().signed_in(&cookie).await else { return };
        // The page is to be fetched again whether a change comes or the time runs out.
        tokio::time::timeout(IDLE, visible_change(&viewer, seen)).await.ok();
    }
}

/// Waits for a record after `seen` that is in the viewer's scope. A fault ends the wait too.
async fn visible_change(viewer: &Viewer, mut seen: Seq) {
    loop {
        tokio::time::sleep(PAUSE).await;
        viewer.app.talon.views().grown_past(seen).await;
        let examined = viewer.app.talon.views().read(&viewer.permit, move |reader, scope| {
            let filter = Filter { scope: scope.clone(), ..Filter::default() };
            let visible = Index::page(reader, filter, Order::Newest, Cursor::after(seen), 1)?;
            Ok((visible, reader.last_seq()?))
        });
        match examined.await {
            Ok((visible, last_seq)) if visible.items.is_empty() => seen = last_seq,
            _ => return,
        }
    }
}
