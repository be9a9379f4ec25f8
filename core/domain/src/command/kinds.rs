//! Everything that the writer can be asked to do.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::access::{Actor, Credential, Secret};
use crate::action::{Establish, Step};
use crate::call::{AgentRoute, Call, CallSettled, Delegation, ReplyFacts, StrayReply};
use crate::denial::{ExternalDenial, IdentityFailure, UnrecordedRefusals};
use crate::event::{Rejection, Rotation, ToolCallRefused};
use crate::ids::{
    AgentName, CredentialId, Digest, Label, OperationRef, RunId, RuntimeRef, SecretName, Seq,
    SessionId, Subject,
};
use crate::policy::Generation;
use crate::run::{RunStep, StartRun};
use crate::time::Timestamp;

#[derive(Debug, Clone)]
pub enum Command {
    Activate(Arc<Generation>),
    /// The same, unless another generation has replaced the one that it was made from.
    Amend {
        from: Digest,
        to: Arc<Generation>,
    },
    Reject(Rejection),
    Switch {
        agent: AgentName,
        enabled: bool,
    },
    Bind {
        agent: AgentName,
        subject: Subject,
    },
    Unbind {
        agent: AgentName,
        subject: Subject,
    },
    SetSecret(Secret),
    /// The same, unless the sealed value that it was read from has been replaced.
    ResealSecret {
        from: Digest,
        to: Secret,
    },
    DeleteSecret(SecretName),
    /// `generation` and `agent` say under which policy the body was inspected.
    DecideCall {
        generation: Digest,
        agent: Option<AgentName>,
        /// On the proxy, the fingerprint of the key that the caller presented.
        key: Option<Digest>,
        call: Box<Call>,
    },
    /// A call whose body is not read yet. It is denied if its agent is disabled or over its rate
    /// limit. If not, there is no event, and the call has yet to be decided.
    DenyUnread {
        generation: Digest,
        agent: Option<AgentName>,
        key: Option<Digest>,
        call: Box<Call>,
    },
    Settle {
        call: Seq,
        reply: Box<ReplyFacts>,
    },
    /// No try follows this failed one.
    GiveUp(Box<CallSettled>),
    RecordStrayReply(Box<StrayReply>),
    RefuseIdentity {
        failure: IdentityFailure,
        sandbox: Option<RuntimeRef>,
    },
    CountRefusals {
        since: Timestamp,
        counts: BTreeMap<IdentityFailure, u64>,
    },
    CountAgentRefusals(UnrecordedRefusals),
    CompleteSession {
        id: SessionId,
        by: Actor,
    },
    Establish(Box<Establish>),
    Operate(OperationRef, Step),
    StartRun(Box<StartRun>),
    Run(RunId, RunStep),
    RefuseToolCall(ToolCallRefused),
    AdmitSelfCall {
        delegation: Delegation,
        route: Option<AgentRoute>,
    },
    IssueCredential(Credential),
    RevokeCredential(CredentialId),
    MarkDelivered {
        webhook: Label,
        through: Seq,
    },
    Import(Vec<ExternalDenial>),
    RecordRotation(Rotation),
    /// Unless one was published within a day.
    PublishCheckpoint(String),
}

impl Command {
    /// Whether it records what has happened already, and so is kept until the log takes it.
    pub fn is_an_outcome(&self) -> bool {
        matches!(self, Self::Settle { .. } | Self::Operate(_, Step::Observe { .. }))
    }

    /// Whether this asks for new work, which may be shed or dropped once its caller has gone.
    pub fn is_new_work(&self) -> bool {
        matches!(
            self,
            Self::DecideCall { .. }
                | Self::DenyUnread { .. }
                | Self::RefuseIdentity { .. }
                | Self::Establish(_)
                | Self::StartRun(_)
                | Self::RefuseToolCall(_)
                | Self::AdmitSelfCall { .. }
                | Self::Operate(_, Step::Claim(_))
        )
    }
}
