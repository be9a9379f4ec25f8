//! Why the writer did not carry out a command.

use crate::access::AccessRefusal;
use crate::action::OperationRefusal;
use crate::denial::Denial;
use crate::ids::{AgentName, Owner, PersonName, SecretName, Subject};
use crate::run::RunRefusal;

/// Why a command was not carried out. A denied call is not a refusal: it is an event.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("no policy is in force yet; run `talon validate` and mend the files")]
    NoPolicy,
    #[error("there is no agent named {0}; `talon agents list` shows the agents")]
    AgentNotFound(AgentName),
    #[error("there is no such session")]
    SessionNotFound,
    #[error("there is no secret named {0}; `talon secrets list` shows the secrets")]
    SecretNotFound(SecretName),
    #[error("{subject} is bound to agent {agent} in that agent's file; remove it there")]
    BoundInFile { subject: Subject, agent: AgentName },
    #[error("{subject} is bound to agent {agent}; run `talon agents unbind {agent} {subject}`")]
    BoundByCommand { subject: Subject, agent: AgentName },
    /// The generation or the caller's binding is not the one that the body was inspected under.
    #[error("policy changed while the request was inspected")]
    InspectAgain { agent: Option<AgentName> },
    #[error("the event is larger than a record may be")]
    EventTooLarge,
    #[error(transparent)]
    Operation(#[from] OperationRefusal),
    #[error(transparent)]
    Run(#[from] RunRefusal),
    #[error(transparent)]
    Access(#[from] AccessRefusal),
    #[error("{0} has an active credential; revoke it first")]
    NameInUse(PersonName),
    #[error("there is no such credential")]
    CredentialNotFound,
    /// The call is denied, and the agent has had its share of records for that. The caller counts
    /// it.
    #[error("{}", .0.message(None, ""))]
    Unrecorded(Denial),
    /// The sandbox may call Talon's own routes, but its agent has had its share of records for
    /// that.
    #[error("the call is admitted without a record of its own")]
    SelfCallUnrecorded(Owner),
}
