//! Reads a run's conversation from its sealed checkpoints.

use talon_domain::run::{Run, Transcript};

use crate::admission::share::Share;
use crate::admission::turns::Work;
use crate::error::Fault;
use crate::storage::contents::Contents;

/// The reading waits for a storage turn of `share`. It gives `None` once the run is erased.
pub(super) async fn read_transcript(
    share: &Share,
    contents: &Contents,
    run: &Run,
) -> Result<Option<Transcript>, Fault> {
    let contents = contents.clone();
    let run = run.clone();
    share.in_turn(Work::Storage, move || contents.transcript(&run)).await?
}
