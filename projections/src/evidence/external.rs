//! The evidence of a denial that a runtime reports.

use talon_domain::ExternalDenial;

use super::call::text;
use super::{Change, Enforcement, Evidence, Receipt, Runtime};

impl Evidence {
    pub(super) fn describe_external(&mut self, denial: &ExternalDenial) {
        let port = denial.port.map(|it| format!(":{it}")).unwrap_or_default();
        let subject = text(denial.host.as_ref()) + &port;
        (self.policy_decision.action, self.status) = ("deny".into(), "denied".into());
        self.policy_decision.reason_code = "external_runtime_denied".into();
        let detail = [
            Some(subject.clone()).filter(|it| !it.is_empty()),
            denial.process.as_ref().map(|it| format!("by {it}")),
        ];
        self.change = Some(Change { subject, ..Change::default() });
        self.enforcement = Some(Enforcement {
            mechanism: "verify".into(),
            boundary: "external_runtime".into(),
            decision_authority: "external_runtime".into(),
            provenance: "external_asserted".into(),
            decision_returned_via: String::new(),
            runtime: Runtime {
                r#type: "openshell".into(),
                id: text(denial.runtime.as_ref()),
                policy_ref: text(denial.rule.as_ref()),
                reference: denial.sandbox.to_string(),
                request_id: String::new(),
            },
            receipt: Some(Receipt {
                kind: "ocsf".into(),
                digest: format!("sha256:{}", denial.receipt),
                verified: false,
                detail: detail.into_iter().flatten().collect::<Vec<_>>().join(" "),
                occurred_at: denial.occurred_at,
            }),
        });
    }
}
