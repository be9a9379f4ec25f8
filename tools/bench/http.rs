//! A provider and a client that do as little as they can, since they share cores with what is measured.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use memchr::memmem;
use talon_standins::{Dialect, Turn};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// With this argument, the benchmark's program is the provider.
pub(crate) const ARGUMENT: &str = "serve-provider";
/// The key of the agent `bench`, which every [`request`] carries.
pub(crate) const KEY: &str = "key-of-bench";

/// Reads one message that has a length or chunks, and leaves it in the buffer.
async fn read_message(stream: &mut TcpStream, buffer: &mut Vec<u8>) -> Result<()> {
    buffer.clear();
    let mut length = None;
    while length.is_none_or(|length| buffer.len() < length) {
        ensure!(stream.read_buf(buffer).await? > 0, "the connection closed");
        if length.is_none()
            && let Some(head_bytes) = memmem::find(buffer, b"\r\n\r\n")
        {
            let head = str::from_utf8(&buffer[..head_bytes])?.to_ascii_lowercase();
            if let Some(value) = head.lines().find_map(|line| line.strip_prefix("content-length:"))
            {
                let body_bytes: usize = value.trim().parse()?;
                length = Some(head_bytes + 4 + body_bytes);
            } else if buffer.ends_with(b"\r\n0\r\n\r\n") {
                break;
            }
        }
    }
    Ok(())
}

/// Answers each request with the same 1 KiB of prose, or with a stream that starts and stays open.
pub(crate) async fn serve() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?);
    let turn = Turn::saying(
        &["We have checked the packing list, and will send the 2 missing items today. "; 10],
    );
    let body = Dialect::Chat.whole(&turn).to_string();
    let events = Dialect::Chat.events(&turn, true);
    let head = |kind| format!("HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\n");
    let whole =
        &*format!("{}content-length: {}\r\n\r\n{body}", head("application/json"), body.len())
            .leak();
    let endless = &*format!("{}\r\n{}", head("text/event-stream"), events[..=10].concat()).leak();
    loop {
        let (mut stream, _) = listener.accept().await?;
        let mut buffer = Vec::with_capacity(4096);
        stream.set_nodelay(true)?;
        tokio::spawn(async move {
            while read_message(&mut stream, &mut buffer).await.is_ok() {
                let streams = memmem::find(&buffer, b"\"stream\":true").is_some();
                let answer = if streams { endless } else { whole };
                // If the client has gone, the next read ends this task.
                stream.write_all(answer.as_bytes()).await.ok();
            }
        });
    }
}

/// Returns the text of a POST from the agent `bench`, in the session `bench-1`.
pub(crate) fn request(path: &str, body: &str) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {KEY}\r\nx-talon-session-id: bench-1\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// What a [`load`] achieved.
pub(crate) struct Throughput {
    pub(crate) answers: usize,
    pub(crate) per_second: f64,
}

/// Repeats a request on each connection for the duration. It fails unless every answer is a 200.
pub(crate) async fn load(
    to: SocketAddr,
    request: &str,
    connections: usize,
    duration: Duration,
) -> Result<Throughput> {
    let start = Instant::now();
    let mut callers = JoinSet::new();
    for _ in 0..connections {
        let request = request.to_owned();
        callers.spawn(async move {
            let mut stream = TcpStream::connect(to).await?;
            let mut buffer = Vec::with_capacity(4096);
            let mut answers = 0;
            stream.set_nodelay(true)?;
            while start.elapsed() < duration {
                stream.write_all(request.as_bytes()).await?;
                read_message(&mut stream, &mut buffer).await?;
                ensure!(
                    buffer.starts_with(b"HTTP/1.1 200"),
                    "{}",
                    String::from_utf8_lossy(&buffer)
                );
                answers += 1;
            }
            Ok(answers)
        });
    }
    let answers: usize = callers.join_all().await.into_iter().sum::<Result<_>>()?;
    Ok(Throughput { answers, per_second: answers as f64 / start.elapsed().as_secs_f64() })
}

/// Opens a stream, and reads until its text has begun.
pub(crate) async fn open_stream(to: SocketAddr, request: &str) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(to).await?;
    let mut buffer = Vec::new();
    stream.write_all(request.as_bytes()).await?;
    while memmem::find(&buffer, b"packing list").is_none() {
        ensure!(
            stream.read_buf(&mut buffer).await? > 0 && buffer.starts_with(b"HTTP/1.1 200"),
            "no stream"
        );
    }
    Ok(stream)
}
