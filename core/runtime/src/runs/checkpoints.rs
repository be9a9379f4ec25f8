//! A run's sealed checkpoints. Each holds one item and names the one before, so a step writes
//! only what is new, and the log's latest digest vouches for them all.

use talon_domain::{Digest, Rows, Run, RunId, Said, Transcript, to_cbor};

use crate::keyring::Purpose;
use crate::sealed::Shelf;
use crate::sealing::ToSeal;
use crate::{Contents, Fault, Talon, Work, blocking};

impl Contents {
    pub(crate) fn shelf_of_run(&self, id: RunId) -> Shelf {
        self.shelf.within(&hex::encode(&id.0[..1])).within(&id.to_string())
    }

    pub(super) fn checkpoint(
        &self,
        run: RunId,
        previous: Option<Digest>,
        said: &Said,
    ) -> (Digest, Vec<u8>) {
        let bytes = to_cbor(&(run, previous, said));
        (self.keyring.digest(Purpose::Checkpoint, &bytes), bytes)
    }

    /// `None` once it is erased.
    pub fn transcript(&self, run: &Run) -> Result<Option<Transcript>, Fault> {
        let (shelf, mut next, mut items) =
            (self.shelf_of_run(run.task.id), Some(run.checkpoint), Vec::new());
        while let Some(id) = next {
            let Some(bytes) = shelf.find(id)?.filter(|_| run.erase_at.is_some()) else {
                return Ok(None);
            };
            let item = ciborium::from_reader::<(RunId, _, Said), _>(&bytes[..]);
            let (_, previous, said) = item.map_err(|_| Fault::Sealed(shelf.dir.clone()))?;
            items.push(said);
            next = previous;
        }
        items.reverse();
        Ok(Some(Transcript(items)))
    }
}

impl Talon {
    pub(super) fn prompt_to_seal(&self, run: RunId, id: Digest, content: Vec<u8>) -> ToSeal {
        ToSeal {
            shelf: self.contents.shelf_of_run(run),
            id,
            content,
            is_named: Box::new(move |state| {
                state.get(&Run::key(run)).is_some_and(|started| started.first_checkpoint == id)
            }),
        }
    }

    pub(super) async fn seal_checkpoint(
        &self,
        run: &Run,
        id: Digest,
        bytes: Vec<u8>,
    ) -> Result<(), Fault> {
        let share = self.share_of_agent(&run.task.owner.agent);
        // The step has been paid for or has had its effect, so it waits for as long as it takes.
        let _turn = loop {
            if let Ok(turn) = share.turn(Work::Storage).await {
                break turn;
            }
        };
        let shelf = self.contents.shelf_of_run(run.task.id);
        Ok(blocking(move || shelf.put(id, &bytes)).await?)
    }

    pub async fn transcript(&self, run: &Run) -> Result<Option<Transcript>, Fault> {
        let share = self.share_of_agent(&run.task.owner.agent);
        let (contents, run) = (self.contents.clone(), run.clone());
        share.in_turn(Work::Storage, move || contents.transcript(&run)).await?
    }
}
