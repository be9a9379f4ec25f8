//! The part of a walk that reads a file on its way to a provider, attached or uploaded.

use talon_domain::content::{PdfFault, Unreadable, Zone};

use super::charset::Charset;
use super::encoded::Encoding;
use super::file_kind::{FileKind, HEAD_BYTES, is_a_pdf, is_binary, is_no_text};
use super::table::Table;
use super::{Walk, Walked};
use crate::role::DeclaredType;

impl Walk<'_> {
    /// Reads a file that begins at `offset` in the body.
    pub(super) fn document(&mut self, bytes: &[u8], offset: usize) -> Walked {
        if is_a_pdf(bytes) {
            self.pdf(bytes);
            return Ok(());
        }
        let head = &bytes[..bytes.len().min(HEAD_BYTES)];
        if let FileKind::Media | FileKind::Other = FileKind::by_head(head, DeclaredType::Other) {
            self.media(Unreadable::File, bytes.len());
            return Ok(());
        }
        match str::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => self.text_document(text, offset),
            _ => self.document_in_another_charset(bytes, offset),
        }
    }

    /// A PDF counts as not inspected even when its text is read, because of its images.
    fn pdf(&mut self, bytes: &[u8]) {
        self.media(Unreadable::File, bytes.len());
        let Some(lookups) = self.lookups else { return };
        // The first piece of an upload cannot be read without the others.
        let is_a_piece = self.zone == Zone::Fixed;
        let outcome =
            if is_a_piece { Some(Err(PdfFault::TooLarge)) } else { lookups.text_of_pdf(bytes) };
        match outcome {
            Some(Ok(text)) => {
                let zone = if self.zone == Zone::ToolContent { Zone::ToolPdf } else { Zone::Pdf };
                let outer_zone = std::mem::replace(&mut self.zone, zone);
                self.scan(&text, "");
                self.zone = outer_zone;
            }
            Some(Err(fault)) => {
                self.content.unread_pdfs.insert(fault);
            }
            None => {}
        }
    }

    fn document_in_another_charset(&mut self, bytes: &[u8], offset: usize) -> Walked {
        let charset = Charset::of(bytes);
        let text = charset.decode(bytes);
        if is_no_text(&text) {
            self.media(Unreadable::File, bytes.len());
            return Ok(());
        }
        // Any bytes can be decoded. What text there is among these is still scanned.
        if text.contains(is_binary) {
            self.unread(Unreadable::File);
        }
        self.leave_out_of_text(bytes.len().saturating_sub(text.len()));
        let found = self.apart(|walk| walk.text_document(&text, 0))?;
        let span = offset..offset + bytes.len();
        self.keep_encoded(span, Encoding::Text(charset), text.into_bytes(), found);
        Ok(())
    }

    pub(super) fn text_document(&mut self, text: &str, offset: usize) -> Walked {
        let content = text.strip_prefix('\u{FEFF}').unwrap_or(text);
        let offset = offset + text.len() - content.len();
        match Table::of(content) {
            Some(table) => self.at_offset(offset, |walk| walk.table(&table)),
            None => self.text_file(content.as_bytes(), offset)?,
        }
        Ok(())
    }
}
