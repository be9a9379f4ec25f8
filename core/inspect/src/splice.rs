//! Applies edits to the original bytes. Nothing outside an edit's span ever changes.

use std::cmp::Reverse;
use std::ops::Range;

use talon_domain::Finding;

use crate::findings::{Form, Hit};

pub(crate) struct Edit {
    pub(crate) span: Range<usize>,
    pub(crate) text: String,
}

/// Hits that overlap become one placeholder, named for the most sensitive and then the longest.
pub(crate) fn redactions(mut hits: Vec<&Hit>, findings: &[Finding]) -> Vec<Edit> {
    hits.sort_by_key(|hit| hit.span.start);
    let rank = |hit: &Hit| (findings[hit.finding].tier, hit.span.len());
    let mut hits = hits.into_iter().peekable();
    let mut edits = Vec::new();
    while let Some(mut leader) = hits.next() {
        let mut span = leader.span.clone();
        while let Some(hit) = hits.next_if(|hit| hit.span.start < span.end) {
            span.end = span.end.max(hit.span.end);
            if rank(hit) > rank(leader) {
                leader = hit;
            }
        }
        edits.push(Edit { span, text: placeholder(&findings[leader.finding], leader.form) });
    }
    edits
}

fn placeholder(finding: &Finding, form: Form) -> String {
    let entity = finding.entity.as_str().to_ascii_uppercase();
    match form {
        Form::Plain => format!("[{entity}]"),
        Form::Numbered(number) => format!("[{entity}_{number}]"),
        Form::Quoted(string_levels) => {
            let escape = "\\".repeat((1 << string_levels) - 1);
            format!("{escape}\"[{entity}]{escape}\"")
        }
    }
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
