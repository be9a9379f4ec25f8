//! The files that commands read and write, and their progress on a terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::{RequestBuilder, Response};
use talon_log::{Checkpoint, DiskReserve, VerifierKey};
use talon_runtime::DataDir;

use crate::client::send;
use crate::context::Context;
use crate::output::Closed;

const TEXT_BYTES_MAX: u64 = 1024 * 1024;

/// Starts a progress bar. It shows only on a terminal, and is cleared when it is dropped.
pub(crate) fn progress(template: &str, length: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

/// Opens a file, or standard input for `-`, and shows progress as it is read.
pub(crate) fn open(path: &Path) -> Result<impl Read + use<>> {
    let cannot_read = || format!("cannot read {}", path.display());
    let source = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
    let file = File::open(source).with_context(cannot_read)?;
    let length = file.metadata().with_context(cannot_read)?.len();
    Ok(progress("{bar:40} {bytes} of {total_bytes}", length).wrap_read(file))
}

/// Opens a text file. It is read as UTF-8, unless its byte-order mark names another encoding.
pub(crate) fn open_text(path: &Path) -> Result<impl BufRead + use<>> {
    Ok(as_text(open(path)?))
}

/// Reads these bytes as [`open_text`] reads a file's.
pub(crate) fn as_text<R: Read>(bytes: R) -> impl BufRead + use<R> {
    BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// Reads a whole text file as [`open_text`] does. A file over 1 MiB is refused.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = io::read_to_string(open_text(path)?.take(TEXT_BYTES_MAX + 1));
    let text = text.with_context(|| format!("cannot read {} as UTF-8", path.display()))?;
    ensure!(text.len() as u64 <= TEXT_BYTES_MAX, "{} is larger than 1 MiB", path.display());
    Ok(text)
}

/// Reads a checkpoint as it was signed, whatever an editor or a mail did to its white space.
/// The signatures are not verified here.
pub(crate) fn read_checkpoint(path: &Path) -> Result<String> {
    let text = read_text(path)?;
    let lines: Vec<_> =
        text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty()).collect();
    if let Some((body, signatures)) = lines.split_at_checked(3) {
        let note = format!("{}\n\n{}\n", body.join("\n"), signatures.join("\n"));
        // A signature line starts with a dash, which a wrong encoding destroys.
        if Checkpoint::unverified(&note).is_some() && note.contains('—') {
            return Ok(note);
        }
    }
    bail!(
        "{} is no checkpoint; save all that `talon log checkpoint` prints, as UTF-8",
        path.display()
    )
}

/// Parses a command-line argument that is a verifier key, or the name of a file that holds one.
pub(crate) fn verifier_key(given: &str) -> Result<VerifierKey, String> {
    let text = if Path::new(given).is_file() {
        read_text(given.as_ref()).map_err(|error| format!("{error:#}"))?
    } else {
        given.into()
    };
    Ok(text.parse()?)
}

/// Writes each text to its path, and makes missing directories. Unless `replace` is set, it writes
/// nothing if one of the paths exists.
pub(crate) fn write_new(files: &[(PathBuf, String)], replace: bool) -> Result<()> {
    if !replace {
        for (path, _) in files {
            ensure!(!path.exists(), "{} exists; --force replaces it", path.display());
        }
    }
    for (path, text) in files {
        let cannot_write = || format!("cannot write {}", path.display());
        if let Some(parent) = path.parent() {
            std::fs::create_dir_all(parent).with_context(cannot_write)?;
        }
        std::fs::write(path, text).with_context(cannot_write)?;
    }
    Ok(())
}

/// Saves the answer to a request. With no path, or with `-`, it goes to standard output.
/// A failure leaves no half of a file, and does not harm an earlier file of that name.
pub(crate) async fn download(
    context: &Context,
    request: RequestBuilder,
    to: Option<&Path>,
) -> Result<()> {
    let response = send(request).await?;
    let Some(path) = to.filter(|path| *path != Path::new("-")) else {
        return copy(context, response, io::stdout(), &ProgressBar::hidden()).await;
    };
    let cannot_write = || format!("cannot write {}", path.display());
    let bar = progress("{spinner} {bytes} written", 0);
    // A device or a pipe cannot be replaced by a rename, so it is written directly.
    if path.metadata().is_ok_and(|target| !target.is_file()) {
        return copy(context, response, File::create(path).with_context(cannot_write)?, &bar).await;
    }
    let beside = std::path::absolute(path)?.with_file_name("");
    let draft = tempfile::NamedTempFile::new_in(&beside).with_context(cannot_write)?;
    copy(context, response, draft.as_file(), &bar).await?;
    persist(draft, path, &beside).with_context(cannot_write)
}

/// Gives a finished draft its final name in `dir`, and makes both the bytes and the name durable.
fn persist(draft: tempfile::NamedTempFile, path: &Path, dir: &Path) -> io::Result<()> {
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    File::open(dir)?.sync_all()
}

/// Returns the data directory, if a server is running on it and `output` is a file on the same disk.
fn served_dir_beside(context: &Context, output: &impl AsFd) -> Option<DataDir> {
    // Whatever cannot be looked at here is not known to be a server's disk.
    let dir = DataDir::new(&context.sources.installation().ok()?.data_dir);
    let file = File::from(output.as_fd().try_clone_to_owned().ok()?).metadata().ok()?;
    let is_same_disk = file.is_file() && file.dev() == dir.path().metadata().ok()?.dev();
    let (socket, _open_dir) = dir.socket();
    (is_same_disk && UnixStream::connect(socket).is_ok()).then_some(dir)
}

/// Copies the body to `output`, and stops before it would use up a running server's disk reserve.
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
