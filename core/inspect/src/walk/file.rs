//! The part of a walk that scans a file, on its way to a provider or back.

use talon_domain::content::{Unreadable, Zone};

use super::{Walk, Walked};
use crate::findings::Step;
use crate::json::{Document, Duplicates};
use crate::providers;
use crate::role::Role;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// A line of a file that is not blank, without its line break.
pub(crate) struct FileLine<'b> {
    /// The first line is 0.
    pub(crate) index: usize,
    pub(crate) offset: usize,
    pub(crate) bytes: &'b [u8],
}

impl FileLine<'_> {
    fn end(&self) -> usize {
        self.offset + self.bytes.len()
    }

    /// Whether the line looks like a whole JSON object.
    fn is_a_record(&self) -> bool {
        matches!(self.bytes.trim_ascii(), [b'{', .., b'}'])
    }
}

/// Ways to look at the bytes of a file as text.
pub(crate) struct FileText;

impl FileText {
    /// Whether a file is text. A PDF can be free of zero bytes, but its words are compressed, and a
    /// change to it would break its tables of offsets.
    pub(crate) fn is_text(bytes: &[u8]) -> bool {
        !bytes.starts_with(b"%PDF") && memchr::memchr(0, bytes).is_none()
    }

    pub(crate) fn lines_of(bytes: &[u8]) -> impl Iterator<Item = FileLine<'_>> {
        let text = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
        let mut next_offset = bytes.len() - text.len();
        text.split(|byte| *byte == b'\n').enumerate().filter_map(move |(index, bytes)| {
            let offset = next_offset;
            next_offset += bytes.len() + 1;
            (!bytes.trim_ascii().is_empty()).then_some(FileLine { index, offset, bytes })
        })
    }

    /// The file's first line, if that is JSON by itself.
    pub(crate) fn first_record(bytes: &[u8]) -> Option<Document<'_>> {
        let line = str::from_utf8(Self::lines_of(bytes).next()?.bytes).ok()?;
        let is_an_object = line.trim_ascii_start().starts_with('{');
        Document::parse(line, 0, Duplicates::Allowed).ok().filter(|_| is_an_object)
    }
}

impl Walk<'_> {
    /// Scans a file in a reply, which begins at `offset` in the body.
    pub(crate) fn file(&mut self, bytes: &[u8], offset: usize) -> Walked {
        if !FileText::is_text(bytes) {
            self.media(Unreadable::File, bytes.len());
            return Ok(());
        }
        self.text_file(bytes, offset)
    }

    /// Scans a file that is text. JSON in it still parses once it is redacted.
    pub(super) fn text_file(&mut self, bytes: &[u8], offset: usize) -> Walked {
        if FileText::first_record(bytes).is_none() {
            let text = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
            return self.text_in_file(text, offset + bytes.len() - text.len());
        }
        let mut lines = FileText::lines_of(bytes).peekable();
        while let Some(first) = lines.next() {
            let mut end = first.end();
            // Lines that are no JSON are scanned together, since a private key spans several.
            while let Some(next) = lines.next_if(|next| !first.is_a_record() && !next.is_a_record())
            {
                end = next.end();
            }
            self.under(Step::Index(first.index), |walk| {
                walk.text_in_file(&bytes[first.offset..end], offset + first.offset)
            })?;
        }
        Ok(())
    }

    /// Text in another encoding than UTF-8 is scanned between the bytes that are not valid.
    fn text_in_file(&mut self, bytes: &[u8], mut offset: usize) -> Walked {
        let was_in_a_file = std::mem::replace(&mut self.is_in_a_file, true);
        for chunk in bytes.utf8_chunks() {
            if !chunk.valid().is_empty() {
                self.at_offset(offset, |walk| walk.scan_text_or_json(chunk.valid(), ""))?;
            }
            if !chunk.invalid().is_empty() {
                self.unread(Unreadable::File);
            }
            offset += chunk.valid().len() + chunk.invalid().len();
        }
        self.is_in_a_file = was_in_a_file;
        Ok(())
    }

    /// Reads one line of a file of results, which has been parsed already.
    pub(crate) fn result_line(
        &mut self,
        line: &FileLine<'_>,
        json: &Document<'_>,
        role: Role,
    ) -> Walked {
        self.at_offset(line.offset, |walk| {
            walk.under(Step::Index(line.index), |walk| walk.visit(json.root(), role))
        })
    }

    /// Reads the bytes of one of Gemini's uploads. A piece that is not the whole file cannot be
    /// changed, since the offsets of the later pieces count on its length.
    pub(crate) fn upload_piece(&mut self, bytes: &[u8], is_whole_file: bool) -> Walked {
        self.under(Step::Field("file"), |walk| {
            if !is_whole_file {
                walk.zone = Zone::Fixed;
                return walk.document(bytes, 0);
            }
            let first_record = FileText::first_record(bytes);
            match first_record.and_then(|record| providers::uploaded_batch_line(record.root())) {
                Some(line_role) => walk.batch_file(bytes, 0, line_role),
                None => walk.document(bytes, 0),
            }
        })
    }
}
