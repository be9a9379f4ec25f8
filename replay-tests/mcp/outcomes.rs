//! Tests what Talon makes of a tool's answer: its errors, its requests for input and its images.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::*;

async fn desk_of(source_keys: &str, definitions: &str) -> (Desk, ToolServer) {
    let tools = ["move_file", "write_file", "read_file"].map(|name| text_tool(name, ""));
    let server = ToolServer::start(tools.into()).await.unwrap();
    let source = format!("{}, {source_keys}", all_tools_of(&server));
    let desk = serve(site(REDACT, &agent_with(&source, definitions, ""))).await;
    desk.until_listed("read_file").await;
    (desk, server)
}

fn tool_error(text: &str) -> Value {
    json!({ "result": { "isError": true, "content": [{ "type": "text", "text": text }] } })
}

#[tokio::test]
async fn an_error_means_no_effect_only_where_the_file_says_so() {
    const FAILED: &str = "failed attempt_failed error";
    const UNKNOWN: &str = "unknown operation_outcome_unknown error";
    let definitions = "move_file: {source: desk, errors_mean_no_effect: true}";
    let (desk, server) = desk_of("read_only: ['read_*']", definitions).await;
    let protocol_error = |code: i32| json!({ "error": { "code": code, "message": "no" } });
    for (index, (tool, answer, expected)) in [
        ("move_file", tool_error("no such file"), FAILED),
        ("move_file", protocol_error(-32602), FAILED),
        ("move_file", protocol_error(-32001), UNKNOWN),
        ("write_file", tool_error("no such file"), UNKNOWN),
        ("read_file", protocol_error(-32001), FAILED),
    ]
    .into_iter()
    .enumerate()
    {
        server.served().script.push_back(answer);
        let result = desk.call_in("", tool, json!({ "text": index.to_string() })).await;
        assert_eq!(told(&result), expected, "{index}");
    }
}

#[tokio::test]
async fn a_tool_that_asks_for_input_fails_and_is_not_attempted_again() {
    let (desk, server) = desk_of("", "").await;
    let answers = [
        json!({ "result": { "resultType": "input_required", "requestState": "1" } }),
        json!({ "error": { "code": -32021, "message": "elicitation is needed" } }),
        json!({ "error": { "code": -32042, "message": "visit this page" } }),
    ];
    for answer in answers {
        server.served().script.push_back(answer.clone());
        let call =
            async || desk.call_in("", "write_file", json!({ "text": answer.to_string() })).await;
        let refused = call().await;
        let results = [told(&refused), told(&desk.finish(&refused).await), told(&call().await)];
        assert_eq!(results, ["failed mcp_input_required error"; 3], "{answer}");
    }
    assert_eq!(server.served().calls.len(), 3);
    assert_eq!(desk.attention().await, json!([]));
}

#[tokio::test]
async fn a_large_image_is_passed_on_unchanged_while_the_text_beside_it_is_redacted() {
    let (desk, server) = desk_of("", "").await;
    // In text, a detector would take the part between the marks for a card's number.
    let data = format!("{0}+4111111111111111/{0}==", "////".repeat(150_000));
    let image = json!({ "type": "image", "mimeType": "image/png", "data": data });
    let short = json!({ "type": "image", "mimeType": "image/png", "data": "ana@example.org" });
    let content = json!([image, { "type": "text", "text": "from ana@example.org" }, short]);
    let result = json!({ "content": content, "structuredContent": { "a/b": [image] } });
    server.served().script.push_back(json!({ "result": result }));

    let passed = desk.call_in("", "read_file", json!({})).await;
    assert!(
        passed["content"][0] == image && passed["structuredContent"]["result"]["a/b"][0] == image
    );
    assert_eq!(
        [&passed["content"][1]["text"], &passed["content"][2]["data"]],
        ["from [EMAIL]", "[EMAIL]"]
    );
    assert_eq!(desk.last_record().await["classification"]["not_inspected"], json!(["image"]));
}

#[tokio::test]
async fn a_text_that_is_cut_short_says_so() {
    let (desk, server) = desk_of("", "").await;
    server.served().script.push_back(result_with(&"line\n".repeat(300_000)));
    assert_eq!(desk.call_in("", "read_file", json!({})).await["content"][1]["text"], "[cut short]");
}

#[tokio::test]
async fn a_text_file_in_base64_is_screened_as_text() {
    let (desk, server) = desk_of("", "").await;
    let file = |text: &str| {
        let resource = json!({ "uri": "file:///notes", "blob": BASE64_STANDARD.encode(text) });
        json!({ "type": "resource", "resource": resource })
    };
    let sent = file("write to ana@example.org");
    let result = json!({ "content": [sent], "structuredContent": { "content": [sent] } });
    server.served().script.push_back(json!({ "result": result }));
    let passed = desk.call_in("", "read_file", json!({})).await;
    assert_eq!(passed["content"][0], file("write to [EMAIL]"));
    let written_back = json!({ "text": passed["content"][0]["resource"]["blob"] });
    assert_eq!(
        told(&desk.call_in("", "write_file", written_back).await),
        "argument_redacted error"
    );
    assert_eq!(passed["structuredContent"]["result"]["content"][0], file("write to [EMAIL]"));
}
