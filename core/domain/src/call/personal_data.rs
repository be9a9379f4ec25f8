//! The rules on the personal data in a request, and on what could hide some.

use std::collections::BTreeSet;

use super::Verdict;
use super::screen::Screen;
use crate::content::{Content, Finding, PdfFault, Tier, Zone};
use crate::denial::{Denial, PdfRule};
use crate::ids::Label;
use crate::policy::{
    Agent, AttachmentAction, Attachments, Layer, Organization, Permission, PiiAction, Rules,
    ToolContent,
};
use crate::route::Route;

impl Organization {
    /// Whether one layer's rules look at a finding.
    fn counts(&self, rules: &Rules, finding: &Finding) -> bool {
        let only_observes_tools = self.tool_content != ToolContent::Enforce;
        let only_observes_pdfs = self.attachments.action == AttachmentAction::Allow;
        let is_only_observed = (finding.zone.is_of_a_tool() && only_observes_tools)
            || (finding.zone.is_in_a_pdf() && only_observes_pdfs);
        !is_only_observed && rules.entities.cover(finding)
    }

    /// What one layer asks to be done about a finding.
    fn layer_action(&self, rules: &Rules, finding: &Finding) -> PiiAction {
        if self.counts(rules, finding) { rules.pii_action } else { PiiAction::Allow }
    }

    /// The stricter of what the organization and the agent ask for.
    pub(crate) fn asked_action(&self, agent: &Agent, finding: &Finding) -> PiiAction {
        let shared = self.layer_action(&self.rules, finding);
        let own = self.layer_action(&agent.rules, finding);
        shared.max(own)
    }

    /// The denial of a request with parts that Talon could not read, if policy forbids those.
    pub(crate) fn against_uninspected(&self, content: &Content) -> Option<Denial> {
        let is_denied = self.uninspected == Permission::Deny && !content.not_inspected.is_empty();
        is_denied.then(|| Denial::Uninspected { kinds: content.not_inspected.clone() })
    }

    /// One denial for each layer that blocks any of a request's findings.
    pub(crate) fn blocks_on(&self, agent: &Agent, content: &Content) -> Vec<Denial> {
        let mut denials = Vec::new();
        for (layer, rules) in [(Layer::Organization, &self.rules), (Layer::Agent, &agent.rules)] {
            let entities = entities_where(content, |finding| {
                self.layer_action(rules, finding) == PiiAction::Block
            });
            if entities.is_empty() {
                continue;
            }
            denials.push(if rules.blocks_by_pii_action {
                Denial::PiiBlockedByAgent { entities }
            } else {
                Denial::PiiBlocked { layer, entities }
            });
        }
        denials
    }
}

impl Screen<'_> {
    /// The tier is taken before redaction, which can miss what a detector does not know.
    pub(super) fn tier(&self, rules: &Rules, content: &Content) -> Tier {
        let counted =
            content.findings.iter().filter(|finding| self.organization.counts(rules, finding));
        counted.map(|finding| finding.tier).max().unwrap_or_default()
    }

    /// What is done about a finding. One that cannot be redacted is at least reported.
    fn taken_action(&self, finding: &Finding) -> PiiAction {
        match self.organization.asked_action(self.agent, finding) {
            PiiAction::Redact if !finding.zone.can_be_redacted() => PiiAction::Warn,
            action => action,
        }
    }

    pub(super) fn check_personal_data(
        &self,
        route: Route,
        content: &Content,
        verdict: &mut Verdict,
    ) {
        verdict.denials.extend(self.organization.blocks_on(self.agent, content));
        // A query is the caller's own. The provider wrote its signed reasoning itself and has seen
        // it, so that passes unless policy says otherwise.
        if let Some(entities) = self.unredactable(Zone::Fixed, content) {
            verdict.denials.push(match route {
                Route::ContinueUpload if content.batch.is_empty() => {
                    Denial::PiiInUploadPiece { entities }
                }
                Route::ContinueUpload
                | Route::UploadFile
                | Route::CreateMessageBatch
                | Route::CreateContentBatch => Denial::PiiInIdentifier { entities },
                _ => Denial::PiiUnredactable { signed: false, entities },
            });
        }
        if self.organization.unredactable == Permission::Deny
            && let Some(entities) = self.unredactable(Zone::Signed, content)
        {
            verdict.denials.push(Denial::PiiUnredactable { signed: true, entities });
        }
        verdict.actions =
            content.findings.iter().map(|finding| self.taken_action(finding)).collect();
    }

    /// The entity types that policy wants redacted in a zone that cannot be changed, if there are any.
    fn unredactable(&self, zone: Zone, content: &Content) -> Option<BTreeSet<Label>> {
        let entities = entities_where(content, |finding| {
            finding.zone == zone
                && self.organization.asked_action(self.agent, finding) == PiiAction::Redact
        });
        (!entities.is_empty()).then_some(entities)
    }

    pub(super) fn check_uninspected(&self, content: &Content, verdict: &mut Verdict) {
        verdict.denials.extend(self.organization.against_uninspected(content));
    }

    /// A detector that did not run may have missed what policy forbids.
    pub(super) fn check_detectors(content: &Content, verdict: &mut Verdict) {
        for run in &content.detectors {
            if let Some(fault) = run.binding_fault() {
                verdict.denials.push(Denial::DetectorFailed { kind: run.kind, fault });
            }
        }
    }

    pub(super) fn check_attachments(&self, content: &Content, verdict: &mut Verdict) {
        let Attachments { action, max_bytes, pii_in_pdf } = self.organization.attachments;
        let blocks = action == AttachmentAction::Block;
        if blocks {
            let entities = entities_where(content, |finding| finding.zone.is_attached());
            if !entities.is_empty() {
                verdict.denials.push(Denial::PiiInAttachment { entities });
            }
            let bytes = content.largest_attachment_bytes;
            if let Some(limit) = max_bytes.filter(|limit| bytes > *limit) {
                verdict.denials.push(Denial::AttachmentTooLarge { bytes, limit });
            }
        }
        if pii_in_pdf == Permission::Deny {
            let entities = entities_where(content, |finding| {
                finding.zone.is_in_a_pdf()
                    && self.organization.asked_action(self.agent, finding) == PiiAction::Redact
            });
            if !entities.is_empty() {
                verdict.denials.push(Denial::PiiInPdf { entities });
            }
        }
        if let Some(rule) = self.rule_against_unread_pdfs(&content.unread_pdfs) {
            verdict.denials.push(Denial::PdfUnread { faults: content.unread_pdfs.clone(), rule });
        }
    }

    fn rule_against_unread_pdfs(&self, faults: &BTreeSet<PdfFault>) -> Option<PdfRule> {
        let Attachments { action, pii_in_pdf, .. } = self.organization.attachments;
        let strictest = self.organization.rules.pii_action.max(self.agent.rules.pii_action);
        // With these faults the PDF could have been read, and would then have been judged.
        let is_talons_fault =
            faults.contains(&PdfFault::TooSlow) || faults.contains(&PdfFault::ReaderUnavailable);
        if faults.is_empty() {
            None
        } else if action == AttachmentAction::Block {
            Some(PdfRule::AttachmentPolicy)
        } else if pii_in_pdf == Permission::Deny && strictest >= PiiAction::Redact {
            Some(PdfRule::PiiInPdf)
        } else if is_talons_fault
            && strictest == PiiAction::Block
            && action != AttachmentAction::Allow
        {
            Some(PdfRule::PiiAction)
        } else {
            None
        }
    }
}

/// The entity types of the findings that meet a condition.
fn entities_where(content: &Content, condition: impl Fn(&Finding) -> bool) -> BTreeSet<Label> {
    let found = content.findings.iter().filter(|finding| condition(finding));
    found.map(|finding| finding.entity.clone()).collect()
}
