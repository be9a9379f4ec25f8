//! Living with a log: reading its past, copying it, continuing it, and changing its keys.

mod backup;
mod erase;
mod history;
mod import;
mod migration;
mod moving;
mod replacement;
mod rotation;
mod successor;

use std::time::Duration;

pub use erase::Erasable;
pub use history::History;
pub use import::Reported;
pub use migration::Migration;
pub(crate) use rotation::HeldKeys;
pub use rotation::{NewKeys, Rotated};
pub use successor::{Continued, Succeeding};
use talon_domain::{Command, Topic};
use talon_engine::Reader;
use talon_log::CheckpointSigner;

use crate::{Fault, Talon};

impl Talon {
    /// The log at one moment, with what signs for it.
    pub async fn signed_view(&self) -> Result<(Reader, CheckpointSigner), Fault> {
        // A command on an empty directory has a log of its own, whose keys die with it.
        let dir = self.dir.clone();
        crate::blocking(move || dir.require_log()).await?;
        Ok((self.engine.read().await?, self.engine.signer()))
    }

    pub(crate) async fn publish_checkpoints(&self) {
        loop {
            let is_wanted = self.active().is_ok_and(|it| {
                it.settings.webhooks.values().any(|it| it.topics.contains(&Topic::Checkpoint))
            });
            if is_wanted {
                let note = self.engine.durable_head().checkpoint(&self.engine.signer());
                self.engine.submit(Command::PublishCheckpoint(note)).await.ok();
            }
            tokio::time::sleep(Duration::from_secs(60)).await;
        }
    }
}
