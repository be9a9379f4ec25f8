//! Makes words and lines of glyphs. Many PDFs have no spaces, only gaps.
//!
//! Every distance here is a multiple of the font's size.

use hayro_interpret::kurbo::{Point, Vec2};
use unicode_normalization::char::{compose, decompose_compatible};

/// Kerning stays below this, and the narrowest space between words is above it.
const WORD_GAP: f64 = 0.15;
/// A wider gap parts the columns of a table, whose numbers must not read as groups of one.
const COLUMN_GAP: f64 = 1.5;
/// A glyph that is raised or lowered by more is a footnote's mark or an index, and no part of a word.
const SCRIPT_SHIFT: f64 = 0.25;
/// A glyph that is raised or lowered by more is on another line.
const LINE_SHIFT: f64 = 0.7;
/// A glyph that lies further back than this starts another line.
const BACKWARD_GAP: f64 = -2.5;
/// This many glyphs in a row that each stand alone are a word with spaced letters.
const SPACED_LETTERS_MIN: usize = 6;

/// The text of one glyph, and its place on the page.
pub(crate) struct PlacedText {
    pub(crate) text: String,
    pub(crate) start: Point,
    pub(crate) end: Point,
    /// The unit vector along its line.
    pub(crate) direction: Vec2,
    pub(crate) size: f64,
}

/// How far a glyph is from the end of the one before it.
#[derive(Default)]
struct Distance {
    along: f64,
    across: f64,
}

impl Distance {
    fn between(previous: &PlacedText, next: &PlacedText) -> Self {
        let step = (next.start - previous.end) / previous.size.max(next.size);
        Self { along: step.dot(previous.direction), across: step.cross(previous.direction).abs() }
    }
}

struct Letter {
    text: String,
    /// The gap before it.
    gap: f64,
    is_shifted: bool,
}

/// The glyphs of the line that is being drawn.
#[derive(Default)]
pub(crate) struct Line {
    letters: Vec<Letter>,
    last: Option<PlacedText>,
}

impl Line {
    pub(crate) fn goes_on_with(&self, next: &PlacedText) -> bool {
        let Some(last) = &self.last else { return true };
        let distance = Distance::between(last, next);
        // Text of no size has no distances, and stays together.
        let is_apart = distance.across > LINE_SHIFT || distance.along < BACKWARD_GAP;
        !is_apart
    }

    pub(crate) fn push(&mut self, next: PlacedText) {
        let distance = self.last.as_ref().map(|last| Distance::between(last, &next));
        let Distance { along: gap, across } = distance.unwrap_or_default();
        if gap < -WORD_GAP
            && let Some(accent) = self.letters.last_mut()
            && let Some(letter) = accented(&accent.text, &next.text)
        {
            accent.text = letter.into();
            accent.is_shifted = false;
        } else {
            let text = without_ligatures(&next.text);
            self.letters.push(Letter { text, gap, is_shifted: across > SCRIPT_SHIFT });
        }
        self.last = Some(next);
    }

    pub(crate) fn write(mut self, text: &mut String) {
        if self.letters.is_empty() {
            return;
        }
        self.close_up_spaced_letters();
        if self.letters[0].text.starts_with(char::is_lowercase) {
            undo_hyphenation(text);
        }
        for letter in &self.letters {
            let is_blank = letter.text.starts_with(char::is_whitespace);
            let follows_a_blank = text.ends_with(char::is_whitespace);
            if letter.gap > COLUMN_GAP {
                text.push('\t');
            } else if (letter.gap > WORD_GAP || letter.is_shifted) && !is_blank && !follows_a_blank
            {
                text.push(' ');
            }
            text.push_str(&letter.text);
        }
        text.push('\n');
    }

    /// Where letters are spaced out, only a gap that is wider than their usual one parts words.
    fn close_up_spaced_letters(&mut self) {
        let stands_apart = |letter: &Letter| (WORD_GAP / 2.0..COLUMN_GAP).contains(&letter.gap);
        for row in
            self.letters.chunk_by_mut(|left, right| stands_apart(left) && stands_apart(right))
        {
            if row.len() < SPACED_LETTERS_MIN {
                continue;
            }
            let mut gaps: Vec<f64> = row.iter().map(|letter| letter.gap).collect();
            gaps.sort_by(f64::total_cmp);
            let usual_gap = gaps[gaps.len() / 2];
            for letter in row {
                letter.gap -= usual_gap;
            }
        }
    }
}

/// Takes away the hyphen and the line break that cut the last word of the text in two.
fn undo_hyphenation(text: &mut String) {
    if let Some(start) = text.strip_suffix("-\n")
        && start.ends_with(char::is_alphabetic)
    {
        text.truncate(start.len());
    }
}

fn without_ligatures(glyph: &str) -> String {
    let mut text = String::new();
    for character in glyph.chars() {
        match character {
            'ﬀ'..='ﬆ' => decompose_compatible(character, |letter| text.push(letter)),
            _ => text.push(character),
        }
    }
    text
}

/// TeX draws an accent, steps back, and draws the letter under it.
fn accented(accent: &str, letter: &str) -> Option<char> {
    let mut mark = accent.parse().ok()?;
    match mark {
        '`' => mark = '\u{300}',
        'ˆ' => mark = '\u{302}',
        'ˇ' => mark = '\u{30C}',
        // Unicode spells the other accents as a space and a combining mark.
        _ => decompose_compatible(mark, |part| mark = part),
    }
    let letter = if letter == "ı" { 'i' } else { letter.parse().ok()? };
    compose(letter, mark)
}
