//! Generates load on a proxy, as a fleet of agents would.

use std::fmt::Write;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::task::JoinSet;

use crate::connection::{Connection, Message, is_success};
use crate::contest::{Generator, Throughput};
use crate::expected::Expected;
use crate::provider::EARLY_WORD;
use crate::traffic::{self, AGENTS, SESSION_HEADER, Traffic, agent_name, key_of};

/// The path of a chat at the provider, and at a pass-through.
pub(crate) const CHAT_PATH: &str = "/v1/chat/completions";
/// The path of a chat at Talon.
pub(crate) const PROXIED_PATH: &str = "/v1/proxy/openai/v1/chat/completions";

/// Where agents send their calls.
#[derive(Clone, Copy)]
pub(crate) struct Endpoint {
    pub(crate) address: SocketAddr,
    pub(crate) path: &'static str,
}

/// The fleet's calls to one proxy. Clones share their place in the traffic.
#[derive(Clone)]
pub(crate) struct ProxyLoad {
    /// The keys that the agents use in turn.
    pub(crate) keys: Vec<String>,
    pub(crate) expected: Expected,
    address: SocketAddr,
    /// The request line and the headers that all calls share.
    shared_head: String,
    body: String,
    traffic: Traffic,
}

impl ProxyLoad {
    /// Asks for whole replies.
    pub(crate) fn new(endpoint: Endpoint) -> Self {
        Self::of_exchange(endpoint, traffic::body(), Expected::whole_reply())
    }

    /// Asks for streams.
    pub(crate) fn streaming(endpoint: Endpoint) -> Self {
        Self::of_exchange(endpoint, traffic::streaming_body(), Expected::whole_stream())
    }

    fn of_exchange(endpoint: Endpoint, body: String, expected: Expected) -> Self {
        let Endpoint { address, path } = endpoint;
        let shared_head = format!(
            "POST {path} HTTP/1.1\r\nhost: localhost\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n",
            body.len()
        );
        Self {
            keys: (0..AGENTS).map(|index| key_of(&agent_name(index))).collect(),
            expected,
            address,
            shared_head,
            body,
            traffic: Traffic::default(),
        }
    }

    pub(crate) fn add_header(&mut self, name: &str, value: &str) {
        self.shared_head += &format!("{name}: {value}\r\n");
    }

    /// Puts the whole text of the next call's request in the place of what `request` holds.
    fn write_next_request(&self, request: &mut String) -> Result<()> {
        let call = self.traffic.next_call();
        let Self { shared_head, body, .. } = self;
        let key = &self.keys[call.agent() % self.keys.len()];
        let session = call.session_id();
        request.clear();
        write!(request, "{shared_head}authorization: Bearer {key}\r\n")?;
        write!(request, "{SESSION_HEADER}: {session}\r\n\r\n{body}")?;
        Ok(())
    }

    /// Makes one call, and reads until the text of its stream has begun.
    pub(crate) async fn open_stream(&self) -> Result<Connection> {
        let mut request = String::new();
        self.write_next_request(&mut request)?;
        let mut connection = Connection::open(self.address).await?;
        connection.write(&request).await?;
        connection.read_start(EARLY_WORD).await?;
        Ok(connection)
    }

    /// Makes one call after another, and returns how many it made.
    async fn call_until(self, end: Instant, mut connection: Connection) -> Result<usize> {
        let mut request = String::new();
        let mut calls = 0;
        while Instant::now() < end {
            self.write_next_request(&mut request)?;
            connection.write(&request).await?;
            self.check(&connection.read().await?)?;
            calls += 1;
        }
        Ok(calls)
    }

    fn check(&self, answer: &Message) -> Result<()> {
        let body = || String::from_utf8_lossy(answer.body);
        ensure!(is_success(answer.head), "a call failed: {}{}", answer.head, body());
        ensure!(self.expected.is_met_by(answer.body), "a reply is cut or changed: {}", body());
        Ok(())
    }
}

impl Generator for ProxyLoad {
    /// Each call in flight has a connection of its own, which is opened before the clock starts.
    async fn generate(&mut self, in_flight: usize, duration: Duration) -> Result<Throughput> {
        let mut connections = Vec::new();
        for _ in 0..in_flight {
            connections.push(Connection::open(self.address).await?);
        }
        let start = Instant::now();
        let mut callers = JoinSet::new();
        for connection in connections {
            callers.spawn(self.clone().call_until(start + duration, connection));
        }
        let calls = callers.join_all().await.into_iter().sum::<Result<_>>()?;
        Ok(Throughput { calls, elapsed: start.elapsed() })
    }
}
