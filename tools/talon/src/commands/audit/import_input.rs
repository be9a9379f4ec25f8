//! Reads the lines that `talon audit import-external` sends, from a file that may still grow.

use std::fs::{self, File};
use std::io::{self, BufRead, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use tokio::sync::mpsc;

use crate::files::{as_text, open_text};

const LINE_BYTES_MAX: u64 = 64 * 1024;
/// The reader stays this far ahead of the import.
const QUEUED_LINES_MAX: usize = 256;
const FOLLOW_POLL: Duration = Duration::from_millis(250);
/// A supervisor begins a file each day, whose name is this and then the date.
const DAILY_FILE_PREFIX: &str = "openshell-ocsf.";

/// A line that is not blank. One that is too long has an empty text, which the server finds unreadable.
pub(super) struct Line {
    pub(super) file: Arc<Path>,
    pub(super) number: u64,
    pub(super) text: String,
}

/// Starts reading on a thread of its own, since a followed file or a pipe can be silent for any time.
/// The lines end with the input, or with an error.
pub(super) fn read_lines(file: &Path, follow: bool) -> mpsc::Receiver<Result<Line>> {
    let (sender, lines) = mpsc::channel(QUEUED_LINES_MAX);
    let file = file.to_owned();
    std::thread::spawn(move || {
        // A pipe needs no following: it ends only when its writer has gone.
        let read = if follow && file.is_file() {
            follow_files(file, &sender)
        } else {
            open_text(&file).and_then(|input| send_lines(input, &file, &sender))
        };
        if let Err(error) = read {
            // If the import has ended, it has reported its own error.
            sender.blocking_send(Err(error)).ok();
        }
    });
    lines
}

fn follow_files(mut path: PathBuf, sender: &mpsc::Sender<Result<Line>>) -> Result<()> {
    loop {
        let file = File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        send_lines(as_text(GrowingFile { file, path: &path }), &path, sender)?;
        path = next_daily_file(&path)?.unwrap_or(path);
    }
}

fn send_lines(
    mut input: impl BufRead,
    file: &Path,
    sender: &mpsc::Sender<Result<Line>>,
) -> Result<()> {
    let file: Arc<Path> = file.into();
    for number in 1.. {
        let line =
            next_line(&mut input).with_context(|| format!("cannot read {}", file.display()))?;
        let text = match line {
            None => break,
            Some(ReadLine::Whole(bytes)) if bytes.trim_ascii().is_empty() => continue,
            Some(ReadLine::Whole(bytes)) => String::from_utf8_lossy(&bytes).into_owned(),
            Some(ReadLine::TooLong) => String::new(),
        };
        let line = Line { file: file.clone(), number, text };
        sender.blocking_send(Ok(line)).ok().context("the import has ended")?;
    }
    Ok(())
}

enum ReadLine {
    Whole(Vec<u8>),
    TooLong,
}

fn next_line(input: &mut impl BufRead) -> io::Result<Option<ReadLine>> {
    let mut line = Vec::new();
    let length = input.take(LINE_BYTES_MAX).read_until(b'\n', &mut line)? as u64;
    if length == LINE_BYTES_MAX && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
        return Ok(Some(ReadLine::TooLong));
    }
    Ok((length > 0).then_some(ReadLine::Whole(line)))
}

/// The supervisor's file for the next day that has one, if `path` is one of its daily files.
fn next_daily_file(path: &Path) -> io::Result<Option<PathBuf>> {
    let is_daily = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(DAILY_FILE_PREFIX) && (name.ends_with(".jsonl") || name.ends_with(".log"))
    };
    if !is_daily(path) {
        return Ok(None);
    }
    let mut later = Vec::new();
    for entry in fs::read_dir(path.with_file_name("."))? {
        let sibling = path.with_file_name(entry?.file_name());
        if is_daily(&sibling) && sibling.as_path() > path {
            later.push(sibling);
        }
    }
    Ok(later.into_iter().min())
}

/// A file at whose end a read waits for more, until another file has taken its place.
struct GrowingFile<'p> {
    file: File,
    path: &'p Path,
}

impl GrowingFile<'_> {
    fn is_superseded(&mut self) -> io::Result<bool> {
        if next_daily_file(self.path)?.is_some() {
            return Ok(true);
        }
        // Between a rotation's rename and its new file, the name leads nowhere.
        let Ok(named) = fs::metadata(self.path) else { return Ok(false) };
        let is_replaced = named.ino() != self.file.metadata()?.ino();
        Ok(is_replaced || named.len() < self.file.stream_position()?)
    }
}

impl Read for GrowingFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.file.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            if self.is_superseded()? {
                // Its writer may have added a last line since the read above.
                return self.file.read(buffer);
            }
            std::thread::sleep(FOLLOW_POLL);
        }
    }
}
