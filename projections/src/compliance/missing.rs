//! Lists what a report lacks: what was not declared, what Talon did not see, and where the two disagree.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_config::{Controller, InstallationDeclarations};
use talon_domain::time::Timestamp;

use super::capped::Capped;
use super::data::{DataTally, Unread, is_in_the_eu};
use super::observations::Coverage;
use super::report::DeclaredUse;
use super::use_case::UseCaseTally;
use crate::text::{counted, list};
use crate::views::views;

/// The most providers that one sentence names.
const NAMES_MAX: usize = 10;

const CONTROLLER: &str = "GDPR 30(1)(a)";
const PURPOSES: &str = "GDPR 30(1)(b)";
const CATEGORIES: &str = "GDPR 30(1)(c)";
const RECIPIENTS: &str = "GDPR 30(1)(d)";
const TRANSFERS: &str = "GDPR 30(1)(e)";
const ERASURE: &str = "GDPR 30(1)(f)";
const SECURITY: &str = "GDPR 30(1)(g)";
const RECORD_KEEPING: &str = "AI Act 12";
const OVERSIGHT: &str = "AI Act 14";

/// Why something is listed as missing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MissingKind {
    NotDeclared,
    NotObserved,
    /// The log does not bear a declaration out.
    Conflict,
}

views! {
    /// One thing that the report cannot give.
    struct Missing {
        kind: MissingKind,
        /// The last part of the key that would declare it, or another stable word.
        code: String,
        /// The provision that it bears on, if it bears on one.
        #[optional] article: String,
        detail: String,
    }
}

/// Why a use case has no declarations at all.
pub(super) enum Undeclared {
    Erased,
    AgentRemoved,
}

#[derive(Default)]
struct MissingList(Vec<Missing>);

pub(super) fn of_tenant(
    declared: Option<&InstallationDeclarations>,
    coverage: &Coverage,
    log_start: Option<Timestamp>,
) -> Vec<Missing> {
    let mut missing = MissingList::default();
    match declared {
        Some(declared) => {
            let Controller { name, contact, address, dpo_contact, .. } =
                declared.controller_of(&coverage.tenant);
            let block = declared.controller_key(&coverage.tenant);
            let key = |last: &str| format!("{block}.{last}");
            missing.require([name], CONTROLLER, "The controller's name", &key("name"));
            missing.require([contact, address], CONTROLLER, "Its contact", &key("contact"));
            let officer = "The data protection officer, if there is one";
            missing.require([dpo_contact], CONTROLLER, officer, &key("dpo_contact"));
        }
        None => missing.add_undeclared(&Undeclared::Erased),
    }
    if let (Some(from), Some(log_start)) = (coverage.from, log_start)
        && from < log_start.day_start()
    {
        let detail = format!("The log begins on {}, after the period does.", log_start.date());
        missing.add(MissingKind::NotObserved, "before_the_log", RECORD_KEEPING, detail);
    }
    missing.0
}

pub(super) fn of_use_case(
    declared: Result<&DeclaredUse, &Undeclared>,
    tally: &UseCaseTally,
) -> Vec<Missing> {
    let mut missing = MissingList::default();
    match declared {
        Ok(declared) => {
            missing.add_empty_declarations(declared);
            missing.add_transfers(declared, &tally.data);
            missing.add_unenforced_oversight(declared, tally);
        }
        Err(why) => missing.add_undeclared(why),
    }
    if tally.records.total == 0 {
        let detail = "The log has no record of this use case in the period.";
        missing.add(MissingKind::NotObserved, "no_records", RECORD_KEEPING, detail);
    }
    missing.add_unknown_regions(&tally.data);
    missing.add_unread(&tally.data.unread);
    missing.0
}

fn processing_key(last: &str) -> String {
    format!("compliance.declarations.processing.{last}")
}

fn named(names: impl IntoIterator<Item = String>) -> Option<String> {
    let names = Capped::of(NAMES_MAX, names);
    match names.more {
        _ if names.items.is_empty() => None,
        0 => Some(list(names.items)),
        more => Some(format!("{} and {more} more", list(names.items))),
    }
}

impl MissingList {
    fn add(&mut self, kind: MissingKind, code: &str, article: &str, detail: impl Into<String>) {
        self.0.push(Missing {
            kind,
            code: code.into(),
            article: article.into(),
            detail: detail.into(),
        });
    }

    /// Lists `what` as not declared, unless one of the texts says something.
    fn require(
        &mut self,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
        article: &str,
        what: &str,
        key: &str,
    ) {
        if texts.into_iter().all(|text| text.as_ref().trim().is_empty()) {
            let code = key.rsplit('.').next().unwrap_or(key);
            self.add(MissingKind::NotDeclared, code, article, format!("{what}: set {key}."));
        }
    }

    fn add_undeclared(&mut self, why: &Undeclared) {
        let (code, detail) = match why {
            Undeclared::Erased => (
                "declarations_erased",
                "The declarations in force at this checkpoint were erased when later settings replaced \
                 them. A report at the log's present size has the present ones.",
            ),
            Undeclared::AgentRemoved => (
                "agent_removed",
                "The tenant no longer has this use case at the checkpoint, so its declarations are gone.",
            ),
        };
        self.add(MissingKind::NotDeclared, code, "", detail);
    }

    fn add_empty_declarations(&mut self, declared: &DeclaredUse) {
        let compliance = &declared.compliance;
        let processing = &compliance.declarations.processing;
        let system = &compliance.declarations.system;

        let owners = declared.owners().into_iter().map(|(_, contact)| contact);
        self.require(owners, "", "The owners", "agent.use_case.owners");
        let other_purposes = [&declared.use_case.purpose, &system.intended_purpose];
        let purposes = processing.purposes.iter().chain(other_purposes);
        self.require(purposes, PURPOSES, "The purposes", &processing_key("purposes"));

        let one = std::slice::from_ref;
        let entries: [(&[String], _, _, _); 6] = [
            (one(&processing.legal_basis), "GDPR 6", "The legal basis", "legal_basis"),
            (
                &processing.data_subject_categories,
                CATEGORIES,
                "Whose data it is",
                "data_subject_categories",
            ),
            (
                &processing.personal_data_categories,
                CATEGORIES,
                "Which data it is",
                "personal_data_categories",
            ),
            (
                &processing.recipient_categories,
                RECIPIENTS,
                "Who receives it",
                "recipient_categories",
            ),
            (one(&processing.retention_period), ERASURE, "When it is erased", "retention_period"),
            (one(&processing.safeguards), SECURITY, "The security measures", "safeguards"),
        ];
        for (texts, article, what, key) in entries {
            self.require(texts, article, what, &processing_key(key));
        }

        let risk_key = "compliance.ai_act_risk_level";
        self.require([&compliance.ai_act_risk_level], "AI Act 6", "The risk level", risk_key);
        let oversight_key = "compliance.declarations.system.oversight_description";
        self.require(
            [&system.oversight_description],
            OVERSIGHT,
            "Who oversees it, and how",
            oversight_key,
        );
    }

    /// Transfers need declaring only if a request was allowed to another region.
    fn add_transfers(&mut self, declared: &DeclaredUse, data: &DataTally) {
        let elsewhere = data.providers_used().filter_map(|(name, region)| {
            let region = region.filter(|region| !is_in_the_eu(region))?;
            Some(format!("{name} ({region})"))
        });
        let Some(providers) = named(elsewhere) else { return };
        let processing = &declared.compliance.declarations.processing;
        self.require(
            &processing.third_country_transfers,
            TRANSFERS,
            &format!("The countries, since requests were allowed to {providers}"),
            &processing_key("third_country_transfers"),
        );
        self.require(
            [&processing.transfer_safeguards],
            TRANSFERS,
            "What any transfer to a third country rests on",
            &processing_key("transfer_safeguards"),
        );
        if declared.compliance.claims_eu_residency() {
            let detail = format!(
                "Data is declared to stay in the EU, and requests were allowed to {providers}."
            );
            self.add(MissingKind::Conflict, "data_residency", TRANSFERS, detail);
        }
    }

    fn add_unenforced_oversight(&mut self, declared: &DeclaredUse, tally: &UseCaseTally) {
        if declared.compliance.claims_human_oversight() && !tally.policy.asks_a_person() {
            let detail = "Human oversight is declared, and at the end of the period no rule of Talon's \
                          asked a person.";
            self.add(MissingKind::Conflict, "human_oversight", OVERSIGHT, detail);
        }
    }

    fn add_unknown_regions(&mut self, data: &DataTally) {
        let unlabelled = data.providers_used().filter(|(_, region)| region.is_none());
        if let Some(providers) = named(unlabelled.map(|(name, _)| name.to_owned())) {
            let detail = format!("The region of {providers}: set gateway.providers.<name>.region.");
            self.add(MissingKind::NotDeclared, "region", TRANSFERS, detail);
        }
    }

    fn add_unread(&mut self, unread: &Unread) {
        let entries = [
            (
                unread.requests,
                "request_content",
                "Some content, such as an image, in",
                "allowed request",
            ),
            (
                unread.requests_without_tool_findings,
                "tool_content",
                "Any tool calls and results in",
                "allowed request",
            ),
            (unread.replies, "reply_content", "Some or all of what came back for", "request"),
            (unread.action_attempts, "action_arguments", "The arguments of", "action attempt"),
        ];
        for (count, code, what, noun) in entries {
            if count > 0 {
                let detail =
                    format!("{what} {}: not counted in the data found.", counted(count, noun));
                self.add(MissingKind::NotObserved, code, CATEGORIES, detail);
            }
        }
    }
}
