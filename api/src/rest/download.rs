//! A response that is written on a thread of its own, no faster than it is read.

use std::io::{self, BufWriter, Write};

use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use talon_runtime::{Fault, Lease, Resource};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;

use super::{ApiError, App};

const CHUNK_BYTES: usize = 64 * 1024;

pub(super) struct Pipe {
    chunks: mpsc::Sender<io::Result<Bytes>>,
    shutdown: CancellationToken,
    _place: Lease,
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent =
            self.shutdown.run_until_cancelled(self.chunks.send(Ok(Bytes::copy_from_slice(bytes))));
        let sent = tokio::runtime::Handle::current().block_on(sent).and_then(Result::ok);
        sent.map(|()| bytes.len()).ok_or(io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl App {
    /// A fault breaks the connection, so that no part passes for the whole.
    pub(super) fn download(
        &self,
        media_type: &'static str,
        write: impl FnOnce(BufWriter<Pipe>) -> Result<(), Fault> + Send + 'static,
    ) -> Result<Response, ApiError> {
        let _place = self.share.take(Resource::Downloads, 1)?;
        let (chunks, body) = mpsc::channel(4);
        let pipe = Pipe { chunks: chunks.clone(), shutdown: self.shutdown.clone(), _place };
        let output = BufWriter::with_capacity(CHUNK_BYTES, pipe);
        tokio::spawn(async move {
            let fault = match tokio::task::spawn_blocking(move || write(output)).await {
                Ok(Ok(())) => return,
                Ok(Err(fault)) => io::Error::other(fault),
                Err(panic) => io::Error::other(panic),
            };
            if !chunks.is_closed() {
                tracing::error!("a download failed: {fault}");
                // If the caller has gone meanwhile, there is no one to tell.
                chunks.send(Err(fault)).await.ok();
            }
        });
        let headers =
            [(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, "attachment")];
        Ok((headers, Body::from_stream(ReceiverStream::new(body))).into_response())
    }
}
