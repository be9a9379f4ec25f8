//! What a careless or greedy caller does to a server: it starts things and does not finish them.
//! Each function returns what keeps the nuisance up, and dropping that ends it.

use std::convert::Infallible;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use axum::body::Body;
use axum::http::Request;
use bytes::Bytes;
use prost::Message;
use talon_proto::HttpRequestResult;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio_stream::StreamExt;
use tonic::client::GrpcService;

use crate::Supervisor;

const EVALUATE: &str = "/openshell.middleware.v1.SupervisorMiddleware/EvaluateHttpRequest";
static ZEROS: [u8; 64 * 1024] = [0; _];

/// Returns the address in a URL such as a [`crate::Server`]'s, which has an IP address and no path.
pub fn address_of(url: &str) -> Result<SocketAddr> {
    let (_scheme, address) = url.split_once("://").context("a URL has a scheme")?;
    Ok(address.parse()?)
}

/// Opens a connection whose kernel buffer takes little of an answer that is not read.
async fn connect(to: SocketAddr) -> Result<TcpStream> {
    let socket = TcpSocket::new_v4()?;
    socket.set_recv_buffer_size(16 * 1024)?;
    Ok(socket.connect(to).await?)
}

fn head(call: &str, key: &str, body_bytes: usize) -> String {
    format!(
        "{call} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {key}\r\n\
         content-type: application/json\r\ncontent-length: {body_bytes}\r\n\r\n"
    )
}

/// Sends a whole request, and reads nothing. `call` is a method and a path.
pub async fn leave_unread(to: SocketAddr, call: &str, key: &str, body: &str) -> Result<TcpStream> {
    let mut stream = connect(to).await?;
    stream.write_all([&head(call, key, body.len()), body].concat().as_bytes()).await?;
    Ok(stream)
}

/// Announces a body of `announced_bytes`, and sends only `sent_bytes` of it. `call` is a method and
/// a path, and `key` is the bearer token.
pub async fn stall_upload(
    to: SocketAddr,
    (call, key): (&str, &str),
    announced_bytes: usize,
    sent_bytes: usize,
) -> Result<TcpStream> {
    let mut stream = connect(to).await?;
    stream.write_all(head(call, key, announced_bytes).as_bytes()).await?;
    for part in zeros(sent_bytes) {
        stream.write_all(&part).await?;
    }
    Ok(stream)
}

/// Reads the status of the answer on such a connection, and nothing more.
pub async fn status_on(stream: &mut TcpStream) -> Result<u16> {
    let mut start = *b"HTTP/1.1 000";
    stream.read_exact(&mut start).await?;
    Ok(str::from_utf8(&start[9..])?.parse()?)
}

fn zeros(bytes: usize) -> impl Iterator<Item = Bytes> {
    let starts = (0..bytes).step_by(ZEROS.len());
    starts.map(move |start| Bytes::from_static(&ZEROS[..ZEROS.len().min(bytes - start)]))
}

impl Supervisor {
    /// Announces an evaluation of `announced_bytes`, and sends only `sent_bytes` of it. Returns the
    /// reason code of the answer, if one comes.
    pub async fn stall_evaluation(
        &self,
        token: Option<&str>,
        announced_bytes: u32,
        sent_bytes: usize,
    ) -> Result<String> {
        // A gRPC message starts with a byte for compression and four bytes for its length.
        let prefix = Bytes::from([&[0][..], &announced_bytes.to_be_bytes()].concat());
        let parts = tokio_stream::iter([prefix].into_iter().chain(zeros(sent_bytes)));
        let endless = parts.chain(tokio_stream::pending()).map(Ok::<_, Infallible>);
        let mut request = Request::post(EVALUATE).header("content-type", "application/grpc");
        if let Some(token) = token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let request = request.body(tonic::body::Body::new(Body::from_stream(endless)))?;
        let mut channel = self.channel.clone();
        std::future::poll_fn(|context| channel.poll_ready(context)).await?;
        let mut answer = Body::new(channel.call(request).await?.into_body()).into_data_stream();
        let message = answer.next().await.context("the answer is a gRPC error")??;
        let message = message.get(5..).context("the answer has no prefix")?;
        Ok(HttpRequestResult::decode(message)?.reason_code)
    }
}
