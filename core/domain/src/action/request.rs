//! What a command can ask of an operation.

use super::{ArgumentFacts, AttemptStatus, ConditionResults, Judged, Outcome};
use crate::access::UsedKey;
use crate::call::Claims;
use crate::command::Refusal;
use crate::flow::OperationFlow;
use crate::ids::{
    ActionName, CredentialId, Digest, InputDigest, OperationId, Owner, PersonName, RuntimeRef,
};
use crate::policy::Generation;

/// What a worker found in the arguments, which the writer never sees.
#[derive(Debug, Clone)]
pub struct Checked {
    /// The generation that the arguments were checked under.
    pub generation: Digest,
    /// This is `None` if that generation has no such action, or its schema refuses the arguments.
    pub results: Option<ConditionResults>,
    /// The sandbox that asked, if no key did.
    pub sandbox: Option<RuntimeRef>,
}

impl Checked {
    /// The facts to record. It fails if another generation has come into force since the check.
    pub(super) fn under(self, generation: &Generation) -> Result<Option<Judged>, Refusal> {
        let Self { generation: id, results, sandbox } = self;
        if id != generation.id() {
            return Err(Refusal::InspectAgain { agent: None });
        }
        Ok(results.map(|results| Judged {
            rules: ACTION_RULES_VERSION,
            generation: id,
            results,
            sandbox,
            reads_untrusted: false,
        }))
    }
}

/// The version of the rules on operations. Raise it when the same facts and policy could get
/// another ruling, and keep the old rule for replay.
pub(crate) const ACTION_RULES_VERSION: u16 = 1;

/// A request for an operation. Sending it again with the same id and digest changes nothing.
#[derive(Debug, Clone)]
pub struct Establish {
    pub owner: Owner,
    pub key: Option<UsedKey>,
    pub id: OperationId,
    pub action: ActionName,
    /// The salted digest of the action and its arguments.
    pub digest: InputDigest,
    pub claims: Claims,
    pub checked: Checked,
    pub facts: ArgumentFacts,
    /// The model's tool call that it stands for, if flow rules cover that.
    pub flow: Option<Box<OperationFlow>>,
}

/// A request to move an existing operation on.
#[derive(Debug, Clone)]
pub enum Step {
    /// Records only what time and policy have brought about. Every other step does that first.
    Lapse,
    /// Gives one approver's yes or no. `reason` names the sealed text.
    ///
    /// `also_known_as` is the name of someone who has signed in, or the opaque id that belongs to a
    /// credential's name. It keeps one person from counting twice, and is never logged, since it would
    /// tie an opaque id to a name for good.
    Decide {
        approver: CredentialId,
        also_known_as: Option<PersonName>,
        approves: bool,
        reason: Option<Digest>,
    },
    /// Withdraws an operation, unless an attempt is in flight or may have had its effect.
    Cancel,
    /// Starts the next attempt.
    Claim(Checked),
    /// Lets a held tool call through to its agent.
    Release,
    /// Records what Talon saw of its own attempt. It is never refused.
    Observe { attempt: u32, outcome: Outcome },
    /// Records what the caller says of an attempt that it made.
    Report { attempt: u32, status: AttemptStatus },
    /// Settles whichever attempt is the latest.
    Reconcile { approver: CredentialId, succeeded: bool, reason: Digest },
    /// Settles an attempt, but only if it is the latest. An `attempt` of 0 says that there was none
    /// yet, as for an operation that is held after a restore.
    ReconcileAttempt { attempt: u32, approver: CredentialId, succeeded: bool, reason: Digest },
    /// Records that the sealed content has been destroyed.
    Erased,
}
