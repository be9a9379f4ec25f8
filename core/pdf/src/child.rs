//! The child's side: it limits itself, reads one PDF and answers in JSON.

use std::io::{self, BufWriter, Read, Write};
use std::panic;
use std::process::ExitCode;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use talon_domain::content::PdfFault;

use crate::{FILE_BYTES_MAX, MEMORY_BYTES_MAX, TIME_MAX, text};

/// Reads one PDF from standard input, and writes its text or its fault to standard output.
///
/// It lowers the limits of the process for good, so the process must do nothing else.
pub fn serve_one() -> ExitCode {
    match limit_this_process().and_then(|()| answer()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("cannot read a PDF: {error}");
            ExitCode::FAILURE
        }
    }
}

fn answer() -> io::Result<()> {
    let mut pdf = Vec::new();
    io::stdin().take(FILE_BYTES_MAX as u64 + 1).read_to_end(&mut pdf)?;
    let outcome = if pdf.len() > FILE_BYTES_MAX {
        Err(PdfFault::TooLarge)
    } else {
        panic::catch_unwind(|| text::of(pdf)).unwrap_or(Err(PdfFault::Malformed))
    };
    let mut output = BufWriter::new(io::stdout().lock());
    serde_json::to_writer(&mut output, &outcome)?;
    output.flush()
}

fn limit_this_process() -> io::Result<()> {
    // A core dump would put the document on the disk.
    lower(Resource::Core, 0)?;
    // Reading needs no file or socket besides the standard streams, which are open already.
    lower(Resource::Nofile, 0)?;
    // The parent's deadline comes first. This ends a child whose parent has died.
    lower(Resource::Cpu, TIME_MAX.as_secs() + 1)?;
    if cfg!(target_os = "linux") {
        lower(Resource::Data, MEMORY_BYTES_MAX)?;
    }
    Ok(())
}

/// A limit that is lower already stays as it is.
fn lower(resource: Resource, limit: u64) -> io::Result<()> {
    let limit = getrlimit(resource).current.map_or(limit, |current| current.min(limit));
    Ok(setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) })?)
}
