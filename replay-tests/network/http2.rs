//! Tests what HTTP/2 must not change: no call waits for another, and none is carried out twice.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::http::Response;
use bytes::Bytes;
use h2::server::{Connection, SendResponse};
use h2::{Reason, RecvStream, SendStream};
use talon_standins::Turn;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::server::TlsStream;

use super::tls::{acceptor, certified};
use super::*;

/// The fewest that HTTP/2 recommends, and what many servers allow.
const STREAMS_MAX: u32 = 100;

/// What the provider does with one request, once all of it has arrived.
#[derive(Clone, Copy)]
enum Act {
    Answer,
    /// Begins a stream, and leaves it open.
    Stream,
    Reset(Reason),
    /// Says in a GOAWAY that it has taken the request, and closes the connection.
    GoAway,
}

#[derive(Default)]
struct Http2Provider {
    script: VecDeque<Act>,
    requests: usize,
    connections: usize,
    /// The next connection gets a GOAWAY that excludes its first request.
    retires_next_connection: bool,
    open_streams: Vec<SendStream<Bytes>>,
}

type Shared = Arc<Mutex<Http2Provider>>;

async fn start() -> (Rig, Shared) {
    let provider = Shared::default();
    let acceptor = acceptor(&certified("127.0.0.1"), &["h2"]);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let serving = provider.clone();
    tokio::spawn(async move {
        loop {
            let (connection, _) = listener.accept().await.unwrap();
            let Ok(connection) = acceptor.accept(connection).await else { continue };
            if std::mem::take(&mut serving.lock().unwrap().retires_next_connection) {
                tokio::spawn(retire(connection));
            } else {
                tokio::spawn(serve(connection, serving.clone()));
            }
        }
    });
    (Rig::on(site_with("ca_file: ca.pem", &[("openai", &url)])).await, provider)
}

async fn serve(connection: TlsStream<TcpStream>, provider: Shared) -> Result<(), h2::Error> {
    let mut builder = h2::server::Builder::new();
    let mut connection = builder.max_concurrent_streams(STREAMS_MAX).handshake(connection).await?;
    provider.lock().unwrap().connections += 1;
    while let Some(accepted) = connection.accept().await {
        let (request, mut respond) = accepted?;
        let dialect = Dialect::at(request.uri().path());
        read_body(&mut connection, request.into_body()).await?;
        let mut provider = provider.lock().unwrap();
        provider.requests += 1;
        match provider.script.pop_front().unwrap_or(Act::Answer) {
            Act::Answer => {
                let body = dialect.whole(&Turn::default()).to_string();
                begin(&mut respond, "application/json")?.send_data(body.into(), true)?;
            }
            Act::Stream => provider.open_streams.push(begin(&mut respond, "text/event-stream")?),
            Act::Reset(reason) => respond.send_reset(reason),
            Act::GoAway => connection.abrupt_shutdown(Reason::NO_ERROR),
        }
    }
    Ok(())
}

/// A body arrives only while its connection is polled.
async fn read_body(
    connection: &mut Connection<TlsStream<TcpStream>, Bytes>,
    mut body: RecvStream,
) -> Result<(), h2::Error> {
    loop {
        tokio::select! {
            closed = std::future::poll_fn(|context| connection.poll_closed(context)) => return closed,
            chunk = body.data() => match chunk {
                Some(chunk) => body.flow_control().release_capacity(chunk?.len())?,
                None => return Ok(()),
            },
        }
    }
}

/// Waits for a request, and says in a GOAWAY that it has taken none. h2's server cannot do that.
async fn retire(mut connection: TlsStream<TcpStream>) -> std::io::Result<()> {
    const HEADERS_TYPE: u8 = 1;
    const EMPTY_SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    const GOAWAY_HEAD: [u8; 9] = [0, 0, 8, 7, 0, 0, 0, 0, 0];
    const NO_STREAM_AND_NO_ERROR: [u8; 8] = [0; 8];

    let mut preface = [0; 24];
    connection.read_exact(&mut preface).await?;
    connection.write_all(&EMPTY_SETTINGS).await?;
    loop {
        let mut head = [0; 9];
        connection.read_exact(&mut head).await?;
        if head[3] == HEADERS_TYPE {
            break;
        }
        let length = u32::from_be_bytes([0, head[0], head[1], head[2]]);
        connection.read_exact(&mut vec![0; length as usize]).await?;
    }
    connection.write_all(&GOAWAY_HEAD).await?;
    connection.write_all(&NO_STREAM_AND_NO_ERROR).await?;
    connection.flush().await?;
    // Closing with bytes unread would reset the connection, and could lose the GOAWAY.
    connection.read_to_end(&mut Vec::new()).await?;
    Ok(())
}

fn begin(
    respond: &mut SendResponse<Bytes>,
    media_type: &str,
) -> Result<SendStream<Bytes>, h2::Error> {
    let head = Response::builder().header("content-type", media_type).body(()).unwrap();
    respond.send_response(head, false)
}

#[tokio::test]
async fn calls_share_a_connection_and_none_waits_for_a_providers_limit_on_streams() {
    let (rig, provider) = start().await;
    for _ in 0..40 {
        assert_eq!(status_of_chat(&rig, "openai").await, 200);
    }
    assert_eq!(provider.lock().unwrap().connections, 1);

    let mut streams = Vec::new();
    for _ in 0..STREAMS_MAX + 1 {
        provider.lock().unwrap().script.push_back(Act::Stream);
        let stream = chat(&rig, "openai", true).send().await.unwrap();
        assert_eq!(stream.status(), 200);
        streams.push(stream);
    }
    assert_eq!(status_of_chat(&rig, "openai").await, 200);
    assert_eq!(provider.lock().unwrap().connections, 4);

    // A caller that leaves ends its own stream at the provider, and no other.
    drop(streams.remove(0));
    let mut abandoned = provider.lock().unwrap().open_streams.remove(0);
    let reset = std::future::poll_fn(|context| abandoned.poll_reset(context)).await;
    assert_eq!(reset.unwrap(), Reason::CANCEL);
    let events = Dialect::Chat.events(&Turn::default(), true).concat();
    provider.lock().unwrap().open_streams[0].send_data(events.into(), true).unwrap();
    assert!(streams.remove(0).text().await.unwrap().ends_with("data: [DONE]\n\n"));
}

#[tokio::test]
async fn a_request_is_offered_again_only_if_the_provider_says_that_it_has_not_processed_it() {
    let (rig, provider) = start().await;
    let refuse = Act::Reset(Reason::REFUSED_STREAM);
    let cases: [(&[Act], _, _, _); _] = [
        (&[refuse], 200, "", 2),
        (&[refuse; 3], 502, "not_sent", 3),
        (&[Act::Reset(Reason::INTERNAL_ERROR)], 502, "connection_lost", 1),
        (&[Act::GoAway], 502, "connection_lost", 1),
    ];
    for (script, status, error, requests) in cases {
        provider.lock().unwrap().script.extend(script);
        assert_eq!(status_of_chat(&rig, "openai").await, status, "{error}");
        let settled = rig.settlement().await;
        assert_eq!(settled["execution"]["error"].as_str().unwrap_or_default(), error);
        assert_eq!(std::mem::take(&mut provider.lock().unwrap().requests), requests, "{error}");
    }
    assert_eq!(status_of_chat(&rig, "openai").await, 200);
}

#[tokio::test]
async fn a_goaway_repeats_no_request_whose_headers_alone_make_a_change() {
    let (rig, provider) = start().await;
    let at_openai = |call: &str| rig.rest(&call.replace(' ', " /v1/proxy/openai/v1/"), KEY);
    let (_, _, body) = Dialect::Responses.request("hello", false);
    assert_eq!(answer(at_openai("POST responses").json(&body)).await.0, 200);

    let cases = [
        (chat(&rig, "openai", false), 200, 1),
        (at_openai("GET responses/resp_1"), 200, 1),
        (at_openai("POST responses/resp_1/cancel"), 502, 0),
        (at_openai("DELETE responses/resp_1"), 502, 0),
    ];
    for (request, status, requests) in cases {
        // This closes the connection that is open, so that the case needs a new one.
        provider.lock().unwrap().script.push_back(Act::GoAway);
        assert_eq!(status_of_chat(&rig, "openai").await, 502);
        provider.lock().unwrap().requests = 0;

        provider.lock().unwrap().retires_next_connection = true;
        let name = format!("{request:?}");
        assert_eq!(answer(request).await.0, status, "{name}");
        assert!(!provider.lock().unwrap().retires_next_connection, "{name}");
        assert_eq!(provider.lock().unwrap().requests, requests, "{name}");
    }
}
