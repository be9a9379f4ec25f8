//! The entity types and tiers of what a model or an external scanner finds.

use talon_domain::content::Tier;
use talon_domain::detection::{DetectorKind, ExtraDetector};
use talon_domain::ids::Label;

use super::{optional, rules};

/// The rules of a model's findings.
const MODEL_TYPES: [&str; 3] = ["PERSON", "LOCATION", "STREET_ADDRESS"];
/// What Presidio's analyzer finds by default besides what `PRESIDIO_TYPES` and Talon's rules name.
const USUAL_SCANNER_TYPES: [&str; 7] =
    ["PERSON", "LOCATION", "ORGANIZATION", "NRP", "DATE_TIME", "URL", "MAC_ADDRESS"];

/// Presidio's types for confidential data that no rule of Talon's is named after.
const PRESIDIO_TYPES: [(&str, &str); 13] = [
    ("CRYPTO", "crypto"),
    ("ES_NIF", "national_id"),
    ("FI_PERSONAL_IDENTITY_CODE", "national_id"),
    ("IN_PASSPORT", "passport"),
    ("IT_DRIVER_LICENSE", "driving_licence"),
    ("IT_IDENTITY_CARD", "national_id"),
    ("IT_PASSPORT", "passport"),
    ("MEDICAL_LICENSE", "medical_license"),
    ("UK_NHS", "national_id"),
    ("US_BANK_NUMBER", "bank_account"),
    ("US_DRIVER_LICENSE", "driving_licence"),
    ("US_ITIN", "tax_id"),
    ("US_PASSPORT", "passport"),
];

/// Talon's entity type and tier for a type that a model or a scanner reports, such as `EMAIL_ADDRESS`.
///
/// A type that Talon does not know keeps its name, in lower case, and is internal.
pub fn entity_of_reported_type(reported: &Label) -> (Label, Tier) {
    let of_presidio = PRESIDIO_TYPES.map(|(name, entity)| (name, entity, Tier::Confidential));
    let mut rows = rules::TABLE.iter().chain(&optional::TABLE).chain(&of_presidio);
    let known = rows.find(|(name, _, _)| name.eq_ignore_ascii_case(reported.as_str()));
    let (entity, tier) = match known {
        Some(&(_, entity, tier)) => (entity.into(), tier),
        None => (reported.as_str().to_lowercase(), Tier::Internal),
    };
    (entity.parse().expect("a label is one in lower case too"), tier)
}

/// The entity types that a detector is expected to find. A scanner may report others too.
pub fn entities_of_detector(detector: &ExtraDetector) -> Vec<Label> {
    let usual: Vec<&str> = match detector.kind {
        DetectorKind::Model => MODEL_TYPES.into(),
        DetectorKind::Presidio => {
            USUAL_SCANNER_TYPES.into_iter().chain(PRESIDIO_TYPES.map(|(name, _)| name)).collect()
        }
    };
    let usual = usual.into_iter().map(|name| name.parse().expect("a built-in name is a label"));
    let types = usual.chain(detector.entity_types.iter().cloned());
    types.map(|reported| entity_of_reported_type(&reported).0).collect()
}
