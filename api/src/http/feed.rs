//! A stream of server-sent events that a task of its own writes.

use std::convert::Infallible;

use axum::response::sse::Event;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::app::App;
use crate::error::ApiError;

/// The writing end of a feed.
pub(crate) struct FeedSender(mpsc::Sender<Result<Event, Infallible>>);

impl FeedSender {
    /// Waits until the caller has taken the event before this one.
    pub(crate) async fn send(&self, event: Event) {
        if self.0.send(Ok(event)).await.is_err() {
            // The caller has gone, so `spawn` is about to drop the writer.
            std::future::pending().await
        }
    }
}

/// Runs `write` until it ends, its caller goes or the server stops. Until then the feed takes one of
/// its caller's places to wait, and it is refused if there is none.
pub(crate) fn spawn<Writer: Future<Output = ()> + Send + 'static>(
    app: &App,
    write: impl FnOnce(FeedSender) -> Writer,
) -> Result<ReceiverStream<Result<Event, Infallible>>, ApiError> {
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
    Ok(ReceiverStream::new(events))
}
