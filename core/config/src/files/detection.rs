//! The blocks that set up a model, an external scanner and the rules on attached files.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::content::Zone;
use talon_domain::ids::Label;
use talon_domain::policy::AttachmentAction;

use super::block::blocks;
use super::shared::Span;

blocks! {
    /// A model that finds names of people and places. It runs in Talon's process.
    struct DetectionBlock {
        /// A folder, or `hf:owner/name@revision` for a model on huggingface.co.
        model: Option<String>,
        /// What it reads. The default is `text`, `tool_content`, `attachment` and `pdf`.
        zones: Option<BTreeSet<ZoneName>>,
        /// `false` leaves replies to the patterns. The default is true.
        replies: Option<bool>,
        /// A match counts from this score, between 0 and 1. The default is 0.7.
        min_score: Option<f64>,
        /// For all the new text of one request or reply. The default is 30s.
        timeout: Option<Span>,
        /// Records what the model finds, and changes nothing.
        trial: bool,
    }
    /// An external scanner, which is sent the text of requests and replies.
    struct ScannerBlock {
        #[serde(rename = "type")]
        kind: Option<ScannerType>,
        /// The analyzer's address, without `/analyze`.
        endpoint: Option<String>,
        /// For all the new text of one request or reply. The default is 10s.
        timeout: Option<Span>,
        /// A match counts from this score, between 0 and 1. The default is 0.5.
        min_score: Option<f64>,
        /// What records call it. The default is `presidio`.
        name: Option<String>,
        /// Its version, which goes into each record.
        engine_version: Option<String>,
        /// The default is `en`.
        language: Option<Label>,
        /// The types to ask for, such as `PERSON`. The default is all that it knows.
        entities: Vec<Label>,
        /// What it reads. The default is `text`, `tool_content`, `attachment` and `pdf`.
        zones: Option<BTreeSet<ZoneName>>,
        /// `false` leaves replies to the patterns. The default is true.
        replies: Option<bool>,
        /// Records what the scanner finds, and changes nothing.
        trial: bool,
    }
    /// The files that come with a request.
    struct AttachmentBlock {
        action: AttachmentAction,
        /// Under `block`, a larger file is denied. The default is 10, and 0 sets no limit.
        max_file_size_mb: Option<u32>,
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ScannerType {
    /// It speaks the API of Presidio's analyzer.
    Presidio,
}

/// A zone that a model or a scanner can read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ZoneName {
    Text,
    ToolContent,
    Attachment,
    Pdf,
    Signed,
}

impl From<ZoneName> for Zone {
    fn from(name: ZoneName) -> Self {
        match name {
            ZoneName::Text => Self::Text,
            ZoneName::ToolContent => Self::ToolContent,
            ZoneName::Attachment => Self::Attachment,
            ZoneName::Pdf => Self::Pdf,
            ZoneName::Signed => Self::Signed,
        }
    }
}
