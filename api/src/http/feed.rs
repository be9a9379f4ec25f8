//! A stream of server-sent events that a task of its own writes.

use std::convert::Infallible;

use axum::response::sse::Event;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;

use crate::app::App;
use crate::error::ApiError;

/// Events that reach the connection together, which costs it one wake-up.
struct EventGroup {
    events: std::vec::IntoIter<Event>,
    /// This is dropped once the connection has taken the last of them.
    _untaken: oneshot::Sender<Infallible>,
}

impl Iterator for EventGroup {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        self.events.next()
    }
}

/// The writing end of a feed.
pub(crate) struct FeedSender(mpsc::Sender<EventGroup>);

impl FeedSender {
    /// Waits until the caller has taken the event.
    pub(crate) async fn send(&self, event: Event) {
        self.send_all(vec![event]).await;
    }

    /// Waits until the caller has taken all the events.
    pub(crate) async fn send_all(&self, events: Vec<Event>) {
        let (untaken, all_taken) = oneshot::channel();
        let group = EventGroup { events: events.into_iter(), _untaken: untaken };
        if self.0.send(group).await.is_err() {
            // The caller has gone, so `spawn` is about to drop the writer.
            std::future::pending().await
        }
        let Err(_dropped) = all_taken.await;
    }
}

/// Runs `write` until it ends, its caller goes or the server stops. Until then the feed takes one of
/// its caller's places to wait, and it is refused if there is none.
pub(crate) fn spawn<Writer: Future<Output = ()> + Send + 'static>(
    app: &App,
    write: impl FnOnce(FeedSender) -> Writer,
) -> Result<BoxStream<'static, Result<Event, Infallible>>, ApiError> {
    let place = app.place_to_wait()?;
    let (sender, events) = mpsc::channel(1);
    let writer = write(FeedSender(sender.clone()));
    let shutdown = app.shutdown.clone();
    tokio::spawn(async move {
        tokio::select! {
            () = writer => {}
            () = sender.closed() => {}
            () = shutdown.cancelled() => {}
        }
        drop(place);
    });
    Ok(ReceiverStream::new(events).flat_map(stream::iter).map(Ok).boxed())
}
