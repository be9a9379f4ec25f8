//! Policy on a log of its own. Whatever the files say is in force as soon as they load.

use std::sync::Arc;

use async_trait::async_trait;
use talon_config::{Config, Problem, Settings};
use talon_domain::encoding::to_cbor;

use super::active::Active;
use super::publisher::{EncodeSettings, Publisher};
use super::rollout::{FoundFiles, ReloadCause, Rollout};
use crate::error::Fault;
use crate::storage::mode::Mode;

pub(crate) struct SoleRollout;

#[async_trait]
impl Rollout for SoleRollout {
    async fn start(&mut self, publisher: &Publisher) -> Result<FoundFiles, Fault> {
        let Some(last_good) = last_good(publisher) else { return Ok(FoundFiles::OfThisLog) };
        let own_file = &publisher.sources.config_file;
        let logged_file = last_good.settings.config_file.clone();
        if logged_file == *own_file {
            publisher.put_in_force(last_good);
            return Ok(FoundFiles::OfThisLog);
        }
        if publisher.mode == Mode::Serve {
            // A server must not take another configuration's policy for its own.
            if own_file.exists() {
                return Ok(FoundFiles::OfThisLog);
            }
            let message = format!(
                "no such file, and this log's policy is from {}; start there, or give --config",
                logged_file.display()
            );
            return Err(publisher.config_problem(message).into());
        }
        publisher.put_in_force(last_good);
        let files_have_moved_here = own_file.exists() && !logged_file.exists();
        Ok(if files_have_moved_here { FoundFiles::OfThisLog } else { FoundFiles::Others })
    }

    fn can_serve(&self, publisher: &Publisher) -> bool {
        publisher.in_force().is_some()
    }

    fn reloads_other_files(&self, _publisher: &Publisher) -> bool {
        false
    }

    async fn offer(
        &mut self,
        publisher: &Publisher,
        mut config: Config,
        cause: ReloadCause,
    ) -> Result<Option<Problem>, Fault> {
        publisher.keep_pins(&mut config.policy);
        let prepared = publisher.prepare(config, self.settings_encoder()).await?;
        publisher.activate(prepared, None, cause.administrator()).await?;
        Ok(None)
    }

    async fn follow_log(&mut self, _publisher: &Publisher) -> Result<(), Fault> {
        Ok(())
    }

    fn settings_encoder(&self) -> EncodeSettings {
        |settings| to_cbor(settings)
    }
}

/// The latest generation in the log. If its settings cannot be read there is none, and only the files can
/// give a policy.
fn last_good(publisher: &Publisher) -> Option<Arc<Active>> {
    let generation = publisher.logged()?;
    let bytes = publisher.sealed_settings.get(generation.settings()).ok()?;
    let settings: Settings = ciborium::from_reader(&bytes[..]).ok()?;
    Active::new(generation, settings, &publisher.model_places(), None).ok().map(Arc::new)
}
