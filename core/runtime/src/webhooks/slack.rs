//! A notice as a message for one of Slack's incoming webhooks. Like any notice, it holds no argument.
//!
//! Slack finds mentions and links in formatted text. Whatever a caller or a person has chosen therefore
//! goes only into fields of plain text, and never into the headline.

use std::cmp::Reverse;

use serde_json::{Value, json};
use talon_domain::action::{ApprovalStatus, Change, Intent, OperationEvent, Quorum};
use talon_domain::event::{Entry, Event, Topic};
use talon_domain::limits::Threshold;
use talon_domain::time::Timestamp;

use super::message::console_url;

/// Slack refuses a message with a field of more than 2,000 characters.
const TEXT_CHARS_MAX: usize = 1900;

struct Message {
    /// It is also the text of a notification. It holds only names that the configuration gives.
    headline: String,
    fields: Vec<(&'static str, String)>,
}

pub(super) fn payload(entry: &Entry, topic: Topic, public_url: Option<&str>) -> Value {
    let Message { headline, mut fields } = match &entry.event {
        Event::Operation(event) => about_an_operation(event),
        Event::BudgetThresholdCrossed(threshold) => about_a_budget(threshold),
        Event::CheckpointPublished { note } => Message {
            headline: "Today's checkpoint of Talon's log".into(),
            fields: vec![("Checkpoint", note.clone())],
        },
        Event::Custody(event) => Message {
            headline: format!("Talon's log needs attention: {}", event.name().replace('_', " ")),
            fields: vec![("About", event.subject())],
        },
        _ => Message { headline: topic.to_string(), fields: Vec::new() },
    };
    if let Some((tenant, _)) = entry.event.about().owner {
        fields.push(("Tenant", tenant.to_string()));
    }
    fields.push(("Time", to_the_minute(entry.time)));
    let fields: Vec<_> =
        fields.iter().map(|(label, value)| plain_text(&format!("{label}: {value}"))).collect();
    let mut blocks = vec![
        json!({ "type": "section", "text": plain_text(&headline) }),
        json!({ "type": "section", "fields": fields }),
    ];
    let mut text = escaped(&headline);
    if let Some(url) = console_url(entry, public_url) {
        // A button would need an app that answers Slack's request about each click.
        let link = format!("<{}|Open in Talon>", escaped(&url));
        let link = json!({ "type": "mrkdwn", "text": link, "verbatim": true });
        blocks.push(json!({ "type": "section", "text": link }));
        text += &format!(" {}", escaped(&url));
    }
    json!({ "text": text, "mrkdwn": false, "unfurl_links": false, "blocks": blocks })
}

fn about_an_operation(event: &OperationEvent) -> Message {
    let intent = &event.intent;
    let mut fields = vec![("Operation", format!("{} ({})", intent.id, intent.reference))];
    if event.change.approval_status().is_some() {
        fields.push(("Approval", intent.approval_id().to_string()));
    }
    let news = match &event.change {
        Change::ApprovalRequested { expires_at } => {
            fields.push(("Expires", to_the_minute(*expires_at)));
            format!("waits for {}", approvers_of(intent))
        }
        Change::ApprovalDecided { by, approves, status, .. } => {
            fields.push(("Decided by", by.name.to_string()));
            match (approves, status) {
                (false, _) => "was rejected".into(),
                (true, ApprovalStatus::Pending) => {
                    format!("has one more approval, and needs {} in all", approvers_of(intent))
                }
                (true, _) => "was approved".into(),
            }
        }
        Change::ApprovalEnded { status } => format!("no longer waits: its approval is {status}"),
        _ => "has an unknown outcome, and waits for an approver to reconcile it".into(),
    };
    let headline = format!("{} by agent {} {news}", intent.action, intent.owner.agent);
    Message { headline, fields }
}

/// Says whose approval an operation needs, such as `2 approvers in finance or legal`.
fn approvers_of(intent: &Intent) -> String {
    let in_words = |quorum: &Quorum| {
        let noun = if quorum.approvers == 1 { "approver" } else { "approvers" };
        let groups: Vec<_> = quorum.groups.iter().map(|group| group.as_str()).collect();
        format!("{} {noun} in {}", quorum.approvers, groups.join(" or "))
    };
    // One yes counts for every rule, so of those with the same groups only the largest matters.
    let mut quorums: Vec<_> =
        intent.ruling.requirements().iter().map(|requirement| &requirement.quorum).collect();
    quorums.sort_by_key(|quorum| (&quorum.groups, Reverse(quorum.approvers)));
    quorums.dedup_by_key(|quorum| quorum.groups.clone());
    quorums.into_iter().map(in_words).collect::<Vec<_>>().join(", and ")
}

fn about_a_budget(threshold: &Threshold) -> Message {
    let Threshold { owner, period, percent, cap, spent, currency, denied, .. } = threshold;
    let headline = match (&threshold.pool, denied) {
        (None, true) => format!("The {period} budget of agent {} has denied a call", owner.agent),
        (None, false) => {
            format!("Agent {} has used {percent}% of its {period} budget", owner.agent)
        }
        (Some(pool), true) => format!("The {period} budget of {pool} has denied a call"),
        (Some(pool), false) => format!("The {period} budget of {pool} is {percent}% used"),
    };
    let mut fields = vec![("Spent", format!("{spent} of {cap} {currency}"))];
    // A cap can deny a call while little or nothing has been spent, which would otherwise look like a mistake.
    if *denied && spent < cap {
        let why = "what is left does not cover the estimates of this call and of calls under way";
        fields.push(("Why", why.into()));
    }
    Message { headline, fields }
}

fn to_the_minute(time: Timestamp) -> String {
    jiff::Timestamp::from(time).strftime("%F %R UTC").to_string()
}

fn plain_text(text: &str) -> Value {
    json!({ "type": "plain_text", "text": escaped(text), "emoji": false })
}

/// Escapes the three characters that Slack reads as markup, and cuts a text that is too long for it.
fn escaped(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    match text.char_indices().nth(TEXT_CHARS_MAX) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_stays_text_and_a_long_text_is_cut() {
        assert_eq!(escaped("<!channel> & <a|b>"), "&lt;!channel&gt; &amp; &lt;a|b&gt;");
        assert_eq!(escaped(&"é".repeat(5000)), "é".repeat(TEXT_CHARS_MAX) + "…");
    }
}
