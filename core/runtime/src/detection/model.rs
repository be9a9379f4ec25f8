//! Loads the model that finds names, once, and runs it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use talon_config::ModelSource;
use talon_domain::detection::DetectorFault;
use talon_inspect::entity_of_reported_type;
use talon_ner::{Entity, Kind, Model};

use super::detector::{MatchCache, PieceMatch, PieceMatches, UnreadPiece};
use super::hub::Hub;
use crate::support::egress::Egress;
use crate::support::{blocking, to_the_end};

/// After a load has failed, requests are denied at once for a pause. It doubles with each failure.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const PAUSE_MAX: Duration = Duration::from_secs(600);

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
    pause: Duration,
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

    /// Whether the model is loaded, or is being loaded by this way out of the network. After a failure it
    /// is neither, so that a reload tries again at once.
    pub(super) fn is_loaded_or_loading(&self, egress: &Arc<Egress>) -> bool {
        let has_failed = self.last_failure.try_lock().is_ok_and(|failure| failure.is_some());
        self.loaded.get().is_some() || (!has_failed && Arc::ptr_eq(&self.egress, egress))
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
            last_failure.as_ref().filter(|failure| failure.at.elapsed() < failure.pause)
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
                let pause = last_failure
                    .as_ref()
                    .map_or(FIRST_PAUSE, |failure| PAUSE_MAX.min(failure.pause * 2));
                *last_failure = Some(Failure { at: Instant::now(), pause, reason: reason.clone() });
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
        questions: &[UnreadPiece],
        min_score: f64,
        cache: &MatchCache,
    ) -> Result<Vec<PieceMatches>, DetectorFault> {
        // Another request may have brought the same text while this one waited for its turn.
        let remembered: Vec<_> =
            questions.iter().map(|question| cache.get(&question.digest)).collect();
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
            cache.insert(question.digest, answer.clone());
            answers.push(answer);
        }
        Ok(answers)
    }
}

fn answer_from(entities: Vec<Entity>, min_score: f64) -> PieceMatches {
    let sure = entities.into_iter().filter(|entity| f64::from(entity.score) >= min_score);
    sure.map(found_from).collect()
}

fn found_from(Entity { span, kind, .. }: Entity) -> PieceMatch {
    let rule = match kind {
        Kind::Person => "PERSON",
        Kind::Location => "LOCATION",
        Kind::StreetAddress => "STREET_ADDRESS",
    };
    let rule = rule.parse().expect("a built-in name is a label");
    let (entity, tier) = entity_of_reported_type(&rule);
    PieceMatch { span, rule, entity, tier }
}
