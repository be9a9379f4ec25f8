//! Keeps the paths and functions of release 0.1.0 working. Nothing else in this crate uses them.
//!
//! That release exported every item from the crate's root. The compiler gives no warning for a
//! deprecated re-export, so the notes below serve only to tell a reader where each item lives.

#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::access`")]
pub use crate::access::{Actor, Credential, Role, Secret};
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::action`")]
pub use crate::action::{
    Action, ActionRule, ActionVerdict, Approval, ApprovalStatus, Approvals, ArgumentKind,
    Arguments, ArgumentsFault, Attempt, AttemptStatus, Auth, Change, Checked, Condition,
    ConditionResult, ConditionResults, Decimal, Decision, Definition, Due, Effect, Establish,
    ExecutionProfile, Governed, HttpTarget, InFlight, Intent, Judged, McpTarget, Operation,
    OperationEvent, OperationRefusal, OperationStatus, Operator, Outcome, PLAN_ACTION, Provenance,
    Quorum, Requirement, Reviewer, RuleRef, RuleSource, Ruling, Step, Target, Terms,
};
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::audit`")]
pub use crate::audit::{Derivation, Doubt, Effects, Lifecycle, Rederiver};
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::call`")]
pub use crate::call::{
    AgentRoute, BindingSource, Body, Call, CallDecided, CallFailed, CallSettled, Caller, Channel,
    Claims, CostBasis, Delegation, Destination, Ending, Hooks, InSession, LaterTry, Method,
    OpenCall, Proxying, ReplyFacts, ReplyFault, ReplyRules, Reservation, Rewrite, SandboxRequest,
    SelfCall, SessionSource, SocketClaims, StrayReply, Verdict, Via,
};
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::command`")]
pub use crate::command::{Command, Refusal, decide};
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::content`")]
pub use crate::content::{
    BodyFault, Content, Finding, Pattern, Recognizer, Tier, Unreadable, Zone,
};
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::denial`")]
pub use crate::denial::{
    Attribution, Denial, Explanation, ExternalDenial, IdentityFailure, Overrun,
};
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::encoding`")]
pub use crate::encoding::{is_default, to_cbor};
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::event`")]
pub use crate::event::{
    About, Delivered, Entry, Event, KeyKind, Loss, Notice, Place, Rejection, Rotation, Succession,
    ToolCallRefused, Topic,
};
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::family`")]
pub use crate::family::Family;
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::ids`")]
pub use crate::ids::{
    ActionName, AgentName, ApprovalId, CredentialId, Digest, Group, Host, InputDigest, InvalidName,
    KeyId, Label, LogId, Mac, ModelName, OperationId, OperationRef, Owner, PersonName,
    ProviderName, RuleId, RunId, RuntimeRef, SecretName, Seq, SessionId, Subject, TenantId, Token,
    ToolName,
};
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::limits`")]
pub use crate::limits::{CapSource, Pace, Period, Spend, Tally, Threshold};
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::money`")]
pub use crate::money::{
    DEFAULT_CURRENCY, Estimate, Money, Price, PriceList, PricingBasis, Rates, Usage,
};
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::policy`")]
pub use crate::policy::{
    Agent, Caps, Egress, EgressRule, Entities, Generation, Generations, Glob, Layer, List, Lists,
    Organization, Permission, PiiAction, Policy, PolicyDigests, Provider, Retry, Rules,
    SandboxStreams, StoreMode, ToolAction, ToolContent, Unpriced, UnreadableGeneration,
};
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::route`")]
pub use crate::route::Route;
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::run`")]
pub use crate::run::{
    Awaited, Owed, Plan, Run, RunChange, RunDue, RunEvent, RunPolicy, RunRefusal, RunStatus,
    RunStep, Said, StartRun, Task, ToolCall, Transcript, Turn,
};
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::state`")]
pub use crate::state::{
    Binding, BoundSubject, InForce, Key, Rejected, Row, Rows, STATE_VERSION, SameValue, Switch,
    VaultEntry, apply,
};
#[doc(hidden)]
#[deprecated(note = "import it from `talon_domain::time`")]
pub use crate::time::Timestamp;

impl Generation {
    /// Decides a recorded call again, with this generation as the draft.
    #[deprecated(note = "use `Generation::decide_as_draft`")]
    pub fn decide_instead(
        &self,
        then: &Self,
        (recorded, at): (&CallDecided, Timestamp),
        state: &mut impl Rows,
    ) -> Result<CallDecided, Doubt> {
        self.decide_as_draft(then, recorded, at, state)
    }
}

impl Provider {
    /// The route at a path below this provider's base, and the model if the path names one.
    #[deprecated(note = "use `talon_inspect::providers::endpoint_of`")]
    #[allow(deprecated, reason = "the two were released and replaced together")]
    pub fn route<'p>(&self, path: &'p str) -> Option<(Route, Option<&'p str>)> {
        Route::at(path.strip_prefix(&*self.base_path)?)
    }
}
