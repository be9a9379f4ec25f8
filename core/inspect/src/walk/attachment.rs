//! The part of a walk that decodes a file which a request holds in base64 or in a `data:` URL.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::{GeneralPurpose, PAD_INDIFFERENT};
use percent_encoding::percent_decode_str;
use talon_domain::content::{BodyFault, Unreadable, Zone};

use super::encoded::Encoding;
use super::file_kind::{FileKind, HEAD_BYTES};
use super::{Walk, Walked, is_data_url};
use crate::json::Value;
use crate::role::DeclaredType;

/// It takes whatever the most lenient provider would.
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&STANDARD, PAD_INDIFFERENT.with_decode_allow_trailing_bits(true));

/// A file as a string holds it.
struct InlineFile<'t> {
    /// What a data URL has before its data, with the comma. It is empty for bare base64.
    url_head: &'t str,
    data: &'t str,
    is_base64: bool,
}

impl<'t> InlineFile<'t> {
    fn of(text: &'t str) -> Self {
        let comma = if is_data_url(text) { text.find(',') } else { None };
        let Some(comma) = comma else { return Self { url_head: "", data: text, is_base64: true } };
        let (url_head, data) = text.split_at(comma + 1);
        let last_parameter = url_head[..comma].rsplit(';').next().unwrap_or_default();
        Self { url_head, data, is_base64: last_parameter.trim().eq_ignore_ascii_case("base64") }
    }

    fn declared_type(&self) -> Option<DeclaredType> {
        self.url_head.get("data:".len()..).map(DeclaredType::by_media_type)
    }

    /// Decodes up to `limit` bytes. Base64 may be in either alphabet, unpadded, or broken into lines.
    fn decode(&self, limit: usize) -> Option<Vec<u8>> {
        if !self.is_base64 {
            return Some(percent_decode_str(self.data).take(limit).collect());
        }
        let symbols_max = limit.div_ceil(3).saturating_mul(4);
        let symbols = &self.data.as_bytes()[..self.data.len().min(symbols_max)];
        if let Ok(bytes) = BASE64.decode(symbols) {
            return Some(bytes);
        }
        let symbols = self.data.bytes().filter(|byte| !byte.is_ascii_whitespace());
        let in_standard_alphabet = symbols.take(symbols_max).map(|symbol| match symbol {
            b'-' => b'+',
            b'_' => b'/',
            other => other,
        });
        BASE64.decode(in_standard_alphabet.collect::<Vec<_>>()).ok()
    }

    /// The size of the whole file, found without decoding its base64.
    fn decoded_bytes(&self) -> usize {
        if !self.is_base64 {
            return percent_decode_str(self.data).count();
        }
        let is_a_symbol = |byte: &u8| *byte > b' ' && *byte != b'=';
        self.data.bytes().filter(is_a_symbol).count() * 3 / 4
    }

    fn encoding(&self) -> Encoding {
        if !self.is_base64 {
            return Encoding::Percent;
        }
        let needs_padding = !self.decoded_bytes().is_multiple_of(3);
        Encoding::Base64 {
            is_url_safe: memchr::memchr2(b'-', b'_', self.data.as_bytes()).is_some(),
            is_padded: !needs_padding || self.data.trim_ascii_end().ends_with('='),
        }
    }
}

impl Walk<'_> {
    /// Reads a file if its first bytes say that it is text or a PDF. The rest of any other is not decoded.
    pub(super) fn attachment(&mut self, string: Value<'_>, declared: DeclaredType) -> Walked {
        let written_bytes = string.span().len();
        if self.in_reply.is_some() {
            self.media(Unreadable::File, written_bytes);
            return Ok(());
        }
        let file = InlineFile::of(string.text());
        let kind = match (file.decode(HEAD_BYTES), file.declared_type().unwrap_or(declared)) {
            (Some(head), declared) => FileKind::by_head(&head, declared),
            (None, DeclaredType::Media) => FileKind::Media,
            (None, DeclaredType::Other) => FileKind::Other,
        };
        let decoded = match kind {
            FileKind::Text | FileKind::Pdf => file.decode(usize::MAX),
            FileKind::Media | FileKind::Other => None,
        };
        let Some(decoded) = decoded else {
            if kind != FileKind::Media {
                self.note_attachment_size(file.decoded_bytes());
            }
            self.media(Unreadable::File, written_bytes);
            return Ok(());
        };
        self.note_attachment_size(decoded.len());
        self.leave_out_of_text(written_bytes - decoded.len());
        self.in_attachment(string, |walk| walk.decoded_attachment(string, &file, decoded))
    }

    pub(super) fn attached_text(&mut self, string: Value<'_>) -> Walked {
        self.note_attachment_size(string.text().len());
        let first_hit = self.hits.len();
        self.in_attachment(string, |walk| walk.text_document(string.text(), 0))?;
        self.leave_string(string, first_hit);
        Ok(())
    }

    fn note_attachment_size(&mut self, bytes: usize) {
        let largest = &mut self.content.largest_attachment_bytes;
        *largest = (*largest).max(bytes as u64);
    }

    fn in_attachment(
        &mut self,
        string: Value<'_>,
        walk_file: impl FnOnce(&mut Self) -> Walked,
    ) -> Walked {
        let outer_zone = self.zone;
        if !matches!(outer_zone, Zone::ToolContent | Zone::Signed) {
            self.zone = Zone::Attachment;
        }
        let walked = walk_file(self);
        self.zone = outer_zone;
        // A file can have no other fault, and an offset inside it would mean nothing in the body.
        walked.or(Err(BodyFault::TooDeep { offset: string.span().start as u64 }))
    }

    fn decoded_attachment(
        &mut self,
        string: Value<'_>,
        file: &InlineFile<'_>,
        decoded: Vec<u8>,
    ) -> Walked {
        // Browsers' forms put the file's name among the URL's parameters.
        if file.url_head.contains('=') {
            let first_hit = self.hits.len();
            self.scan(file.url_head, "");
            self.leave_string(string, first_hit);
        }
        let found = self.apart(|walk| walk.document(&decoded, 0))?;
        if !found.is_empty() {
            let end = string.text().len();
            let data = string.source_offsets(end).original(&(file.url_head.len()..end));
            self.keep_encoded(data, file.encoding(), decoded, found);
        }
        Ok(())
    }
}

/// Routers take a document in the place of an image, as a data URL of its own type.
pub(super) fn is_a_documents_url(url: &str) -> bool {
    let begins_with =
        |start: &str| url.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start));
    begins_with("data:text/") || begins_with("data:application/pdf")
}
