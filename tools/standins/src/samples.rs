//! Builds request bodies for the demo, the tests and the benchmark.

use serde_json::{Value, json};

/// This crate's own source serves as the code that an agent reads.
const SOURCES: [&str; 4] = [
    include_str!("site.rs"),
    include_str!("supervisor.rs"),
    include_str!("gateway.rs"),
    include_str!("provider.rs"),
];

/// Returns an OpenAI chat request with one user message.
pub fn chat(model: &str, text: &str) -> String {
    json!({ "model": model, "messages": [{ "role": "user", "content": text }] }).to_string()
}

/// Returns a chat request of exactly this size, with nothing to find in it.
/// It panics if `bytes` is less than the size of an empty request.
pub fn chat_of_size(bytes: usize) -> String {
    let prose = "Our order of 12 March arrived with two of the 40 items missing. Please check \
                 the packing list, and tell me whether you will send them or refund them. ";
    let room = bytes - chat("gpt-4o-mini", "").len();
    chat("gpt-4o-mini", &prose.repeat(room / prose.len() + 1)[..room])
}

/// Returns a call of the `bash` tool and its result, as two Anthropic messages.
pub fn tool_turn(id: usize, command: &str, output: &str) -> [Value; 2] {
    let id = format!("toolu_{id:02}");
    let call =
        json!({ "type": "tool_use", "id": id, "name": "bash", "input": { "command": command } });
    [
        json!({ "role": "assistant", "content": [call] }),
        json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": id, "content": output }] }),
    ]
}

/// Returns an Anthropic request with a task, these turns and one tool.
pub fn coding_agent(task: &str, turns: impl IntoIterator<Item = [Value; 2]>) -> String {
    let task = json!({ "role": "user", "content": task });
    let messages: Vec<_> = [task].into_iter().chain(turns.into_iter().flatten()).collect();
    let schema = json!({ "type": "object", "properties": { "command": { "type": "string" } } });
    let request = json!({
        "model": "claude-sonnet-5",
        "max_tokens": 8192,
        "system": [{ "type": "text", "text": "You are a coding agent.", "cache_control": { "type": "ephemeral" } }],
        "tools": [{ "name": "bash", "description": "Runs a shell command.", "input_schema": schema }],
        "messages": messages,
    });
    request.to_string()
}

/// Returns a request of at least this size from an agent that has read source files, 100 lines
/// at a time.
pub fn coding_agent_of_size(bytes: usize) -> String {
    let lines: Vec<_> = SOURCES.iter().flat_map(|source| source.lines()).collect();
    let mut size = 0;
    let mut turns = Vec::new();
    for excerpt in lines.chunks(100).cycle() {
        if size >= bytes {
            break;
        }
        let turn = tool_turn(turns.len(), "cat src/site.rs", &excerpt.join("\n"));
        size += turn.iter().map(|message| message.to_string().len()).sum::<usize>();
        turns.push(turn);
    }
    coding_agent("Find out why the server does not start.", turns)
}
