//! Seals what a caller has sent, and submits the command whose event names it.
//!
//! The file must be durable before that event, so it is written before the writer has had its say. A
//! refusal must still leave no file behind. The command is therefore tried first without effect, and
//! if the writer refuses it after all, or the caller leaves, the file is taken back.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use talon_domain::access::Administrator;
use talon_domain::action::{Establish, Operation, Step};
use talon_domain::command::{Command, Refusal, decide};
use talon_domain::event::Event;
use talon_domain::ids::{Digest, InputDigest, OperationRef, RunId};
use talon_domain::run::{Run, StartRun};
use talon_engine::{Committed, EngineError, SubmitError};
use tokio::sync::{Notify, oneshot};
use tokio_util::task::TaskTracker;

use super::service::{CommandEffect, Ledger, bug};
use crate::admission::share::Share;
use crate::admission::turns::Work;
use crate::error::Fault;
use crate::storage::contents::{NewContent, reasons_of};
use crate::support::{blocking, locked};

/// Where the state names a file once its command has been carried out.
#[derive(Clone, Copy)]
enum NamedAs {
    Arguments(OperationRef, InputDigest),
    Reason(OperationRef),
    Prompt(RunId),
}

struct ToSeal {
    content: NewContent,
    named_as: NamedAs,
}

type Submitted = Result<Committed, Fault>;

/// Submits the commands that come with content.
pub(crate) struct Sealer {
    ledger: Arc<Ledger>,
    /// These files are being sealed. Two requests with the same content take turns, so that one cannot
    /// take back the file that the other relies on.
    busy_paths: Mutex<foldhash::HashSet<PathBuf>>,
    path_freed: Notify,
    tasks: TaskTracker,
}

struct PathLock<'a> {
    sealer: &'a Sealer,
    path: PathBuf,
}

impl Drop for PathLock<'_> {
    fn drop(&mut self) {
        locked(&self.sealer.busy_paths).remove(&self.path);
        self.sealer.path_freed.notify_waiters();
    }
}

impl Sealer {
    pub(crate) fn new(ledger: Arc<Ledger>) -> Self {
        Self {
            ledger,
            busy_paths: Mutex::default(),
            path_freed: Notify::new(),
            tasks: TaskTracker::new(),
        }
    }

    /// Establishes an operation, and says whether it is new. The repeat of a known one has no arguments
    /// to seal.
    pub(crate) async fn establish(
        self: &Arc<Self>,
        share: Share,
        reference: OperationRef,
        request: Establish,
        arguments: Option<NewContent>,
    ) -> Result<bool, Fault> {
        let named_as = NamedAs::Arguments(reference, request.digest);
        let command = Command::Establish(Box::new(request));
        let entries = self.submit(share, command, arguments, named_as).await?;
        Ok(begins_an_operation(&entries))
    }

    /// Takes a reviewer's step, which names the reason if there is one.
    pub(crate) async fn review(
        self: &Arc<Self>,
        share: Share,
        reference: OperationRef,
        step: Step,
        reason: Option<NewContent>,
    ) -> Result<(), Fault> {
        let command = Command::Operate(reference, step);
        self.submit(share, command, reason, NamedAs::Reason(reference)).await?;
        Ok(())
    }

    /// Starts a run. The repeat of a known one has no prompt to seal.
    pub(crate) async fn start_run(
        self: &Arc<Self>,
        share: Share,
        request: StartRun,
        administrator: Option<Administrator>,
        prompt: Option<NewContent>,
    ) -> Result<CommandEffect, Fault> {
        let named_as = NamedAs::Prompt(request.id);
        let mut command = Command::StartRun(Box::new(request));
        if let Some(administrator) = administrator {
            command = command.by(administrator);
        }
        Ok(CommandEffect::of(&self.submit(share, command, prompt, named_as).await?))
    }

    /// Waits until every file has been named or taken back.
    pub(crate) async fn finish(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    async fn submit(
        self: &Arc<Self>,
        share: Share,
        command: Command,
        content: Option<NewContent>,
        named_as: NamedAs,
    ) -> Submitted {
        let Some(content) = content else {
            return Ok(self.ledger.commit_for(&share, command).await?);
        };
        if command.is_new_work() {
            self.ledger.engine().check_room()?;
        }
        if let Some(refusal) = self.foreseen_refusal(&share, command.clone()).await? {
            return Err(refusal.into());
        }
        let sealer = self.clone();
        let (mut caller, answered) = oneshot::channel();
        self.tasks.spawn(async move {
            let to_seal = ToSeal { content, named_as };
            let answer = sealer.seal_and_submit(&share, command, to_seal, &mut caller).await;
            // A caller that has gone needs no answer.
            caller.send(answer).ok();
        });
        answered.await.unwrap_or_else(|_| Err(bug().into()))
    }

    /// Gives the refusal that the writer would give now, unless it would also record something.
    async fn foreseen_refusal(
        &self,
        share: &Share,
        command: Command,
    ) -> Result<Option<Refusal>, Fault> {
        let time = self.ledger.time_for(share).await?;
        let generation = self.ledger.engine().generation();
        let foreseen = self.ledger.look_up(move |state| {
            let mut events = Vec::new();
            match decide(command, generation.as_deref(), time, state, &mut events) {
                Err(refusal) if events.is_empty() => Some(refusal),
                _ => None,
            }
        });
        Ok(foreseen.await?)
    }

    async fn seal_and_submit(
        &self,
        share: &Share,
        command: Command,
        ToSeal { content, named_as }: ToSeal,
        caller: &mut oneshot::Sender<Submitted>,
    ) -> Submitted {
        let NewContent { store, id, bytes } = content;
        let _lock = tokio::select! {
            lock = self.lock(store.path(id)) => lock,
            () = caller.closed() => return Err(SubmitError::Overloaded.into()),
        };
        let turn = tokio::select! {
            turn = share.turn(Work::Storage) => turn?,
            () = caller.closed() => return Err(SubmitError::Overloaded.into()),
        };
        let target = store.clone();
        let created = blocking(move || target.put_revocably(id, &bytes)).await?;
        drop(turn);

        let is_new_work = command.is_new_work();
        let submitted = tokio::select! {
            submitted = self.ledger.commit_for(share, command) => submitted,
            () = caller.closed(), if is_new_work => Err(SubmitError::Overloaded),
        };
        let may_be_logged = match (&submitted, named_as) {
            // A call that joins another operation leaves its own arguments unnamed.
            (Ok(entries), NamedAs::Arguments(..)) => begins_an_operation(entries),
            // After `Stopped`, the event may yet turn out to be in the log.
            (Ok(_) | Err(SubmitError::Stopped(_)), _) => true,
            (Err(_), _) => false,
        };
        if let Some(created) = created
            && !may_be_logged
            && !self.is_named(id, named_as).await?
        {
            blocking(move || store.take_back(id, created)).await?;
        }
        Ok(submitted?)
    }

    /// This look sees the command if it has been decided. If it is still queued, it will be dropped
    /// undecided, because its caller has gone.
    async fn is_named(&self, id: Digest, named_as: NamedAs) -> Result<bool, EngineError> {
        Ok(match named_as {
            NamedAs::Arguments(reference, digest) => {
                let operation = self.ledger.row(Operation::key(reference)).await?;
                operation.is_some_and(|operation| operation.intent.digest == digest)
            }
            NamedAs::Reason(reference) => {
                let operation = self.ledger.row(Operation::key(reference)).await?;
                operation.is_some_and(|operation| reasons_of(&operation).any(|named| named == id))
            }
            NamedAs::Prompt(run) => {
                let run = self.ledger.row(Run::key(run)).await?;
                run.is_some_and(|run| run.first_checkpoint == id)
            }
        })
    }

    async fn lock(&self, path: PathBuf) -> PathLock<'_> {
        loop {
            let freed = self.path_freed.notified();
            if locked(&self.busy_paths).insert(path.clone()) {
                return PathLock { sealer: self, path };
            }
            freed.await;
        }
    }
}

/// A repeat can have events too: that it joined, or what had lapsed by then.
fn begins_an_operation(entries: &Committed) -> bool {
    let is_first = |event: &Event| event.operation().is_some_and(|step| step.ordinal == 1);
    entries.iter().any(|entry| is_first(&entry.event))
}
