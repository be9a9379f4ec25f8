//! The encodings besides UTF-8 in which people save text files.

use std::sync::LazyLock;

use crate::splice::Edit;

/// The character of each byte.
static WINDOWS_1252: LazyLock<Vec<char>> = LazyLock::new(|| {
    let bytes: Vec<u8> = (0..=u8::MAX).collect();
    encoding_rs::WINDOWS_1252.decode_without_bom_handling(&bytes).0.chars().collect()
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Charset {
    /// UTF-8 wherever that is valid, so that one stray byte does not garble the rest of a file.
    Utf8OrWindows1252,
    Utf16LittleEndian,
    Utf16BigEndian,
}

/// A character, and how many bytes it takes in its file.
struct Stored {
    character: char,
    bytes: usize,
}

impl Charset {
    /// UTF-16 is known by its byte order mark.
    pub(super) fn of(bytes: &[u8]) -> Self {
        match bytes {
            [0xFF, 0xFE, ..] => Self::Utf16LittleEndian,
            [0xFE, 0xFF, ..] => Self::Utf16BigEndian,
            _ => Self::Utf8OrWindows1252,
        }
    }

    pub(super) fn decode(self, bytes: &[u8]) -> String {
        self.characters(bytes).map(|stored| stored.character).collect()
    }

    /// Turns edits of the decoded text into edits of its bytes. The edits must not overlap, and must
    /// write only ASCII, as placeholders do.
    pub(super) fn carry_over(self, bytes: &[u8], edits: &mut [Edit]) {
        edits.sort_by_key(|edit| edit.span.start);
        let mut characters = self.characters(bytes);
        let mut in_text = 0;
        let mut in_bytes = 0;
        let mut advance_to = |offset: usize| {
            while in_text < offset
                && let Some(stored) = characters.next()
            {
                in_text += stored.character.len_utf8();
                in_bytes += stored.bytes;
            }
            in_bytes
        };
        for edit in edits {
            edit.span = advance_to(edit.span.start)..advance_to(edit.span.end);
            edit.text = self.encode_ascii(&edit.text);
        }
    }

    fn encode_ascii(self, text: &str) -> String {
        match self {
            Self::Utf8OrWindows1252 => text.to_owned(),
            Self::Utf16LittleEndian => text.chars().flat_map(|letter| [letter, '\0']).collect(),
            Self::Utf16BigEndian => text.chars().flat_map(|letter| ['\0', letter]).collect(),
        }
    }

    fn characters(self, bytes: &[u8]) -> Box<dyn Iterator<Item = Stored> + '_> {
        match self {
            Self::Utf8OrWindows1252 => Box::new(utf8_or_windows_1252(bytes)),
            Self::Utf16LittleEndian => Box::new(utf16(bytes, u16::from_le_bytes)),
            Self::Utf16BigEndian => Box::new(utf16(bytes, u16::from_be_bytes)),
        }
    }
}

fn utf8_or_windows_1252(bytes: &[u8]) -> impl Iterator<Item = Stored> {
    let in_utf8 = |character: char| Stored { character, bytes: character.len_utf8() };
    let in_one_byte = |byte: &u8| Stored { character: WINDOWS_1252[usize::from(*byte)], bytes: 1 };
    bytes.utf8_chunks().flat_map(move |chunk| {
        chunk.valid().chars().map(in_utf8).chain(chunk.invalid().iter().map(in_one_byte))
    })
}

fn utf16(bytes: &[u8], unit_of: fn([u8; 2]) -> u16) -> impl Iterator<Item = Stored> {
    let (pairs, _) = bytes.as_chunks();
    char::decode_utf16(pairs.iter().copied().map(unit_of)).map(|decoded| {
        let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
        Stored { character, bytes: 2 * character.len_utf16() }
    })
}
