//! The report as a whole, which is also its JSON form.

use std::io::{self, Write};

use talon_config::{AgentDeclarations, Controller, UseCase};
use talon_domain::ids::{AgentName, TenantId};
use talon_log::Checkpoint;

use super::capped::Capped;
use super::incidents::IncidentGroup;
use super::missing::Missing;
use super::use_case::ObservedUse;
use crate::views::views;

pub(super) const NOTICE: &str = "This report sets what the operator declared beside what Talon \
    recorded. It does not state or certify compliance with the GDPR, the AI Act or any other law.";

/// What no report can show, whatever its log holds.
pub(super) const LIMITS: [&str; 8] = [
    "Talon knows only the traffic that passed through it, up to the checkpoint. It does not know what \
     a recipient did with the data.",
    "Declarations are those in force at the checkpoint, and may have differed during the period. Talon \
     does not check them.",
    "A region is the operator's label for a provider. Talon does not verify where data is processed.",
    "Detectors miss some personal data and mistake some other text for it. People's names are found \
     only by a model or a scanner.",
    "A value counts each time that it is found: again in each retry, and in each request that repeats a \
     conversation. An allowed request counts even if it then failed to arrive.",
    "For a sandbox, Talon returns its decision to the runtime, and does not see it enforced.",
    "An incident is a kind of record. Whether it is a personal data breach or a serious incident is for \
     a person to judge.",
    "Records that belong to no tenant, such as those of refused keys and of configuration files that \
     failed to load, are left out unless they bear on the log itself.",
];

views! {
    /// One tenant's use cases over a period. It claims no compliance.
    struct ComplianceReport {
        notice: String,
        tenant_id: TenantId,
        /// Set if only this use case was asked for.
        agent_id: Option<AgentName>,
        /// The first UTC day. Without it, the period starts with the log.
        from: Option<String>,
        /// The last UTC day. Without it, the period ends at the checkpoint.
        to: Option<String>,
        /// The records that the report follows from.
        checkpoint: Checkpoint,
        /// As declared. It is null if the declarations have been erased.
        controller: Option<Controller>,
        /// What is missing besides that which each use case lists.
        missing: Vec<Missing>,
        /// What happened to the log itself, which all tenants share.
        log_incidents: Capped<IncidentGroup>,
        /// In the order of their names.
        use_cases: Capped<UseCaseReport>,
        /// What no report can show.
        limits: Vec<String>,
    }

    /// One agent.
    struct UseCaseReport {
        agent_id: AgentName,
        /// It is null if the declarations have been erased, or if the tenant no longer has the agent.
        declared: Option<DeclaredUse>,
        observed: ObservedUse,
        missing: Vec<Missing>,
    }

    /// What an agent's file stated at the checkpoint.
    struct DeclaredUse {
        #[optional] description: String,
        /// From `metadata.owner`.
        #[optional] owner: String,
        use_case: UseCase,
        compliance: AgentDeclarations,
    }
}

impl ComplianceReport {
    /// Writes the report as indented JSON.
    pub fn write_json(&self, output: &mut impl Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut *output, self)?;
        output.write_all(b"\n")
    }

    /// Writes the report as one page to print, with no script and nothing to load.
    pub fn write_html(&self, output: &mut impl Write) -> io::Result<()> {
        output.write_all(super::html::page(self).0.as_bytes())?;
        output.write_all(b"\n")
    }
}

impl DeclaredUse {
    /// Each owner that is named, after their role.
    pub(super) fn owners(&self) -> Vec<(&'static str, &str)> {
        let owners = &self.use_case.owners;
        let mut named: Vec<(&str, &str)> = vec![
            ("Owner", &self.owner),
            ("Business owner", &owners.business),
            ("Technical owner", &owners.technical),
            ("Budget owner", &owners.budget),
            ("Risk owner", &owners.risk),
        ];
        named.retain(|(_, contact)| !contact.trim().is_empty());
        named
    }
}
