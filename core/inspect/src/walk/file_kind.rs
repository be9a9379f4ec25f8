//! Tells from a file's bytes what it is, since its name and its declared type are often wrong.

use memchr::memmem;

use super::charset::Charset;
use crate::role::DeclaredType;

/// How much of a file says what it is. Readers of PDFs look this far for the header.
pub(super) const HEAD_BYTES: usize = 1024;

const PDF_HEADER: &[u8] = b"%PDF-";

/// How PNG, JPEG, GIF, WebP and WAV, MP3, Ogg, FLAC and WebM files begin.
const MEDIA_SIGNATURES: [&[u8]; 8] =
    [b"\x89PNG", b"\xFF\xD8\xFF", b"GIF8", b"RIFF", b"ID3", b"OggS", b"fLaC", b"\x1A\x45\xDF\xA3"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileKind {
    Text,
    Pdf,
    /// An image, audio or a video.
    Media,
    /// A document that Talon cannot read, such as a spreadsheet or an archive.
    Other,
}

impl FileKind {
    /// What a file seems to be from its first bytes.
    pub(super) fn by_head(head: &[u8], declared: DeclaredType) -> Self {
        if has_a_pdf_header(head) {
            return Self::Pdf;
        }
        let text = Charset::of(head).decode(head);
        let is_plain = !text.contains(is_binary);
        // MP4 and HEIC files begin with a length, and then this name.
        let has_a_media_signature = head.get(4..8) == Some(b"ftyp")
            || MEDIA_SIGNATURES.iter().any(|signature| head.starts_with(signature));
        match declared {
            // Raw audio can pass for text in any other encoding. TypeScript is often declared as video.
            DeclaredType::Media if is_plain && is_the_start_of_utf8(head) => Self::Text,
            DeclaredType::Media => Self::Media,
            DeclaredType::Other if has_a_media_signature && !is_plain => Self::Media,
            DeclaredType::Other if is_no_text(&text) => Self::Other,
            DeclaredType::Other => Self::Text,
        }
    }
}

/// Whether a whole file is a PDF. A text that only mentions the header is none.
pub(super) fn is_a_pdf(bytes: &[u8]) -> bool {
    bytes.starts_with(b"%PDF")
        || has_a_pdf_header(bytes)
            && (bytes.trim_ascii_end().ends_with(b"%%EOF") || bytes.contains(&0))
}

fn has_a_pdf_header(bytes: &[u8]) -> bool {
    memmem::find(&bytes[..bytes.len().min(HEAD_BYTES)], PDF_HEADER).is_some()
}

/// Whether zero bytes show that this is no text. Exports of fields with a fixed width leave a few in a
/// text. An archive has many, or other control characters beside them.
pub(super) fn is_no_text(decoded: &str) -> bool {
    let zeros = memchr::memchr_iter(0, decoded.as_bytes()).count();
    let is_another_control = |character| character != '\0' && is_binary(character);
    zeros > 0 && (zeros > decoded.len() / 4 || decoded.contains(is_another_control))
}

/// Whether it is a control character that neither a text nor a terminal's output would hold.
pub(super) fn is_binary(character: char) -> bool {
    matches!(character, '\0'..='\x06' | '\x10'..='\x19')
}

fn is_the_start_of_utf8(head: &[u8]) -> bool {
    str::from_utf8(head).err().is_none_or(|error| error.error_len().is_none())
}
