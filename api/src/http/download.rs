//! A response that is written on a thread of its own, no faster than it is read.

use std::io::{self, BufWriter, ErrorKind, Write};

use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use talon_runtime::{Fault, Lease, Resource};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;

use crate::app::App;
use crate::error::ApiError;

const CHUNK_BYTES: usize = 64 * 1024;
const QUEUED_CHUNKS_MAX: usize = 4;

/// Carries bytes from the writing thread to the response. A write blocks while the caller is not
/// reading, and fails once the caller has gone or the server is stopping.
pub(crate) struct Pipe {
    chunks: mpsc::Sender<io::Result<Bytes>>,
    shutdown: CancellationToken,
    _place: Lease,
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let send = self.chunks.send(Ok(Bytes::copy_from_slice(bytes)));
        match Handle::current().block_on(self.shutdown.run_until_cancelled(send)) {
            Some(Ok(())) => Ok(bytes.len()),
            Some(Err(_)) | None => Err(ErrorKind::BrokenPipe.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Answers with whatever `write` writes, as a file. It is refused if the caller has too many
/// downloads already. A fault breaks the connection, so that no part passes for the whole.
pub(crate) fn download(
    app: &App,
    media_type: &'static str,
    write: impl FnOnce(BufWriter<Pipe>) -> Result<(), Fault> + Send + 'static,
) -> Result<Response, ApiError> {
    let place = app.share.take(Resource::Downloads, 1)?;
    let (chunks, body) = mpsc::channel(QUEUED_CHUNKS_MAX);
    let pipe = Pipe { chunks: chunks.clone(), shutdown: app.shutdown.clone(), _place: place };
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
    let headers = [(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, "attachment")];
    Ok((headers, Body::from_stream(ReceiverStream::new(body))).into_response())
}
