//! Generates load on the middleware, as supervisors would.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use memchr::memmem;
use talon_proto::{
    Decision, HttpHeader, HttpRequestEvaluation, HttpRequestResult, HttpResponseBodyMode,
};
use talon_standins::{Dialect, Request, Site, Supervisor, Turn};
use tokio::task::JoinSet;

use crate::contest::{Generator, IN_FLIGHT, Throughput};
use crate::measure::{ROUND, median, micros};
use crate::provider::whole_reply;
use crate::traffic::{self, AGENTS, EMAIL_ADDRESS, SESSION_HEADER, Traffic, agent_name};

/// One supervisor runs at most this many calls at once, on its one connection.
pub(crate) const IN_FLIGHT_PER_CONNECTION: usize = 32;

const STREAMED_PIECES: usize = 50;

/// The hooks through which a supervisor takes each call.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Hooks {
    Request,
    RequestAndResponse,
    /// These three are the second version's.
    RequestV2,
    RequestAndResponseV2,
    RequestAndStreamV2,
}

impl Hooks {
    pub(crate) fn is_v2(self) -> bool {
        !matches!(self, Self::Request | Self::RequestAndResponse)
    }

    /// The provider's reply, if it is taken through the response hook.
    pub(crate) fn reply(self) -> Option<Reply> {
        match self {
            Self::Request | Self::RequestV2 => None,
            Self::RequestAndResponse | Self::RequestAndResponseV2 => {
                Some(Reply::Whole(whole_reply().into()))
            }
            Self::RequestAndStreamV2 => {
                let turn = Turn::saying(&["word "; STREAMED_PIECES]);
                Some(Reply::Stream(Dialect::Chat.events(&turn, true).into()))
            }
        }
    }
}

#[derive(Clone)]
pub(crate) enum Reply {
    Whole(Arc<str>),
    /// Each event is a chunk of its own.
    Stream(Arc<[String]>),
}

/// Supervisors that call one middleware. Clones share their connections and their place in the traffic.
#[derive(Clone)]
pub(crate) struct MiddlewareLoad {
    sandboxes: Arc<[Sandbox]>,
    callers: Callers,
    reply: Option<Reply>,
    must_redact: bool,
    traffic: Traffic,
}

#[derive(Clone, Copy)]
enum Callers {
    /// One request is repeated, on as few connections as it takes.
    OneAgent,
    /// The traffic chooses the sandbox and the session of each call.
    Fleet,
}

/// A supervisor with its own connection and token, and the request that its sandbox makes.
struct Sandbox {
    supervisor: Supervisor,
    token: String,
    evaluation: HttpRequestEvaluation,
}

impl Sandbox {
    fn new(site: &Site, endpoint: &str, request: &Request) -> Result<Self> {
        Ok(Self {
            supervisor: site.supervisor(endpoint)?,
            token: site.gateway.token(&request.sandbox),
            evaluation: request.evaluation(),
        })
    }

    async fn evaluate(&self, evaluation: HttpRequestEvaluation) -> Result<HttpRequestResult> {
        let result = self.supervisor.evaluate(evaluation, Some(&self.token)).await;
        result.map_err(|failure| anyhow!(failure))
    }

    async fn deliver(&self, evaluation: &HttpRequestEvaluation, reply: &Reply) -> Result<()> {
        match reply {
            Reply::Whole(body) => self.deliver_whole(evaluation, body).await,
            Reply::Stream(events) => self.deliver_stream(evaluation, events).await,
        }
    }

    /// Takes a stream through the response hook. It fails unless the middleware sends it back to its end.
    async fn deliver_stream(
        &self,
        evaluation: &HttpRequestEvaluation,
        events: &[String],
    ) -> Result<()> {
        let asked = (evaluation, Some(self.token.as_str()));
        let mut stage = self
            .supervisor
            .begin_response(asked, 200, [("content-type", "text/event-stream")])
            .await?;
        ensure!(stage.mode == Some(HttpResponseBodyMode::StreamBytes), "a stream was not read");
        for event in events {
            stage.send(event.as_bytes()).await?;
        }
        let delivery = stage.finish().await?;
        ensure!(delivery.body.ends_with(b"[DONE]\n\n"), "a stream was not delivered: {delivery:?}");
        Ok(())
    }

    /// Takes a reply through the response hook. It fails unless the middleware reads and passes all of it.
    async fn deliver_whole(&self, evaluation: &HttpRequestEvaluation, reply: &str) -> Result<()> {
        let length = reply.len().to_string();
        let headers = [("content-type", "application/json"), ("content-length", &length)];
        let asked = (evaluation, Some(self.token.as_str()));
        let mut stage = self.supervisor.begin_response(asked, 200, headers).await?;
        let is_read_whole = stage.mode == Some(HttpResponseBodyMode::WholeBodyBytes);
        ensure!(is_read_whole, "a reply was not read whole: {:?}", stage.delivery);
        stage.send(reply.as_bytes()).await?;
        let delivery = stage.finish().await?;
        ensure!(delivery.body == reply.as_bytes(), "a reply was not delivered: {delivery:?}");
        Ok(())
    }
}

/// The result of one [`MiddlewareLoad::run`], with a latency for each call.
pub(crate) struct Round {
    pub(crate) latencies: Vec<Duration>,
    pub(crate) elapsed: Duration,
}

impl Round {
    pub(crate) fn throughput(&self) -> Throughput {
        Throughput { calls: self.latencies.len(), elapsed: self.elapsed }
    }
}

impl MiddlewareLoad {
    /// Repeats one request through the request hook, with up to [`IN_FLIGHT`] calls at once.
    pub(crate) fn repeating(site: &Site, endpoint: &str, request: &Request) -> Result<Self> {
        let connections = IN_FLIGHT / IN_FLIGHT_PER_CONNECTION;
        let sandboxes = (0..connections).map(|_| Sandbox::new(site, endpoint, request));
        Ok(Self {
            sandboxes: sandboxes.collect::<Result<_>>()?,
            callers: Callers::OneAgent,
            reply: None,
            must_redact: false,
            traffic: Traffic::default(),
        })
    }

    /// Makes the fleet's calls, each of which must come back redacted.
    pub(crate) fn of_fleet(site: &Site, endpoint: &str, hooks: Hooks) -> Result<Self> {
        let mut sandboxes = Vec::new();
        for index in 0..AGENTS {
            let request = Request::chat(&agent_name(index), traffic::body());
            sandboxes.push(Sandbox::new(site, endpoint, &request)?);
        }
        Ok(Self {
            sandboxes: sandboxes.into(),
            callers: Callers::Fleet,
            reply: hooks.reply(),
            must_redact: true,
            traffic: Traffic::default(),
        })
    }

    /// Accepts results that leave the request as it is, which is all that a no-op gives.
    pub(crate) fn without_redaction(self) -> Self {
        Self { must_redact: false, ..self }
    }

    /// Returns the median latency in µs, with one call in flight.
    pub(crate) async fn latency(&self) -> Result<f64> {
        Ok(micros(median(self.run(1, ROUND / 2).await?.latencies)))
    }

    /// Keeps `in_flight` calls going for the duration. It fails unless every call is allowed.
    pub(crate) async fn run(&self, in_flight: usize, duration: Duration) -> Result<Round> {
        let start = Instant::now();
        let mut callers = JoinSet::new();
        for caller in 0..in_flight {
            callers.spawn(self.clone().call_until(start + duration, caller));
        }
        let latencies = callers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.concat();
        Ok(Round { latencies, elapsed: start.elapsed() })
    }

    /// Makes one call after another, and returns the latency of each.
    async fn call_until(self, end: Instant, caller: usize) -> Result<Vec<Duration>> {
        let mut latencies = Vec::new();
        while Instant::now() < end {
            let (sandbox, evaluation) = self.next_call(caller);
            let sent = Instant::now();
            if let Some(reply) = &self.reply {
                self.check(&sandbox.evaluate(evaluation.clone()).await?)?;
                sandbox.deliver(&evaluation, reply).await?;
            } else {
                self.check(&sandbox.evaluate(evaluation).await?)?;
            }
            latencies.push(sent.elapsed());
        }
        Ok(latencies)
    }

    fn next_call(&self, caller: usize) -> (&Sandbox, HttpRequestEvaluation) {
        let call = self.traffic.next_call();
        let (sandbox, session) = match self.callers {
            Callers::OneAgent => (&self.sandboxes[caller / IN_FLIGHT_PER_CONNECTION], None),
            Callers::Fleet => (&self.sandboxes[call.agent()], Some(call.session_id())),
        };
        let mut evaluation = sandbox.evaluation.clone();
        evaluation.context.get_or_insert_default().request_id = call.request_id();
        if let Some(session) = session {
            evaluation.headers.push(HttpHeader { name: SESSION_HEADER.into(), value: session });
        }
        (sandbox, evaluation)
    }

    fn check(&self, result: &HttpRequestResult) -> Result<()> {
        ensure!(result.decision() == Decision::Allow, "denied: {}", result.reason);
        if self.must_redact {
            let has_address = memmem::find(&result.body, EMAIL_ADDRESS.as_bytes()).is_some();
            ensure!(result.has_body && !has_address, "the e-mail address was not redacted");
        }
        Ok(())
    }
}

impl Generator for MiddlewareLoad {
    async fn generate(&mut self, in_flight: usize, duration: Duration) -> Result<Throughput> {
        Ok(self.run(in_flight, duration).await?.throughput())
    }
}
