//! What the two streaming hooks share: events come in one at a time, and most get one result.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::admission::GrpcCall;

/// A supervisor sends its preflight as it opens the stream. No later event has a deadline.
const PREFLIGHT_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) type Results<R> = ReceiverStream<Result<R, Status>>;

pub(super) struct Lockstep<E, R> {
    call: Option<Arc<GrpcCall>>,
    events: Streaming<E>,
    results: mpsc::Sender<Result<R, Status>>,
}

impl<E, R> Lockstep<E, R> {
    /// The work gets a task of its own, so that it outlives the stream.
    pub(super) fn run<F>(
        request: Request<Streaming<E>>,
        work: impl FnOnce(Self) -> F,
    ) -> Response<Results<R>>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (results, stream) = mpsc::channel(1);
        let call = GrpcCall::of(&request);
        tokio::spawn(work(Self { call, events: request.into_inner(), results }));
        Response::new(stream.into())
    }

    pub(super) async fn first(&mut self) -> Option<E> {
        tokio::time::timeout(PREFLIGHT_TIMEOUT, self.next()).await.ok()?
    }

    pub(super) async fn next(&mut self) -> Option<E> {
        self.events.message().await.ok()?
    }

    /// The reason code, if admission has refused the latest event. That event is then empty.
    pub(super) fn refusal(&self) -> Option<&'static str> {
        Some(self.call.as_ref()?.refusal()?.code())
    }

    /// The first bytes of the event that admission has refused.
    pub(super) fn refused_start(&self) -> Option<&[u8]> {
        self.call.as_ref()?.refused_start.get().map(Vec::as_slice)
    }

    pub(super) async fn answer(&mut self, result: R) {
        self.results.send(Ok(result)).await.ok();
    }

    pub(super) async fn out_of_order(&mut self) {
        self.results.send(Err(Status::invalid_argument("this event is out of order"))).await.ok();
    }
}
