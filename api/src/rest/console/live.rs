//! Tells a page that what its viewer may see has changed. The page then fetches itself again.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use talon_projections::evidence::{Filter, Index};
use talon_projections::{Cursor, Order};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::layout::Page;
use super::viewer::Viewer;

/// Under any load, a page is fetched no more often than this.
const PAUSE: Duration = Duration::from_millis(750);
/// With no change at all, so that charts and the time left move on.
const IDLE: Duration = Duration::from_secs(15);

pub(super) async fn changes(viewer: Viewer) -> Page {
    let (place, (sender, events)) = (viewer.app.place_to_wait()?, mpsc::channel(1));
    tokio::spawn(async move {
        tokio::select! {
            _ = follow(&viewer, &sender) => {}
            () = sender.closed() => {}
            () = viewer.app.shutdown.cancelled() => {}
        }
        drop(place);
    });
    Ok(([("x-accel-buffering", "no")], Sse::new(ReceiverStream::new(events))).into_response())
}

/// Ends on a fault, or once the viewer is signed out.
async fn follow(viewer: &Viewer, sender: &mpsc::Sender<Result<Event, Infallible>>) -> Option<()> {
    let (talon, filter) =
        (&viewer.app.talon, Filter { scope: viewer.caller().scope(), ..Filter::default() });
    loop {
        let mut seen = talon.engine().durable_seq();
        sender.send(Ok(Event::default().retry(2 * PAUSE).data("changed"))).await.ok()?;
        talon.signed_in(&viewer.cookie).await.ok()??;
        let changed = async {
            loop {
                tokio::time::sleep(PAUSE).await;
                talon.engine().grown_past(seen).await;
                let (filter, page) = (filter.clone(), (Cursor::after(seen), 1));
                let read = viewer.app.read(move |it| {
                    Ok((Index::list(it, filter, Order::Newest, page)?, it.last_seq()?))
                });
                match read.await {
                    Ok((new, last)) if new.items.is_empty() => seen = last,
                    _ => return,
                }
            }
        };
        tokio::time::timeout(IDLE, changed).await.ok();
    }
}
