//! The evidence of a denial that a runtime reports.

use talon_domain::denial::ExternalDenial;

use super::causes::EXTERNAL_DENIAL;
use super::record::{Change, Enforcement, Evidence, Receipt, Runtime};
use crate::text::{join_words, or_empty};

impl Evidence {
    pub(super) fn describe_external(&mut self, denial: &ExternalDenial) {
        let port = or_empty(denial.port.map(|port| format!(":{port}")));
        let destination = or_empty(denial.host.as_ref()) + &port;
        let by = or_empty(denial.process.as_ref().map(|process| format!("by {process}")));
        let detail = join_words(&[&destination, &by]);
        self.deny(EXTERNAL_DENIAL);
        self.change = Some(Change::about(destination));
        self.enforcement = Some(Enforcement {
            mechanism: "verify".into(),
            boundary: "external_runtime".into(),
            decision_authority: "external_runtime".into(),
            provenance: "external_asserted".into(),
            decision_returned_via: String::new(),
            runtime: Runtime {
                r#type: "openshell".into(),
                id: or_empty(denial.runtime.as_ref()),
                policy_ref: or_empty(denial.rule.as_ref()),
                reference: denial.sandbox.to_string(),
                request_id: String::new(),
            },
            receipt: Some(Receipt {
                kind: "ocsf".into(),
                digest: format!("sha256:{}", denial.receipt),
                verified: false,
                detail,
                occurred_at: denial.occurred_at,
            }),
        });
    }
}
