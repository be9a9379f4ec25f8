//! Applies edits to the original bytes. Nothing outside an edit's span ever changes.

use std::cmp::Reverse;
use std::ops::Range;

use talon_domain::content::Finding;

use crate::Pseudonyms;
use crate::escapes::terminal::Separated;
use crate::findings::{Form, Hit, HitKind};
use crate::json::{Kind, Value, escaped, unescaped};
use crate::pseudonyms::Original;

/// Text that takes the place of a span of the body.
pub(crate) struct Edit {
    pub(crate) span: Range<usize>,
    pub(crate) text: String,
}

/// A match that is to be replaced.
#[derive(Clone, Copy)]
struct Redaction<'a> {
    hit: &'a Hit,
    finding: &'a Finding,
}

impl Redaction<'_> {
    /// Of matches that overlap, the most sensitive and then the longest names the placeholder.
    fn outranks(&self, other: &Self) -> bool {
        (self.finding.tier, self.hit.span.len()) > (other.finding.tier, other.hit.span.len())
    }

    /// The text that replaces `span`, which takes in any matches that overlap this one.
    ///
    /// A terminal's control sequences inside it follow the placeholder, so that the colours go on as before.
    fn placeholder(
        &self,
        body: &[u8],
        span: &Range<usize>,
        pseudonyms: Option<&mut Pseudonyms>,
    ) -> String {
        let entity = self.finding.entity.as_str().to_ascii_uppercase();
        let is_number = self.hit.form == Form::Quoted;
        let Separated { text: value, codes } = self.hit.value_and_codes(body, span);
        let text = match (pseudonyms, self.hit.form) {
            (Some(pseudonyms), _) => {
                // The first level is the result's own JSON. Any further one is part of its text.
                let is_in_json_text =
                    pseudonyms.is_for_tools && self.hit.levels > 1 && codes.is_empty();
                let spelling = is_in_json_text
                    .then(|| unescaped(&String::from_utf8_lossy(&body[span.clone()]), 1));
                let spelling = spelling.filter(|spelling| *spelling != value);
                pseudonyms.issue(Original { entity, value, is_number, spelling })
            }
            (None, Form::Numbered(number)) => format!("[{entity}_{number}]"),
            (None, Form::Plain | Form::Quoted) => format!("[{entity}]"),
        };
        if is_number {
            escaped(&format!("\"{text}\""), self.hit.levels)
        } else if codes.is_empty() {
            text
        } else {
            text + &escaped(&codes, self.hit.levels)
        }
    }
}

/// The edits that redact the chosen findings and restore pseudonyms. Matches that overlap become
/// one placeholder. `is_chosen` has an entry for each finding.
pub(crate) fn replacements(
    body: &[u8],
    hits: &[Hit],
    findings: &[Finding],
    is_chosen: &[bool],
    mut pseudonyms: Option<&mut Pseudonyms>,
) -> Vec<Edit> {
    let mut restorations = Vec::new();
    let mut redactions = Vec::new();
    for hit in hits {
        match &hit.kind {
            HitKind::Finding(index) if is_chosen[*index] => {
                redactions.push(Redaction { hit, finding: &findings[*index] });
            }
            HitKind::Finding(_) => {}
            HitKind::Spelt(spelling) => {
                restorations.push(Edit { span: hit.span.clone(), text: escaped(spelling, 1) });
            }
            HitKind::Original(value) => {
                restorations
                    .push(Edit { span: hit.span.clone(), text: escaped(value, hit.levels) });
            }
        }
    }
    redactions.sort_by_key(|redaction| redaction.hit.span.start);
    let mut edits = Vec::new();
    let mut redactions = redactions.into_iter().peekable();
    while let Some(mut leader) = redactions.next() {
        let mut span = leader.hit.span.clone();
        while let Some(next) = redactions.next_if(|next| next.hit.span.start < span.end) {
            span.end = span.end.max(next.hit.span.end);
            if next.outranks(&leader) {
                leader = next;
            }
        }
        let text = leader.placeholder(body, &span, pseudonyms.as_deref_mut());
        edits.push(Edit { span, text });
    }
    // Of two edits that overlap only one is made, and that must be the redaction.
    restorations.retain(|restoration| {
        let next = edits.partition_point(|edit| edit.span.end <= restoration.span.start);
        edits.get(next).is_none_or(|edit| edit.span.start >= restoration.span.end)
    });
    edits.append(&mut restorations);
    edits
}

/// The edited body, or `None` if there are no edits.
///
/// Edits are disjoint or nested, and an edit inside another is dropped.
pub(crate) fn apply(body: &[u8], mut edits: Vec<Edit>) -> Option<Vec<u8>> {
    sort_and_apply(body, &mut edits)
}

/// Like [`apply`], and leaves the edits in the order of their spans.
pub(crate) fn sort_and_apply(body: &[u8], edits: &mut [Edit]) -> Option<Vec<u8>> {
    if edits.is_empty() {
        return None;
    }
    edits.sort_by_key(|edit| (edit.span.start, Reverse(edit.span.end)));
    let growth = edits.iter().map(|edit| edit.text.len().saturating_sub(edit.span.len()));
    let mut output = Vec::with_capacity(body.len() + growth.sum::<usize>());
    let mut copied = 0;
    for edit in edits {
        if edit.span.start >= copied {
            output.extend_from_slice(&body[copied..edit.span.start]);
            output.extend_from_slice(edit.text.as_bytes());
            copied = edit.span.end;
        }
    }
    output.extend_from_slice(&body[copied..]);
    Some(output)
}

/// Adds the edits that take some elements out of an array, or some members out of an object.
///
/// An entry goes with the comma before it, or with the one after if nothing before it stays.
pub(crate) fn remove_entries(
    holder: Value<'_>,
    is_removed: impl Fn(Value<'_>) -> bool,
    edits: &mut Vec<Edit>,
) {
    let entries: Vec<_> = match holder.kind() {
        Kind::Object => holder.members().collect(),
        _ => holder.children().map(|element| (element, element)).collect(),
    };
    let mut follows_kept = false;
    for (index, (first, last)) in entries.iter().enumerate() {
        if !is_removed(*last) {
            follows_kept = true;
            continue;
        }
        let span = match entries.get(index + 1) {
            _ if follows_kept => entries[index - 1].1.span().end..last.span().end,
            Some((next, _)) => first.span().start..next.span().start,
            None => first.span().start..last.span().end,
        };
        edits.push(Edit { span, text: String::new() });
    }
}
