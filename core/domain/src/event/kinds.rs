//! Every kind of event. The serialised names are the stored format, so none may be renamed.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use smol_str::SmolStr;

use super::Rejection;
use crate::access::{AccessEvent, Actor, Administrator, Credential, Secret, UsedKey};
use crate::action::OperationEvent;
use crate::call::{CallDecided, CallFailed, CallSettled, InSession, SelfCall, StrayReply};
use crate::choices::choices;
use crate::custody::CustodyEvent;
use crate::denial::{CountedReason, CountedRefusals, ExternalDenial, IdentityFailure};
use crate::encoding::is_default;
use crate::ids::{
    ActionName, CredentialId, Digest, KeyId, Label, LogId, Mac, Owner, PersonName, RuntimeRef,
    SecretName, Seq, Subject, Token,
};
use crate::interception::Interception;
use crate::limits::Threshold;
use crate::mcp::{McpDecided, McpReply};
use crate::run::RunEvent;
use crate::time::Timestamp;

/// One fact in the log. A reader that meets a kind which it does not know must stop.
///
/// Folds list every kind, so the compiler names each place that a new kind must be added to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Event {
    /// The first record. It lets a holder of the signing key alone check the checkpoints.
    LogCreated {
        verifier_key: String,
    },
    /// The first record of a successor log, which carries its predecessor's records on.
    LogContinued(Box<Succession>),
    KeysRotated(Rotation),
    /// A signed checkpoint, for the webhooks that keep checkpoints elsewhere.
    CheckpointPublished {
        note: String,
    },
    /// A piece of the generation that the next `GenerationActivated` puts in force.
    GenerationPart {
        bytes: ByteBuf,
    },
    /// The generation in the `parts` records before this one is in force.
    GenerationActivated {
        generation: Digest,
        parts: u64,
        agents: u64,
    },
    /// The files are broken, and the generation in force stays.
    GenerationRejected(Rejection),
    /// An operator disabled the agent.
    AgentDisabled {
        owner: Owner,
    },
    /// The agent may work again. `overrides_file` says that its file has `enabled: false`.
    AgentEnabled {
        owner: Owner,
        overrides_file: bool,
    },
    /// A command bound the subject to the agent, or the label of a new sandbox did.
    SubjectBound {
        owner: Owner,
        subject: Subject,
        #[serde(default, skip_serializing_if = "is_default")]
        by_label: bool,
    },
    SubjectUnbound {
        owner: Owner,
        subject: Subject,
    },
    /// No agent's file binds the subject any more.
    FileBindingEnded {
        owner: Owner,
        subject: Subject,
    },
    /// A sandbox's runtime says that it denied something by itself.
    ExternalDenied {
        owner: Owner,
        denial: Box<ExternalDenial>,
    },
    SecretSet(Secret),
    SecretDeleted {
        name: SecretName,
    },
    CallDecided(Box<CallDecided>),
    CallSettled(Box<CallSettled>),
    CallFailed(Box<CallFailed>),
    StrayReply(Box<StrayReply>),
    /// A token or key was not accepted. `sandbox` is known only if the token's signature held.
    IdentityRefused {
        failure: IdentityFailure,
        sandbox: Option<RuntimeRef>,
        /// The key, if it is one that was issued and no longer works.
        #[serde(default, skip_serializing_if = "is_default")]
        key: Option<UsedKey>,
    },
    /// Tokens and keys were refused too fast to get a record each.
    IdentityRefusalsCounted {
        since: Timestamp,
        counts: BTreeMap<IdentityFailure, u64>,
    },
    /// An agent that is disabled or over its rate limit was refused too often for a record each.
    AgentRefusalsCounted(Box<CountedRefusals>),
    SessionCompleted {
        owner: Owner,
        session: InSession,
        asserted: Token,
        by: Actor,
    },
    BudgetThresholdCrossed(Threshold),
    Operation(Box<OperationEvent>),
    Run(Box<RunEvent>),
    ToolCallRefused(ToolCallRefused),
    SelfCallDecided(Box<SelfCall>),
    Intercepted(Box<Interception>),
    McpDecided(Box<McpDecided>),
    McpReplied(Box<McpReply>),
    CredentialIssued(Credential),
    CredentialRevoked {
        id: CredentialId,
        name: PersonName,
    },
    Access(Box<AccessEvent>),
    Custody(Box<CustodyEvent>),
    /// Deliveries to a webhook have stopped, or go on from where they stopped.
    WebhookSwitched {
        name: Label,
        paused: bool,
    },
    /// An operator has given up the records up to `through` that a webhook had not been told of.
    WebhookSkipped {
        name: Label,
        through: Seq,
    },
    /// A webhook is told of what follows this record.
    WebhookAdded {
        name: Label,
    },
    /// A webhook has been told of every record up to `through`.
    WebhookDelivered {
        name: Label,
        through: Seq,
    },
}

/// How a log came to continue another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Succession {
    /// The key that verifies the new log's checkpoints.
    pub verifier_key: String,
    /// The predecessor's last checkpoint, unless it was lost too.
    pub checkpoint: Option<String>,
    /// This is `None` after a restore, which cannot know what followed its backup.
    pub loss: Option<Loss>,
}

/// Records of the predecessor that an operator gave up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub first: Seq,
    /// The last record that is known to have existed. It is less than `first` if none is.
    pub last: Seq,
    /// The digest of the operator's reason, which is kept with the damaged files.
    pub reason: Digest,
}

/// A replacement of some of the installation's keys.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rotation {
    pub rotated: BTreeSet<KeyKind>,
    /// Those in force from here on.
    pub chain_key: KeyId,
    pub verifier_key: String,
}

/// An MCP message that led to no step of an operation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCallRefused {
    pub owner: Owner,
    pub code: SmolStr,
    /// The action, if it is one of the catalog's. Any other name is the caller's own text, and is
    /// not kept.
    pub action: Option<ActionName>,
}

impl ToolCallRefused {
    /// Whether the refusal is one of those that are counted.
    pub(crate) fn is_countable(&self) -> bool {
        CountedReason::of_code(&self.code).is_some()
    }
}

/// An event in its place in a log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub log: LogId,
    pub seq: Seq,
    pub time: Timestamp,
    pub mac: Mac,
    pub event: Event,
    /// Who asked for it, if it is an administrative event whose record says so.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<Administrator>,
}

choices! {
    /// One of the keys that can be rotated.
    KeyKind {
        #[default]
        Chain = "chain",
        Checkpoint = "checkpoint",
        Vault = "vault",
    }
}
