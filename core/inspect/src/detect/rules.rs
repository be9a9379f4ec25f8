//! The built-in rules: their names, what they find and how sensitive that is.

use std::ops::Range;
use std::sync::LazyLock;

use talon_domain::content::Tier;
use talon_domain::detection::DetectorKind;
use talon_domain::ids::Label;

/// What a finding says about the rule that matched, whether built in or an operator's.
#[derive(Debug, Clone)]
pub(crate) struct Rule {
    pub(crate) name: Label,
    pub(crate) entity: Label,
    pub(crate) tier: Tier,
    /// This is `None` for a pattern.
    pub(crate) detector: Option<DetectorKind>,
}

/// The name, entity type and tier of a rule that is built in.
pub(super) type RuleRow = (&'static str, &'static str, Tier);

impl Rule {
    pub(super) fn from_row((name, entity, tier): RuleRow) -> Self {
        let label = |text: &str| text.parse().expect("a built-in name is a label");
        Self { name: label(name), entity: label(entity), tier, detector: None }
    }
}

/// A span of some text, and the rule that matched there.
pub(crate) struct Match<'r> {
    pub(crate) span: Range<usize>,
    pub(crate) rule: &'r Rule,
}

/// Declares `BuiltIn` and `TABLE` in the same order, from lines of the form
/// `Tier "entity": Variant "RULE_NAME", ..;`.
macro_rules! built_in {
    ($($tier:ident $entity:literal: $($variant:ident $name:literal),+;)+) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(super) enum BuiltIn { $($($variant,)+)+ }

        pub(super) const TABLE: &[RuleRow] = &[$($(($name, $entity, Tier::$tier),)+)+];
    };
}

built_in! {
    Internal "email": Email "EMAIL_ADDRESS";
    Internal "phone": Phone "PHONE_NUMBER";
    Internal "vat_id": EuVat "EU_VAT_ID";
    Internal "ip_address": Ip "IP_ADDRESS";
    Confidential "iban": Iban "IBAN_CODE";
    Confidential "credit_card": Card "CREDIT_CARD";
    Confidential "passport": Passport "PASSPORT";
    Confidential "ssn":
        UsSsn "US_SSN", DeSsn "DE_SSN", UkNino "UK_NINO", FrSsn "FR_SSN", FrNir "FR_NIR";
    Confidential "tax_id": DeTax "DE_TAX_ID", PlNip "PL_NIP", PtNif "PT_NIF";
    Confidential "imsi": Imsi "IMSI";
    Confidential "iccid": Iccid "ICCID";
    Confidential "eid": Eid "EID";
    Confidential "national_id":
        DeIdCard "DE_ID_CARD", FrIdCard "FR_ID_CARD", NlBsn "NL_BSN", PlPesel "PL_PESEL",
        EsDni "ES_DNI", EsNie "ES_NIE", BeNational "BE_NATIONAL_ID", AtSvn "AT_SVN",
        SePersonnummer "SE_PERSONNUMMER", DkCpr "DK_CPR", IePps "IE_PPS";
    Confidential "credential":
        ProviderKey "PROVIDER_KEY", CloudKey "CLOUD_KEY", ServiceToken "SERVICE_TOKEN",
        PrivateKey "PRIVATE_KEY", Jwt "JWT", WebhookUrl "WEBHOOK_URL",
        LabelledSecret "LABELLED_SECRET", UrlPassword "URL_PASSWORD";
}

/// The name and entity type of each rule that needs no configuration.
pub fn built_in_rules() -> impl Iterator<Item = (&'static str, &'static str)> {
    TABLE.iter().map(|&(name, entity, _)| (name, entity))
}

impl BuiltIn {
    /// A match of this rule.
    pub(super) fn at(self, span: Range<usize>) -> Match<'static> {
        Match { span, rule: self.rule() }
    }

    fn rule(self) -> &'static Rule {
        static RULES: LazyLock<Vec<Rule>> =
            LazyLock::new(|| TABLE.iter().copied().map(Rule::from_row).collect());
        &RULES[self as usize]
    }
}
