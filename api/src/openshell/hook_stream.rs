//! What the streaming hooks share: events come in one at a time, and results go out in order.

use std::sync::Arc;
use std::time::Duration;

use talon_domain::call::Ending;
use talon_proto::{MiddlewareSessionEnd, MiddlewareSessionEndReason};
use talon_runtime::Undecided;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::call::GrpcCall;

/// A supervisor sends its preflight as it opens the stream. No later event has a deadline.
const PREFLIGHT_TIMEOUT: Duration = Duration::from_secs(30);

/// The stream of results that tonic sends to the supervisor.
pub(super) type Results<Output> = ReceiverStream<Result<Output, Status>>;

/// Both directions of one streaming call.
pub(super) struct HookStream<Input, Output> {
    call: Option<Arc<GrpcCall>>,
    events: Streaming<Input>,
    results: mpsc::Sender<Result<Output, Status>>,
}

impl<Input, Output> HookStream<Input, Output> {
    /// Starts `work` on the call. It gets a task of its own, so that it outlives the stream.
    pub(super) fn run<F>(
        request: Request<Streaming<Input>>,
        work: impl FnOnce(Self) -> F,
    ) -> Response<Results<Output>>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (results, stream) = mpsc::channel(1);
        let call = GrpcCall::of(&request);
        tokio::spawn(work(Self { call, events: request.into_inner(), results }));
        Response::new(stream.into())
    }

    /// Gives the preflight, or `None` if it is late or the stream ends or breaks first.
    pub(super) async fn first(&mut self) -> Option<Input> {
        tokio::time::timeout(PREFLIGHT_TIMEOUT, self.next()).await.ok()?
    }

    /// Gives the next event, or `None` once the stream has ended or broken.
    pub(super) async fn next(&mut self) -> Option<Input> {
        self.events.message().await.ok()?
    }

    /// Gives the result of `work`, or drops it and gives `None` if the supervisor stops waiting first.
    pub(super) async fn unless_gone<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.results.closed() => None,
        }
    }

    /// Why admission has refused the latest event, if it has. That event is then empty.
    pub(super) fn undecided(&self) -> Option<&Undecided> {
        self.call.as_ref()?.refusal()
    }

    /// The reason code of that refusal.
    pub(super) fn refusal(&self) -> Option<&'static str> {
        self.undecided().map(Undecided::code)
    }

    /// The first bytes of the event that admission has refused.
    pub(super) fn refused_start(&self) -> Option<&[u8]> {
        self.call.as_ref()?.refused_start()
    }

    /// Sends the next result.
    pub(super) async fn answer(&mut self, result: Output) {
        // Sending fails only if the supervisor has gone, which the next read will show.
        self.results.send(Ok(result)).await.ok();
    }

    /// Ends the call with an error, because the latest event does not belong where it came.
    pub(super) async fn fail_as_out_of_order(&mut self) {
        self.fail(Status::invalid_argument("this event is out of order")).await;
    }

    /// Ends the call with an error, which OpenShell takes for a failure of the stage.
    pub(super) async fn fail(&mut self, status: Status) {
        // Sending fails only if the supervisor has gone, and then the call has ended anyway.
        self.results.send(Err(status)).await.ok();
    }
}

/// How a response has ended whose session ends before its body does.
pub(super) fn ending_of(end: &MiddlewareSessionEnd) -> Ending {
    match end.reason() {
        MiddlewareSessionEndReason::UpstreamDisconnect => Ending::ConnectionLost,
        _ => Ending::CallerLeft,
    }
}
