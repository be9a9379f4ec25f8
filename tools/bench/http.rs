//! A provider and a client that do as little as they can, since they share cores with what is measured.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use memchr::memmem;
use talon_standins::{Dialect, Turn};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

pub(crate) const ARGUMENT: &str = "serve-provider";
pub(crate) const KEY: &str = "key-of-bench";

/// Reads one message that has a length or chunks, and leaves it in the buffer.
async fn read_message(stream: &mut TcpStream, buffer: &mut Vec<u8>) -> Result<()> {
    buffer.clear();
    let mut length = None;
    while length.is_none_or(|length| buffer.len() < length) {
        ensure!(stream.read_buf(buffer).await? > 0, "the connection closed");
        if let (None, Some(end)) = (length, memmem::find(buffer, b"\r\n\r\n")) {
            let head = str::from_utf8(&buffer[..end])?.to_ascii_lowercase();
            let value = head.lines().find_map(|line| line.strip_prefix("content-length:"));
            length = value.map(|it| it.trim().parse::<usize>()).transpose()?.map(|it| end + 4 + it);
            if length.is_none() && buffer.ends_with(b"\r\n0\r\n\r\n") {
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
    let (body, events) =
        (Dialect::Chat.whole(&turn).to_string(), Dialect::Chat.events(&turn, true));
    let head = |kind| format!("HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\n");
    let whole =
        &*format!("{}content-length: {}\r\n\r\n{body}", head("application/json"), body.len())
            .leak();
    let endless = &*format!("{}\r\n{}", head("text/event-stream"), events[..=10].concat()).leak();
    loop {
        let (mut stream, mut buffer) = (listener.accept().await?.0, Vec::with_capacity(4096));
        stream.set_nodelay(true)?;
        tokio::spawn(async move {
            while read_message(&mut stream, &mut buffer).await.is_ok() {
                let streams = memmem::find(&buffer, b"\"stream\":true").is_some();
                stream.write_all(if streams { endless } else { whole }.as_bytes()).await.ok();
            }
        });
    }
}

pub(crate) fn request(path: &str, body: &str) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {KEY}\r\nx-talon-session-id: bench-1\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// How many answers came, and how many a second. It fails unless each is a 200.
pub(crate) async fn load(
    to: SocketAddr,
    request: &str,
    connections: usize,
    duration: Duration,
) -> Result<(usize, f64)> {
    let (start, mut callers) = (Instant::now(), JoinSet::new());
    for _ in 0..connections {
        let request = request.to_owned();
        callers.spawn(async move {
            let (mut stream, mut buffer, mut answers) =
                (TcpStream::connect(to).await?, Vec::with_capacity(4096), 0);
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
    Ok((answers, answers as f64 / start.elapsed().as_secs_f64()))
}

/// Opens a stream, and reads until its text has begun.
pub(crate) async fn open_stream(to: SocketAddr, request: &str) -> Result<TcpStream> {
    let (mut stream, mut buffer) = (TcpStream::connect(to).await?, Vec::new());
    stream.write_all(request.as_bytes()).await?;
    while memmem::find(&buffer, b"packing list").is_none() {
        ensure!(
            stream.read_buf(&mut buffer).await? > 0 && buffer.starts_with(b"HTTP/1.1 200"),
            "no stream"
        );
    }
    Ok(stream)
}
