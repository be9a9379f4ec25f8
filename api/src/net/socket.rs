//! A TCP stream that fails once it is told to close, or when its peer has stopped reading.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;
use tokio_util::sync::WaitForCancellationFutureOwned;
use tonic::transport::server::Connected;

use super::connection::Connection;

/// An accepted socket. Its connection stops counting when this is dropped.
pub(crate) struct GuardedStream {
    stream: TcpStream,
    connection: Connection,
    closing: Pin<Box<WaitForCancellationFutureOwned>>,
    /// It runs from the moment that a write cannot go on until one does.
    write_deadline: Option<Pin<Box<Sleep>>>,
}

impl GuardedStream {
    pub(super) fn new(stream: TcpStream, connection: Connection) -> Self {
        // If this fails, the connection is only slower.
        stream.set_nodelay(true).ok();
        let closing = Box::pin(connection.closing().cancelled_owned());
        Self { stream, connection, closing, write_deadline: None }
    }

    pub(crate) fn connection(&self) -> Connection {
        self.connection.clone()
    }

    /// Lets a read or a write go on waiting, or fails it if the connection has been told to close.
    fn wait_unless_closed<T>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        self.closing.as_mut().poll(context).map(|()| Err(ErrorKind::ConnectionAborted.into()))
    }

    /// Passes on the result of a write, and fails one that has waited past the write timeout.
    fn check_write_deadline(
        &mut self,
        written: Poll<io::Result<usize>>,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.write_deadline = None;
            return written;
        }
        let timeout = self.connection.write_timeout();
        let deadline =
            self.write_deadline.get_or_insert_with(|| Box::pin(tokio::time::sleep(timeout)));
        if deadline.as_mut().poll(context).is_pending() {
            return self.wait_unless_closed(context);
        }
        // A reset frees what the kernel holds for the peer. If it cannot be asked for, the
        // connection still ends, with an orderly close.
        self.stream.set_zero_linger().ok();
        Poll::Ready(Err(ErrorKind::TimedOut.into()))
    }
}

impl Drop for GuardedStream {
    fn drop(&mut self) {
        self.connection.mark_closed();
    }
}

/// tonic gives each request a copy of this, as an extension.
impl Connected for GuardedStream {
    type ConnectInfo = Connection;

    fn connect_info(&self) -> Connection {
        self.connection()
    }
}

impl AsyncRead for GuardedStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.stream).poll_read(context, buffer) {
            Poll::Pending => self.wait_unless_closed(context),
            read => read,
        }
    }
}

impl AsyncWrite for GuardedStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.check_write_deadline(written, context)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.check_write_deadline(written, context)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
