//! Has the text of PDFs read, and remembers it, since an agent sends a file again with every turn.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use talon_domain::content::PdfFault;
use talon_domain::ids::Digest;
use talon_pdf::PdfReader;

use crate::admission::share::Share;
use crate::admission::turns::Work;

const REMEMBERED_BYTES_MAX: u64 = 64 << 20;
/// What one entry takes up in the cache besides its text.
const ENTRY_OVERHEAD_BYTES: usize = 96;
/// A fault can come from a busy moment, so the file is tried again after this long.
const FAULT_LIFETIME: Duration = Duration::from_secs(60);

static READER: OnceLock<PdfReader> = OnceLock::new();

/// Names the command that reads one PDF, which must call [`talon_pdf::serve_one`]. Only the first call
/// counts. A process that names none records each PDF as unread.
pub fn read_pdfs_with(program: PathBuf, arguments: Vec<String>) {
    READER.get_or_init(|| PdfReader::new(program, arguments));
}

pub(super) type PdfText = Result<Arc<str>, PdfFault>;

#[derive(Clone)]
struct Reading {
    text: PdfText,
    at: Instant,
}

#[derive(Clone)]
struct TextSize;

impl Weighter<Digest, Reading> for TextSize {
    fn weight(&self, _: &Digest, reading: &Reading) -> u64 {
        (ENTRY_OVERHEAD_BYTES + reading.text.as_deref().map_or(0, str::len)) as u64
    }
}

/// The texts are kept in memory only.
pub(super) struct PdfTexts(Cache<Digest, Reading, TextSize>);

impl PdfTexts {
    pub(super) fn new() -> Self {
        // The cache shares its room among shards if it expects many entries, and then drops long texts.
        const EXPECTED_FILES: usize = 32;
        Self(Cache::with_weighter(EXPECTED_FILES, REMEMBERED_BYTES_MAX, TextSize))
    }

    pub(super) fn remembered(&self, digest: Digest) -> Option<PdfText> {
        let reading = self.0.get(&digest)?;
        (reading.text.is_ok() || reading.at.elapsed() < FAULT_LIFETIME).then_some(reading.text)
    }

    pub(super) async fn read(&self, digest: Digest, pdf: Bytes, share: &Share) -> PdfText {
        let reader = READER.get().ok_or(PdfFault::ReaderUnavailable)?;
        let _turn = share.turn(Work::Pdf).await.or(Err(PdfFault::ReaderUnavailable))?;
        // Another request may have brought the same file while this one waited.
        if let Some(text) = self.remembered(digest) {
            return text;
        }
        let read = reader.text_of(pdf).await.map_err(|error| {
            tracing::error!("cannot start the process that reads a PDF: {error}");
            PdfFault::ReaderUnavailable
        })?;
        let text = read.map(Arc::from);
        self.0.insert(digest, Reading { text: text.clone(), at: Instant::now() });
        text
    }
}
