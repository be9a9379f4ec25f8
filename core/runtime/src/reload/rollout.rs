//! Policy on a shared log. The last generation that was logged is in force on every node, and a
//! node logs its files only when they change, so that nodes with different files do not take turns.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use talon_config::{Config, OfNode, Problem, Settings};
use talon_domain::{Digest, to_cbor};

use super::{Asked, Files};
use crate::keyring::Purpose;
use crate::sealed::Shelf;
use crate::{Active, DataDir, Fault, Mode, Talon, blocking};

const DIFFERENCES_NAMED_MAX: usize = 10;

/// What a node remembers of its own files, sealed in its own directory.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Node {
    /// `None` until they have loaded.
    digest: Option<Digest>,
    settings: OfNode,
}

impl Talon {
    fn own_shelf(&self) -> Shelf {
        self.keyring.shelf(&DataDir::new(self.dir.path()), "node")
    }

    /// Without what may differ between nodes.
    pub(super) fn to_seal(&self, settings: &mut Settings) -> Vec<u8> {
        let own = self.is_shared().then(|| settings.replace_node(OfNode::default()));
        let bytes = to_cbor(settings);
        own.map(|it| settings.replace_node(it));
        bytes
    }

    pub(super) async fn join(self: &Arc<Self>) -> Result<(), Fault> {
        let remembered = self.own_shelf().find(Shelf::ONLY).ok().flatten();
        let node: Node =
            remembered.and_then(|it| ciborium::from_reader(&it[..]).ok()).unwrap_or_default();
        let mut files = self.files.lock().await;
        // A command that is run beside other files, or none, means the policy as it stands.
        let is_beside_others = node.settings.config_file != self.sources.config_file;
        if self.mode == Mode::Serve
            && is_beside_others
            && self.engine.generation().is_some()
            && !self.sources.config_file.exists()
        {
            return Err(Problem::in_file(
                &self.sources.config_file,
                "no such file, and a node needs the installation's files; give --config",
            )
            .into());
        }
        files.node = node;
        files.elsewhere =
            self.adopt_logged(&mut files).await? && self.mode != Mode::Serve && is_beside_others;
        drop(files);
        self.reload(Asked::No).await?;
        let has_no_listeners =
            self.mode == Mode::Serve && self.files.lock().await.node.digest.is_none();
        if has_no_listeners { Err(Fault::Config(self.file_status().errors)) } else { Ok(()) }
    }

    pub(super) fn is_behind(&self) -> bool {
        self.mode != Mode::Read
            && self.engine.generation().map(|it| it.id())
                != self.active().ok().map(|it| it.generation.id())
    }

    /// Says whether there is a generation that can be taken up. A database that was rolled back may have lost its settings.
    pub(super) async fn adopt_logged(&self, files: &mut Files) -> Result<bool, Fault> {
        let mut tried = None;
        while let Some(generation) = self.engine.generation().filter(|it| Some(it.id()) != tried) {
            let (previous, shelf, own) = (
                self.active.load_full(),
                self.sealed_settings.clone(),
                files.node.settings.clone(),
            );
            if previous.as_ref().is_some_and(|it| it.generation.id() == generation.id()) {
                return Ok(true);
            }
            tried = Some(generation.id());
            let active = blocking(move || {
                let Some(sealed) = shelf.find(generation.settings())? else { return Ok(None) };
                let mut settings: Settings =
                    ciborium::from_reader(&sealed[..]).map_err(|_| Fault::Sealed(shelf.dir))?;
                settings.replace_node(own);
                Ok::<_, Fault>(Some(Active::new(generation, settings, previous.as_deref())?))
            });
            if let Some(active) = active.await? {
                self.active.store(Some(active.into()));
                // The files are compared with it at the next look.
                files.fingerprint = None;
                return Ok(true);
            }
            // A later generation erases them too.
            self.engine.peek(|_| ()).await?;
        }
        Ok(false)
    }

    /// Gives a warning if the files stay out of force.
    pub(super) async fn offer(
        self: &Arc<Self>,
        mut config: Config,
        files: &mut Files,
        asked: Asked,
    ) -> Result<Option<Problem>, Fault> {
        self.engine.peek(|_| ()).await?;
        let is_adopted = self.adopt_logged(files).await?;
        let digest = self.keyring.digest(
            Purpose::Settings,
            &[to_cbor(&config.policy), self.to_seal(&mut config.settings)].concat(),
        );
        let node = Node {
            digest: Some(digest),
            settings: config.settings.clone().replace_node(OfNode::default()),
        };
        let in_force = self.active().ok().filter(|_| is_adopted);
        in_force.iter().for_each(|it| config.policy.keep_pins(it.generation.policy()));
        let prepared = self.prepare(config).await?;

        // A node that has lost its directory must not bring back files that have had their turn.
        let (dir, mark) =
            (self.dir.clone(), self.dir.path().join("offered").join(digest.to_string()));
        let was_offered = blocking({
            let (dir, mark) = (dir.clone(), mark.clone());
            move || dir.read(&mark)
        })
        .await?
        .is_some();
        let is_news =
            asked == Asked::Yes || files.node.digest.map_or(!was_offered, |it| it != digest);
        let differs = match in_force {
            Some(it) if it.generation.id() == prepared.0.generation.id() => {
                // Files that are mended end their rejection.
                if self.file_status().errors.is_empty() {
                    self.active.store(Some(prepared.0));
                } else {
                    self.activate(prepared, Some(it.generation.id())).await?;
                }
                None
            }
            Some(it) if !is_news => {
                let mut settings = it.settings.clone();
                settings.replace_node(node.settings.clone());
                self.active
                    .store(Some(Active::new(it.generation.clone(), settings, Some(&it))?.into()));
                Some(self.difference(&prepared.0, &it))
            }
            _ => self.activate(prepared, None).await.map(|()| None)?,
        };
        if self.mode != Mode::Read && node != files.node {
            let (shelf, bytes) = (self.own_shelf(), to_cbor(&node));
            blocking(move || {
                dir.write(&mark, Vec::new()).and_then(|()| shelf.put(Shelf::ONLY, &bytes))
            })
            .await?;
        }
        files.node = node;
        Ok(differs)
    }

    fn difference(&self, own: &Active, in_force: &Active) -> Problem {
        let (ours, theirs) = (own.generation.policy(), in_force.generation.policy());
        let agents: BTreeSet<_> = ours.agents.keys().chain(theirs.agents.keys()).collect();
        let agents = agents
            .into_iter()
            .filter(|it| ours.agents.get(*it) != theirs.agents.get(*it))
            .map(|it| format!("agent {it}"));
        let parts = [
            ("the baseline", ours.organization != theirs.organization),
            ("providers or prices", ours.providers != theirs.providers),
            (
                "webhooks, descriptions or other settings",
                own.generation.settings() != in_force.generation.settings(),
            ),
        ];
        let parts: Vec<_> = parts
            .into_iter()
            .filter(|it| it.1)
            .map(|it| it.0.into())
            .chain(agents)
            .take(DIFFERENCES_NAMED_MAX)
            .collect();
        let message = format!(
            "this node's files differ from the policy in force, generation {}, in {}; `talon reload` puts them in force on all nodes",
            in_force.generation.id(),
            parts.join(", ")
        );
        Problem::in_file(&self.sources.config_file, message)
    }
}
