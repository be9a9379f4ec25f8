//! The files that commands read and write, and their progress on a terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::{RequestBuilder, Response};
use talon_log::{Checkpoint, DiskReserve, VerifierKey};
use talon_runtime::DataDir;

use crate::client::send;
use crate::context::Context;
use crate::output::Closed;

const TEXT_BYTES_MAX: u64 = 1024 * 1024;

/// It shows only on a terminal, and goes when it is dropped.
pub(crate) fn progress(template: &str, length: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

/// `-` is standard input.
pub(crate) fn open(path: &Path) -> Result<impl Read + use<>> {
    let file = File::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path });
    let (length, file) = file
        .and_then(|it| Ok((it.metadata()?.len(), it)))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(progress("{bar:40} {bytes} of {total_bytes}", length).wrap_read(file))
}

/// UTF-8, or what its byte-order mark says.
pub(crate) fn open_text(path: &Path) -> Result<impl BufRead + use<>> {
    Ok(BufReader::new(
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(open(path)?),
    ))
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = io::read_to_string(open_text(path)?.take(TEXT_BYTES_MAX + 1));
    let text = text.with_context(|| format!("cannot read {} as UTF-8", path.display()))?;
    anyhow::ensure!(text.len() as u64 <= TEXT_BYTES_MAX, "{} is larger than 1 MiB", path.display());
    Ok(text)
}

/// As it was signed, whatever an editor or a mail did to its white space.
pub(crate) fn read_checkpoint(path: &Path) -> Result<String> {
    let text = read_text(path)?;
    let lines: Vec<_> =
        text.split(['\r', '\n']).map(str::trim).filter(|it| !it.is_empty()).collect();
    let note = lines
        .split_at_checked(3)
        .map(|(text, signatures)| format!("{}\n\n{}\n", text.join("\n"), signatures.join("\n")));
    let note = note.filter(|it| Checkpoint::unverified(it).is_some() && it.contains('—'));
    note.with_context(|| {
        format!(
            "{} is no checkpoint; save all that `talon log checkpoint` prints, as UTF-8",
            path.display()
        )
    })
}

/// The key itself, or a file that holds it.
pub(crate) fn verifier_key(given: &str) -> Result<VerifierKey, String> {
    let text = if Path::new(given).is_file() {
        read_text(given.as_ref()).map_err(|it| format!("{it:#}"))?
    } else {
        given.into()
    };
    Ok(text.parse()?)
}

/// With no path, or `-`, to standard output. A failure leaves no half of a file, and harms no earlier one.
pub(crate) async fn download(
    context: &Context,
    request: RequestBuilder,
    to: Option<&Path>,
) -> Result<()> {
    let response = send(request).await?;
    let Some(path) = to.filter(|path| *path != Path::new("-")) else {
        return copy(context, response, io::stdout(), &ProgressBar::hidden()).await;
    };
    let (cannot_write, bar) =
        (|| format!("cannot write {}", path.display()), progress("{spinner} {bytes} written", 0));
    if path.metadata().is_ok_and(|target| !target.is_file()) {
        return copy(context, response, File::create(path).with_context(cannot_write)?, &bar).await;
    }
    let beside = std::path::absolute(path)?.with_file_name("");
    let draft = tempfile::NamedTempFile::new_in(&beside).with_context(cannot_write)?;
    copy(context, response, draft.as_file(), &bar).await?;
    let kept = draft.as_file().sync_all().and_then(|()| Ok(draft.persist(path)?));
    kept.and_then(|_| File::open(beside)?.sync_all()).with_context(cannot_write)
}

/// The data directory, if a server is running on it and `output` is a file on the same disk.
fn served_dir_beside(context: &Context, output: &impl AsFd) -> Option<DataDir> {
    // Whatever cannot be looked at here is not known to be a server's disk.
    let dir = DataDir::new(&context.sources.installation().ok()?.data_dir);
    let file = File::from(output.as_fd().try_clone_to_owned().ok()?).metadata().ok()?;
    let is_same_disk = file.is_file() && file.dev() == dir.path().metadata().ok()?.dev();
    let (socket, _open_dir) = dir.socket();
    (is_same_disk && UnixStream::connect(socket).is_ok()).then_some(dir)
}

async fn copy(
    context: &Context,
    mut response: Response,
    mut output: impl Write + AsFd,
    bar: &ProgressBar,
) -> Result<()> {
    let served: Option<(DataDir, DiskReserve)> = served_dir_beside(context, &output)
        .map(|dir| (dir, DataDir::configured_reserve(&context.sources)));
    while let Some(chunk) =
        response.chunk().await.context("the download broke off; run `talon log verify`")?
    {
        if let Some((dir, reserve)) = &served {
            let room = reserve.check_room(dir.path(), chunk.len() as u64);
            room.context("write the output to another disk than the server's")?;
        }
        output.write_all(&chunk).map_err(Closed)?;
        bar.inc(chunk.len() as u64);
    }
    Ok(output.flush().map_err(Closed)?)
}
