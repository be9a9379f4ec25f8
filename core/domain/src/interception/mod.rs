//! The calls to OpenShell's own API that its gateway asks Talon about: which agent a new sandbox may
//! be, and whether a policy could let traffic around Talon.

mod decide;
mod denial;
mod facts;

pub(crate) use decide::{INTERCEPTION_RULES_VERSION, decide_interception, intercept};
pub use denial::InterceptionDenial;
pub use facts::{
    AgentClaim, ClaimRight, GatewayAction, GatewayCall, GatewayPrincipal, Interception,
    InterceptionRules, InterceptionStage, InterceptionVerdict, OnBypass, PolicyGap, PolicyGaps,
    PrincipalKind,
};
