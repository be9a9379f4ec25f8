//! A response that is written on a thread of its own, no faster than it is read.

use std::io::{self, BufWriter, Write};

use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use talon_runtime::Fault;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;

use super::{ApiError, App};

const CHUNK_BYTES: usize = 64 * 1024;

pub(super) struct Pipe {
    chunks: mpsc::Sender<io::Result<Bytes>>,
    shutdown: CancellationToken,
    _place: OwnedSemaphorePermit,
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
        let _place = self
            .downloads
            .clone()
            .try_acquire_owned()
            .or(Err(talon_engine::SubmitError::Overloaded))?;
        let (chunks, body) = mpsc::channel(4);
        let pipe = Pipe { chunks: chunks.clone(), shutdown: self.shutdown.clone(), _place };
        tokio::spawn(async move {
            if let Err(fault) =
                talon_runtime::blocking(move || write(BufWriter::with_capacity(CHUNK_BYTES, pipe)))
                    .await
                && !chunks.is_closed()
            {
                tracing::error!("a download failed: {fault}");
                chunks.send(Err(io::Error::other(fault))).await.ok();
            }
        });
        let headers =
            [(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, "attachment")];
        Ok((headers, Body::from_stream(ReceiverStream::new(body))).into_response())
    }
}
