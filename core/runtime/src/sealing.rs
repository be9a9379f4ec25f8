//! Seals what a caller has sent, and submits the command whose event names it.
//!
//! The file must be durable before that event, so it is written before the writer has had its say. A
//! refusal must still leave no file behind. The command is therefore tried first without effect, and
//! if the writer refuses it after all, or the caller leaves, the file is taken back.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use talon_domain::{Command, Digest, Refusal, decide};
use talon_engine::{Committed, RowCache, SubmitError};
use tokio::sync::{Notify, oneshot};

use crate::sealed::Shelf;
use crate::{Fault, Share, Talon, Work, blocking, locked, now};

/// Says whether an event in the log names the content.
type IsNamed = Box<dyn FnOnce(&mut RowCache) -> bool + Send>;

pub(crate) struct ToSeal {
    pub(crate) shelf: Shelf,
    pub(crate) id: Digest,
    pub(crate) content: Vec<u8>,
    pub(crate) is_named: IsNamed,
}

/// The files that are being sealed. Two requests with the same content take turns, so that one
/// cannot take back the file that the other relies on.
#[derive(Default)]
pub(crate) struct Sealing {
    paths: Mutex<foldhash::HashSet<PathBuf>>,
    freed: Notify,
}

struct PathLock<'a> {
    sealing: &'a Sealing,
    path: PathBuf,
}

impl Sealing {
    async fn lock(&self, path: PathBuf) -> PathLock<'_> {
        loop {
            let freed = self.freed.notified();
            if locked(&self.paths).insert(path.clone()) {
                return PathLock { sealing: self, path };
            }
            freed.await;
        }
    }
}

impl Drop for PathLock<'_> {
    fn drop(&mut self) {
        locked(&self.sealing.paths).remove(&self.path);
        self.sealing.freed.notify_waiters();
    }
}

impl Talon {
    pub(crate) async fn submit_with_content(
        &self,
        share: Share,
        command: Command,
        to_seal: ToSeal,
    ) -> Result<Committed, Fault> {
        if command.is_new_work() {
            self.engine.check_room()?;
        }
        let talon = self.this.upgrade().expect("a Talon that is in use is in its `Arc`");
        if let Some(refusal) = talon.foreseen_refusal(&share, command.clone()).await? {
            return Err(refusal.into());
        }
        let (mut caller, answered) = oneshot::channel();
        self.in_flight.spawn(async move {
            let submitted = talon.seal_and_submit(&share, command, to_seal, &mut caller).await;
            // A caller that has gone needs no answer.
            caller.send(submitted).ok();
        });
        answered.await.unwrap_or_else(|_| {
            Err(SubmitError::Stopped("Talon found a bug in itself".into()).into())
        })
    }

    /// The refusal that the writer would give now, unless it would also record something.
    async fn foreseen_refusal(
        self: &Arc<Self>,
        share: &Share,
        command: Command,
    ) -> Result<Option<Refusal>, Fault> {
        let time = if self.is_shared() {
            let talon = self.clone();
            share.in_turn(Work::Storage, move || talon.log_time()).await??
        } else {
            now()
        };
        let generation = self.active()?.generation.clone();
        let foreseen = self.engine.peek(move |state| {
            let mut events = Vec::new();
            let decided = decide(command, Some(&generation), time, state, &mut events);
            decided.err().filter(|_| events.is_empty())
        });
        Ok(foreseen.await?)
    }

    async fn seal_and_submit(
        &self,
        share: &Share,
        command: Command,
        ToSeal { shelf, id, content, is_named }: ToSeal,
        caller: &mut oneshot::Sender<Result<Committed, Fault>>,
    ) -> Result<Committed, Fault> {
        let lock_and_turn = async {
            let lock = self.sealing.lock(shelf.path(id)).await;
            Ok::<_, Fault>((lock, share.turn(Work::Storage).await?))
        };
        let (_lock, turn) = tokio::select! {
            ready = lock_and_turn => ready?,
            () = caller.closed() => return Err(SubmitError::Overloaded.into()),
        };
        let to = shelf.clone();
        let created = blocking(move || to.put_revocably(id, &content)).await?;
        drop(turn);

        let is_new_work = command.is_new_work();
        let submitted = tokio::select! {
            submitted = self.submit_for(share, command) => submitted,
            () = caller.closed(), if is_new_work => Err(SubmitError::Overloaded),
        };
        // After `Stopped`, the event may yet turn out to be in the log.
        let may_be_logged = matches!(submitted, Ok(_) | Err(SubmitError::Stopped(_)));
        // This look waits its turn behind the command, if that is still queued.
        if let Some(created) = created.filter(|_| !may_be_logged)
            && !self.engine.peek(is_named).await?
        {
            blocking(move || shelf.take_back(id, created)).await?;
        }
        Ok(submitted?)
    }
}
