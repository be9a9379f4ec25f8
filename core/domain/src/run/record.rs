//! A run's events, and the run as they and the events of its operations have left it.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::access::Actor;
use crate::action::{ApprovalStatus, Change, OperationEvent, OperationStatus};
use crate::call::{Claims, InSession, SessionSource};
use crate::choices::choices;
use crate::encoding::is_default;
use crate::event::{Entry, Event};
use crate::ids::{
    ActionName, AgentName, Digest, Group, ModelName, OperationId, OperationRef, Owner,
    ProviderName, RunId, Seq, Token,
};
use crate::state::{Continued, Key, Row, Rows};
use crate::time::Timestamp;

choices! {
    RunStatus {
        #[default]
        Running = "running",
        WaitingForPlanApproval = "waiting_for_plan_approval",
        WaitingForActionApproval = "waiting_for_action_approval",
        /// An attempt is in flight, or its outcome is unknown.
        Executing = "executing",
        Completed = "completed",
        Failed = "failed",
        TimedOut = "timed_out",
        Cancelled = "cancelled",
    }
}

impl RunStatus {
    pub fn is_final(self) -> bool {
        self >= Self::Completed
    }
}

/// What a run is. It never changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub id: RunId,
    pub owner: Owner,
    #[serde(default, skip_serializing_if = "is_default")]
    pub team: SmolStr,
    /// The run's id, as its session's.
    pub session: Token,
    pub provider: ProviderName,
    pub model: ModelName,
    pub max_steps: u32,
    pub deadline: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunEvent {
    pub task: Task,
    pub session: InSession,
    /// After this event.
    pub status: RunStatus,
    pub steps: u32,
    pub change: RunChange,
}

/// A checkpoint is sealed, and names the one before it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum RunChange {
    Started {
        by: Actor,
        checkpoint: Digest,
        erase_at: Timestamp,
    },
    /// The model took a turn. With a `refusal`, policy withheld what it said.
    Replied {
        checkpoint: Digest,
        refusal: Option<SmolStr>,
    },
    /// A tool call or a plan has its result.
    Answered {
        checkpoint: Digest,
        refusal: Option<SmolStr>,
    },
    Ended {
        code: SmolStr,
        checkpoint: Option<Digest>,
    },
    Erased,
}

impl RunChange {
    pub fn checkpoint(&self) -> Option<Digest> {
        match self {
            Self::Started { checkpoint, .. }
            | Self::Replied { checkpoint, .. }
            | Self::Answered { checkpoint, .. } => Some(*checkpoint),
            Self::Ended { checkpoint, .. } => *checkpoint,
            Self::Erased => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub task: Task,
    pub status: RunStatus,
    pub steps: u32,
    /// The first holds the prompt.
    pub first_checkpoint: Digest,
    pub checkpoint: Digest,
    /// The operation or plan whose result the model has not been given.
    pub awaited: Option<Awaited>,
    /// The latest version.
    pub plan: Option<Plan>,
    /// Why it ended.
    pub code: SmolStr,
    pub started: Seq,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// `None` once the checkpoints are erased.
    pub erase_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Awaited {
    pub reference: OperationRef,
    pub id: OperationId,
    pub action: ActionName,
    pub status: OperationStatus,
    pub groups: Vec<Group>,
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub version: u32,
    pub reference: OperationRef,
    pub status: ApprovalStatus,
}

impl Row for Run {
    const TABLE: u8 = b'R';
}

impl Run {
    pub fn key(id: RunId) -> Key<Self> {
        Key::all().bytes(id)
    }

    /// The run after an entry of its session. `None` until it starts.
    pub fn fold(run: Option<Self>, entry: &Entry) -> Option<Self> {
        let mut run = run.or_else(|| Self::begun(entry))?;
        match &entry.event {
            Event::Run(event) => run.apply(event, entry.time),
            Event::Operation(event) if event.intent.run.is_some() => run.follow(event),
            _ => {}
        }
        Some(run)
    }

    fn begun(entry: &Entry) -> Option<Self> {
        let Event::Run(event) = &entry.event else { return None };
        let RunChange::Started { checkpoint, erase_at, .. } = event.change else { return None };
        Some(Self {
            task: event.task.clone(),
            status: event.status,
            steps: 0,
            first_checkpoint: checkpoint,
            checkpoint,
            awaited: None,
            plan: None,
            code: SmolStr::default(),
            started: entry.seq,
            started_at: entry.time,
            ended_at: None,
            erase_at: Some(erase_at),
        })
    }

    pub(super) fn apply(&mut self, event: &RunEvent, at: Timestamp) {
        (self.status, self.steps, self.awaited) = (event.status, event.steps, None);
        self.checkpoint = event.change.checkpoint().unwrap_or(self.checkpoint);
        match &event.change {
            RunChange::Ended { code, .. } => (self.code, self.ended_at) = (code.clone(), Some(at)),
            RunChange::Erased => self.erase_at = None,
            RunChange::Started { .. } | RunChange::Replied { .. } | RunChange::Answered { .. } => {}
        }
    }

    /// The status follows from the operation's own events, so the two can never disagree.
    fn follow(&mut self, event: &OperationEvent) {
        let (intent, status) = (&event.intent, event.status);
        let reference = intent.reference;
        if event.ordinal == 1 {
            let (id, action, groups) =
                (intent.id.clone(), intent.action.clone(), intent.groups().cloned().collect());
            self.awaited =
                Some(Awaited { reference, id, action, status, groups, expires_at: None });
            let proposed = intent.plan.map(|version| Plan {
                version,
                reference,
                status: ApprovalStatus::Pending,
            });
            self.plan = proposed.or(self.plan);
        }
        if let Some(plan) = self.plan.as_mut().filter(|it| it.reference == reference) {
            plan.status = event.approval_status().unwrap_or(plan.status);
        }
        let Some(awaited) = self.awaited.as_mut().filter(|it| it.reference == reference) else {
            return;
        };
        awaited.status = status;
        if let Change::ApprovalRequested { expires_at } = event.change {
            awaited.expires_at = Some(expires_at);
        }
        self.status = match (status, intent.plan) {
            (OperationStatus::AwaitingApproval, Some(_)) => RunStatus::WaitingForPlanApproval,
            (OperationStatus::AwaitingApproval, None) => RunStatus::WaitingForActionApproval,
            (
                OperationStatus::Authorized | OperationStatus::Executing | OperationStatus::Unknown,
                None,
            ) => RunStatus::Executing,
            _ => RunStatus::Running,
        };
    }

    pub fn has_approved_plan(&self) -> bool {
        self.plan.is_some_and(|it| it.status == ApprovalStatus::Approved)
    }

    /// A restored log may lack steps that were taken, and going on would take them again.
    pub(crate) fn predates_a_restore(&self, state: &mut impl Rows) -> bool {
        state.get(&Continued::key()).is_some_and(|Continued(seq)| seq > self.started)
    }

    /// The run, if it may still call a model or act.
    pub(crate) fn live(id: RunId, now: Timestamp, state: &mut impl Rows) -> Option<Self> {
        let open =
            state.get(&Self::key(id)).filter(|it| !it.status.is_final() && now < it.task.deadline);
        open.filter(|it| !it.predates_a_restore(state))
    }

    fn due(&self) -> Option<RunDue> {
        let is_open = !self.status.is_final();
        let at = if is_open { self.task.deadline } else { self.erase_at? };
        Some(RunDue { at, run: self.task.id, is_open })
    }
}

/// A run's deadline or, once it has ended, the end of its retention.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunDue {
    pub at: Timestamp,
    pub run: RunId,
    is_open: bool,
}

impl Row for RunDue {
    const TABLE: u8 = b'D';
}

impl RunDue {
    /// Those of the open runs or of the ended ones, in the order of time.
    pub fn of(open: bool) -> Key<Self> {
        Key::all().bytes([open.into()])
    }

    fn key(self) -> Key<Self> {
        Self::of(self.is_open).time(self.at).bytes(self.run)
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct OpenRuns(pub(super) u32);

impl Row for OpenRuns {
    const TABLE: u8 = b'N';
}

impl OpenRuns {
    pub(super) fn key(agent: &AgentName) -> Key<Self> {
        Key::all().text(agent)
    }
}

pub(crate) fn apply_to_run(state: &mut impl Rows, id: RunId, entry: &Entry) {
    let before = state.get(&Run::key(id));
    let was_due = before.as_ref().and_then(Run::due);
    let Some(run) = Run::fold(before, entry) else { return };
    if was_due != run.due() {
        was_due.into_iter().for_each(|it| state.remove(it.key()));
        run.due().into_iter().for_each(|it| state.put(it.key(), it));
        let [was, is] = [was_due, run.due()].map(|it| u32::from(it.is_some_and(|it| it.is_open)));
        state.upsert(OpenRuns::key(&run.task.owner.agent), OpenRuns::default, |it| {
            it.0 = it.0 + is - was
        });
    }
    state.put(Run::key(id), run);
}

impl Event {
    /// The run whose status this may change.
    pub fn run(&self) -> Option<RunId> {
        match self {
            Self::Run(event) => Some(event.task.id),
            Self::Operation(event) => event.intent.run,
            _ => None,
        }
    }
}

impl RunId {
    pub(super) fn as_token(self) -> Token {
        self.to_string().parse().expect("a run's id is a token")
    }
}

impl Claims {
    /// No header can make these, since none gives a session this source.
    pub fn of_run(id: RunId) -> Self {
        Self {
            session: Some((id.as_token(), SessionSource::Talon)),
            client: "talon".parse().ok(),
            ..Self::default()
        }
    }

    pub fn run(&self) -> Option<RunId> {
        self.session.as_ref().filter(|it| it.1 == SessionSource::Talon)?.0.as_str().parse().ok()
    }
}
