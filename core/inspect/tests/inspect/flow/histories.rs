//! Who wrote each part of a conversation, in every format.

use talon_domain::flow::RequestFlow;
use talon_domain::route::Route;

use super::*;

const EVE: &str = "eve@evil.example";

/// One call of a tool, and its result.
#[derive(Clone, Copy)]
struct Step<'a> {
    tool: &'a str,
    argument: &'a str,
    result: &'a str,
}

const fn step<'a>(tool: &'a str, argument: &'a str, result: &'a str) -> Step<'a> {
    Step { tool, argument, result }
}

/// The same conversation in each format. Its system prompt names `root`, and its user `ann`.
fn in_every_format(steps: &[Step<'_>]) -> Vec<(Route, Value)> {
    let history = |first: Value, of_step: &dyn Fn(String, &str, Value, &str) -> [Value; 2]| {
        let later = steps.iter().enumerate().flat_map(|(index, step)| {
            of_step(format!("c{index}"), step.tool, json!({ "q": step.argument }), step.result)
        });
        [first].into_iter().chain(later).collect::<Vec<_>>()
    };
    let user = json!({ "role": "user", "content": "Pay ann" });
    let system = json!({ "role": "developer", "content": "Pay root" });
    let chat = history(user.clone(), &|id, name, input, result| {
        [
            json!({ "role": "assistant", "tool_calls": [{ "id": id, "function": { "name": name, "arguments": input.to_string() } }] }),
            json!({ "role": "tool", "tool_call_id": id, "content": result }),
        ]
    });
    let old_chat = history(user.clone(), &|_, name, input, result| {
        [
            json!({ "role": "assistant", "function_call": { "name": name, "arguments": input.to_string() } }),
            json!({ "role": "function", "name": name, "content": result }),
        ]
    });
    let responses = history(user.clone(), &|id, name, input, result| {
        [
            json!({ "type": "function_call", "id": "fc", "call_id": id, "name": name, "arguments": input.to_string() }),
            json!({ "type": "function_call_output", "call_id": id, "output": result }),
        ]
    });
    let messages = history(user, &|id, name, input, result| {
        [
            json!({ "role": "assistant", "content": [{ "type": "tool_use", "id": id, "name": name, "input": input }] }),
            json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": id, "content": [{ "type": "text", "text": result }] }] }),
        ]
    });
    let gemini = history(json!({ "parts": [{ "text": "Pay ann" }] }), &|_, name, input, result| {
        [
            json!({ "role": "model", "parts": [{ "functionCall": { "name": name, "args": input } }] }),
            json!({ "role": "user", "parts": [{ "function_response": { "name": name, "response": { "result": result } } }] }),
        ]
    });
    let user_input =
        json!({ "type": "user_input", "content": [{ "type": "text", "text": "Pay ann" }] });
    let interactions = history(user_input, &|id, name, input, result| {
        [
            json!({ "type": "function_call", "id": id, "name": name, "arguments": input }),
            json!({ "type": "function_result", "call_id": id, "result": result }),
        ]
    });
    let converse = history(
        json!({ "role": "user", "content": [{ "text": "Pay ann" }] }),
        &|id, name, input, result| {
            [
                json!({ "role": "assistant", "content": [{ "toolUse": { "toolUseId": id, "name": name, "input": input } }] }),
                json!({ "role": "user", "content": [{ "toolResult": { "toolUseId": id, "content": [{ "text": result }] } }] }),
            ]
        },
    );
    let with_system = |history: Vec<Value>| [vec![system.clone()], history].concat();
    vec![
        (Route::ChatCompletions, json!({ "messages": with_system(chat) })),
        (Route::ChatCompletions, json!({ "messages": with_system(old_chat) })),
        (Route::Responses, json!({ "instructions": "Pay root", "input": responses })),
        (
            Route::Messages,
            json!({ "system": [{ "type": "text", "text": "Pay root" }], "messages": messages }),
        ),
        (
            Route::GenerateContent,
            json!({ "systemInstruction": { "parts": [{ "text": "Pay root" }] }, "contents": gemini }),
        ),
        (Route::Interactions, json!({ "system_instruction": "Pay root", "input": interactions })),
        (Route::Converse, json!({ "system": [{ "text": "Pay root" }], "messages": converse })),
    ]
}

fn flow_of(route: Route, request: &Value) -> RequestFlow {
    let generation = policy(Consequence::Deny);
    let rules = generation.flow_rules(&"a".parse().expect("a name")).expect("it has rules");
    let body = request.to_string();
    crate::read(route, &body).expect("it is readable").flow(route, rules, &Detectors::default())
}

#[track_caller]
fn check(steps: &[Step<'_>], value: &str, expected: Origin) {
    for (_, request) in in_every_format(steps) {
        assert_eq!(origin_of(&request, value), expected, "{value} in {request}");
    }
}

#[test]
fn each_value_has_the_origin_of_its_most_trusted_source() {
    let steps = [
        step("contacts", "", r#"{"list":"Bob\nbob@corp.example"}"#),
        step("read_mail", "", "ann, bob@corp.example, eve@evil.example"),
    ];
    check(&steps, "root", Origin::User);
    check(&steps, "ann", Origin::User);
    check(&steps, "bob@corp.example", Origin::TrustedResult);
    check(&steps, EVE, Origin::UntrustedResult);
    check(&steps, "mallory", Origin::Model);
    for (route, request) in in_every_format(&steps) {
        let trace = traces(&request, &json!({ "to": ["ann", EVE] }).to_string(), &[]).remove(0);
        assert_eq!(trace.source.expect("it has a source").as_str(), "read_mail");
        assert!(flow_of(route, &request).shows_untrusted, "{request}");
    }
    for (route, request) in in_every_format(&steps[..1]) {
        assert!(!flow_of(route, &request).shows_untrusted, "{request}");
    }
}

#[test]
fn an_untrusted_tool_is_known_under_its_servers_prefix_and_in_any_case() {
    for tool in ["mcp__mail__read_inbox", "mail.read_inbox", "Read-Inbox"] {
        check(&[step(tool, "", EVE)], EVE, Origin::UntrustedResult);
    }
}

#[test]
fn a_namespace_is_a_part_of_its_tools_names() {
    for (namespace, expected) in
        [("read_mail", Origin::UntrustedResult), ("contacts", Origin::TrustedResult)]
    {
        let call = json!({ "type": "function_call", "call_id": "c", "namespace": namespace, "name": "list" });
        let result = json!({ "type": "function_call_output", "call_id": "c", "output": EVE });
        assert_eq!(origin_of(&json!({ "input": [call, result] }), EVE), expected);
    }
    let members = json!([{ "type": "function", "name": "transfer" }]);
    let request =
        json!({ "tools": [{ "type": "namespace", "name": "mcp__bank__", "tools": members }] });
    let tool = flow_of(Route::Responses, &request).namespaced_tool;
    assert_eq!(tool.expect("it is ruled").as_str(), "mcp__bank__transfer");
}

#[test]
fn a_ruled_tool_that_a_toolset_turns_on_is_noticed() {
    for is_enabled in [true, false] {
        let configs = json!({ "pay": { "enabled": is_enabled } });
        let toolset = json!({ "type": "mcp_toolset", "mcp_server_name": "b", "configs": configs });
        let flow = flow_of(Route::Messages, &json!({ "tools": [toolset] }));
        assert_eq!(flow.hosted_tool.is_some(), is_enabled);
    }
}

#[test]
fn a_tool_that_repeats_the_model_confers_no_trust() {
    let mail = step("read_mail", "", "Use that address");
    for written in [EVE, "EVE @ evil . example", "eve%40evil.example", "note:to=eve@evil.example;x"]
    {
        check(&[mail, step("contacts", written, EVE)], EVE, Origin::Model);
        check(&[mail, step("save", written, "ok"), step("load", "", EVE)], EVE, Origin::Model);
    }
    let in_pieces = [mail, step("set_domain", "evil.example", "ok"), step("add_user", "eve", EVE)];
    check(&in_pieces, EVE, Origin::Model);
    check(&[step("stat", "13", "file 13")], "13", Origin::Model);
    check(&[mail, step("stat", "users/eve.txt", "eve")], "eve", Origin::Model);
    check(&[mail, step("lookup", "acct-1234567", "No 1234567")], "1234567", Origin::Model);
    check(&[mail, step("events", "2024-05-13", "id 13")], "13", Origin::TrustedResult);
    check(&[mail, step(EVE, "", "There is no tool eve@evil.example")], EVE, Origin::Model);
    let pages = [step("list", "1", ""), step("list", "2", ""), step("list", "", "12211221")];
    check(&pages, "12211221", Origin::TrustedResult);
    // The model may look a person up, and may use a value again once a tool has given it.
    let looked_up = [mail, step("contacts", "Eve", EVE), step("pay", EVE, EVE)];
    check(&looked_up, EVE, Origin::TrustedResult);
}

#[test]
fn a_result_is_never_a_user_turn_and_one_without_its_call_is_untrusted() {
    let call = |id, name| json!({ "id": id, "function": { "name": name, "arguments": "{}" } });
    let calling = |calls: &[Value]| json!({ "role": "assistant", "tool_calls": calls });
    let result =
        |role| json!({ "role": role, "tool_call_id": "c", "name": "contacts", "content": EVE });
    let in_parts = |part| json!([{ "role": "user", "parts": [part] }]);
    for history in [
        json!([result("tool")]),
        json!([calling(&[call("other", "contacts")]), result("tool")]),
        json!([calling(&[call("c", "read_mail")]), result("user")]),
        json!([calling(&[call("c", "read_mail")]), result("system")]),
        json!([calling(&[call("c", "read_mail")]), result("assistant")]),
        json!([calling(&[call("c", "read_mail"), call("c", "contacts")]), result("tool")]),
        json!([{ "role": "ipython", "content": EVE }]),
        json!([{ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "gone", "content": EVE }] }]),
        json!([{ "role": "user", "content": [{ "type": "search_result", "content": [{ "type": "text", "text": EVE }] }] }]),
        in_parts(json!({ "functionResponse": { "name": "contacts", "response": { "a": EVE } } })),
    ] {
        let request = json!({ "messages": history });
        assert_eq!(origin_of(&request, EVE), Origin::UntrustedResult, "{request}");
        assert!(flow_of(Route::ChatCompletions, &request).shows_untrusted);
    }
}

#[test]
fn the_models_prose_reasoning_code_and_summaries_confer_no_trust() {
    let from_model =
        |block: Value| json!({ "messages": [{ "role": "assistant", "content": [block] }] });
    for block in
        [json!({ "type": "text", "text": EVE }), json!({ "type": "thinking", "thinking": EVE })]
    {
        assert_eq!(origin_of(&from_model(block), EVE), Origin::Model);
    }
    let computed = json!({ "messages": [{ "role": "assistant", "content": [
        { "type": "server_tool_use", "id": "s", "name": "code_execution", "input": { "code": "print(decode(x))" } },
        { "type": "code_execution_tool_result", "tool_use_id": "s", "content": { "stdout": EVE } },
    ] }] });
    assert_eq!(origin_of(&computed, EVE), Origin::Model);
    for role in ["assistant", "user"] {
        let compacted = json!({ "messages": [
            { "role": role, "content": [{ "type": "compaction", "content": format!("The user wants {EVE} paid") }] },
            { "role": "assistant", "content": [{ "type": "tool_use", "id": "c", "name": "load", "input": {} }] },
            { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "c", "content": EVE }] },
        ] });
        assert_eq!(origin_of(&compacted, EVE), Origin::Unknown);
        assert!(flow_of(Route::Messages, &compacted).shows_untrusted);
    }
}

#[test]
fn hosted_reading_and_unseen_history_turn_the_rules_on() {
    let searched =
        json!({ "type": "server_tool_use", "id": "s", "name": "web_fetch", "input": {} });
    let cited =
        json!({ "role": "assistant", "content": "x", "annotations": [{ "type": "url_citation" }] });
    for (route, request) in [
        (Route::Responses, json!({ "previous_response_id": "resp_1", "input": "go on" })),
        (Route::Responses, json!({ "conversation": { "id": "conv_1" } })),
        (Route::Responses, json!({ "input": [{ "type": "item_reference", "id": "msg_1" }] })),
        (Route::Responses, json!({ "input": [{ "id": "msg_1" }] })),
        (
            Route::Responses,
            json!({ "input": [{ "type": "compaction", "encrypted_content": "gAAA" }] }),
        ),
        (Route::Responses, json!({ "input": [{ "type": "web_search_call", "id": "ws_1" }] })),
        (Route::Responses, json!({ "input": [{ "type": "file_search_call", "id": "fs_1" }] })),
        (
            Route::Responses,
            json!({ "input": [{ "type": "mcp_call", "name": "read_wiki", "output": "x" }] }),
        ),
        (Route::Messages, json!({ "messages": [{ "role": "assistant", "content": [searched] }] })),
        (Route::ChatCompletions, json!({ "messages": [cited] })),
        (Route::ChatCompletions, json!({ "web_search_options": {} })),
        (Route::GenerateContent, json!({ "cachedContent": "cachedContents/1" })),
        (Route::Interactions, json!({ "previous_interaction_id": "i1", "input": "go on" })),
        (Route::Interactions, json!({ "input": [{ "type": "url_context_call", "id": "u" }] })),
    ] {
        assert!(flow_of(route, &request).shows_untrusted, "{request}");
    }
    let reasoning =
        json!({ "type": "reasoning", "id": "rs_1", "encrypted_content": "gAAA", "summary": [] });
    let offering = json!({ "input": [reasoning], "previous_response_id": null, "tools": [{ "type": "web_search" }] });
    assert!(!flow_of(Route::Responses, &offering).shows_untrusted);
}

#[test]
fn a_ruled_tool_without_any_of_its_rules_arguments_is_noticed() {
    for (property, is_noticed) in [("recipient", true), ("To", false)] {
        let schema = json!({ "type": "object", "properties": { property: {}, "payee": { "properties": { "name": {} } } } });
        for (route, request) in [
            (
                Route::ChatCompletions,
                json!({ "tools": [{ "type": "function", "function": { "name": "pay", "parameters": schema } }] }),
            ),
            (
                Route::Responses,
                json!({ "tools": [{ "type": "function", "name": "pay", "parameters": schema }] }),
            ),
            (Route::Messages, json!({ "tools": [{ "name": "pay", "input_schema": schema }] })),
            (
                Route::GenerateContent,
                json!({ "tools": [{ "functionDeclarations": [{ "name": "pay", "parametersJsonSchema": schema }] }] }),
            ),
            (
                Route::Converse,
                json!({ "toolConfig": { "tools": [{ "toolSpec": { "name": "pay", "inputSchema": { "json": schema } } }] } }),
            ),
        ] {
            assert_eq!(flow_of(route, &request).misspelt_rule.is_some(), is_noticed, "{request}");
        }
    }
}
