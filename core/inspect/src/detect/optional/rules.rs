//! The optional rules: their names, what they find and how sensitive that is.

use std::ops::Range;
use std::sync::LazyLock;

use talon_domain::content::Tier::{Confidential, Internal};
use talon_domain::ids::Label;

use crate::detect::rules::{Match, Rule, RuleRow};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OptionalRule {
    DateOfBirth,
    CardSecurityCode,
    BankAccount,
    SortCode,
    DrivingLicence,
    ItFiscalCode,
    FiPersonalId,
    CaSin,
    InAadhaar,
    InPan,
    BrCpf,
    AuTfn,
    AuMedicare,
    StreetAddress,
}

/// The rules, in the order of `OptionalRule`.
pub(in crate::detect) const TABLE: [RuleRow; 14] = [
    ("DATE_OF_BIRTH", "date_of_birth", Internal),
    ("CARD_SECURITY_CODE", "card_security_code", Confidential),
    ("BANK_ACCOUNT", "bank_account", Confidential),
    ("SORT_CODE", "sort_code", Confidential),
    ("DRIVING_LICENCE", "driving_licence", Confidential),
    ("IT_FISCAL_CODE", "national_id", Confidential),
    ("FI_PERSONAL_ID", "national_id", Confidential),
    ("CA_SIN", "national_id", Confidential),
    ("IN_AADHAAR", "national_id", Confidential),
    ("IN_PAN", "national_id", Confidential),
    ("BR_CPF", "national_id", Confidential),
    ("AU_TFN", "national_id", Confidential),
    ("AU_MEDICARE", "national_id", Confidential),
    ("STREET_ADDRESS", "street_address", Internal),
];

/// The name and entity type of each rule that is off until policy names it.
pub fn optional_rules() -> impl Iterator<Item = (&'static str, &'static str)> {
    TABLE.iter().map(|&(name, entity, _)| (name, entity))
}

impl OptionalRule {
    /// A match of this rule.
    pub(super) fn at(self, span: Range<usize>) -> Match<'static> {
        static RULES: LazyLock<[Rule; TABLE.len()]> = LazyLock::new(|| TABLE.map(Rule::from_row));
        Match { span, rule: &RULES[self as usize] }
    }
}

/// For each rule, whether it is on.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct RuleSet([bool; TABLE.len()]);

impl RuleSet {
    pub(super) fn named(names: &[Label]) -> Self {
        let is_named =
            |rule: &str| names.iter().any(|name| name.as_str().eq_ignore_ascii_case(rule));
        Self(TABLE.map(|(rule, _, _)| is_named(rule)))
    }

    pub(super) fn is_empty(self) -> bool {
        self.0 == [false; TABLE.len()]
    }

    pub(super) fn contains(self, rule: OptionalRule) -> bool {
        self.0[rule as usize]
    }

    pub(super) fn entities(self) -> impl Iterator<Item = &'static str> {
        optional_rules().zip(self.0).filter_map(|((_, entity), is_on)| is_on.then_some(entity))
    }
}
