//! What inspection learned about a request. These are facts only: no text of the request is held
//! here.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::choices::choices;
use crate::detection::{DetectorKind, DetectorRun};
use crate::encoding::is_default;
use crate::ids::{Label, ModelName, ToolName};
use crate::money::{BilledTool, ServiceTier};
use crate::route::RouteGroup;
use crate::time::Timestamp;

/// The facts of one readable request. The limits keep its event far below a record's 64 KiB.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Content {
    /// Every model that may serve the call, the main one first, without repeats.
    #[serde(skip_serializing_if = "is_default")]
    pub models: Vec<ModelName>,
    /// A model that the request does not name may serve it.
    #[serde(skip_serializing_if = "is_default")]
    pub unnamed_model: bool,
    /// The size of the body without its inline media, which is not billed by the byte.
    pub text_bytes: u64,
    /// Images, audio clips and files, inline or by reference.
    #[serde(skip_serializing_if = "is_default")]
    pub media_items: u32,
    /// The largest output cap that the request states, in tokens for each answer.
    #[serde(skip_serializing_if = "is_default")]
    pub output_cap: Option<u64>,
    /// How many answers are billed (`n`, `best_of`, a list of prompts), when more than one.
    #[serde(skip_serializing_if = "is_default")]
    pub answers: Option<u32>,
    /// The service tiers that the request asks for by name.
    #[serde(skip_serializing_if = "is_default")]
    pub service_tiers: BTreeSet<ServiceTier>,
    /// The request asks for its reply as a stream.
    #[serde(skip_serializing_if = "is_default")]
    pub stream: bool,
    /// Every tool that the request declares, in order, without repeats.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Vec<ToolName>,
    /// The declared tools that cannot be taken out without changing what the request means.
    #[serde(skip_serializing_if = "is_default")]
    pub fixed_tools: Vec<ToolName>,
    /// The declared tools that the provider defines, and not the caller.
    #[serde(skip_serializing_if = "is_default")]
    pub provider_tools: ProviderTools,
    /// One entry for each rule and zone that matched.
    #[serde(skip_serializing_if = "is_default")]
    pub findings: Vec<Finding>,
    /// The kinds of content in the request that Talon cannot read.
    #[serde(skip_serializing_if = "is_default")]
    pub not_inspected: BTreeSet<Unreadable>,
    /// Why the text of some of its PDFs was not read.
    #[serde(skip_serializing_if = "is_default")]
    pub unread_pdfs: BTreeSet<PdfFault>,
    /// The size of the largest file that is attached inline, once it is decoded.
    #[serde(skip_serializing_if = "is_default")]
    pub largest_attachment_bytes: u64,
    /// What the detectors that are on trial found. Policy does not act on it.
    #[serde(skip_serializing_if = "is_default")]
    pub trial_findings: Vec<Finding>,
    /// The model and the scanner, if policy has them.
    #[serde(skip_serializing_if = "is_default")]
    pub detectors: Vec<DetectorRun>,
    /// The groups that policy must have turned on for what the body asks, besides the route's own.
    #[serde(skip_serializing_if = "is_default")]
    pub route_groups: BTreeSet<RouteGroup>,
    /// How much the request asks for of each thing that a model may be priced by, besides tokens.
    #[serde(skip_serializing_if = "is_default")]
    pub units: BTreeMap<BilledTool, u32>,
    /// The requests of a batch or of its file, added up by model.
    #[serde(skip_serializing_if = "is_default")]
    pub batch: Vec<BatchPart>,
    /// How long the provider is asked to keep cached content.
    #[serde(skip_serializing_if = "is_default")]
    pub kept: Option<Kept>,
}

/// A time for which a provider charges storage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kept {
    ForSeconds(u64),
    Until(Timestamp),
}

impl Kept {
    /// How often the fee for storage is due, which is once for a thousand tokens and an hour.
    pub fn fees(self, tokens: u64, now: Timestamp) -> u32 {
        let seconds = match self {
            Self::ForSeconds(seconds) => seconds,
            Self::Until(end) => {
                u64::try_from(end.micros().saturating_sub(now.micros()) / 1_000_000).unwrap_or(0)
            }
        };
        let fees = tokens.saturating_mul(seconds).div_ceil(1000 * 3600);
        u32::try_from(fees).unwrap_or(u32::MAX)
    }
}

/// All of a batch's requests for one model.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchPart {
    /// This is `None` for requests that leave the model to their batch.
    pub model: Option<ModelName>,
    pub requests: u32,
    /// The provider's tools that any request of the batch declares.
    #[serde(default, skip_serializing_if = "is_default")]
    pub billed_tools: BTreeSet<BilledTool>,
    /// Their size without inline media.
    pub text_bytes: u64,
    /// The same for the longest of them.
    pub longest_text_bytes: u64,
    pub media_items: u32,
    /// The sum of the output caps of the answers that have one.
    pub capped_output_tokens: u64,
    pub uncapped_answers: u64,
}

impl Content {
    /// The most models that one request may name.
    pub const MODELS_MAX: usize = 16;
    /// The most tools that one request may declare.
    pub const TOOLS_MAX: usize = 1024;
    /// The most bytes that the names in `tools`, `fixed_tools` and `provider_tools` may have
    /// together.
    pub const TOOL_NAME_BYTES_MAX: usize = 32 * 1024;
    /// Past this many findings, further ones carry no path.
    pub const FINDING_PATHS_MAX: usize = 32;
    /// The longest path that a finding carries.
    pub const PATH_BYTES_MAX: usize = 128;

    /// The declared tools that the provider may charge a fee for.
    pub fn billed_tools(&self) -> BTreeSet<BilledTool> {
        self.provider_tools.keys().filter_map(BilledTool::named).collect()
    }

    /// Whether a model that `models` does not list may serve the call.
    pub(crate) fn may_use_unnamed_model(&self) -> bool {
        self.unnamed_model || self.models.is_empty()
    }

    /// The dearest tier that may serve the call. One that asks for a cheap tier may get the
    /// standard one.
    pub(crate) fn dearest_tier(&self) -> ServiceTier {
        self.service_tiers.iter().copied().fold(ServiceTier::Standard, ServiceTier::max)
    }
}

/// Maps each tool that a provider defines to the toolset that it is a member of, or else to itself.
pub type ProviderTools = BTreeMap<ToolName, ToolName>;

/// The matches of one rule in one zone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The rule, such as `EMAIL_ADDRESS` or a custom recognizer's name.
    pub rule: Label,
    /// The entity type, such as `email`. In upper case and brackets it is the placeholder.
    pub entity: Label,
    pub tier: Tier,
    pub zone: Zone,
    pub count: u32,
    /// The JSON path of the first match. A key that the format does not define is written `*`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub path: SmolStr,
    /// What found it, unless a pattern did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detector: Option<DetectorKind>,
}

impl Finding {
    /// Whether the two count the matches of one rule in one zone.
    pub fn is_of_the_same_rule_and_zone(&self, other: &Self) -> bool {
        self.rule == other.rule
            && self.entity == other.entity
            && self.detector == other.detector
            && self.zone == other.zone
    }
}

/// Where in a request a match lies, which decides what can be done about it.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Zone {
    Text,
    /// The arguments and results of tool calls.
    ToolContent,
    /// Signed reasoning, which the provider rejects if one byte changes.
    Signed,
    /// Text that Talon cannot rewrite, such as the query string.
    Fixed,
    /// A text file that is attached to a request.
    Attachment,
    /// The text of a PDF, which cannot be redacted.
    Pdf,
    /// The text of a PDF in a tool's result.
    ToolPdf,
}

impl Zone {
    /// Whether a match here can be replaced.
    pub fn can_be_redacted(self) -> bool {
        matches!(self, Self::Text | Self::ToolContent | Self::Attachment)
    }

    pub fn is_in_a_pdf(self) -> bool {
        matches!(self, Self::Pdf | Self::ToolPdf)
    }

    /// Whether `scan_tool_content` has a say in it.
    pub fn is_of_a_tool(self) -> bool {
        matches!(self, Self::ToolContent | Self::ToolPdf)
    }

    /// Whether this is the text of a file that comes with a request.
    pub fn is_attached(self) -> bool {
        self == Self::Attachment || self.is_in_a_pdf()
    }
}

choices! {
    /// Why the text of a PDF was not read.
    PdfFault {
        /// The file, its text or the memory that reading it takes is over its limit.
        TooLarge = "too_large",
        TooSlow = "too_slow",
        /// It opens only with a password.
        Encrypted = "encrypted",
        #[default]
        Malformed = "malformed",
        /// The process that reads PDFs could not be started, or got no turn.
        ReaderUnavailable = "reader_unavailable",
    }
}

/// Content that leaves without Talon having read it.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Unreadable {
    Image,
    Audio,
    File,
    /// A prompt given as token ids.
    TokenIds,
    /// History, prompts or items that the provider holds and the request refers to.
    StoredContent,
    /// Reasoning or results that the provider encrypted.
    Encrypted,
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Image => "image",
            Self::Audio => "audio",
            Self::File => "file",
            Self::TokenIds => "token_ids",
            Self::StoredContent => "stored_content",
            Self::Encrypted => "encrypted",
        })
    }
}

/// How sensitive data is. It is written as 0, 1 or 2.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(into = "u8", try_from = "u8")]
pub enum Tier {
    #[default]
    Public,
    Internal,
    Confidential,
}

impl From<Tier> for u8 {
    fn from(tier: Tier) -> u8 {
        tier as u8
    }
}

impl TryFrom<u8> for Tier {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        let tiers = [Self::Public, Self::Internal, Self::Confidential];
        tiers.get(usize::from(number)).copied().ok_or("a tier is 0, 1 or 2")
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Public => "public",
            Self::Internal => "internal",
            Self::Confidential => "confidential",
        })
    }
}

/// Why a body could not be inspected.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BodyFault {
    Compressed,
    InvalidUtf8 {
        offset: u64,
    },
    MalformedJson {
        offset: u64,
    },
    DuplicateKey {
        offset: u64,
    },
    TooDeep {
        offset: u64,
    },
    /// The body is JSON but not an object.
    NotAnObject,
    /// A route that takes no body was sent one.
    UnexpectedBody,
    /// A field that policy reads (a model, an output cap, a tool) has the wrong type or spelling.
    InvalidField {
        offset: u64,
    },
    /// More models or tools than a record can name.
    TooManyNames,
    /// The request asks for a background response. Only earlier releases record this, which could not
    /// govern one.
    Background,
    /// The body is not the `multipart/form-data` that its route takes.
    MalformedForm {
        offset: u64,
    },
    /// A line of a batch's file is no request that Talon can inspect. The first line is 1.
    InvalidBatchLine {
        line: u64,
    },
    /// More stored objects than a record can name.
    TooManyObjects,
    /// The request asks Google for only some fields of a reply that says what was made or spent.
    FieldMask,
}

impl BodyFault {
    /// The most levels of nesting that a body may have, JSON inside strings included.
    pub const DEPTH_MAX: usize = 128;
}

/// An operator's own detection rule.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Recognizer {
    pub name: Label,
    /// The type of entity that it finds, in lower case.
    pub entity: Label,
    pub tier: Tier,
    pub patterns: Vec<Pattern>,
    /// Lower-case words, one of which must be near a match of a pattern that needs context.
    pub context: Vec<String>,
}

impl Recognizer {
    /// The most recognizers that may apply to one agent, the baseline's included.
    pub const PER_AGENT_MAX: usize = 24;
}

/// One regular expression of a recognizer's.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pattern {
    pub regex: String,
    /// A match counts only near one of the recognizer's context words.
    pub needs_context: bool,
}
