//! Applies edits to the original bytes. Nothing outside an edit's span ever changes.

use std::cmp::Reverse;
use std::ops::Range;

use talon_domain::Finding;

use crate::Pseudonyms;
use crate::findings::{Form, Hit, What};
use crate::json::escaped;
use crate::pseudonyms::Original;

pub(crate) struct Edit {
    pub(crate) span: Range<usize>,
    pub(crate) text: String,
}

/// Redacts the chosen findings and restores pseudonyms. Matches that overlap become one
/// placeholder, named for the most sensitive and then the longest.
pub(crate) fn replacements(
    (body, hits, findings): (&[u8], &[Hit], &[Finding]),
    redact: impl Fn(&Finding) -> bool,
    mut pseudonyms: Option<&mut Pseudonyms>,
) -> Vec<Edit> {
    let chosen: Vec<bool> = findings.iter().map(redact).collect();
    let (mut edits, mut matches) = (Vec::new(), Vec::new());
    for hit in hits {
        match &hit.what {
            What::Finding(at) => matches.extend(chosen[*at].then_some((hit, &findings[*at]))),
            What::Original(value) => {
                edits.push(Edit { span: hit.span.clone(), text: escaped(value, hit.levels) });
            }
        }
    }
    matches.sort_by_key(|(hit, _)| hit.span.start);
    let rank = |(hit, finding): (&Hit, &Finding)| (finding.tier, hit.span.len());
    let mut matches = matches.into_iter().peekable();
    while let Some(mut leader) = matches.next() {
        let mut span = leader.0.span.clone();
        while let Some(next) = matches.next_if(|(hit, _)| hit.span.start < span.end) {
            span.end = span.end.max(next.0.span.end);
            if rank(next) > rank(leader) {
                leader = next;
            }
        }
        let (hit, entity) = (leader.0, leader.1.entity.as_str().to_ascii_uppercase());
        let mut text = match (pseudonyms.as_deref_mut(), hit.form) {
            (Some(pseudonyms), form) => pseudonyms.issue(
                &entity,
                Original { value: hit.value(body, &span), is_number: form == Form::Quoted },
            ),
            (None, Form::Numbered(number)) => format!("[{entity}_{number}]"),
            (None, Form::Plain | Form::Quoted) => format!("[{entity}]"),
        };
        if hit.form == Form::Quoted {
            text = escaped(&format!("\"{text}\""), hit.levels);
        }
        edits.push(Edit { span, text });
    }
    edits
}

/// Edits are disjoint or nested, and an edit inside another is dropped.
pub(crate) fn apply(body: &[u8], mut edits: Vec<Edit>) -> Option<Vec<u8>> {
    if edits.is_empty() {
        return None;
    }
    edits.sort_by_key(|edit| (edit.span.start, Reverse(edit.span.end)));
    let mut output = Vec::with_capacity(body.len());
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
