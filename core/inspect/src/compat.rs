//! Released names that have a successor.

use talon_domain::family::Family;
use talon_domain::policy::Provider;
use talon_domain::route::Route;
use talon_domain::run::{RunApi, RunFormat};

use crate::providers::{RunModel, RunPrompt, RunReply, read_reply};

/// The route of a message on a Responses WebSocket.
#[deprecated(note = "use `socket_message_route`")]
pub fn socket_route(message: &[u8]) -> Route {
    crate::socket_message_route(Route::Responses, message).unwrap_or(Route::Responses)
}

/// A `POST` that asks for one whole reply, not a stream.
#[deprecated(note = "use `providers::TurnRequest`")]
pub struct RunRequest {
    /// The path below the provider's base.
    pub path: &'static str,
    pub body: serde_json::Value,
}

/// The request that asks the provider for a run's next turn, as Messages or Chat Completions.
#[deprecated(note = "use `providers::RunModel::request`")]
#[allow(deprecated)]
pub fn run_request(provider: &Provider, prompt: &RunPrompt<'_>) -> RunRequest {
    let (family, _) = released_format(provider.family);
    let provider = Provider { family, run_api: RunApi::ChatCompletions, ..provider.clone() };
    let name = family.to_string().parse().expect("a family's name is a provider's");
    let request = RunModel::new(&name, &provider, prompt.model, prompt.transcript).request(prompt);
    let path = match request.path.as_str() {
        "/v1/messages" => "/v1/messages",
        "/openai/v1/chat/completions" => "/openai/v1/chat/completions",
        _ => "/v1/chat/completions",
    };
    RunRequest { path, body: request.body }
}

/// Reads the reply to a [`run_request`]. `None` if it is not in the family's format.
#[deprecated(note = "use `providers::RunModel::reply`")]
pub fn run_reply(family: Family, reply: &[u8]) -> Option<RunReply> {
    let (family, format) = released_format(family);
    read_reply(family, format, reply)
}

/// These functions spoke Chat Completions to every family but Anthropic's.
fn released_format(family: Family) -> (Family, RunFormat) {
    match family {
        Family::Anthropic => (family, RunFormat::Messages),
        Family::Azure => (family, RunFormat::Chat),
        Family::OpenAi | Family::Gemini | Family::Bedrock | Family::Vertex => {
            (Family::OpenAi, RunFormat::Chat)
        }
    }
}
