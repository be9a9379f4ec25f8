//! Validates the `detection:` and `scanner:` blocks.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use talon_domain::content::Zone;
use talon_domain::detection::{DetectorKind, ExtraDetector};
use talon_domain::ids::Label;

use crate::files::detection::{DetectionBlock, ScannerBlock, ZoneName};
use crate::files::shared::Span;
use crate::problem::Report;
use crate::urls::{plain_url, secure_url};
use crate::yaml::Document;
use crate::{Problem, Sources, Watched};

const MODEL_TIMEOUT_DEFAULT: Duration = Duration::from_secs(30);
const SCANNER_TIMEOUT_DEFAULT: Duration = Duration::from_secs(10);
const TIMEOUT_MAX: Duration = Duration::from_secs(600);
const MODEL_SCORE_DEFAULT: f64 = 0.7;
const SCANNER_SCORE_DEFAULT: f64 = 0.5;
const ZONES_DEFAULT: [Zone; 4] = [Zone::Text, Zone::ToolContent, Zone::Attachment, Zone::Pdf];
/// A name and a version go into every record.
const NAME_BYTES_MAX: usize = 256;
const ENTITY_TYPES_MAX: usize = 256;

/// How the model and the scanner are reached. It has no bearing on what they find.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DetectorSettings {
    pub model_timeout: Duration,
    pub scanner_timeout: Duration,
    /// The scanner's address, with no `/` at its end. It is empty if there is no scanner.
    pub scanner_endpoint: String,
}

/// Where a model's files are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ModelSource {
    Folder(PathBuf),
    /// `repository` is `owner/name`. No part of either holds anything that a path or a URL would read
    /// as more than a name.
    Hub {
        repository: String,
        revision: String,
    },
}

impl Sources {
    /// Reads `detection.model`. A folder is found from this node's own configuration file.
    pub fn model_source(&self, written: &str) -> Result<ModelSource, &'static str> {
        let is_on_the_hub =
            written.get(..3).is_some_and(|scheme| scheme.eq_ignore_ascii_case("hf:"));
        if !is_on_the_hub {
            return Ok(ModelSource::Folder(self.resolve(&self.config_file, written)));
        }
        let (repository, revision) =
            written[3..].split_once('@').unwrap_or((&written[3..], "main"));
        let is_a_name = |part: &str| {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
            !part.is_empty() && !part.starts_with('.') && part.bytes().all(is_allowed)
        };
        match repository.split_once('/') {
            Some((owner, name)) if [owner, name, revision].into_iter().all(is_a_name) => {
                Ok(ModelSource::Hub { repository: repository.into(), revision: revision.into() })
            }
            _ => Err("expected hf:owner/name@revision, such as hf:dslim/distilbert-NER@main"),
        }
    }
}

/// Both blocks, validated.
#[derive(Default)]
pub(crate) struct Detection {
    pub(crate) detectors: Vec<ExtraDetector>,
    pub(crate) settings: DetectorSettings,
}

/// Validates both blocks, and goes on after a problem in one.
pub(crate) struct DetectionReader<'a> {
    pub(crate) sources: &'a Sources,
    pub(crate) document: &'a Document,
    pub(crate) report: &'a mut Report,
    pub(crate) watched: &'a mut Watched,
}

impl DetectionReader<'_> {
    pub(crate) fn read(
        mut self,
        model: DetectionBlock,
        scanner: Option<ScannerBlock>,
    ) -> Detection {
        let mut detection = Detection::default();
        let added = self.add_model(model, &mut detection);
        self.report.take(added);
        if let Some(scanner) = scanner {
            let added = self.add_scanner(scanner, &mut detection);
            self.report.take(added);
        }
        detection
    }

    fn add_model(
        &mut self,
        block: DetectionBlock,
        detection: &mut Detection,
    ) -> Result<(), Problem> {
        let Some(written) = block.model.filter(|written| !written.trim().is_empty()) else {
            if block.zones.is_some() || block.trial {
                self.warn("detection", "it does nothing without `model`");
            }
            return Ok(());
        };
        let written = written.trim();
        self.check_model(written)?;
        detection.settings.model_timeout =
            self.timeout("detection", block.timeout, MODEL_TIMEOUT_DEFAULT)?;
        detection.detectors.push(ExtraDetector {
            kind: DetectorKind::Model,
            name: self.recorded_text("detection.model", written)?,
            version: SmolStr::default(),
            min_score_per_mille: self
                .min_score("detection", block.min_score.unwrap_or(MODEL_SCORE_DEFAULT))?,
            language: SmolStr::default(),
            entity_types: Vec::new(),
            zones: self.zones("detection", block.zones)?,
            reads_replies: block.replies.unwrap_or(true),
            on_trial: block.trial,
        });
        Ok(())
    }

    /// A mistyped folder must fail the load, since every request would be denied under it.
    fn check_model(&mut self, written: &str) -> Result<(), Problem> {
        let problem =
            |message: &dyn ToString| self.document.problem("detection.model", message.to_string());
        if !talon_ner::IS_FULL_BUILD {
            return Err(problem(&talon_ner::ModelError::NotInThisBuild));
        }
        let source = self.sources.model_source(written).map_err(|message| problem(&message))?;
        let ModelSource::Folder(folder) = source else { return Ok(()) };
        if !folder.is_dir() {
            self.watched.files.push(folder.clone());
            return Err(problem(&format_args!(
                "there is no folder at {}; a model on huggingface.co is written hf:owner/name@revision",
                folder.display()
            )));
        }
        for file in talon_ner::FILES.iter().filter(|file| file.is_required) {
            let path = folder.join(file.name);
            self.watched.files.push(path.clone());
            if !path.is_file() {
                return Err(problem(&talon_ner::ModelError::FileMissing { file: path }));
            }
        }
        Ok(())
    }

    fn add_scanner(
        &mut self,
        block: ScannerBlock,
        detection: &mut Detection,
    ) -> Result<(), Problem> {
        if block.kind.is_none() {
            return Err(self.document.problem("scanner", "expected `type: presidio`"));
        }
        if block.entities.len() > ENTITY_TYPES_MAX {
            return Err(self
                .document
                .problem("scanner.entities", format!("at most {ENTITY_TYPES_MAX}")));
        }
        detection.settings.scanner_endpoint = self.endpoint(block.endpoint.as_deref())?;
        detection.settings.scanner_timeout =
            self.timeout("scanner", block.timeout, SCANNER_TIMEOUT_DEFAULT)?;
        let version = block.engine_version.unwrap_or_default();
        let language = block.language.as_ref().map_or("en", Label::as_str);
        detection.detectors.push(ExtraDetector {
            kind: DetectorKind::Presidio,
            name: self
                .recorded_text("scanner.name", block.name.as_deref().unwrap_or("presidio"))?,
            version: self.recorded_text("scanner.engine_version", &version)?,
            min_score_per_mille: self
                .min_score("scanner", block.min_score.unwrap_or(SCANNER_SCORE_DEFAULT))?,
            language: language.to_lowercase().into(),
            entity_types: block.entities.iter().map(upper_case).collect(),
            zones: self.zones("scanner", block.zones)?,
            reads_replies: block.replies.unwrap_or(true),
            on_trial: block.trial,
        });
        Ok(())
    }

    fn endpoint(&mut self, written: Option<&str>) -> Result<String, Problem> {
        const KEY: &str = "scanner.endpoint";
        let url = written
            .and_then(plain_url)
            .filter(|url| url.query().is_none() && url.fragment().is_none());
        let Some(url) = url else {
            let expected = "expected an http or https URL such as http://localhost:5002, with no password or query";
            return Err(self.document.problem(KEY, expected));
        };
        if secure_url(url.as_str()).is_none() {
            self.warn(
                KEY,
                "unredacted text goes to it in the clear; use https unless that network is private",
            );
        }
        let base = url.as_str().trim_end_matches('/');
        Ok(base.strip_suffix("/analyze").unwrap_or(base).to_owned())
    }

    fn timeout(
        &self,
        block: &str,
        written: Option<Span>,
        default: Duration,
    ) -> Result<Duration, Problem> {
        let timeout = written.map_or(default, |span| span.0);
        if timeout.is_zero() || timeout > TIMEOUT_MAX {
            return Err(self
                .document
                .problem(&format!("{block}.timeout"), "expected more than 0 and at most 10m"));
        }
        Ok(timeout)
    }

    fn min_score(&self, block: &str, score: f64) -> Result<u16, Problem> {
        if !(0.0..=1.0).contains(&score) {
            return Err(self.document.problem(&format!("{block}.min_score"), "expected 0 to 1"));
        }
        Ok((score * 1000.0).round() as u16)
    }

    fn zones(
        &self,
        block: &str,
        written: Option<BTreeSet<ZoneName>>,
    ) -> Result<BTreeSet<Zone>, Problem> {
        let Some(zones) = written else { return Ok(ZONES_DEFAULT.into()) };
        if zones.is_empty() {
            let expected = "expected one or more of text, tool_content, attachment, pdf and signed";
            return Err(self.document.problem(&format!("{block}.zones"), expected));
        }
        Ok(zones.into_iter().map(Zone::from).collect())
    }

    fn recorded_text(&self, key: &str, text: &str) -> Result<SmolStr, Problem> {
        if text.len() > NAME_BYTES_MAX || text.contains(char::is_control) {
            return Err(self
                .document
                .problem(key, format!("expected one line of at most {NAME_BYTES_MAX} bytes")));
        }
        Ok(text.into())
    }

    fn warn(&mut self, key: &str, message: &str) {
        self.report.warnings.push(self.document.problem(key, message));
    }
}

fn upper_case(label: &Label) -> Label {
    label.as_str().to_uppercase().parse().expect("a label is one in upper case too")
}
