//! Retells an evidence record in sentences. What Talon saw is kept apart from what it was told.

use talon_domain::action::Provenance;
use talon_domain::call::CostBasis;
use talon_domain::ids::PersonId;
use talon_domain::money::Money;
use talon_projections::evidence::{ActionLifecycle, Evidence};
use talon_projections::names::{Names, name_in};

use super::text::{capitalized, counted, list, or_empty, rounded, words};

#[derive(Default)]
pub(super) struct Account {
    /// What Talon saw or checked itself.
    pub(super) observed: Vec<String>,
    /// What Talon only expects, or has from someone else.
    pub(super) expected: Vec<String>,
}

impl Account {
    pub(super) fn of(record: &Evidence) -> Self {
        let mut account = Self::default();
        account.add_identity(record);
        account.add_content(record);
        account.add_enforcement(record);
        account.add_reply(record);
        account.add_cost(record);
        if let Some(step) = &record.action_lifecycle {
            account.add_action(step, &record.names);
        }
        account
    }

    fn observe(&mut self, sentence: impl Into<String>) {
        self.observed.push(sentence.into());
    }

    fn expect(&mut self, sentence: impl Into<String>) {
        self.expected.push(sentence.into());
    }

    fn add_identity(&mut self, record: &Evidence) {
        if let Some(identity) = &record.workload_identity {
            let status = &identity.status;
            if status == "verified" {
                self.observe(format!("The gateway's signature held for {}.", identity.subject));
            } else {
                let failure = &identity.failure_code;
                self.observe(format!("The caller's proof of identity is {status}: {failure}."));
            }
        }
        if let Some(orchestration) = &record.orchestration
            && orchestration.provenance == "client_asserted"
        {
            let client = &orchestration.client;
            self.expect(format!("The caller named its session and its client ({client}) itself."));
        }
    }

    fn add_content(&mut self, record: &Evidence) {
        let classification = &record.classification;
        if classification.inspected {
            let findings = counted(classification.findings.len() as u64, "finding");
            self.observe(format!("It read the body, and had {findings}."));
        } else if record.request.is_some() && record.response.is_none() {
            self.expect("It did not read the body.");
        }
        for finding in &classification.findings {
            let mut sentence =
                format!("{} × {}, first at {}.", finding.count, finding.entity, finding.path);
            if let Some(action) = finding.action {
                sentence += &format!(" Policy says: {action}.");
            }
            self.observe(sentence);
        }
        for finding in &classification.trial_findings {
            let sentence =
                format!("{} × {}, first at {}.", finding.count, finding.entity, finding.path);
            self.observe(format!("{sentence} Its rule is on trial, and changed nothing."));
        }
        for data in &classification.handling {
            self.observe(format!("{}.", capitalized(&data.to_string())));
        }
        if let Some(model) = &classification.model {
            self.observe(format!("The model that finds names was {model}."));
        }
        if let Some(scanner) = &classification.scanner {
            self.observe(format!("The external scanner was {scanner}."));
        }
        for fault in &classification.unread_pdfs {
            self.expect(format!("It could not read the text of a PDF: {fault}."));
        }
        for part in &classification.not_inspected {
            self.expect(format!("It could not read: {part}."));
        }
        if let Some(governance) = &record.tool_governance
            && !governance.tools_filtered.is_empty()
        {
            let tools = list(&governance.tools_filtered);
            self.observe(format!("Forbidden tools were asked for: {tools}."));
        }
    }

    fn add_enforcement(&mut self, record: &Evidence) {
        let Some(enforcement) = &record.enforcement else {
            if record.request.is_some() {
                self.observe("The call passed through Talon, which enforced this itself.");
            }
            return;
        };
        if let Some(receipt) = &enforcement.receipt {
            let denied = &receipt.detail;
            self.expect(format!("The runtime says that it denied {denied}. Nothing signs that."));
        } else {
            self.expect("Talon returned this verdict to OpenShell, and did not see it enforced.");
        }
    }

    fn add_reply(&mut self, record: &Evidence) {
        let Some(response) = &record.response else { return };
        let ending = words(response.ending).to_lowercase();
        self.observe(match response.http_status {
            Some(status) => {
                format!("The reply's ending: {ending}. The provider's status was {status}.")
            }
            None => format!("The reply's ending: {ending}."),
        });
    }

    fn add_cost(&mut self, record: &Evidence) {
        let execution = &record.execution;
        let cost = rounded(execution.cost, &execution.currency);
        match execution.cost_basis {
            Some(CostBasis::Reported) => {
                let tokens = counted(execution.tokens.total(), "token");
                self.observe(format!("The provider reported {tokens}, which cost {cost}."));
            }
            Some(CostBasis::Estimated) => {
                self.expect(format!("The cost of {cost} is an estimate."))
            }
            None if record.policy_decision.allowed && execution.estimated_cost > Money::ZERO => {
                let amount = rounded(execution.estimated_cost, &execution.currency);
                self.expect(format!(
                    "It reserved an estimate of {amount}, which the reply's cost replaces."
                ));
            }
            Some(CostBasis::Deferred) => {
                let amount = rounded(execution.estimated_cost, &execution.currency);
                self.expect(format!(
                    "An estimate of {amount} stays reserved until the results are fetched."
                ));
            }
            Some(CostBasis::Released) | None => {}
        }
    }

    fn add_action(&mut self, step: &ActionLifecycle, names: &Names) {
        if let Some(reviewer) = &step.reviewer_principal {
            let proof = if reviewer.as_str().parse::<PersonId>().is_ok() {
                "sign-in"
            } else {
                "credential"
            };
            self.observe(format!(
                "The {proof} of {} was presented.",
                name_in(names, reviewer.as_str())
            ));
        }
        let Some(provenance) = step.result_provenance else { return };
        match provenance {
            Provenance::Observed => {
                let status = or_empty(step.http_status);
                self.observe(format!("The destination answered with status {status}."));
            }
            Provenance::NotDispatched => self.observe("The request never left."),
            Provenance::Unknown => {
                self.expect("It does not know whether the action had its effect.")
            }
            Provenance::ClientAsserted => self.expect("The agent reported this outcome."),
            Provenance::ApproverAsserted => self.expect("An approver asserted this outcome."),
        }
    }
}
