//! Reads what a page holds besides its drawing: comments, and the values of a form's fields.

use std::iter;

use hayro_interpret::hayro_syntax::object::dict::keys::{ANNOTS, CONTENTS, PARENT, T, TU, V};
use hayro_interpret::hayro_syntax::object::{self, Array, Dict};
use hayro_interpret::hayro_syntax::page::Page;

use crate::text::decoded;

/// How far up a field's parents are followed, since they can form a loop.
const FIELD_DEPTH_MAX: usize = 32;

/// A field's value follows its label, which is context for it.
pub(crate) fn write(page: &Page<'_>, text: &mut String) {
    let Some(annotations) = page.raw().get::<Array<'_>>(ANNOTS) else { return };
    for annotation in annotations.filter_iter::<Dict<'_>>() {
        if let Some(comment) = string(&annotation, CONTENTS) {
            write_lines(&comment, text);
        }
        if let Some(value) = inherited(&annotation, V) {
            let label = inherited(&annotation, TU).or_else(|| inherited(&annotation, T));
            write_lines(&format!("{}: {value}", label.unwrap_or_default()), text);
        }
    }
}

/// A carriage return alone ends a line too.
fn write_lines(lines: &str, text: &mut String) {
    for line in lines.split(['\r', '\n']).filter(|line| !line.is_empty()) {
        text.push_str(line);
        text.push('\n');
    }
}

fn inherited(field: &Dict<'_>, key: &[u8]) -> Option<String> {
    let lineage = iter::successors(Some(field.clone()), |field| field.get::<Dict<'_>>(PARENT));
    lineage.take(FIELD_DEPTH_MAX).find_map(|field| string(&field, key))
}

fn string(dictionary: &Dict<'_>, key: &[u8]) -> Option<String> {
    let text = decoded(&dictionary.get::<object::String<'_>>(key)?);
    (!text.is_empty()).then_some(text)
}
