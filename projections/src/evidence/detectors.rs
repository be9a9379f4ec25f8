//! What evidence says about a model and an external scanner.

use std::fmt;

use talon_domain::content::Finding;
use talon_domain::detection::{DetectorKind, DetectorRun};

use super::record::{Classification, DetectorView, FindingView};

impl Classification {
    /// Notes how the model and the scanner fared, and what the detectors on trial found.
    pub(super) fn describe_detectors<'f>(
        &mut self,
        runs: &[DetectorRun],
        trial_findings: impl IntoIterator<Item = &'f Finding>,
    ) {
        self.model = DetectorView::among(runs, DetectorKind::Model);
        self.scanner = DetectorView::among(runs, DetectorKind::Presidio);
        self.trial_findings =
            trial_findings.into_iter().map(|finding| FindingView::of(finding, None)).collect();
    }
}

impl DetectorView {
    /// The detector of this kind, if it is among those that were to run.
    fn among(runs: &[DetectorRun], kind: DetectorKind) -> Option<Self> {
        let run = runs.iter().find(|run| run.kind == kind)?;
        Some(Self {
            engine: run.name.to_string(),
            r#type: kind,
            version: run.version.to_string(),
            on_trial: run.on_trial,
            failure: run.fault,
        })
    }
}

impl fmt::Display for DetectorView {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.engine)?;
        if !self.version.is_empty() {
            write!(formatter, ", version {}", self.version)?;
        }
        if self.on_trial {
            formatter.write_str(", on trial")?;
        }
        if let Some(failure) = self.failure {
            write!(formatter, ", which did not finish ({failure})")?;
        }
        Ok(())
    }
}
