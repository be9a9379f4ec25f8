//! Tells one model call from its request to its end.

use std::collections::BTreeSet;

use maud::{Markup, html};
use talon_domain::money::Money;
use talon_projections::evidence::{CallOutcome, Evidence, Handling, WholeCall};

use super::markup::{badge, fact, money};
use super::text::{capitalized, counted, grouped, list, words};

/// Such as "Call: gpt-4o", with how the call has ended.
pub(super) fn title(call: &WholeCall) -> Markup {
    let models = call.records.iter().map(|record| &record.execution.model_used);
    let was_done = |handling| call.records.iter().any(|record| record.handled(handling));
    html! {
        "Call" @if let Some(model) = models.into_iter().find(|model| !model.is_empty()) { ": " (model) } " "
        @if was_done(Handling::InClear) && !call.never_left() { (badge(Handling::InClear)) " " }
        @if was_done(Handling::Redacted) { (badge(Handling::Redacted)) " " }
        (badge(call.outcome))
    }
}

fn outcome_in_words(call: &WholeCall) -> String {
    let refusal = call.records.iter().rfind(|record| !record.policy_decision.allowed);
    let code = refusal.map_or("", |record| &record.policy_decision.reason_code);
    match call.outcome {
        CallOutcome::Denied => {
            format!("Talon refused the request as {code}, and it did not reach the provider.")
        }
        CallOutcome::Allowed => "Talon allowed the request, and is not shown its reply.".into(),
        CallOutcome::Open => {
            "Talon allowed the request. Its reply or its cost is not known yet.".into()
        }
        CallOutcome::Completed => "Talon allowed the request, and the provider answered.".into(),
        CallOutcome::Blocked => {
            format!("Talon allowed the request, and then refused the reply as {code}.")
        }
        CallOutcome::Failed => {
            format!("Talon allowed the request, and the call failed: {}.", call.failure)
        }
        CallOutcome::Cancelled => {
            "Talon allowed the request, and the caller left before the call ended.".into()
        }
        CallOutcome::Unknown => {
            "Talon allowed the request, and was not shown its reply in time.".into()
        }
    }
}

/// Why a record's request or reply was refused, by which rule, and how to change that.
pub(super) fn explanations(record: &Evidence) -> Markup {
    html! {
        @for explanation in &record.explanations {
            (fact("Because", capitalized(&explanation.reason)))
            (fact("Rule", html! {
                code { (explanation.policy_ref) }
                @if !explanation.agent_policy_ref.is_empty() {
                    " or the agent's " code { (explanation.agent_policy_ref) } ", whichever was stricter. "
                    a href={ "/console/agents/" (record.agent_id) "#effective-policy" } {
                        "See which applies today"
                    }
                }
            }))
            (fact("To change it", capitalized(&explanation.fix)))
        }
    }
}

pub(super) fn story(call: &WholeCall) -> Markup {
    let records = &call.records;
    let data: BTreeSet<_> =
        records.iter().flat_map(|record| &record.classification.handling).collect();
    let tokens: u64 =
        records.iter().map(|record| record.execution.tokens.total()).fold(0, u64::saturating_add);
    let generations = records.iter().map(|record| &record.policy_decision.policy_version);
    let generations: BTreeSet<_> =
        generations.filter(|generation| !generation.is_empty()).collect();
    html! {
        p.lead { (outcome_in_words(call)) }
        @if call.never_left() {
            p.notice.info {
                "Nothing reached the provider. What is said of its data is what Talon had decided to do."
            }
        }
        dl {
            @for record in records { (explanations(record)) }
            (fact("Data found", html! { @for kind in data { div { (capitalized(&kind.to_string())) } } }))
            (fact("Flow rules", html! {
                @for sentence in records.iter().flat_map(Evidence::flow_sentences) { div { (sentence) } }
            }))
            @if call.tries > 0 { (fact("Tries", grouped(call.tries.into()))) }
            (fact("Reply", html! {
                @if let Some(last) = records.iter().rfind(|record| record.response.is_some()) { (reply(last)) }
            }))
            (fact("Cost", html! {
                @for total in &call.costs {
                    (money(total.cost, &total.currency))
                    @if total.estimated_cost > Money::ZERO {
                        small { (money(total.estimated_cost, &total.currency)) " of it estimated" }
                    }
                }
                @if call.costs.is_empty() { "Nothing" }
                @if tokens > 0 { small { (counted(tokens, "token")) } }
            }))
            (fact("Policy generation", html! {
                @for generation in generations { div { code { (generation) } } }
            }))
        }
    }
}

fn reply(record: &Evidence) -> Markup {
    let Some(response) = &record.response else { return html! {} };
    let provider = record.request.as_ref().map_or("The provider", |request| &request.provider);
    html! {
        @if let Some(status) = response.http_status {
            (provider) " answered " (status) "."
        } @else {
            (words(response.ending)) ", at " (provider) "."
        }
        @if let Some(failure) = record.execution.connect_failure { " The cause was: " (failure) "." }
        @if !record.policy_decision.allowed {
            @if response.earlier_bytes_delivered {
                " The caller got its start, and then Talon's refusal."
            } @else {
                " The caller got Talon's refusal instead."
            }
        }
        @if !response.tools_called.is_empty() { small { "It calls " (list(&response.tools_called)) } }
    }
}
