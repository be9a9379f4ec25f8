//! Where tools are declared, and what is left when they are taken out.

use serde_json::{Value, json};
use talon_domain::route::Route::{self, *};

use crate::{facts, names, read, removing};

fn function(name: &str) -> Value {
    json!({ "type": "function", "name": name })
}

fn nested(name: &str) -> Value {
    json!({ "type": "function", "function": { "name": name } })
}

/// Takes `bad` out, and compares bytes, so that order and commas count.
#[track_caller]
fn check(route: Route, body: Value, expected: Value) {
    check_removing("bad", route, body, expected);
}

#[track_caller]
fn check_removing(name: &str, route: Route, body: Value, expected: Value) {
    let body = body.to_string();
    let remove = [name.parse().expect("a tool name")];
    let inspection = read(route, &body).expect("it is readable");
    assert!(inspection.content().tools.contains(&remove[0]));
    let rewritten = inspection.rewrite(|_| true, removing(&remove)).expect("it changes");
    assert_eq!(String::from_utf8_lossy(&rewritten), expected.to_string());
}

#[test]
fn tools_are_found_wherever_a_format_declares_them() {
    let chat = json!({
        "tools": [nested("a"), { "type": "custom", "custom": { "name": "b" } }, nested("a")],
        "functions": [{ "name": "Run_Shell" }], "web_search_options": {},
    });
    assert_eq!(names(&facts(ChatCompletions, &chat).tools), ["a", "b", "Run_Shell", "web_search"]);
    let responses = json!({
        "tools": [
            { "type": "shell" }, { "type": "namespace", "name": "n", "tools": [function("a")] },
            { "type": "mcp", "server_label": "crm", "allowed_tools": { "tool_names": ["b"] } },
        ],
        "input": [
            { "tools": [function("c")], "type": "additional_tools" },
            { "type": "tool_search_output", "tools": [function("d")] },
            { "type": "configuration_update", "tools": { "add": [{ "definition": function("e") }], "remove": [function("z")] } },
        ],
    });
    assert_eq!(
        names(&facts(Responses, &responses).tools),
        ["shell", "a", "mcp", "mcp:crm", "b", "c", "d", "e"]
    );
    let messages = json!({
        "tools": [{ "type": "bash_20250124", "name": "bash" }, { "type": "browser_toolset_20260801" }],
        "mcp_servers": [{ "name": "crm" }],
        "messages": [{ "content": [{ "type": "tool_addition", "tool": { "definition": { "name": "a" } } }] }],
    });
    assert_eq!(
        names(&facts(Messages, &messages).tools),
        ["bash", "browser_toolset_20260801", "mcp", "mcp:crm", "a"]
    );
}

#[test]
fn a_tool_that_the_request_depends_on_is_fixed() {
    let signed = json!({ "type": "compaction", "signature": "s", "tool_changes": [{ "type": "tool_addition", "tool": { "name": "a" } }] });
    let found = json!({ "type": "tool_result", "content": [{ "type": "tool_reference", "tool_name": "a" }] });
    let only = json!({ "type": "allowed_tools", "mode": "required", "tools": [function("a")] });
    for (route, body) in [
        (
            ChatCompletions,
            json!({ "tools": [nested("a"), nested("b")], "tool_choice": nested("a") }),
        ),
        (
            ChatCompletions,
            json!({ "functions": [{ "name": "a" }], "function_call": { "name": "a" } }),
        ),
        (ChatCompletions, json!({ "tools": [nested("a")], "tool_choice": "required" })),
        (Responses, json!({ "tools": [function("a"), function("b")], "tool_choice": only })),
        (
            Messages,
            json!({ "tool_choice": { "type": "tool", "name": "a" }, "tools": [{ "name": "a" }, { "name": "b" }] }),
        ),
        (Messages, json!({ "messages": [{ "content": [signed] }] })),
        (Messages, json!({ "tools": [{ "name": "a" }], "messages": [{ "content": [found] }] })),
    ] {
        assert_eq!(names(&facts(route, &body).fixed_tools), ["a"], "{body}");
    }
    let free = json!({ "tools": [nested("a"), nested("b")], "tool_choice": "required" });
    assert!(facts(ChatCompletions, &free).fixed_tools.is_empty());
}

#[test]
fn any_choice_of_entries_can_be_taken_out_of_a_list() {
    for bad in 1..15 {
        let all = (0..4).map(|at| if bad >> at & 1 == 1 { "bad".into() } else { format!("t{at}") });
        let body = |names: Vec<String>| {
            let tools: Value = names.iter().map(|name| function(name)).collect();
            json!({ "tools": tools, "tool_choice": "auto" })
        };
        check(
            Responses,
            body(all.clone().collect()),
            body(all.filter(|name| name != "bad").collect()),
        );
    }
}

#[test]
fn the_last_tool_takes_the_fields_that_depend_on_it() {
    check(
        ChatCompletions,
        json!({ "tools": [nested("bad")], "model": "m", "tool_choice": "auto", "parallel_tool_calls": true, "web_search_options": {} }),
        json!({ "model": "m", "web_search_options": {} }),
    );
    check(
        ChatCompletions,
        json!({ "function_call": "auto", "functions": [{ "name": "bad" }] }),
        json!({}),
    );
    check(
        Messages,
        json!({ "tool_choice": { "type": "auto" }, "tools": [{ "name": "bad" }], "messages": [] }),
        json!({ "messages": [] }),
    );
    check_removing(
        "web_search",
        ChatCompletions,
        json!({ "model": "m", "web_search_options": {} }),
        json!({ "model": "m" }),
    );
}

#[test]
fn a_list_of_allowed_tools_never_widens() {
    let allowed = |tools: Value| json!({ "type": "allowed_tools", "allowed_tools": { "mode": "auto", "tools": tools } });
    let body = |tools: Value, choice: Value| json!({ "tools": tools, "tool_choice": choice });
    let both = json!([nested("bad"), nested("a")]);
    let good = json!([nested("a")]);
    let bad = json!([nested("bad")]);
    check(
        ChatCompletions,
        body(both.clone(), allowed(both.clone())),
        body(good.clone(), allowed(good.clone())),
    );
    check(ChatCompletions, body(both, allowed(bad.clone())), body(good, "none".into()));
    check(ChatCompletions, body(bad.clone(), allowed(bad)), json!({}));
    let server = json!({ "type": "mcp", "server_label": "crm", "allowed_tools": ["bad"] });
    check(
        Responses,
        json!({ "tools": [server, function("a")] }),
        json!({ "tools": [function("a")] }),
    );
}

#[test]
fn a_holder_goes_with_its_last_tool_unless_a_call_needs_it() {
    let search =
        |tools: Value| json!({ "type": "tool_search_output", "call_id": "c", "tools": tools });
    check(
        Responses,
        json!({
            "tools": [{ "type": "namespace", "name": "n", "tools": [function("bad")] }],
            "input": [{ "type": "additional_tools", "tools": [function("bad")] }, search(json!([function("bad")]))],
        }),
        json!({ "input": [search(json!([]))] }),
    );
    let change = |kind: &str| json!({ "role": "system", "content": [{ "type": kind, "tool": { "name": "bad" } }] });
    check(
        Messages,
        json!({ "messages": [{ "content": "hi" }, change("tool_addition"), change("tool_removal")] }),
        json!({ "messages": [{ "content": "hi" }] }),
    );
}

#[test]
fn an_mcp_server_goes_with_its_toolset() {
    let body = |servers: &[&str]| {
        let toolset = |name| json!({ "type": "mcp_toolset", "mcp_server_name": name });
        json!({
            "mcp_servers": servers.iter().map(|name| json!({ "name": name })).collect::<Value>(),
            "tools": servers.iter().map(toolset).collect::<Value>(),
        })
    };
    check_removing("mcp:crm", Messages, body(&["crm", "wiki"]), body(&["wiki"]));
    check_removing("mcp", Messages, body(&["crm", "wiki"]), json!({}));
}

#[test]
fn removal_and_redaction_combine() {
    let tool = |name, description| json!({ "name": name, "description": description });
    check(
        Messages,
        json!({ "tools": [tool("bad", "a@example.org"), tool("a", "b@example.org")] }),
        json!({ "tools": [tool("a", "[EMAIL]")] }),
    );
}

#[test]
fn removing_a_tool_that_is_not_there_changes_nothing() {
    let body = json!({ "tools": [function("a")], "tool_choice": "auto" }).to_string();
    assert_eq!(
        read(Responses, &body).unwrap().rewrite(|_| true, removing(&["b".parse().unwrap()])),
        None
    );
}
