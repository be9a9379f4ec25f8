//! Takes the place of a screen: of all that a page draws, it keeps the glyphs and where they stand.

use hayro_interpret::font::{Glyph, GlyphRun};
use hayro_interpret::hayro_cmap::{BfString, WritingMode};
use hayro_interpret::hayro_syntax::object::Dict;
use hayro_interpret::kurbo::{Affine, BezPath, Point, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Device, DrawMode, DrawProps, Image, ImageDrawProps, SoftMask,
};

use crate::TEXT_BYTES_MAX;
use crate::layout::{Line, PlacedText};
use crate::text::decoded;

/// The size of the font, in the units of a glyph.
const EM: f64 = 1000.0;

/// Writes the text of one page, in the order in which it is drawn.
pub(crate) struct GlyphReader<'t> {
    text: &'t mut String,
    line: Line,
    /// For each open span of marked content, the text that its glyphs stand for, if it says so. That
    /// is emptied once it has been written.
    actual_texts: Vec<Option<String>>,
    last_run: Option<RunIdentity>,
}

/// Tells a run that is drawn again, for an outline or for bold print, from a new one.
#[derive(PartialEq)]
struct RunIdentity {
    start: Point,
    codes: Vec<u32>,
}

impl<'t> GlyphReader<'t> {
    pub(crate) fn new(text: &'t mut String) -> Self {
        Self { text, line: Line::default(), actual_texts: Vec::new(), last_run: None }
    }

    pub(crate) fn end_line(&mut self) {
        std::mem::take(&mut self.line).write(self.text);
    }

    fn text_of(&mut self, glyph: &Glyph<'_>) -> String {
        if let Some(Some(actual_text)) = self.actual_texts.last_mut() {
            return std::mem::take(actual_text);
        }
        match (glyph.as_unicode(), glyph) {
            (Some(BfString::Char(character)), _) => character.into(),
            (Some(BfString::String(text)), _) => text,
            // TeX's bitmap fonts do not say what their glyphs are, and keep them in ASCII's order.
            (None, Glyph::Type3(_))
                if let Ok(code @ b' '..=b'~') = glyph.char_code().try_into() =>
            {
                char::from(code).into()
            }
            (None, _) => char::REPLACEMENT_CHARACTER.into(),
        }
    }
}

fn placed(text: String, glyph: &Glyph<'_>, transform: Affine, mode: WritingMode) -> PlacedText {
    let width = match glyph {
        Glyph::Outline(glyph) => glyph.advance_width(),
        Glyph::Type3(glyph) => glyph.advance_width(),
    };
    let (direction, advance) = match mode {
        WritingMode::Horizontal => (Vec2::new(1.0, 0.0), width.map_or(EM / 2.0, f64::from)),
        WritingMode::Vertical => (Vec2::new(0.0, -1.0), EM),
    };
    let start = transform * Point::ZERO;
    let end = transform * (direction * advance).to_point();
    let em = start.distance(transform * (direction * EM).to_point());
    PlacedText {
        text,
        start,
        end,
        direction: (transform * direction.to_point() - start).normalize(),
        // A bitmap font may have any scale, and then only its glyphs' widths tell its size.
        size: em.max(start.distance(end)),
    }
}

/// Where a font is not in the file, each glyph of its substitute is stretched to the width that the
/// file gives. That width must not be stretched again.
fn is_stretched(run: &GlyphRun<'_, '_>) -> bool {
    let area = |index: usize| run.glyphs()[index].transform().determinant();
    (1..run.glyphs().len()).any(|index| area(index) != area(0))
}

fn unstretched(transform: Affine) -> Affine {
    let [a, b, c, d, ..] = transform.as_coeffs();
    transform.pre_scale_non_uniform(c.hypot(d) / a.hypot(b), 1.0)
}

impl Device<'_> for GlyphReader<'_> {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, '_>, props: DrawProps<'_>, _: &DrawMode) {
        let Some(first) = run.glyphs().first() else { return };
        // The document is refused once this page ends.
        if self.text.len() > TEXT_BYTES_MAX {
            return;
        }
        let identity = Some(RunIdentity {
            start: props.transform * first.transform() * Point::ZERO,
            codes: run.glyphs().iter().map(|glyph| glyph.char_code()).collect(),
        });
        if identity == self.last_run {
            return;
        }
        self.last_run = identity;
        let is_stretched = is_stretched(run);
        for glyph in run.glyphs() {
            let own = if is_stretched { unstretched(glyph.transform()) } else { glyph.transform() };
            let transform = props.transform * own;
            let next = placed(self.text_of(glyph), glyph, transform, run.writing_mode());
            if !self.line.goes_on_with(&next) {
                self.end_line();
            }
            self.line.push(next);
        }
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        let actual_text = properties.and_then(|properties| properties.get(b"ActualText"));
        self.actual_texts.push(actual_text.as_ref().map(decoded));
    }

    fn end_marked_content(&mut self) {
        self.actual_texts.pop();
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'_>, _: &DrawMode) {}

    fn draw_image(&mut self, _: Image<'_, '_>, _: ImageDrawProps<'_>) {}

    fn push_clip_path(&mut self, _: &ClipPath) {}

    fn pop_clip(&mut self) {}

    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'_>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }

    fn pop_transparency_group(&mut self) {}
}
