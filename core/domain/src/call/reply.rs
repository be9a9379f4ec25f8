//! What came back from a provider, as the log records it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{ConnectFailure, Ending, FinishedWork, ReplyFault, ResultsFile, Work};
use crate::content::{Finding, ProviderTools, Unreadable};
use crate::denial::Denial;
use crate::detection::DetectorRun;
use crate::encoding::is_default;
use crate::flow::ReplyFlow;
use crate::ids::{Digest, ToolName};
use crate::money::Usage;
use crate::policy::PiiAction;

/// What Talon observed of one reply. No text of the reply is held here.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplyFacts {
    pub ending: Ending,
    /// Why no connection was made, if that is why the request was not sent.
    #[serde(skip_serializing_if = "is_default")]
    pub connect_failure: Option<ConnectFailure>,
    /// The HTTP status, or `None` if no reply began.
    #[serde(skip_serializing_if = "is_default")]
    pub status: Option<u16>,
    /// The reply had a status of success and held nothing but an error, which stands for this
    /// status.
    #[serde(skip_serializing_if = "is_default")]
    pub error_status: Option<u16>,
    /// The generation whose rules judged the reply.
    #[serde(skip_serializing_if = "is_default")]
    pub generation: Option<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub streamed: bool,
    /// The reply is a stream into a sandbox whose runtime let Talon hold back and change its parts.
    #[serde(skip_serializing_if = "is_default")]
    pub held_in_a_sandbox: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "is_default")]
    pub work: Work,
    /// The stream ended before the final count.
    #[serde(skip_serializing_if = "is_default")]
    pub usage_is_partial: bool,
    /// The size of the text and tool arguments that the model wrote.
    #[serde(skip_serializing_if = "is_default")]
    pub output_bytes: u64,
    /// The personal data in the reply, each with what policy did about it.
    #[serde(skip_serializing_if = "is_default")]
    pub findings: Vec<(Finding, PiiAction)>,
    /// What the detectors that are on trial found. Policy does not act on it.
    #[serde(skip_serializing_if = "is_default")]
    pub trial_findings: Vec<Finding>,
    /// The model and the scanner, if they were to read the reply.
    #[serde(skip_serializing_if = "is_default")]
    pub detectors: Vec<DetectorRun>,
    /// Policy has a model or a scanner for replies, and neither can read a stream.
    #[serde(skip_serializing_if = "is_default")]
    pub scanned_by_patterns_only: bool,
    /// The first distinct tools that the reply calls.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Vec<ToolName>,
    /// Those of them that the provider defines.
    #[serde(skip_serializing_if = "is_default")]
    pub provider_tools: ProviderTools,
    /// What flow rules have to do with the reply, if anything.
    #[serde(skip_serializing_if = "is_default")]
    pub flow: Option<Box<ReplyFlow>>,
    /// A tool call's arguments hold a placeholder that stands for redacted data.
    #[serde(skip_serializing_if = "is_default")]
    pub placeholder_in_tool_call: bool,
    /// Keyed placeholders were replaced with the values that they stood for.
    #[serde(skip_serializing_if = "is_default")]
    pub pseudonyms_restored: bool,
    /// The values behind the request's pseudonyms were not in this process's memory, so any pseudonym
    /// in the reply stayed as it was.
    #[serde(skip_serializing_if = "is_default")]
    pub pseudonym_values_lost: bool,
    /// Why some or all of the reply was not inspected.
    #[serde(skip_serializing_if = "is_default")]
    pub unread: Option<ReplyFault>,
    /// Why Talon stopped the reply.
    #[serde(skip_serializing_if = "is_default")]
    pub denial: Option<Denial>,
    /// Bytes had reached the caller before the denial.
    #[serde(skip_serializing_if = "is_default")]
    pub partly_delivered: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub first_byte_ms: Option<u32>,
    /// The time until a stream's first event that was more than its opening or a ping.
    #[serde(skip_serializing_if = "is_default")]
    pub first_token_ms: Option<u32>,
    /// The media that the reply exists to deliver, and that Talon cannot read.
    #[serde(skip_serializing_if = "is_default")]
    pub not_inspected: BTreeSet<Unreadable>,
    /// The objects that the provider has stored for the caller.
    #[serde(skip_serializing_if = "is_default")]
    pub created: Vec<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub results_files: Vec<ResultsFile>,
    /// The earlier work whose outcome the reply shows. It is recorded with the settlement of that
    /// work, and not with that of the call which fetched it.
    #[serde(skip_serializing_if = "is_default")]
    pub finished: Vec<FinishedWork>,
}

impl ReplyFacts {
    /// The most tools that the facts of one reply name.
    pub const TOOLS_MAX: usize = 64;
    /// The most stored objects that they name, and the most files of results.
    pub const CREATED_MAX: usize = 512;

    /// The facts of a try of which only the ending is known.
    pub fn ended(ending: Ending) -> Self {
        Self { ending, ..Self::default() }
    }

    /// Notes that Talon denied the reply. An ending that was already bad is kept.
    pub fn stop(&mut self, denial: Denial) {
        self.denial = Some(denial);
        if self.ending == Ending::Completed {
            self.ending = Ending::Stopped;
        }
    }

    /// Whether Talon could change the reply on its way into a sandbox.
    pub fn could_change_in_a_sandbox(&self) -> bool {
        !self.streamed || self.held_in_a_sandbox
    }

    /// The status that says how the try went, even if the provider sent an error as a success.
    pub fn meant_status(&self) -> Option<u16> {
        self.error_status.or(self.status)
    }

    /// Every count of tokens in the reply: the main model's, those of its side work, and those of
    /// finished work.
    pub fn all_usage(&self) -> impl Iterator<Item = &Usage> {
        let of_side_work = self.work.side_work.iter().map(|side| &side.usage);
        let totals = self.finished.iter().flat_map(|finished| &finished.totals);
        self.usage.iter().chain(of_side_work).chain(totals.map(|total| &total.usage))
    }

    /// Whether another try could go better.
    pub fn is_transient(&self) -> bool {
        match self.ending {
            Ending::NotSent | Ending::TimedOut | Ending::ConnectionLost => true,
            Ending::ProviderError => matches!(self.meant_status(), Some(429 | 500..)),
            _ => false,
        }
    }

    /// Whether the try failed. A denial is no failure, nor is a provider's refusal of what the
    /// caller wrote.
    pub fn is_failure(&self) -> bool {
        let blames_the_caller = matches!(self.meant_status(), Some(400 | 404..=407 | 409..500));
        self.is_transient()
            || self.ending == Ending::Interrupted
            || (self.ending == Ending::ProviderError && !blames_the_caller)
    }
}
