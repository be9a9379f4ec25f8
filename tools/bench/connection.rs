//! Just enough of HTTP/1.1 for the benchmark's client and provider. It does as little as it can,
//! since both share cores with what is measured.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use memchr::memmem;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// This is room for a whole stream of 200 events in one read.
const READ_BYTES: usize = 64 * 1024;
const LINE_END: &[u8] = b"\r\n";

/// One end of a connection on which requests and responses alternate.
pub(crate) struct Connection {
    stream: TcpStream,
    /// What has arrived of the current message.
    received: Vec<u8>,
    /// The body of the current message without its framing, if it came in chunks.
    joined_chunks: Vec<u8>,
}

/// A request or a response.
pub(crate) struct Message<'a> {
    pub(crate) head: &'a str,
    pub(crate) body: &'a [u8],
}

impl Connection {
    pub(crate) fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream, received: Vec::new(), joined_chunks: Vec::new() })
    }

    pub(crate) async fn open(address: SocketAddr) -> Result<Self> {
        Self::new(TcpStream::connect(address).await?)
    }

    pub(crate) async fn write(&mut self, text: &str) -> Result<()> {
        Ok(self.stream.write_all(text.as_bytes()).await?)
    }

    /// Reads one whole message.
    pub(crate) async fn read(&mut self) -> Result<Message<'_>> {
        let head_end = self.read_head().await?;
        let head = str::from_utf8(&self.received[..head_end])?;
        let length: Option<usize> = header(head, "content-length").map(str::parse).transpose()?;
        let is_chunked = length.is_none() && header(head, "transfer-encoding").is_some();
        let body = if is_chunked {
            self.read_chunks(head_end).await?;
            &self.joined_chunks
        } else {
            self.read_up_to(head_end + length.unwrap_or(0)).await?;
            &self.received[head_end..]
        };
        Ok(Message { head: str::from_utf8(&self.received[..head_end])?, body })
    }

    /// Reads the start of a response that may never end, up to the first `text`. It fails unless
    /// the status is 200.
    pub(crate) async fn read_start(&mut self, text: &str) -> Result<()> {
        let head_end = self.read_head().await?;
        let head = str::from_utf8(&self.received[..head_end])?;
        ensure!(is_success(head), "the answer is {head}");
        self.read_past(text.as_bytes(), head_end).await?;
        Ok(())
    }

    /// Gives up the framing, for a caller that reads the rest of an endless response itself.
    /// Also returns what has arrived of that response.
    pub(crate) fn into_parts(self) -> (TcpStream, Vec<u8>) {
        (self.stream, self.received)
    }

    /// Begins a message, and returns the position at which its body starts.
    async fn read_head(&mut self) -> Result<usize> {
        self.received.clear();
        self.read_past(b"\r\n\r\n", 0).await
    }

    async fn read_chunks(&mut self, mut position: usize) -> Result<()> {
        self.joined_chunks.clear();
        loop {
            let data_start = self.read_past(b"\n", position).await?;
            let size = str::from_utf8(&self.received[position..data_start])?;
            let size = usize::from_str_radix(size.trim_end(), 16)?;
            let data_end = data_start + size;
            position = data_end + LINE_END.len();
            self.read_up_to(position).await?;
            if size == 0 {
                return Ok(());
            }
            self.joined_chunks.extend(&self.received[data_start..data_end]);
        }
    }

    /// Reads until `text` has arrived at or after `from`, and returns the position after it.
    async fn read_past(&mut self, text: &[u8], from: usize) -> Result<usize> {
        loop {
            if let Some(offset) = memmem::find(&self.received[from..], text) {
                return Ok(from + offset + text.len());
            }
            self.read_up_to(self.received.len() + 1).await?;
        }
    }

    async fn read_up_to(&mut self, position: usize) -> Result<()> {
        while self.received.len() < position {
            read_more(&mut self.stream, &mut self.received).await?;
        }
        Ok(())
    }
}

/// Appends the next bytes that arrive. It fails if the connection closes.
pub(crate) async fn read_more(stream: &mut TcpStream, buffer: &mut Vec<u8>) -> Result<()> {
    buffer.reserve(READ_BYTES);
    let bytes = stream.read_buf(buffer).await?;
    ensure!(bytes > 0, "the connection closed");
    Ok(())
}

/// Whether this is the head of a response with the status 200.
pub(crate) fn is_success(head: &str) -> bool {
    head.starts_with("HTTP/1.1 200")
}

/// Returns the value of the first header of this name.
pub(crate) fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    let mut headers = head.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = headers.find(|(other, _)| other.eq_ignore_ascii_case(name))?;
    Some(value.trim())
}
