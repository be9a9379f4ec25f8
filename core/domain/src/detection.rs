//! The detectors that work beside the built-in patterns: a model in the process, and an external scanner.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::choices::choices;
use crate::content::Zone;
use crate::encoding::is_default;
use crate::ids::Label;

/// A model or a scanner, as policy sets it up. It is extra to the patterns, which always run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExtraDetector {
    pub kind: DetectorKind,
    /// A model's folder or repository as the file writes it, or the name that a scanner is given.
    pub name: SmolStr,
    /// The version that the file states for a scanner. A model's is taken from its files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: SmolStr,
    /// The lowest score that counts as a match, in thousandths.
    pub min_score_per_mille: u16,
    /// The language that a scanner is told the text is in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub language: SmolStr,
    /// The types that a scanner is asked for, in its own words. An empty list asks for all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub entity_types: Vec<Label>,
    /// The zones whose text it reads.
    pub zones: BTreeSet<Zone>,
    /// It also reads the replies that come whole.
    pub reads_replies: bool,
    /// What it finds is recorded, and changes nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_trial: bool,
}

impl ExtraDetector {
    /// The lowest score that counts as a match, from 0 to 1.
    pub fn min_score(&self) -> f64 {
        f64::from(self.min_score_per_mille) / 1000.0
    }

    /// Whether the two find the same in any text that both read.
    pub fn finds_the_same_as(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.name == other.name
            && self.version == other.version
            && self.min_score_per_mille == other.min_score_per_mille
            && self.language == other.language
            && self.entity_types == other.entity_types
    }

    /// Whether it reads the text of this zone. A piece of an upload counts as text, and any PDF as a PDF.
    pub fn reads(&self, zone: Zone) -> bool {
        self.zones.contains(&match zone {
            Zone::Fixed => Zone::Text,
            Zone::ToolPdf => Zone::Pdf,
            other => other,
        })
    }
}

/// What a record says about a model or a scanner that was to read a request or a reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DetectorRun {
    pub kind: DetectorKind,
    pub name: SmolStr,
    /// This is empty for a model that did not load, and for a scanner whose version is not stated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: SmolStr,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_trial: bool,
    /// Why it did not read all of the text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fault: Option<DetectorFault>,
}

impl DetectorRun {
    /// The fault, unless the detector is on trial and so must change nothing.
    pub fn binding_fault(&self) -> Option<DetectorFault> {
        self.fault.filter(|_| !self.on_trial)
    }
}

choices! {
    /// A kind of detector that works beside the built-in patterns.
    DetectorKind {
        /// A token-classification model that runs in Talon's process.
        #[default]
        Model = "model",
        /// An external scanner that speaks the API of Presidio's analyzer.
        Presidio = "presidio",
    }
    /// Why a model or a scanner did not read a text.
    DetectorFault {
        /// The model did not load, or the scanner could not be reached.
        #[default]
        Unavailable = "unavailable",
        TimedOut = "timeout",
        /// It reported an error, or gave an answer that does not fit the text.
        Failed = "failed",
        /// There was more new text than one request may bring.
        TooMuchText = "too_much_text",
    }
}
