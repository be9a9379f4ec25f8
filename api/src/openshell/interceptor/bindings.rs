//! The gateway's RPCs that Talon must be shown, and at which phases.

use talon_proto::interceptor::{
    GatewayInterceptorPhase as Phase, InterceptorBinding, InterceptorSelector,
};

/// The gateway's service that has all of them.
pub(super) const SERVICE: &str = "openshell.v1.OpenShell";

/// One RPC of the gateway's that Talon intercepts.
pub struct InterceptedRpc {
    pub method: &'static str,
    /// A registration for these must fail closed.
    pub before_commit: &'static [Phase],
    /// Talon is also told once the call has had its effect. OpenShell demands that a registration for
    /// that fails open, so it has to be a second one.
    pub after_commit: bool,
}

const AMEND_AND_VALIDATE: &[Phase] = &[Phase::ModifyOperation, Phase::Validate];
const VALIDATE: &[Phase] = &[Phase::Validate];

/// Every OpenShell from 0.1.3 has all of these.
pub const INTERCEPTED_RPCS: [InterceptedRpc; 7] = [
    InterceptedRpc {
        method: "CreateSandbox",
        before_commit: AMEND_AND_VALIDATE,
        after_commit: true,
    },
    InterceptedRpc { method: "DeleteSandbox", before_commit: &[], after_commit: true },
    InterceptedRpc {
        method: "UpdateConfig",
        before_commit: AMEND_AND_VALIDATE,
        after_commit: false,
    },
    InterceptedRpc { method: "SubmitPolicyAnalysis", before_commit: VALIDATE, after_commit: false },
    InterceptedRpc { method: "EditDraftChunk", before_commit: VALIDATE, after_commit: false },
    InterceptedRpc {
        method: "ImportProviderProfiles",
        before_commit: VALIDATE,
        after_commit: false,
    },
    InterceptedRpc {
        method: "UpdateProviderProfiles",
        before_commit: VALIDATE,
        after_commit: false,
    },
];

impl InterceptedRpc {
    /// The name by which a registration and a manifest select it.
    pub fn rpc(&self) -> String {
        format!("{SERVICE}/{}", self.method)
    }

    /// Every phase at which Talon must be shown it.
    pub fn phases(&self) -> impl Iterator<Item = Phase> {
        self.before_commit.iter().copied().chain(self.after_commit.then_some(Phase::PostCommit))
    }

    pub(super) fn binding(&self) -> InterceptorBinding {
        InterceptorBinding {
            id: self.method.into(),
            selector: Some(InterceptorSelector { rpc: self.rpc(), ..Default::default() }),
            phases: self.phases().map(i32::from).collect(),
            failure_policy: String::new(),
        }
    }
}
