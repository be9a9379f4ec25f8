//! Where each family says how far a batch has come, and what its requests have cost.

use crate::json::{Document, Duplicates, Value};
use crate::providers::anthropic::MessagesReply;
use crate::providers::format::ReplyFormat;
use crate::providers::gemini::{CandidatesReply, EmbeddingsReply};
use crate::providers::openai::{ResponsesReply, format_of_result};
use crate::role::Role::{self, *};
use crate::role::in_reply::ID;
use crate::splice::{self, Edit};
use crate::work::{BilledReply, ReportedOutcome, StoredInReply};

const GEMINI_REPLY: Role = By(|reply| gemini_format(reply).whole());
const GEMINI_RESULTS: Role = Object(&[("inlinedResponses", Object(&[("response", GEMINI_REPLY)]))]);
/// Gemini's results, or the name of the file that holds them.
pub(super) const GEMINI_OUTPUT: Role = Object(&[
    ("responsesFile", Opaque),
    ("inlinedResponses", GEMINI_RESULTS),
    ("inlinedEmbedContentResponses", GEMINI_RESULTS),
]);

/// The batch that a reply is, or those that it lists.
pub(super) fn batches_in(reply: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    reply.list("data").chain(reply.list("operations")).chain([reply])
}

pub(super) fn note_progress<'d>(batch: Value<'d>, stored: &mut StoredInReply<'d>) {
    if batch.get("processing_status").is_some() {
        note_anthropic_batch(batch, stored);
    } else if batch.get("status").is_some() {
        note_openai_batch(batch, stored);
    } else if batch.get("name").is_some() {
        note_gemini_batch(batch, stored);
    }
}

/// Only the results count the tokens.
fn note_anthropic_batch<'d>(batch: Value<'d>, stored: &mut StoredInReply<'d>) {
    let has_ended = batch.string("processing_status") == "ended";
    if has_ended && batch.count_in("request_counts", "succeeded") == Some(0) {
        stored
            .finished
            .push(ReportedOutcome { id: batch.string("id"), ..ReportedOutcome::default() });
    }
}

fn note_openai_batch<'d>(batch: Value<'d>, stored: &mut StoredInReply<'d>) {
    let id = batch.string("id");
    let output_file = batch.string("output_file_id");
    stored.created.push(batch.string("error_file_id"));
    if !output_file.is_empty() {
        stored.results_files.push((id, output_file));
    }
    if !matches!(batch.string("status"), "completed" | "failed" | "expired" | "cancelled") {
        return;
    }
    let mut outcome = ReportedOutcome { id, is_a_sum: true, ..ReportedOutcome::default() };
    if batch.count_in("usage", "input_tokens").is_some_and(|tokens| tokens > 0) {
        outcome.replies.push(BilledReply { format: &ResponsesReply, reply: batch });
    } else if !output_file.is_empty() || batch.count_in("request_counts", "completed") > Some(0) {
        // The file of results will tell.
        return;
    }
    stored.finished.push(outcome);
}

fn note_gemini_batch<'d>(batch: Value<'d>, stored: &mut StoredInReply<'d>) {
    let id = batch.string("name");
    let mut outcome = ReportedOutcome { id, ..ReportedOutcome::default() };
    let output = batch.at(&["metadata", "output"]).or(batch.get("response"));
    if let Some(file) = output.and_then(|output| output.get("responsesFile")) {
        return stored.results_files.push((id, file.text()));
    }
    let inlined = output.and_then(|output| {
        output.get("inlinedResponses").or(output.get("inlinedEmbedContentResponses"))
    });
    let state = batch.at(&["metadata", "state"]).map_or("", Value::text);
    match (state.rsplit('_').next(), inlined) {
        (Some("SUCCEEDED"), Some(inlined)) => {
            let results = inlined.list("inlinedResponses");
            let replies = results.filter_map(|result| result.get("response"));
            outcome
                .replies
                .extend(replies.map(|reply| BilledReply { format: gemini_format(reply), reply }));
            outcome.is_uncounted = outcome.replies.is_empty();
        }
        (Some("FAILED" | "EXPIRED"), _) => {}
        (Some("CANCELLED"), _) => outcome.is_uncounted = true,
        _ => return,
    }
    stored.finished.push(outcome);
}

fn gemini_format(reply: Value<'_>) -> &'static dyn ReplyFormat {
    if reply.get("embedding").is_some() { &EmbeddingsReply } else { &CandidatesReply }
}

/// One line of a file of results.
pub(crate) struct BatchResult<'d> {
    pub(crate) role: Role,
    /// A request that has failed is not charged.
    pub(crate) billed: Option<BilledReply<'d>>,
}

/// Reads a line as the result of one request of a batch, if it is one in any family's format.
pub(crate) fn batch_result(line: Value<'_>) -> Option<BatchResult<'_>> {
    const ANTHROPIC: Role =
        Object(&[("result", Object(&[("message", By(|_| MessagesReply.whole()))]))]);
    const OPENAI: Role = Object(&[
        ID,
        (
            "response",
            Object(&[("request_id", Opaque), ("body", By(|body| format_of_result(body).whole()))]),
        ),
    ]);
    const GEMINI: Role = Object(&[("response", GEMINI_REPLY)]);

    let response = line.get("response");
    let has_failed = line.get("error").or(line.get("status")).is_some();
    let (role, billed) = if let Some(result) = line.get("result") {
        (
            ANTHROPIC,
            result.get("message").map(|reply| BilledReply { format: &MessagesReply, reply }),
        )
    } else if response.is_none() && !has_failed {
        return None;
    } else if line.get("custom_id").is_some() {
        let succeeded = response.filter(|response| response.count("status_code") < Some(300));
        let body = succeeded.and_then(|response| response.get("body"));
        (OPENAI, body.map(|reply| BilledReply { format: format_of_result(reply), reply }))
    } else {
        (GEMINI, response.map(|reply| BilledReply { format: gemini_format(reply), reply }))
    };
    Some(BatchResult { role, billed })
}

/// Makes each `results_url` of Anthropic's a path below the client's base URL. The SDK follows that URL,
/// and would take the agent's key to Anthropic. Gives `None` if the reply has no such URL.
pub fn with_relative_results_urls(body: &[u8]) -> Option<Vec<u8>> {
    // Gemini's batches can hold all of their results, which are not worth parsing again.
    memchr::memmem::find(body, b"\"results_url\"")?;
    let document = Document::parse(str::from_utf8(body).ok()?, 0, Duplicates::Allowed).ok()?;
    let mut edits = Vec::new();
    for batch in batches_in(document.root()) {
        if let Some(url) = batch.get("results_url") {
            let path = format!("/v1/messages/batches/{}/results", batch.string("id"));
            edits.push(Edit { span: url.span(), text: serde_json::Value::from(path).to_string() });
        }
    }
    splice::apply(body, edits)
}
