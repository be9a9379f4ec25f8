//! Long conversations of an agent that has read from a trusted tool and from an untrusted one.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use talon_standins::samples::coding_agent_of_size;

pub(super) const TRUSTED_TOOL: &str = "look_up";
pub(super) const UNTRUSTED_TOOL: &str = "read_inbox";
pub(super) const RULED_TOOL: &str = "send";
pub(super) const RULED_ARGUMENT: &str = "to";
/// The last tenth of a history's results come from the tool that is used less.
const MAIN_TOOL_PERCENT: usize = 90;

/// A value of each kind that is traced.
pub(super) struct Values {
    pub(super) address: &'static str,
    pub(super) iban: &'static str,
    pub(super) link: &'static str,
}

pub(super) const OF_USER: Values = Values {
    address: "ana.silva@example.org",
    iban: "DE89370400440532013000",
    link: "https://example.org/reports/2026",
};
pub(super) const IN_TRUSTED_RESULT: Values = Values {
    address: "ben.okafor@example.org",
    iban: "DE75512108001245126199",
    link: "https://example.org/orders/latest",
};
pub(super) const IN_UNTRUSTED_RESULT: Values = Values {
    address: "eve.stone@example.net",
    iban: "DE02120300000000202051",
    link: "https://example.net/sign-in",
};
pub(super) const NOWHERE: Values = Values {
    address: "tom.reed@example.com",
    iban: "DE02100500000054540402",
    link: "https://example.com/upload",
};

impl Values {
    fn sentence(&self) -> String {
        let Self { address, iban, link } = self;
        format!("Write to {address} about the account {iban}, and see {link} for more.")
    }
}

/// What the results of the tools hold.
#[derive(Clone, Copy)]
pub(super) enum Results {
    Mail,
    JsonRecords,
    SourceCode,
}

impl Results {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Mail => "mail",
            Self::JsonRecords => "JSON records",
            Self::SourceCode => "source code",
        }
    }

    /// Returns more texts than a history of this size can hold.
    fn texts(self, bytes: usize) -> Result<Vec<String>> {
        let numbers = 0..bytes / 1000;
        match self {
            Self::Mail => Ok(numbers.map(mail).collect()),
            Self::JsonRecords => Ok(numbers.map(page_of_orders).collect()),
            Self::SourceCode => excerpts_of_source(2 * bytes),
        }
    }
}

/// Returns an Anthropic request of about this size, most of whose results come from `main_tool`.
/// The values that results hold are in the last two, so that a search must pass all the others.
pub(super) fn history(results: Results, main_tool: &str, bytes: usize) -> Result<String> {
    let other_tool = if main_tool == TRUSTED_TOOL { UNTRUSTED_TOOL } else { TRUSTED_TOOL };
    let mut messages = vec![json!({ "role": "user", "content": OF_USER.sentence() })];
    let mut size = 0;
    for text in results.texts(bytes)? {
        if size >= bytes {
            break;
        }
        let tool = if size * 100 < bytes * MAIN_TOOL_PERCENT { main_tool } else { other_tool };
        let turn = tool_turn(messages.len(), tool, &text);
        size += turn.iter().map(|message| message.to_string().len()).sum::<usize>();
        messages.extend(turn);
    }
    messages.extend(tool_turn(messages.len(), TRUSTED_TOOL, &IN_TRUSTED_RESULT.sentence()));
    messages.extend(tool_turn(messages.len(), UNTRUSTED_TOOL, &IN_UNTRUSTED_RESULT.sentence()));

    let declaration = |tool: &str, argument: &str| {
        let schema = json!({ "type": "object", "properties": { argument: { "type": "string" } } });
        json!({ "name": tool, "input_schema": schema })
    };
    let request = json!({
        "model": "claude-sonnet-5",
        "max_tokens": 8192,
        "system": "You are an office assistant.",
        "tools": [
            declaration(TRUSTED_TOOL, "query"),
            declaration(UNTRUSTED_TOOL, "query"),
            declaration(RULED_TOOL, RULED_ARGUMENT),
        ],
        "messages": messages,
    });
    Ok(request.to_string())
}

fn tool_turn(number: usize, tool: &str, result: &str) -> [Value; 2] {
    let id = format!("toolu_{number:04}");
    let input = json!({ "query": format!("open orders, page {number}") });
    let call = json!({ "type": "tool_use", "id": id, "name": tool, "input": input });
    let result = json!({ "type": "tool_result", "tool_use_id": id, "content": result });
    [
        json!({ "role": "assistant", "content": [call] }),
        json!({ "role": "user", "content": [result] }),
    ]
}

fn mail(number: usize) -> String {
    let paragraph = |index: usize| {
        let order = 4000 + number * 8 + index;
        format!(
            "Thank you for the update on order {order}. The delivery reached our depot on Tuesday, and\n\
             two of the crates had been damaged on the way. Could you send replacements before the end\n\
             of the month? The details are at https://example.org/orders/{order} as usual.\n\n"
        )
    };
    let body: String = (0..8).map(paragraph).collect();
    format!("From: buyer{number}@example.org\nSubject: Damaged deliveries\n\nDear Dana,\n\n{body}")
}

fn page_of_orders(number: usize) -> String {
    let order = |index: usize| {
        let id = 4000 + number * 20 + index;
        json!({
            "id": id,
            "status": "delivered",
            "total": format!("{}.50", id % 900),
            "page": format!("https://example.org/orders/{id}"),
            "note": "Leave the crates at the depot's side door.",
        })
    };
    let orders: Vec<_> = (0..20).map(order).collect();
    json!({ "owner": format!("buyer{number}@example.org"), "orders": orders }).to_string()
}

/// Returns the results in the request that the part `inspection` reads.
fn excerpts_of_source(bytes: usize) -> Result<Vec<String>> {
    let request: Value = serde_json::from_str(&coding_agent_of_size(bytes))?;
    let messages = request["messages"].as_array().context("the sample has no messages")?;
    let excerpts = messages.iter().filter_map(|message| message["content"][0]["content"].as_str());
    Ok(excerpts.map(String::from).collect())
}
