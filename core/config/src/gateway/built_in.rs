//! Tells the baseline's built-in values from those that its file sets, which a policy alone cannot.

use std::collections::BTreeSet;

use super::POLICY;
use crate::files::organization::OrganizationPolicy;
use crate::files::shared::if_set;
use crate::yaml::Document;

/// Each setting that has a built-in value, with the keys that would set it.
const KEYS: [(&str, &[&str]); 11] = [
    ("pii_action", &["defaults.pii_action"]),
    ("response_pii_action", &["defaults.response_pii_action", "defaults.pii_action"]),
    ("tool_policy_action", &["defaults.tool_policy_action"]),
    ("scan_tool_content", &["scan_tool_content"]),
    ("uninspected_content", &["constraints.uninspected_content"]),
    ("pii_in_signed_content", &["constraints.pii_in_signed_content"]),
    ("pii_in_pdf", &["constraints.pii_in_pdf"]),
    ("attachment_action", &["defaults.attachment_policy.action"]),
    ("attachment_max_bytes", &["defaults.attachment_policy.max_file_size_mb"]),
    ("unpriced_models", &["defaults.unpriced_models"]),
    ("assumed_output_tokens", &["defaults.assumed_output_tokens"]),
];

/// Names the settings that `document` leaves at their built-in values. `policy` was read from it.
pub(crate) fn settings(policy: &OrganizationPolicy, document: &Document) -> BTreeSet<String> {
    let mut unset = BTreeSet::new();
    for (setting, keys) in KEYS {
        if !keys.iter().any(|key| document.has(&format!("{POLICY}.{key}"))) {
            unset.insert(setting.into());
        }
    }
    let caps = [
        ("daily_cost", policy.defaults.daily_cost),
        ("monthly_cost", policy.defaults.monthly_cost),
        ("run_cost", policy.defaults.run_cost),
    ];
    for (setting, cap) in caps {
        // A cap of 0 counts as unset, whether or not it is written.
        if if_set(cap).is_none() {
            unset.insert(setting.into());
        }
    }
    unset
}
