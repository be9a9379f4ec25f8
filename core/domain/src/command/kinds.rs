//! Everything that the writer can be asked to do.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::access::{AccessCommand, Actor, Administrator, Credential, Secret};
use crate::action::{Establish, Step};
use crate::call::{AgentRoute, Call, CallSettled, Delegation, ReplyFacts, StrayReply};
use crate::custody::CustodyCommand;
use crate::denial::{ExternalDenial, IdentityFailure, UnrecordedRefusals};
use crate::event::{Rejection, Rotation, ToolCallRefused};
use crate::ids::{
    AgentName, CredentialId, Digest, Label, OperationRef, RunId, RuntimeRef, SecretName, Seq,
    SessionId, Subject,
};
use crate::interception::{GatewayCall, InterceptionStage};
use crate::mcp::{McpReply, McpRequest};
use crate::policy::Generation;
use crate::run::{RunStep, StartRun};
use crate::time::Timestamp;

/// A request to the writer. Commands are never stored: the log holds only the events they lead to.
#[derive(Debug, Clone)]
pub enum Command {
    /// Carries out another command, and names in each of its records who asked for it.
    By(Administrator, Box<Command>),
    /// Puts a generation of policy in force.
    Activate(Arc<Generation>),
    /// Puts `to` in force, unless another generation has replaced `from`, which it was made from.
    Amend {
        from: Digest,
        to: Arc<Generation>,
    },
    /// Records that the configuration files are broken.
    Reject(Rejection),
    /// Enables or disables an agent, whatever its file says.
    Switch {
        agent: AgentName,
        enabled: bool,
    },
    /// Makes a sandbox's calls an agent's.
    Bind {
        agent: AgentName,
        subject: Subject,
    },
    /// Ends a binding that a command made.
    Unbind {
        agent: AgentName,
        subject: Subject,
    },
    /// Adds a secret to the vault, or replaces the one with its name.
    SetSecret(Secret),
    /// Replaces a secret, unless the sealed value `from`, which it was read from, has been
    /// replaced.
    ResealSecret {
        from: Digest,
        to: Secret,
    },
    DeleteSecret(SecretName),
    /// Decides a model call. `generation` and `agent` say under which policy its body was
    /// inspected.
    DecideCall {
        generation: Digest,
        agent: Option<AgentName>,
        /// On the proxy, this is the fingerprint of the key that the caller presented.
        key: Option<Digest>,
        call: Box<Call>,
    },
    /// Denies a call before its body is read, if its agent is disabled or over its rate limit.
    /// Otherwise it adds no event, and the call has yet to be decided.
    DenyUnread {
        generation: Digest,
        agent: Option<AgentName>,
        key: Option<Digest>,
        call: Box<Call>,
    },
    /// Replaces the reservation of the decision at `call` with what the call cost.
    Settle {
        call: Seq,
        reply: Box<ReplyFacts>,
    },
    /// Records that no retry or fallback follows this failed try.
    GiveUp(Box<CallSettled>),
    /// Records a sandbox's response that belongs to no open call.
    RecordStrayReply(Box<StrayReply>),
    /// Records that a token or key was not accepted.
    RefuseIdentity {
        failure: IdentityFailure,
        sandbox: Option<RuntimeRef>,
    },
    /// Records that the key with this fingerprint was not accepted. If it was once issued, the record names it.
    RefuseKey {
        failure: IdentityFailure,
        fingerprint: Digest,
    },
    /// Records how many tokens and keys were refused without a record of their own.
    CountRefusals {
        since: Timestamp,
        counts: BTreeMap<IdentityFailure, u64>,
    },
    /// Records how many of an agent's requests were refused without a record of their own.
    CountAgentRefusals(UnrecordedRefusals),
    /// Closes a session to new work.
    CompleteSession {
        id: SessionId,
        by: Actor,
    },
    /// Binds an operation to its arguments, and rules on it.
    Establish(Box<Establish>),
    /// Moves an operation on.
    Operate(OperationRef, Step),
    /// Lets the held tool calls of one reply through, if every one of them is approved.
    ReleaseCalls(Vec<OperationRef>),
    StartRun(Box<StartRun>),
    /// Moves a run on.
    Run(RunId, RunStep),
    /// Records an MCP message that was refused. If it adds no event, the sender must count it.
    RefuseToolCall(ToolCallRefused),
    /// Decides a sandbox's call to Talon's own routes.
    AdmitSelfCall {
        delegation: Delegation,
        route: Option<AgentRoute>,
    },
    /// Decides a call to OpenShell's gateway. Its facts were gathered under `generation`.
    Intercept {
        generation: Digest,
        call: Box<GatewayCall>,
    },
    /// Decides a sandbox's request to an MCP server, which was inspected as `DecideCall`'s is.
    DecideMcp {
        generation: Digest,
        agent: Option<AgentName>,
        request: Box<McpRequest>,
    },
    /// Records what an MCP server sent back, and the outcome of the attempt that this ends.
    RecordMcpReply(Box<McpReply>),
    IssueCredential(Credential),
    RevokeCredential(CredentialId),
    Access(AccessCommand),
    Custody(CustodyCommand),
    /// Stops the deliveries to a webhook, or lets them go on from where they stopped.
    SwitchWebhook {
        webhook: Label,
        paused: bool,
    },
    /// Records that a webhook has been told of every record up to `through`.
    MarkDelivered {
        webhook: Label,
        through: Seq,
    },
    /// Gives up the records up to `through` that a webhook has not been told of.
    SkipDeliveries {
        webhook: Label,
        through: Seq,
    },
    /// Records what a runtime denied by itself. Repeats and unknown sandboxes are left out.
    Import(Vec<ExternalDenial>),
    /// Records that the installation's keys were replaced.
    RecordRotation(Rotation),
    /// Records a signed checkpoint for the webhooks, unless one was published within a day.
    PublishCheckpoint(String),
}

impl Command {
    /// The same command, with its records naming who asked for it.
    pub fn by(self, administrator: Administrator) -> Self {
        Self::By(administrator, Box::new(self))
    }

    /// Who asked for it, if its records are to say so.
    pub fn administrator(&self) -> Option<Administrator> {
        match self {
            Self::By(administrator, _) => Some(*administrator),
            _ => None,
        }
    }

    /// What is asked for, whoever asked.
    pub fn unattributed(&self) -> &Self {
        match self {
            Self::By(_, command) => command.unattributed(),
            command => command,
        }
    }

    /// Whether it records what has happened already, and so is kept until the log takes it.
    pub fn is_an_outcome(&self) -> bool {
        matches!(
            self.unattributed(),
            Self::Settle { .. } | Self::RecordMcpReply(_) | Self::Operate(_, Step::Observe { .. })
        )
    }

    /// Whether this asks for new work, which may be shed or dropped once its caller has gone.
    pub fn is_new_work(&self) -> bool {
        if let Self::Intercept { call, .. } = self {
            return call.stage != InterceptionStage::Committed;
        }
        matches!(
            self.unattributed(),
            Self::DecideCall { .. }
                | Self::DenyUnread { .. }
                | Self::DecideMcp { .. }
                | Self::RefuseIdentity { .. }
                | Self::RefuseKey { .. }
                | Self::Establish(_)
                | Self::StartRun(_)
                | Self::RefuseToolCall(_)
                | Self::AdmitSelfCall { .. }
                | Self::Operate(_, Step::Claim(_))
        )
    }
}
