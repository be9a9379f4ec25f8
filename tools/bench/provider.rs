//! A provider in a process of its own, whose answers are written out before the first request.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use memchr::memmem;
use talon_standins::{Dialect, Turn};
use tokio::net::TcpSocket;

use crate::child::Running;
use crate::connection::{Connection, Message, header};
use crate::traffic::{EMAIL_ADDRESS, KEY_PREFIX};

/// With this argument and the word for one kind of [`Streams`], the benchmark's program is the provider.
pub(crate) const ARGUMENT: &str = "serve-provider";
/// The input and output tokens that every reply reports.
pub(crate) const TOKENS_PER_REPLY: usize = 90;
pub(crate) const EVENTS_PER_STREAM: usize = 200;
/// A word that comes early in every reply.
pub(crate) const EARLY_WORD: &str = "packing";
const SENTENCE: &str =
    "We have checked the packing list, and will send the 2 missing items today. ";
/// A proxy may open a connection for every call in flight at once.
const BACKLOG: u32 = 4096;

const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";

/// How the provider answers a call that asks for a stream. Any other call gets [`whole_reply`].
#[derive(Clone, Copy)]
pub(crate) enum Streams {
    /// With a stream that starts and stays open.
    Endless,
    /// With [`stream_events`], each in a write of its own.
    EventByEvent,
    /// With [`stream_events`], all in one write.
    AllAtOnce,
}

impl Streams {
    const ALL: [Self; 3] = [Self::Endless, Self::EventByEvent, Self::AllAtOnce];

    fn word(self) -> &'static str {
        match self {
            Self::Endless => "endless",
            Self::EventByEvent => "event-by-event",
            Self::AllAtOnce => "all-at-once",
        }
    }

    /// Returns the response, in the pieces in which it is written.
    fn writes(self) -> Vec<String> {
        match self {
            Self::Endless => {
                let events = Dialect::Chat.events(&Turn::saying(&[SENTENCE; 10]), true);
                vec![format!("{STREAM_HEAD}{}", chunk(&events[..=10].concat()))]
            }
            Self::EventByEvent => {
                let mut writes = vec![STREAM_HEAD.to_owned()];
                writes.extend(stream_events().iter().map(|event| chunk(event)));
                writes.push(chunk(""));
                writes
            }
            Self::AllAtOnce => vec![Self::EventByEvent.writes().concat()],
        }
    }
}

/// Returns a reply with about 1 KiB of prose.
pub(crate) fn whole_reply() -> String {
    Dialect::Chat.whole(&Turn::saying(&[SENTENCE; 10])).to_string()
}

/// Returns the events of a complete stream, most of which bring one word.
pub(crate) fn stream_events() -> Vec<String> {
    // The other four are the role, the reason to finish, the usage and `[DONE]`.
    let words = SENTENCE.split_whitespace().cycle().take(EVENTS_PER_STREAM - 4);
    let text = words.map(|word| format!(" {word}")).collect();
    let events = Dialect::Chat.events(&Turn { text, ..Turn::default() }, true);
    assert_eq!(events.len(), EVENTS_PER_STREAM, "the report counts on this length");
    events
}

fn json_response(status: &str, body: &str) -> String {
    let length = body.len();
    format!(
        "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n{body}"
    )
}

fn chunk(data: &str) -> String {
    format!("{:x}\r\n{data}\r\n", data.len())
}

/// Starts a provider. It serves until the returned process is dropped.
pub(crate) fn start(streams: Streams) -> Result<(Running, SocketAddr)> {
    let (running, address) = Running::again(&[ARGUMENT, streams.word()])?;
    Ok((running, address.parse()?))
}

/// The responses to the two kinds of call.
struct Responses {
    whole: String,
    stream_writes: Vec<String>,
}

/// Serves with the streams that `word` names, and prints its address.
pub(crate) async fn serve(word: &str) -> Result<()> {
    let streams = Streams::ALL.into_iter().find(|streams| streams.word() == word);
    let responses = Arc::new(Responses {
        whole: json_response("200 OK", &whole_reply()),
        stream_writes: streams.context("there are no such streams")?.writes(),
    });
    let socket = TcpSocket::new_v4()?;
    socket.bind("127.0.0.1:0".parse()?)?;
    let listener = socket.listen(BACKLOG)?;
    println!("{}", listener.local_addr()?);
    loop {
        let (stream, _) = listener.accept().await?;
        // The task ends with an error when its client goes, which is no fault of the provider's.
        tokio::spawn(answer_requests(Connection::new(stream)?, responses.clone()));
    }
}

async fn answer_requests(mut connection: Connection, responses: Arc<Responses>) -> Result<()> {
    loop {
        let request = connection.read().await?;
        if request.head.starts_with("GET /health ") {
            connection.write(&json_response("200 OK", "{}")).await?;
        } else if lacks_redaction(&request) {
            let error = r#"{"error":{"message":"the e-mail address was not redacted"}}"#;
            connection.write(&json_response("400 Bad Request", error)).await?;
        } else if memmem::find(request.body, br#""stream":true"#).is_some() {
            for piece in &responses.stream_writes {
                connection.write(piece).await?;
            }
        } else {
            connection.write(&responses.whole).await?;
        }
    }
}

/// A pass-through forwards the agent's own key, and may forward the e-mail address. Talon sends the
/// provider's key, and may not. Both questions are asked of every request, so that each costs the same.
fn lacks_redaction(request: &Message) -> bool {
    let has_address = memmem::find(request.body, EMAIL_ADDRESS.as_bytes()).is_some();
    let key = header(request.head, "authorization").and_then(|value| value.strip_prefix("Bearer "));
    let is_passed_through = key.is_some_and(|key| key.starts_with(KEY_PREFIX));
    has_address && !is_passed_through
}
