//! The files that commands read and write, and their progress on a terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::{RequestBuilder, Response};
use talon_api::rest::RECORDS_AT_MOST_HEADER;
use talon_domain::note_key::WitnessKey;
use talon_log::{Checkpoint, DiskReserve, VerifierKey};
use talon_runtime::DataDir;
use tempfile::NamedTempFile;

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
    key_or_file(given)
}

/// The same for a witness's key.
pub(crate) fn witness_key(given: &str) -> Result<WitnessKey, String> {
    key_or_file(given)
}

fn key_or_file<Key: FromStr<Err = &'static str>>(given: &str) -> Result<Key, String> {
    let text = if Path::new(given).is_file() {
        read_text(given.as_ref()).map_err(|error| format!("{error:#}"))?
    } else if given.contains('+') {
        given.into()
    } else {
        return Err("this is no key, and there is no such file".into());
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
        if let Some(parent) = path.parent() {
            std::fs::create_dir_all(parent).with_context(|| cannot_write(path))?;
        }
        std::fs::write(path, text).with_context(|| cannot_write(path))?;
    }
    Ok(())
}

/// Where a command's output goes. A failure leaves no half of a file, and does not harm an earlier file of
/// that name.
pub(crate) enum Output<'a> {
    /// Standard output, a device or a pipe, none of which can be replaced by a rename.
    Direct(File),
    Draft {
        draft: NamedTempFile,
        path: &'a Path,
        dir: PathBuf,
    },
}

impl<'a> Output<'a> {
    /// With no path, or with `-`, it is standard output.
    pub(crate) fn to(path: Option<&'a Path>) -> Result<Self> {
        let Some(path) = path.filter(|path| *path != Path::new("-")) else {
            return Ok(Self::Direct(
                io::stdout().as_fd().try_clone_to_owned().map_err(Closed)?.into(),
            ));
        };
        if path.metadata().is_ok_and(|target| !target.is_file()) {
            return Ok(Self::Direct(File::create(path).with_context(|| cannot_write(path))?));
        }
        let dir = std::path::absolute(path)?.with_file_name("");
        let draft = NamedTempFile::new_in(&dir).with_context(|| cannot_write(path))?;
        Ok(Self::Draft { draft, path, dir })
    }

    pub(crate) fn file(&self) -> &File {
        match self {
            Self::Direct(file) => file,
            Self::Draft { draft, .. } => draft.as_file(),
        }
    }

    /// Call this once all has been written.
    pub(crate) fn finish(self) -> Result<()> {
        let Self::Draft { draft, path, dir } = self else { return Ok(()) };
        persist(draft, path, &dir).with_context(|| cannot_write(path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Saves the answer to a request in an [`Output`].
pub(crate) async fn download(
    context: &Context,
    request: RequestBuilder,
    to: Option<&Path>,
) -> Result<()> {
    let response = send(request).await?;
    let output = Output::to(to)?;
    let progress = DownloadProgress::of(&response, output.file());
    copy(context, response, output.file(), &progress).await?;
    output.finish()
}

/// Counts an export's records, each of which is a line, or the bytes of any other download.
struct DownloadProgress {
    bar: ProgressBar,
    counts_lines: bool,
}

impl DownloadProgress {
    fn of(response: &Response, output: &File) -> Self {
        let header = response.headers().get(RECORDS_AT_MOST_HEADER);
        let records = header.and_then(|value| value.to_str().ok()?.parse().ok());
        // The output may be for the screen, or for a pager that draws on it.
        let is_to_a_file = output.metadata().is_ok_and(|target| target.is_file());
        let bar = match records {
            _ if !is_to_a_file => ProgressBar::hidden(),
            Some(records) => {
                progress("{bar:40} {human_pos} of {human_len} records, {eta} left", records)
            }
            None => progress("{spinner} {bytes} written", 0),
        };
        Self { bar, counts_lines: records.is_some() }
    }

    fn add(&self, chunk: &[u8]) {
        let amount =
            if self.counts_lines { memchr::memchr_iter(b'\n', chunk).count() } else { chunk.len() };
        self.bar.inc(amount as u64);
    }
}

/// Gives a finished draft its final name in `dir`, and makes both the bytes and the name durable.
fn persist(draft: NamedTempFile, path: &Path, dir: &Path) -> io::Result<()> {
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
    progress: &DownloadProgress,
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
        progress.add(&chunk);
    }
    Ok(output.flush().map_err(Closed)?)
}
