//! Policy on a shared log. The last generation that was logged is in force on every node, and a
//! node logs its files only when they change, so that nodes with different files do not take turns.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use talon_config::{Config, OfNode, Problem, Settings};
use talon_domain::access::Administrator;
use talon_domain::encoding::to_cbor;
use talon_domain::ids::Digest;
use talon_domain::policy::Generation;

use super::active::Active;
use super::publisher::{EncodeSettings, Prepared, Publisher};
use super::rollout::{FoundFiles, ReloadCause, Rollout};
use crate::error::Fault;
use crate::storage::data_dir::SealedKind;
use crate::storage::keyring::DigestOf;
use crate::storage::mode::Mode;
use crate::storage::sealed::SealedStore;
use crate::support::blocking;

const DIFFERENCES_NAMED_MAX: usize = 10;

/// What a node remembers of its own files. It is sealed in the node's own directory.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct OwnFiles {
    /// The digest is `None` until they have loaded.
    digest: Option<Digest>,
    settings: OfNode,
}

#[derive(Default)]
pub(crate) struct SharedRollout {
    own_files: OwnFiles,
}

#[async_trait]
impl Rollout for SharedRollout {
    async fn start(&mut self, publisher: &Publisher) -> Result<FoundFiles, Fault> {
        self.own_files = remembered(publisher).unwrap_or_default();
        let config_file = &publisher.sources.config_file;
        let is_beside_others = self.own_files.settings.config_file != *config_file;
        let serves = publisher.mode == Mode::Serve;
        if serves && is_beside_others && publisher.logged().is_some() && !config_file.exists() {
            let message = "no such file, and a node needs the installation's files; give --config";
            return Err(publisher.config_problem(message).into());
        }
        let has_policy = self.adopt_logged(publisher).await?.is_some();
        if has_policy && !serves && is_beside_others {
            return Ok(FoundFiles::Others);
        }
        Ok(FoundFiles::OfThisLog)
    }

    /// A node's listeners are in no generation, so its own files must have loaded once.
    fn can_serve(&self, _publisher: &Publisher) -> bool {
        self.own_files.digest.is_some()
    }

    fn reloads_other_files(&self, publisher: &Publisher) -> bool {
        publisher.sources.config_file.exists()
    }

    async fn offer(
        &mut self,
        publisher: &Publisher,
        mut config: Config,
        cause: ReloadCause,
    ) -> Result<Option<Problem>, Fault> {
        publisher.ledger.reach_head().await?;
        let in_force = self.adopt_logged(publisher).await?;

        let shared_part = [to_cbor(&config.policy), without_node(&mut config.settings)].concat();
        let digest = publisher.keyring.digest(DigestOf::Settings, &shared_part);
        let settings = config.settings.clone().replace_node(OfNode::default());
        let own_files = OwnFiles { digest: Some(digest), settings };
        publisher.keep_pins(&mut config.policy);
        let prepared = publisher.prepare(config, without_node).await?;
        let are_new = cause.is_an_operator() || self.have_changed(publisher, digest).await?;

        let mut warning = None;
        match in_force {
            Some(in_force) if in_force.generation.id() == prepared.active.generation.id() => {
                confirm(publisher, prepared, cause.administrator()).await?;
            }
            Some(in_force) if !are_new => {
                take_node_settings(publisher, &in_force, &own_files.settings)?;
                warning = Some(publisher.config_problem(difference(&prepared.active, &in_force)));
            }
            _ => publisher.activate(prepared, None, cause.administrator()).await?,
        }
        if publisher.mode != Mode::Read && own_files != self.own_files {
            remember(publisher, digest, &own_files).await?;
        }
        self.own_files = own_files;
        Ok(warning)
    }

    async fn follow_log(&mut self, publisher: &Publisher) -> Result<(), Fault> {
        self.adopt_logged(publisher).await?;
        Ok(())
    }

    fn settings_encoder(&self) -> EncodeSettings {
        without_node
    }
}

impl SharedRollout {
    /// Puts the log's latest generation in force, and gives it. There is none if the log has none, or if
    /// a database that was rolled back has lost its settings.
    async fn adopt_logged(&self, publisher: &Publisher) -> Result<Option<Arc<Active>>, Fault> {
        let mut tried = None;
        while let Some(generation) = publisher.logged()
            && Some(generation.id()) != tried
        {
            if publisher.id_in_force() == Some(generation.id()) {
                return Ok(publisher.in_force());
            }
            tried = Some(generation.id());
            if let Some(active) = self.with_sealed_settings(publisher, generation).await? {
                publisher.put_in_force(active.clone());
                return Ok(Some(active));
            }
            // A later generation erases the settings too, so there may be one by now.
            publisher.ledger.reach_head().await?;
        }
        Ok(None)
    }

    /// Gives `None` if the generation's settings are gone.
    async fn with_sealed_settings(
        &self,
        publisher: &Publisher,
        generation: Arc<Generation>,
    ) -> Result<Option<Arc<Active>>, Fault> {
        let store = publisher.sealed_settings.clone();
        let previous = publisher.in_force();
        let places = publisher.model_places();
        let of_this_node = self.own_files.settings.clone();
        blocking(move || {
            let Some(bytes) = store.find(generation.settings())? else { return Ok(None) };
            let mut settings: Settings =
                ciborium::from_reader(&bytes[..]).map_err(|_| store.wrong_content())?;
            settings.replace_node(of_this_node);
            Ok(Some(Arc::new(Active::new(generation, settings, &places, previous.as_deref())?)))
        })
        .await
    }

    /// A node that has lost its directory must not bring back files that have had their turn. It asks
    /// whether any node has offered them before.
    async fn have_changed(&self, publisher: &Publisher, digest: Digest) -> Result<bool, Fault> {
        if let Some(earlier) = self.own_files.digest {
            return Ok(earlier != digest);
        }
        let dir = publisher.dir.clone();
        let mark = offered_mark(publisher, digest);
        Ok(blocking(move || dir.files().read(&mark)).await?.is_none())
    }
}

/// Encodes the settings without what may differ between nodes.
fn without_node(settings: &mut Settings) -> Vec<u8> {
    let of_this_node = settings.replace_node(OfNode::default());
    let bytes = to_cbor(settings);
    settings.replace_node(of_this_node);
    bytes
}

/// Handles files that say what is in force already.
async fn confirm(
    publisher: &Publisher,
    prepared: Prepared,
    by: Administrator,
) -> Result<(), Fault> {
    if publisher.file_status().errors.is_empty() {
        publisher.put_in_force(prepared.active);
        return Ok(());
    }
    // The files have been mended, and logging the generation again ends their rejection.
    let id = prepared.active.generation.id();
    publisher.activate(prepared, Some(id), by).await
}

/// Keeps the policy in force, and takes from the files only what is this node's own.
fn take_node_settings(
    publisher: &Publisher,
    in_force: &Active,
    of_this_node: &OfNode,
) -> Result<(), Fault> {
    let mut settings = in_force.settings.clone();
    settings.replace_node(of_this_node.clone());
    let active = Active::new(
        in_force.generation.clone(),
        settings,
        &publisher.model_places(),
        Some(in_force),
    )?;
    publisher.put_in_force(Arc::new(active));
    Ok(())
}

fn own_store(publisher: &Publisher) -> SealedStore {
    SealedStore::new(&publisher.dir.local(), SealedKind::Node, &publisher.keyring)
}

/// This file is in the database once any node has offered files with this digest.
fn offered_mark(publisher: &Publisher, digest: Digest) -> PathBuf {
    publisher.dir.path().join("offered").join(digest.to_string())
}

/// A node that cannot read what it remembered starts like a new one.
fn remembered(publisher: &Publisher) -> Option<OwnFiles> {
    let bytes = own_store(publisher).find(SealedStore::ONLY).ok()??;
    ciborium::from_reader(&bytes[..]).ok()
}

async fn remember(publisher: &Publisher, digest: Digest, own: &OwnFiles) -> Result<(), Fault> {
    let dir = publisher.dir.clone();
    let mark = offered_mark(publisher, digest);
    let store = own_store(publisher);
    let bytes = to_cbor(own);
    blocking(move || {
        dir.files().write(&mark, Vec::new())?;
        Ok(store.put(SealedStore::ONLY, &bytes)?)
    })
    .await
}

/// Says in which parts a node's files differ from the policy in force.
fn difference(own: &Active, in_force: &Active) -> String {
    let ours = own.generation.policy();
    let theirs = in_force.generation.policy();
    let mut parts = Vec::new();
    if ours.organization != theirs.organization {
        parts.push("the baseline".to_owned());
    }
    if ours.providers != theirs.providers {
        parts.push("providers or prices".to_owned());
    }
    if own.generation.settings() != in_force.generation.settings() {
        parts.push("webhooks, descriptions or other settings".to_owned());
    }
    let agents: BTreeSet<_> = ours.agents.keys().chain(theirs.agents.keys()).collect();
    for name in agents {
        if ours.agents.get(name) != theirs.agents.get(name) {
            parts.push(format!("agent {name}"));
        }
    }
    parts.truncate(DIFFERENCES_NAMED_MAX);
    format!(
        "this node's files differ from the policy in force, generation {}, in {}; `talon reload` puts them in force on all nodes",
        in_force.generation.id(),
        parts.join(", ")
    )
}
