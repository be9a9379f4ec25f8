//! The `compliance` blocks: what the operator states for a compliance report. None of it is policy.
//! It may name people, so it is sealed with the settings.

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use talon_domain::encoding::is_default;
use talon_domain::ids::TenantId;
use talon_domain::policy::{Agent, Organization};

use crate::Problem;
use crate::problem::Report;
use crate::settings::records;
use crate::yaml::{Document, LocatedValue, Value};

const BLOCK: &str = "compliance";

records! {
    /// Who is responsible for the processing, for `talon compliance report`.
    struct InstallationDeclarations {
        /// The controller of every tenant that has none of its own.
        controller: Controller,
        tenants: BTreeMap<TenantId, TenantDeclarations>,
    }
    struct TenantDeclarations {
        /// Replaces the installation's controller as a whole.
        controller: Controller,
    }
    /// The controller in the sense of the GDPR.
    struct Controller {
        /// Its legal name.
        name: String,
        contact: String,
        address: String,
        /// How to reach its data protection officer.
        dpo_contact: String,
        /// Its representative in the EU.
        representative: String,
        joint_controllers: Vec<String>,
    }
    /// What is stated of a use case, for `talon compliance report`. It has no effect on policy.
    struct AgentDeclarations {
        /// The laws and standards that you hold the use case to, such as `gdpr`.
        frameworks: Vec<String>,
        /// Where its data is meant to stay, such as `eu`. `sovereignty` and `egress` enforce that.
        data_residency: String,
        /// Your own classification under the AI Act, such as `limited` or `high`.
        ai_act_risk_level: String,
        /// Such as `none`, `on-demand` or `always`. `policies.approvals` enforces that.
        human_oversight: String,
        declarations: DeclaredDetails,
    }
    struct DeclaredDetails {
        processing: DeclaredProcessing,
        system: DeclaredSystem,
    }
    /// The entries of a record under Article 30(1) of the GDPR.
    struct DeclaredProcessing {
        purposes: Vec<String>,
        legal_basis: String,
        /// Whose data it is, such as `customers`.
        data_subject_categories: Vec<String>,
        personal_data_categories: Vec<String>,
        recipient_categories: Vec<String>,
        /// The countries outside the EEA, and the international organisations, that data goes to.
        third_country_transfers: Vec<String>,
        /// What those transfers rest on, such as standard contractual clauses.
        transfer_safeguards: String,
        /// When the data is to be erased.
        retention_period: String,
        /// The technical and organisational security measures.
        safeguards: String,
    }
    /// The AI system, in the terms of the AI Act.
    struct DeclaredSystem {
        system_description: String,
        intended_purpose: String,
        /// How people oversee it.
        oversight_description: String,
    }
}

impl InstallationDeclarations {
    /// The tenant's own controller, or else the installation's.
    pub fn controller_of(&self, tenant: &TenantId) -> &Controller {
        self.own_controller_of(tenant).unwrap_or(&self.controller)
    }

    /// The key of the block in which that controller is declared.
    pub fn controller_key(&self, tenant: &TenantId) -> String {
        match self.own_controller_of(tenant) {
            Some(_) => format!("{BLOCK}.tenants.{tenant}.controller"),
            None => format!("{BLOCK}.controller"),
        }
    }

    fn own_controller_of(&self, tenant: &TenantId) -> Option<&Controller> {
        let controller = &self.tenants.get(tenant)?.controller;
        (!is_default(controller)).then_some(controller)
    }
}

impl AgentDeclarations {
    /// Whether the use case is declared to keep its data in the EU.
    pub fn claims_eu_residency(&self) -> bool {
        let residency = self.data_residency.trim().to_lowercase();
        matches!(residency.as_str(), "eu" | "eu-only")
    }

    /// Whether people are declared to oversee the use case.
    pub fn claims_human_oversight(&self) -> bool {
        let level = self.human_oversight.trim().to_lowercase();
        !matches!(level.as_str(), "" | "none")
    }

    /// Two of these keys are controls in the Go Talon. Each gets a note if no rule stands behind it here.
    pub(crate) fn notes(
        &self,
        baseline: &Organization,
        agent: &Agent,
        document: &Document,
    ) -> Vec<Problem> {
        let mut notes = Vec::new();
        let has_a_review = agent.plan_review.is_some()
            || !agent.rules.approvals.rules.is_empty()
            || !baseline.rules.approvals.rules.is_empty();
        if self.claims_human_oversight() && !has_a_review {
            let message = "this is only a declaration; policies.approvals makes people review";
            notes.push(document.problem("compliance.human_oversight", message));
        }
        let has_egress_rules = baseline.rules.egress.is_some() || agent.rules.egress.is_some();
        if self.claims_eu_residency() && !baseline.eu_only && !has_egress_rules {
            let message = "this is only a declaration; sovereignty.mode or egress rules enforce it";
            notes.push(document.problem("compliance.data_residency", message));
        }
        notes
    }
}

/// A file that has nothing but the block.
#[derive(Deserialize, JsonSchema)]
struct OnlyTheBlock<T> {
    #[serde(rename = "compliance")]
    _block: Option<T>,
}

/// Takes out of the block whatever cannot be read as a part of `T`, with a warning for each key.
///
/// Earlier releases ignored the block whatever it held, so no mistake in it may fail a load.
pub(crate) fn remove_unreadable<T: DeserializeOwned + JsonSchema>(
    document: &mut Document,
    report: &mut Report,
) {
    let Value::Map(entries) = &mut document.root.value else { return };
    let file = &document.path;
    entries.retain_mut(|(key, written)| {
        key != BLOCK || keep_readable::<T>(file, &[BLOCK], written, report)
    });
}

/// Prunes the value that `keys` lead to, and says whether any of it is to be kept.
fn keep_readable<T: DeserializeOwned + JsonSchema>(
    file: &Path,
    keys: &[&str],
    written: &mut LocatedValue,
    report: &mut Report,
) -> bool {
    let Err(mut problem) = read_alone::<T>(file, keys, written.clone()) else { return true };
    let may_be_a_block = read_alone::<T>(file, keys, block_of(Vec::new())).is_ok();
    if may_be_a_block && let Value::Map(entries) = &mut written.value {
        entries.retain_mut(|(key, child)| {
            let child_keys = [keys, &[key.as_str()]].concat();
            keep_readable::<T>(file, &child_keys, child, report)
        });
        return true;
    }
    problem.message += "; it is ignored";
    report.warnings.push(problem);
    false
}

/// Reads a file that holds only this value, under these keys.
fn read_alone<T: DeserializeOwned + JsonSchema>(
    file: &Path,
    keys: &[&str],
    written: LocatedValue,
) -> Result<OnlyTheBlock<T>, Problem> {
    let mut root = written;
    for key in keys.iter().rev() {
        root = block_of(vec![(key.to_string(), root)]);
    }
    Document { path: file.to_owned(), root }.typed()
}

fn block_of(entries: Vec<(String, LocatedValue)>) -> LocatedValue {
    let mut block = LocatedValue::default();
    block.value = Value::Map(entries);
    block
}
