//! Keeps a connection readable after its peer has stopped reading.
//!
//! An egress proxy closes a whole tunnel as soon as the provider has closed its side. The next write
//! then fails, while the last replies and the provider's `GOAWAY` still wait to be read. An HTTP/2 client
//! gives up at that write, and so loses replies that are paid for.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};

/// A stream that discards what is written once its peer has gone. Its reader meets the end of the
/// connection after all that did arrive, and that fails each request which has no answer by then.
pub(super) struct ReadToEnd<Stream>(pub(super) Stream);

/// Gives `instead` in place of an error which says that the peer has gone.
fn unless_peer_has_gone<T>(result: io::Result<T>, instead: T) -> io::Result<T> {
    match result.as_ref().map_err(io::Error::kind) {
        Err(io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) => Ok(instead),
        _ => result,
    }
}

impl<Stream: Read + Unpin> Read for ReadToEnd<Stream> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl<Stream: Write + Unpin> Write for ReadToEnd<Stream> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.0).poll_write(context, bytes);
        written.map(|result| unless_peer_has_gone(result, bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.0).poll_flush(context);
        flushed.map(|result| unless_peer_has_gone(result, ()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}

impl<Stream: Connection> Connection for ReadToEnd<Stream> {
    fn connected(&self) -> Connected {
        self.0.connected()
    }
}

#[cfg(test)]
mod tests {
    use hyper_util::rt::TokioIo;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn what_arrived_is_read_after_a_write_to_a_peer_that_has_gone() {
        let (mut near, mut far) = duplex(64);
        far.write_all(b"the last reply").await.unwrap();
        drop(far);
        assert_eq!(near.write(b"more").await.unwrap_err().kind(), io::ErrorKind::BrokenPipe);

        let mut stream = TokioIo::new(ReadToEnd(TokioIo::new(near)));
        stream.write_all(b"more").await.unwrap();
        let mut arrived = String::new();
        stream.read_to_string(&mut arrived).await.unwrap();
        assert_eq!(arrived, "the last reply");
    }
}
