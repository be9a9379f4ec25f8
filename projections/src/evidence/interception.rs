//! The evidence of a call to OpenShell's gateway that Talon ruled on.

use std::collections::BTreeSet;

use talon_domain::ids::{Digest, Host};
use talon_domain::interception::{
    ClaimRight, GatewayAction, Interception, InterceptionStage, InterceptionVerdict, PolicyGap,
    PrincipalKind,
};

use super::call::enforced_by_openshell;
use super::record::{Change, Evidence, Runtime};
use crate::text::{join_words, or_empty};
use crate::views::views;

views! {
    /// A call to OpenShell's gateway. It holds nothing of a policy, and no person's name.
    struct InterceptionView {
        action: GatewayAction,
        stage: InterceptionStage,
        principal_kind: PrincipalKind,
        /// A keyed digest of the principal's subject, which is the same in each of their records.
        #[optional]
        principal_id: Option<Digest>,
        #[optional]
        sandbox_name: String,
        /// Which list of the agent's file has the principal.
        #[optional]
        claim_right: Option<ClaimRight>,
        /// The ways around Talon that the policy had when Talon was shown it.
        #[optional]
        gaps: BTreeSet<PolicyGap>,
        #[optional]
        uncovered_hosts: BTreeSet<Host>,
    }
}

impl Evidence {
    pub(super) fn describe_interception(&mut self, interception: &Interception) {
        let Interception { generation, call, verdict, .. } = interception;
        self.policy_decision.policy_version = generation.to_string();
        match verdict {
            InterceptionVerdict::Allowed => self.allow("allow"),
            InterceptionVerdict::Amended => self.allow("policy_amended"),
            InterceptionVerdict::Bound => self.allow("sandbox_bound"),
            InterceptionVerdict::Unbound => self.allow("sandbox_unbound"),
            InterceptionVerdict::Denied(denial) => {
                let code = denial.to_string();
                self.deny(&code);
                for words in denial.explain(call) {
                    self.add_reason(&code, &call.stage.to_string(), words);
                }
            }
        }
        let sandbox_name = or_empty(call.sandbox_name.as_ref());
        self.change = Some(Change::about(join_words(&[&call.action.to_string(), &sandbox_name])));
        let runtime = Runtime {
            id: call.issuer.to_string(),
            policy_ref: or_empty(call.registration.as_ref()),
            reference: or_empty(call.sandbox.as_ref()),
            ..Runtime::default()
        };
        self.enforcement = Some(enforced_by_openshell("openshell_interceptor", runtime));
        self.interception = Some(InterceptionView {
            action: call.action,
            stage: call.stage,
            principal_kind: call.principal.kind,
            principal_id: call.principal.id,
            sandbox_name,
            claim_right: call.claim.as_ref().and_then(|claim| claim.right),
            gaps: call.gaps.kinds.clone(),
            uncovered_hosts: call.gaps.uncovered_hosts.clone(),
        });
    }
}
