//! Why an intercepted call is denied, with the stable code and the fix.

use super::{GatewayCall, PolicyGap, PolicyGaps};
use crate::choices::choices;
use crate::denial::{Explanation, built_in, comma_list, keyed};

const SETTINGS: &str = "gateway.openshell.interceptor";

choices! {
    /// One reason to deny an intercepted call. Its word is its code.
    InterceptionDenial {
        /// The label names no agent, or one that does not list the principal. The caller is not told which.
        #[default]
        ClaimNotAllowed = "agent_claim_not_allowed",
        /// The sandbox is bound already, or has been.
        AlreadyBound = "sandbox_already_bound",
        PolicyBypass = "policy_bypasses_talon",
        GlobalPolicyRemoval = "global_policy_removal_not_allowed",
    }
}

impl InterceptionDenial {
    /// Puts the denial of this call in words. A bypass has an explanation for each kind of gap.
    pub fn explain(self, call: &GatewayCall) -> Vec<Explanation> {
        match self {
            Self::ClaimNotAllowed => vec![keyed(
                "this caller may not claim the agent that the label talon-agent names",
                "agent.workload_identity.claimable_by".into(),
                "check the agent's name, and list the caller's subject or role under {}",
            )],
            Self::AlreadyBound => vec![keyed(
                "the sandbox has or had a binding, which a label never overrides",
                "agent.workload_identity.bindings".into(),
                "use `talon agents unbind` and `talon agents bind`, or change {}",
            )],
            Self::GlobalPolicyRemoval => vec![keyed(
                "without the global policy each sandbox returns to its own, which Talon may not have seen",
                format!("{SETTINGS}.allow_global_policy_removal"),
                "check each sandbox's own policy, and then set {}",
            )],
            Self::PolicyBypass => call.gaps.explain(),
        }
    }
}

impl PolicyGaps {
    /// Puts each kind of gap in words.
    pub fn explain(&self) -> Vec<Explanation> {
        self.kinds.iter().map(|gap| explain_gap(*gap, self)).collect()
    }
}

fn explain_gap(gap: PolicyGap, gaps: &PolicyGaps) -> Explanation {
    match gap {
        PolicyGap::HostUncovered => keyed(
            format!(
                "no fail-closed entry of Talon's selects {}",
                comma_list(&gaps.uncovered_hosts)
            ),
            format!("{SETTINGS}.on_bypass"),
            "add the entry that `talon openshell setup` writes to network_middlewares, or set {} to amend",
        ),
        PolicyGap::LaterMiddleware => keyed(
            "another middleware runs after Talon, and could change a request that Talon approved",
            format!("{SETTINGS}.on_bypass"),
            "give Talon's entry the highest order, or set {} to amend",
        ),
        PolicyGap::Address => keyed(
            "a rule admits a bare address, which could be a provider's",
            format!("{SETTINGS}.allowed_addresses"),
            "name the host instead, or list the address under {}",
        ),
        PolicyGap::Alias => keyed(
            "a rule admits another name of a governed host",
            format!("{SETTINGS}.aliases"),
            "use the name that Talon is configured with, have Talon's entry include this one, or take it out of {}",
        ),
        PolicyGap::UnboundedPermit => built_in(
            "a Cedar permit does not name its hosts, and so could admit a provider's address",
            "name the endpoint in each permit, or have Talon's entry include ** and exclude other hosts by name",
        ),
        PolicyGap::Unreadable => built_in(
            "Talon cannot read the policy, or it is over OpenShell's limits",
            "send at most 10 middleware entries, each with at most 32 valid host patterns",
        ),
    }
}
