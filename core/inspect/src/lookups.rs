//! What inspection cannot work out by itself, since it would take I/O or a long time.
//!
//! The caller inspects once to learn the questions, has them answered elsewhere, and inspects again.

use std::ops::Range;
use std::sync::Arc;

use talon_domain::content::{PdfFault, Tier, Zone};
use talon_domain::detection::DetectorKind;
use talon_domain::ids::Label;

/// Answers inspection's questions from what is known so far.
pub trait Lookups: Sync {
    /// Whether there is a model or an external scanner at all.
    fn has_detectors(&self) -> bool {
        true
    }

    /// Whether a model or an external scanner reads the text of this zone.
    fn reads(&self, _zone: Zone) -> bool {
        true
    }

    /// What a model or an external scanner finds in this text. It is empty while that is not known.
    fn matches_in(&self, text: &str, zone: Zone) -> Vec<ExtraMatch>;

    /// The text of this PDF, or why it cannot be read. It is `None` while that is not known.
    fn text_of_pdf(&self, pdf: &[u8]) -> Option<Result<Arc<str>, PdfFault>>;
}

/// Something that a model or an external scanner has found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ExtraMatch {
    /// Where it lies in the text, in bytes.
    pub span: Range<usize>,
    pub rule: Label,
    pub entity: Label,
    pub tier: Tier,
    pub detector: DetectorKind,
    /// It is recorded, and changes nothing.
    pub is_on_trial: bool,
}
