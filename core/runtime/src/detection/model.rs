//! Loads the model that finds names, once, and runs it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use talon_config::ModelSource;
use talon_domain::detection::DetectorFault;
use talon_inspect::entity_of_outside_type;
use talon_ner::{Entity, Kind, Model};

use super::detector::{Answer, Found, Memory, Question};
use super::hub::Hub;
use crate::support::egress::Egress;
use crate::support::{blocking, to_the_end};

/// After a load has failed, requests are denied at once for this long.
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// A model that is loaded when it is first needed.
pub(super) struct LocalModel {
    /// This holds the reason if the name that policy gives is no model's.
    source: Result<ModelSource, &'static str>,
    /// The models from the hub are kept below this folder.
    downloads: PathBuf,
    egress: Arc<Egress>,
    loaded: OnceLock<Arc<LoadedModel>>,
    /// The lock is held while the model loads.
    last_failure: tokio::sync::Mutex<Option<Failure>>,
}

struct Failure {
    at: Instant,
    reason: String,
}

impl LocalModel {
    pub(super) fn new(
        source: Result<ModelSource, &'static str>,
        downloads: PathBuf,
        egress: Arc<Egress>,
    ) -> Self {
        Self { source, downloads, egress, loaded: OnceLock::new(), last_failure: None.into() }
    }

    /// The digest of the model's files, or nothing while it is not loaded.
    pub(super) fn version(&self) -> &str {
        self.loaded.get().map_or("", |loaded| loaded.0.version())
    }

    /// Whether the model could still need another way out of the network than this one.
    pub(super) fn can_do_with(&self, egress: &Arc<Egress>) -> bool {
        self.loaded.get().is_some() || Arc::ptr_eq(&self.egress, egress)
    }

    /// Waits for the model. The loading goes on even if this future is dropped.
    pub(super) async fn loaded(self: &Arc<Self>) -> Result<Arc<LoadedModel>, String> {
        if let Some(loaded) = self.loaded.get() {
            return Ok(loaded.clone());
        }
        let model = self.clone();
        to_the_end(async move { model.load_unless_done().await }).await
    }

    async fn load_unless_done(&self) -> Result<Arc<LoadedModel>, String> {
        let mut last_failure = self.last_failure.lock().await;
        if let Some(loaded) = self.loaded.get() {
            return Ok(loaded.clone());
        }
        if let Some(failure) =
            last_failure.as_ref().filter(|failure| failure.at.elapsed() < RETRY_AFTER)
        {
            return Err(failure.reason.clone());
        }
        match self.load().await {
            Ok(model) => {
                tracing::info!(version = model.version(), "the model that finds names is loaded");
                Ok(self.loaded.get_or_init(|| Arc::new(LoadedModel(model))).clone())
            }
            Err(reason) => {
                if last_failure.as_ref().is_none_or(|failure| failure.reason != reason) {
                    tracing::error!("cannot load detection.model: {reason}");
                }
                *last_failure = Some(Failure { at: Instant::now(), reason: reason.clone() });
                Err(reason)
            }
        }
    }

    async fn load(&self) -> Result<Model, String> {
        let folder = match self.source.clone()? {
            ModelSource::Folder(folder) => folder,
            ModelSource::Hub { repository, revision } => {
                Hub::of_this_process(&self.egress)
                    .fetch(&repository, &revision, &self.downloads)
                    .await?
            }
        };
        blocking(move || Model::load(&folder)).await.map_err(|error| error.to_string())
    }
}

pub(super) struct LoadedModel(Model);

impl LoadedModel {
    /// Gives an answer to each question, in their order, and remembers them. It computes for long.
    pub(super) fn answer(
        &self,
        questions: &[Question],
        min_score: f64,
        memory: &Memory,
    ) -> Result<Vec<Answer>, DetectorFault> {
        // Another request may have brought the same text while this one waited for its turn.
        let remembered: Vec<_> =
            questions.iter().map(|question| memory.get(&question.digest)).collect();
        let unread = questions.iter().zip(&remembered).filter(|(_, answer)| answer.is_none());
        let texts: Vec<&str> = unread.map(|(question, _)| &*question.text).collect();
        let read = self.0.find(&texts).map_err(|error| {
            tracing::error!("{error}");
            DetectorFault::Failed
        })?;
        let mut read = read.into_iter();
        let mut answers = Vec::new();
        for (question, remembered) in questions.iter().zip(remembered) {
            let answer = remembered.or_else(|| Some(answer_from(read.next()?, min_score)));
            let answer = answer.ok_or(DetectorFault::Failed)?;
            memory.insert(question.digest, answer.clone());
            answers.push(answer);
        }
        Ok(answers)
    }
}

fn answer_from(entities: Vec<Entity>, min_score: f64) -> Answer {
    let sure = entities.into_iter().filter(|entity| f64::from(entity.score) >= min_score);
    sure.map(found_from).collect()
}

fn found_from(Entity { span, kind, .. }: Entity) -> Found {
    let rule = match kind {
        Kind::Person => "PERSON",
        Kind::Location => "LOCATION",
        Kind::StreetAddress => "STREET_ADDRESS",
    };
    let rule = rule.parse().expect("a built-in name is a label");
    let (entity, tier) = entity_of_outside_type(&rule);
    Found { span, rule, entity, tier }
}
