//! How a view gets the names behind its opaque ids. No fold holds a name, so that erasing one is final.

use std::collections::{BTreeMap, BTreeSet};

use talon_domain::ids::OpaqueId;

use crate::evidence::Evidence;
use crate::operation::{ApprovalView, OperationView};

/// Names by their ids as text. An id whose name has been erased is left out.
pub type Names = BTreeMap<String, String>;

/// A view that shows people or tags.
pub trait WithNames {
    /// The ids that it holds.
    fn opaque_ids(&self) -> BTreeSet<OpaqueId>;

    /// Takes the names of those ids.
    fn set_names(&mut self, names: Names);
}

/// The name behind an id. Any other text, such as a credential's name, is given back as it is.
pub fn name_in<'a>(names: &'a Names, text: &'a str) -> &'a str {
    names.get(text).map_or(text, String::as_str)
}

fn ids_among<'a>(texts: impl IntoIterator<Item = &'a str>) -> BTreeSet<OpaqueId> {
    texts.into_iter().filter_map(|text| text.parse().ok()).collect()
}

impl WithNames for Evidence {
    fn opaque_ids(&self) -> BTreeSet<OpaqueId> {
        let reviewer =
            self.action_lifecycle.as_ref().and_then(|step| step.reviewer_principal.as_ref());
        // In any other record the subject can be a caller's text, which must not fetch another's name.
        let is_about_a_person =
            matches!(self.invocation_type.as_str(), "sign_in" | "person_change");
        let subject = self.change.as_ref().filter(|_| is_about_a_person);
        let texts = [
            Some(self.changed_by.as_str()),
            reviewer.map(AsRef::as_ref),
            subject.map(|change| &*change.subject),
        ];
        let mut ids = ids_among(texts.into_iter().flatten());
        ids.extend(self.key.as_ref().and_then(|key| key.holder).map(OpaqueId::from));
        ids.extend(self.end_user.map(OpaqueId::from));
        ids.extend(self.tags.iter().copied().map(OpaqueId::from));
        ids
    }

    fn set_names(&mut self, names: Names) {
        self.names = names;
    }
}

impl WithNames for ApprovalView {
    fn opaque_ids(&self) -> BTreeSet<OpaqueId> {
        ids_among(self.decisions.iter().map(|decision| decision.by.as_str()))
    }

    fn set_names(&mut self, names: Names) {
        for decision in &mut self.decisions {
            decision.by_name = names.get(decision.by.as_str()).cloned().unwrap_or_default();
        }
    }
}

impl WithNames for OperationView {
    fn opaque_ids(&self) -> BTreeSet<OpaqueId> {
        let mut ids = ids_among(self.reconciliation.iter().map(|decision| decision.by.as_str()));
        ids.extend(self.approval.iter().flat_map(ApprovalView::opaque_ids));
        ids.extend(self.key.as_ref().and_then(|key| key.holder).map(OpaqueId::from));
        ids
    }

    fn set_names(&mut self, names: Names) {
        let name_of = |id: &str| names.get(id).cloned().unwrap_or_default();
        if let Some(holder) = self.key.as_ref().and_then(|key| key.holder) {
            self.key_holder_name = name_of(&holder.to_string());
        }
        if let Some(decision) = &mut self.reconciliation {
            decision.by_name = name_of(decision.by.as_str());
        }
        if let Some(approval) = &mut self.approval {
            approval.set_names(names);
        }
    }
}
