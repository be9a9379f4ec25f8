//! The parent's side: it starts a child for a PDF, and turns the way that it ends into an outcome.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};

use bytes::Bytes;
use rustix::process::Signal;
use talon_domain::content::PdfFault;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::{FILE_BYTES_MAX, TEXT_BYTES_MAX, TIME_MAX};

/// The text has no control characters but tabs and line breaks, so JSON at most doubles its length.
const ANSWER_BYTES_MAX: u64 = 2 * TEXT_BYTES_MAX as u64 + 64;

/// Reads PDFs, each in a process of its own.
#[derive(Debug, Clone)]
pub struct PdfReader {
    program: PathBuf,
    arguments: Vec<String>,
}

impl PdfReader {
    /// With these arguments, the program must call [`serve_one`](crate::serve_one).
    pub fn new(program: PathBuf, arguments: Vec<String>) -> Self {
        Self { program, arguments }
    }

    /// The whole text of the PDF, or why it cannot be read. Dropping the future kills the child.
    ///
    /// An `io::Error` says nothing about the PDF: the child could not be started, is no reader of
    /// PDFs, or was told to stop by someone else.
    pub async fn text_of(&self, pdf: Bytes) -> io::Result<Result<String, PdfFault>> {
        if pdf.len() > FILE_BYTES_MAX {
            return Ok(Err(PdfFault::TooLarge));
        }
        let child = Command::new(&self.program)
            .args(&self.arguments)
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // The message of a panic can quote the document.
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        let in_time = tokio::time::timeout(TIME_MAX, ask(child, &pdf)).await;
        in_time.unwrap_or(Ok(Err(PdfFault::TooSlow)))
    }
}

async fn ask(mut child: Child, pdf: &[u8]) -> io::Result<Result<String, PdfFault>> {
    let mut input = child.stdin.take().expect("the input is piped");
    let output = child.stdout.take().expect("the output is piped");
    // This fails only if the child has ended, and then its status says why.
    let _ = input.write_all(pdf).await;
    drop(input);

    let mut answer = Vec::new();
    output.take(ANSWER_BYTES_MAX).read_to_end(&mut answer).await?;
    let status = child.wait().await?;
    if status.success() {
        return serde_json::from_slice(&answer)
            .map_err(|_| io::Error::other("the reader of PDFs gave no answer"));
    }
    match fault_behind(status) {
        Some(fault) => Ok(Err(fault)),
        None => Err(io::Error::other(format!("the reader of PDFs ended with {status}"))),
    }
}

fn fault_behind(status: ExitStatus) -> Option<PdfFault> {
    match Signal::from_named_raw(status.signal()?)? {
        // Rust aborts when the heap or the stack is used up. The kernel kills when the machine's is.
        Signal::ABORT | Signal::KILL => Some(PdfFault::TooLarge),
        Signal::SEGV | Signal::BUS | Signal::ILL => Some(PdfFault::Malformed),
        _ => None,
    }
}
