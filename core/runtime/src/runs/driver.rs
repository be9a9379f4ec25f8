//! Takes a run from its latest checkpoint as far as it goes without a person. Every step can be
//! taken again after a crash: an operation's id follows from its place in the transcript.

use std::sync::Arc;

use talon_domain::command::Command;
use talon_domain::ids::{Digest, RunId};
use talon_domain::run::{Owed, Run, RunChange, RunStatus, RunStep, Said, Transcript};
use tokio_util::sync::CancellationToken;

use super::model_step::ModelSteps;
use super::step::Next;
use super::tool_step::ToolSteps;
use super::transcript::read_transcript;
use crate::actions::service::Actions;
use crate::admission::service::Admission;
use crate::admission::turns::Work;
use crate::calls::service::Calls;
use crate::error::Fault;
use crate::foundation::Foundation;
use crate::ledger::service::Ledger;
use crate::storage::contents::{ContentOwner, Contents, NewContent};
use crate::support::blocking;

/// A transcript that is kept between steps, so that each does not read every checkpoint again.
struct KnownTranscript {
    checkpoint: Digest,
    transcript: Transcript,
}

pub(crate) struct Driver {
    ledger: Arc<Ledger>,
    admission: Arc<Admission>,
    contents: Contents,
    model: ModelSteps,
    tools: ToolSteps,
}

impl Driver {
    pub(crate) fn new(foundation: &Foundation, calls: Arc<Calls>, actions: Arc<Actions>) -> Self {
        Self {
            ledger: foundation.ledger.clone(),
            admission: foundation.admission.clone(),
            contents: foundation.contents.clone(),
            model: ModelSteps {
                policy: foundation.policy.clone(),
                admission: foundation.admission.clone(),
                calls,
            },
            tools: ToolSteps {
                ledger: foundation.ledger.clone(),
                actions,
                policy: foundation.policy.clone(),
                admission: foundation.admission.clone(),
            },
        }
    }

    /// Returns when the run has ended or waits. `ended` cuts a model call short.
    pub(super) async fn drive(&self, id: RunId, ended: &CancellationToken) -> Result<(), Fault> {
        self.ledger.submit(Command::Run(id, RunStep::Lapse)).await?;
        let mut known = None;
        loop {
            let run = self.ledger.run(id).await?;
            let waits = run.awaited.as_ref().is_some_and(|awaited| awaited.status.is_open());
            if run.status.is_final() || waits || ended.is_cancelled() {
                return Ok(());
            }
            let Some(mut transcript) = self.transcript(&run, known.take()).await? else {
                self.end(&run, RunStatus::Failed, "checkpoint_unavailable", None).await?;
                continue;
            };
            let (said, checkpoint) = match self.take_step(&run, &transcript, ended).await? {
                Next::Wait => return Ok(()),
                Next::Retry(pause) => {
                    ended.run_until_cancelled(tokio::time::sleep(pause)).await;
                    continue;
                }
                Next::End { status, code, message } => {
                    self.end(&run, status, code, message).await?;
                    continue;
                }
                Next::Replied { said, refusal } => {
                    let checkpoint = self.seal(&run, &said).await?;
                    let change =
                        RunChange::Replied { checkpoint, refusal: refusal.map(Into::into) };
                    self.advance(&run, RunStatus::Running, change).await?;
                    (said, checkpoint)
                }
                Next::Answered { said, refusal } => {
                    let checkpoint = self.seal(&run, &said).await?;
                    let change =
                        RunChange::Answered { checkpoint, refusal: refusal.map(Into::into) };
                    self.advance(&run, RunStatus::Running, change).await?;
                    (said, checkpoint)
                }
            };
            transcript.0.push(said);
            known = Some(KnownTranscript { checkpoint, transcript });
        }
    }

    async fn transcript(
        &self,
        run: &Run,
        known: Option<KnownTranscript>,
    ) -> Result<Option<Transcript>, Fault> {
        if let Some(known) = known
            && known.checkpoint == run.checkpoint
        {
            return Ok(Some(known.transcript));
        }
        let share = self.admission.share_of_agent(&run.task.owner.agent);
        read_transcript(&share, &self.contents, run).await
    }

    async fn take_step(
        &self,
        run: &Run,
        transcript: &Transcript,
        ended: &CancellationToken,
    ) -> Result<Next, Fault> {
        match transcript.owed() {
            Owed::ModelCall => {
                let asked = ended.run_until_cancelled(self.model.ask(run, transcript)).await;
                asked.unwrap_or(Ok(Next::Wait))
            }
            Owed::Result(call, place) => self.tools.answer_call(run, transcript, call, place).await,
            Owed::PlanReview(plan) => self.tools.review_plan(run, transcript, plan, None).await,
            Owed::Completion => Ok(Next::end(RunStatus::Completed, "completed")),
        }
    }

    async fn end(
        &self,
        run: &Run,
        status: RunStatus,
        code: &str,
        message: Option<String>,
    ) -> Result<(), Fault> {
        let checkpoint = match message {
            Some(message) => Some(self.seal(run, &Said::Ending(message)).await?),
            None => None,
        };
        self.advance(run, status, RunChange::Ended { code: code.into(), checkpoint }).await
    }

    /// Seals the next checkpoint, and gives its digest.
    async fn seal(&self, run: &Run, said: &Said) -> Result<Digest, Fault> {
        let NewContent { store, id, bytes } =
            self.contents.new_checkpoint(run.task.id, Some(run.checkpoint), said);
        let share = self.admission.share_of_agent(&run.task.owner.agent);
        // The step has been paid for or has had its effect, so it waits for as long as it takes.
        let _turn = loop {
            if let Ok(turn) = share.turn(Work::Storage).await {
                break turn;
            }
        };
        blocking(move || store.put(id, &bytes)).await?;
        Ok(id)
    }

    /// The writer refuses the step if the run has ended, or another driver has moved it on.
    async fn advance(&self, run: &Run, status: RunStatus, change: RunChange) -> Result<(), Fault> {
        let id = run.task.id;
        let step = RunStep::Advance { after: run.checkpoint, change, status };
        let Err(error) = self.ledger.submit(Command::Run(id, step)).await else { return Ok(()) };
        if self.ledger.run(id).await?.erase_at.is_none() {
            // The run was erased while this step's checkpoint was being sealed.
            let store = self.contents.store_of(ContentOwner::Run(id));
            blocking(move || store.erase_all()).await?;
        }
        Err(error.into())
    }
}
