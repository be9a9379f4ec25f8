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
