//! An intercepted call as the log records it. No part of a policy is kept, and no person's name.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::InterceptionDenial;
use crate::choices::choices;
use crate::encoding::is_default;
use crate::ids::{AgentName, Digest, Host, Owner, RuntimeRef};

/// What the operator has chosen for policies that would let traffic around Talon.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InterceptionRules {
    pub on_bypass: OnBypass,
    /// Removing the global policy puts back each sandbox's own, which Talon may never have seen.
    pub allows_global_policy_removal: bool,
}

/// The decision on one intercepted call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Interception {
    /// The version of the rules in the code that decided.
    pub rules: u16,
    pub generation: Digest,
    pub call: GatewayCall,
    /// The agent that the call claims, or whose sandbox it deletes.
    pub owner: Option<Owner>,
    pub verdict: InterceptionVerdict,
}

/// What Talon observed of a call to the gateway.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GatewayCall {
    /// This comes from the gateway's verified token.
    pub issuer: SmolStr,
    /// The name that the gateway knows the interceptor by.
    pub registration: Option<RuntimeRef>,
    pub principal: GatewayPrincipal,
    pub action: GatewayAction,
    pub stage: InterceptionStage,
    /// A new sandbox has no id until it is committed, and most calls name a sandbox only by its name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sandbox: Option<RuntimeRef>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sandbox_name: Option<RuntimeRef>,
    /// This is `None` unless a new sandbox has the label that names an agent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claim: Option<AgentClaim>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gaps: PolicyGaps,
}

/// Who called the gateway, by the gateway's word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct GatewayPrincipal {
    pub kind: PrincipalKind,
    /// A keyed digest of the subject, which may name a person.
    pub id: Option<Digest>,
}

/// What a sandbox's label asks for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentClaim {
    /// This is `None` if no agent has that name. The label is then only the caller's text.
    pub agent: Option<AgentName>,
    /// How the agent's file lists the principal. The list names people, so it is not in the log.
    pub right: Option<ClaimRight>,
}

/// The ways in which a policy or a rule would let traffic around Talon.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyGaps {
    pub kinds: BTreeSet<PolicyGap>,
    /// The first of the governed hosts that no fail-closed entry of Talon's selects.
    pub uncovered_hosts: BTreeSet<Host>,
    /// An entry of Talon's making would close them all.
    pub can_be_amended: bool,
}

impl PolicyGaps {
    /// The most hosts that one record names.
    pub const HOSTS_MAX: usize = 32;
}

/// What Talon answered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InterceptionVerdict {
    Allowed,
    /// The policy is given Talon's entry, and is then judged again.
    Amended,
    /// The new sandbox is the claimed agent's.
    Bound,
    /// The deleted sandbox is its agent's no longer.
    Unbound,
    /// After the commit, this only means that the sandbox is not bound.
    Denied(InterceptionDenial),
}

impl Interception {
    /// The reason, if the verdict is a denial.
    pub fn denial(&self) -> Option<InterceptionDenial> {
        match self.verdict {
            InterceptionVerdict::Denied(denial) => Some(denial),
            _ => None,
        }
    }
}

choices! {
    /// What becomes of a policy that could reach a governed host without passing Talon.
    OnBypass {
        #[default]
        Refuse = "refuse",
        /// It is given Talon's entry, if that closes every way around. Otherwise it is refused.
        Amend = "amend",
    }
    /// What a call to the gateway does.
    GatewayAction {
        #[default]
        CreateSandbox = "create_sandbox",
        DeleteSandbox = "delete_sandbox",
        SetPolicy = "set_policy",
        SetGlobalPolicy = "set_global_policy",
        RemoveGlobalPolicy = "remove_global_policy",
        /// It adds, removes or narrows single rules of a sandbox's policy.
        MergeRules = "merge_rules",
        /// It drafts rules, which the gateway may approve by itself.
        ProposeRules = "propose_rules",
        /// It stores provider profiles, whose endpoints join the policy of each sandbox that uses one.
        StoreProfiles = "store_profiles",
        ChangeSetting = "change_setting",
    }
    /// When the gateway asks.
    InterceptionStage {
        /// The call may still be changed.
        #[default]
        Amend = "amend",
        /// The call is final, and may still be refused.
        Validate = "validate",
        /// The call has had its effect.
        Committed = "committed",
    }
    /// What kind of caller the gateway has authenticated.
    PrincipalKind {
        /// This includes the stand-in user of a gateway that authenticates no one.
        #[default]
        Anonymous = "anonymous",
        /// A person or a program with a subject of its own.
        User = "user",
        Sandbox = "sandbox",
        Other = "other",
    }
    /// Which list of an agent's file lets a principal claim it.
    ClaimRight {
        #[default]
        Subject = "subject",
        Role = "role",
    }
    /// One kind of way around Talon.
    PolicyGap {
        /// No fail-closed entry of Talon's selects a governed host.
        #[default]
        HostUncovered = "host_uncovered",
        /// Another middleware runs after Talon on a governed host, and could change what Talon approved.
        LaterMiddleware = "later_middleware",
        /// A rule admits a bare address, which could be a provider's.
        Address = "address",
        /// A rule admits another name of a governed host.
        Alias = "alias",
        /// A Cedar permit does not name the hosts that it admits.
        UnboundedPermit = "unbounded_permit",
        Unreadable = "unreadable",
    }
}
