//! Derives the facts of a rewritten body from those of the original, and from the strings that changed.
//!
//! What is found in a string depends only on its text and its label, which is its key or a neighbour
//! that names it. Neither of those is free text. So if only free text has changed, every other string
//! reads as it did. A string that changed is scanned again as a whole, because a placeholder can change
//! how text far from it reads.
//!
//! This must give exactly what a full inspection would, and gives nothing wherever that is in doubt.

use talon_domain::content::{Content, Finding, Zone};

use super::{Inspection, Rewritten};
use crate::detect::Detectors;
use crate::findings::Hit;
use crate::splice::Edit;

/// `None` if the body must be inspected in full.
pub(super) fn content(
    original: &Inspection<'_>,
    rewritten: &Rewritten,
    detectors: &Detectors,
    found_repeats: bool,
) -> Option<Content> {
    // What goes with a tool can hold findings, models and media, and can fix the tool that is left.
    if rewritten.removes_tools || !are_settings_inert(original, rewritten, detectors) {
        return None;
    }
    // The sizes of a batch's parts change too, and base64 hides its strings.
    if !original.content.batch.is_empty() || !original.encoded.is_empty() {
        return None;
    }
    // Units may be counted in the text that has changed.
    if !original.content.units.is_empty() {
        return None;
    }
    // A finding that had no room for its path could have room now.
    if original.content.findings.len() > Content::FINDING_PATHS_MAX {
        return None;
    }
    let findings = findings_left(original, rewritten);
    // Their counts include repeats, which the second inspection does not look for.
    if found_repeats && !findings.is_empty() {
        return None;
    }
    if !are_redacted_strings_clean(original, rewritten, detectors) {
        return None;
    }
    let before = &original.content;
    let media_bytes = original.source.len() as u64 - before.text_bytes;
    Some(Content {
        models: before.models.clone(),
        text_bytes: (rewritten.bytes.len() as u64).checked_sub(media_bytes)?,
        tools: before.tools.clone(),
        unread_pdfs: before.unread_pdfs.clone(),
        detectors: before.detectors.clone(),
        trial_findings: before.trial_findings.clone(),
        fixed_tools: before.fixed_tools.clone(),
        provider_tools: before.provider_tools.clone(),
        service_tiers: before.service_tiers.clone(),
        findings,
        not_inspected: before.not_inspected.clone(),
        route_groups: before.route_groups.clone(),
        units: before.units.clone(),
        batch: Vec::new(),
        ..*before
    })
}

/// Whether the settings add nothing that is found, and overwrite nothing that could have been.
fn are_settings_inert(
    original: &Inspection<'_>,
    rewritten: &Rewritten,
    detectors: &Detectors,
) -> bool {
    let Some(document) = &original.document else { return false };
    let setting = match rewritten.settings[..] {
        [] => return true,
        [setting] => setting,
        // Two settings could add the same key.
        _ => return false,
    };
    let Some(edit) = setting.edit(document.root()) else { return true };
    let overwritten = &original.source[edit.span];
    matches!(overwritten, b"" | b"null" | b"false")
        && !setting.keys().iter().any(|key| detectors.finds_in(key))
}

fn findings_left(original: &Inspection<'_>, rewritten: &Rewritten) -> Vec<Finding> {
    let mut left = Vec::new();
    for (finding, is_chosen) in original.content.findings.iter().zip(&rewritten.is_chosen) {
        let can_change = matches!(finding.zone, Zone::Text | Zone::ToolContent);
        if !(*is_chosen && can_change) {
            left.push(finding.clone());
        }
    }
    left
}

/// Whether every redaction lies in free text, and every string that has one now holds no match at all.
fn are_redacted_strings_clean(
    original: &Inspection<'_>,
    rewritten: &Rewritten,
    detectors: &Detectors,
) -> bool {
    let count_redacted = |hits: &[Hit]| {
        let findings = hits.iter().filter_map(Hit::finding);
        findings.filter(|index| rewritten.is_chosen.get(*index) == Some(&true)).count()
    };
    let mut offsets = NewOffsets { edits: &rewritten.edits, added: 0, removed: 0 };
    let mut checked_hits = 0;
    for string in &original.free_texts {
        let hits = &original.hits[string.hits.clone()];
        let redacted_hits = count_redacted(hits);
        if redacted_hits == 0 {
            continue;
        }
        // A match that was to stay may have gone with the match that it overlapped.
        if redacted_hits < hits.len() {
            return false;
        }
        let start = offsets.of(string.span.start);
        let end = offsets.of(string.span.end);
        let written = rewritten.bytes.get(start..end);
        if !written.is_some_and(|written| string.is_clean_as(written, detectors)) {
            return false;
        }
        checked_hits += redacted_hits;
    }
    checked_hits == count_redacted(&original.hits)
}

/// Carries offsets in the original body, in ascending order, over to the rewritten one.
struct NewOffsets<'e> {
    /// The edits that have not been passed yet.
    edits: &'e [Edit],
    added: usize,
    removed: usize,
}

impl NewOffsets<'_> {
    /// The offset must lie inside no edit.
    fn of(&mut self, offset: usize) -> usize {
        while let [edit, later @ ..] = self.edits
            && edit.span.start < offset
        {
            self.added += edit.text.len();
            self.removed += edit.span.len();
            self.edits = later;
        }
        (offset + self.added).saturating_sub(self.removed)
    }
}
