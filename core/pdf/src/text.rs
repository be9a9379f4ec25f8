//! Gathers the text of a whole document, page by page.

use hayro_interpret::hayro_syntax::object::dict::keys::CONTENTS;
use hayro_interpret::hayro_syntax::object::{self, Array, Stream};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::hayro_syntax::{LoadPdfError, Pdf};
use hayro_interpret::kurbo::Affine;
use hayro_interpret::{Context, InterpreterCache, InterpreterSettings, RectExt, interpret_page};
use talon_domain::content::PdfFault;

use crate::glyphs::GlyphReader;
use crate::{TEXT_BYTES_MAX, annotations};

/// A file that is encrypted with an empty password opens like any other.
pub(crate) fn of(bytes: Vec<u8>) -> Result<String, PdfFault> {
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(_) => PdfFault::Encrypted,
        LoadPdfError::Invalid => PdfFault::Malformed,
    })?;
    if pdf.pages().is_empty() {
        return Err(PdfFault::Malformed);
    }
    let cache = InterpreterCache::new();
    let mut text = String::new();
    for page in pdf.pages().iter() {
        if has_lost_content(page) {
            return Err(PdfFault::Malformed);
        }
        let bounds = page.media_box().to_kurbo();
        let settings = InterpreterSettings::default();
        let mut context = Context::new(Affine::IDENTITY, bounds, &cache, pdf.xref(), settings);
        let mut reader = GlyphReader::new(&mut text);
        interpret_page(page, &mut context, &mut reader);
        reader.end_line();
        annotations::write(page, &mut text);
        text.push('\n');
        if text.len() > TEXT_BYTES_MAX {
            return Err(PdfFault::TooLarge);
        }
    }
    Ok(text.replace(
        |character: char| character.is_control() && !matches!(character, '\n' | '\t'),
        " ",
    ))
}

/// The interpreter passes over content that is missing or cannot be decoded, as if the page were blank.
fn has_lost_content(page: &Page<'_>) -> bool {
    let dictionary = page.raw();
    if dictionary.get_ref(CONTENTS).is_none() && dictionary.get::<Array<'_>>(CONTENTS).is_none() {
        return false;
    }
    let is_readable =
        |stream: &Stream<'_>| stream.raw_data().is_empty() || stream.decoded().is_ok();
    match dictionary.get::<Array<'_>>(CONTENTS) {
        Some(streams) => {
            let readable = streams.filter_iter::<Stream<'_>>().filter(is_readable);
            readable.count() < streams.raw_iter().count()
        }
        None => !dictionary.get(CONTENTS).is_some_and(|stream| is_readable(&stream)),
    }
}

/// Decodes a string that is not drawn with a font. It is Unicode with a byte order mark, or else in
/// PDF's own encoding, whose digits and Western letters are those of Windows-1252.
pub(crate) fn decoded(string: &object::String<'_>) -> String {
    let (text, ..) = encoding_rs::WINDOWS_1252.decode(string.as_bytes());
    text.into_owned()
}
