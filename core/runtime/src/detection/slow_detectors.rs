//! The model, the scanner and the reader of PDFs, as one generation of policy has them.

use std::path::PathBuf;
use std::sync::Arc;

use talon_config::{DetectorSettings, Sources};
use talon_domain::detection::{DetectorKind, ExtraDetector};

use super::detector::{Detector, Engine, empty_cache};
use super::model::LocalModel;
use super::pdfs::PdfTexts;
use super::presidio::Presidio;
use crate::support::egress::Egress;

/// Where this node finds models.
#[derive(Clone)]
pub(crate) struct ModelPlaces {
    /// A model's folder is named from the configuration file.
    pub(crate) sources: Sources,
    /// Downloaded models are kept below this folder.
    pub(crate) data_dir: PathBuf,
}

/// What came of trying a model or a scanner.
pub struct DetectorCheck {
    pub kind: DetectorKind,
    /// Says what was found to work, or why it does not.
    pub result: Result<String, String>,
}

pub(crate) struct SlowDetectors {
    pub(super) detectors: Vec<Detector>,
    pub(super) pdfs: Arc<PdfTexts>,
}

impl SlowDetectors {
    /// Loads and dials nothing yet. A loaded model and all answers that still hold carry over from `previous`.
    pub(crate) fn new(
        policies: &[ExtraDetector],
        settings: &DetectorSettings,
        places: &ModelPlaces,
        egress: &Arc<Egress>,
        previous: Option<&Self>,
    ) -> Self {
        let mut detectors = Vec::new();
        for policy in policies {
            let mut earlier = previous.iter().flat_map(|previous| &previous.detectors);
            let same_engine =
                earlier.find(|earlier| has_the_engine_for(earlier, policy, settings, egress));
            let same_answers =
                same_engine.filter(|earlier| earlier.policy.finds_the_same_as(policy));
            detectors.push(Detector {
                policy: policy.clone(),
                timeout: match policy.kind {
                    DetectorKind::Model => settings.model_timeout,
                    DetectorKind::Presidio => settings.scanner_timeout,
                },
                engine: match same_engine {
                    Some(earlier) => earlier.engine.clone(),
                    None => new_engine(policy, settings, places, egress),
                },
                cache: same_answers.map_or_else(empty_cache, |earlier| earlier.cache.clone()),
            });
        }
        let pdfs =
            previous.map_or_else(|| Arc::new(PdfTexts::new()), |previous| previous.pdfs.clone());
        Self { detectors, pdfs }
    }

    pub(crate) fn has_detectors(&self) -> bool {
        !self.detectors.is_empty()
    }

    /// Loads the model if there is one, so that no request has to wait for that.
    pub(crate) async fn load_model(&self) {
        for detector in &self.detectors {
            if let Engine::Model(model) = &detector.engine {
                // The operator is told of a failure, and each request that needs the model is denied.
                model.loaded().await.ok();
            }
        }
    }

    /// Loads the model, and has the scanner read a sentence.
    pub(crate) async fn check(&self) -> Vec<DetectorCheck> {
        let mut checks = Vec::new();
        for detector in &self.detectors {
            let name = &detector.policy.name;
            let result = match &detector.engine {
                Engine::Model(model) => model
                    .loaded()
                    .await
                    .map(|_| format!("{name} loads, and is version {}", model.version())),
                Engine::Scanner(scanner) => {
                    let checked = tokio::time::timeout(
                        detector.timeout,
                        check_scanner(scanner, &detector.policy),
                    )
                    .await;
                    checked.unwrap_or_else(|_| {
                        Err(format!("{name}: it does not answer within scanner.timeout"))
                    })
                }
            };
            checks.push(DetectorCheck { kind: detector.policy.kind, result });
        }
        checks
    }
}

async fn check_scanner(scanner: &Presidio, policy: &ExtraDetector) -> Result<String, String> {
    let name = &policy.name;
    let analyzed = scanner.analyze("Talon checks that this works.", policy).await;
    analyzed.map_err(|error| format!("{name}: {error}"))?;
    match scanner.unknown_types(policy).await.first() {
        Some(unknown) => Err(format!("{name} has no type {unknown}; correct scanner.entities")),
        None => Ok(format!("{name} answers")),
    }
}

fn has_the_engine_for(
    earlier: &Detector,
    policy: &ExtraDetector,
    settings: &DetectorSettings,
    egress: &Arc<Egress>,
) -> bool {
    match (&earlier.engine, policy.kind) {
        (Engine::Model(model), DetectorKind::Model) => {
            earlier.policy.name == policy.name && model.is_loaded_or_loading(egress)
        }
        (Engine::Scanner(scanner), DetectorKind::Presidio) => {
            scanner.is_at(&settings.scanner_endpoint, egress)
        }
        _ => false,
    }
}

fn new_engine(
    policy: &ExtraDetector,
    settings: &DetectorSettings,
    places: &ModelPlaces,
    egress: &Arc<Egress>,
) -> Engine {
    match policy.kind {
        DetectorKind::Model => {
            let source = places.sources.model_source(&policy.name);
            let downloads = places.data_dir.join("models");
            Engine::Model(Arc::new(LocalModel::new(source, downloads, egress.clone())))
        }
        DetectorKind::Presidio => Engine::Scanner(Arc::new(Presidio::new(
            settings.scanner_endpoint.clone(),
            egress.clone(),
        ))),
    }
}
