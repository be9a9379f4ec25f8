//! Tests the rules on destination, models, personal data and tools, layer by layer.

use serde_json::{Value, json};
use talon_standins::Request;
use talon_standins::samples::{chat, coding_agent, tool_turn};

use crate::rig::*;

const EMAIL: &str = "write to ana@example.org";
const CARD: &str = "charge 4111 1111 1111 1111";

/// The baseline, the agent's file, a request, and what must become of it.
type Case<'a> = (&'a str, &'a str, Request, &'a str);

async fn check(rig: &Rig, cases: &[Case<'_>]) {
    for (baseline, agent, request, expected) in cases {
        rig.set_policy(baseline, agent).await;
        assert_eq!(rig.send(request).await, *expected, "{baseline} {agent} {:?}", request.body);
        if *expected != ALLOWED {
            let explanation = &rig.last_record().await["explanations"][0];
            assert_eq!(explanation["code"], *expected);
            assert!(
                ["fix", "policy_ref"]
                    .iter()
                    .all(|key| explanation[key].as_str().is_some_and(|text| text.len() > 7))
            );
        }
    }
}

fn model(name: &str) -> Request {
    Request::chat("a", chat(name, "hello"))
}

fn with(mut request: Request, key: &str, value: Value) -> Request {
    let mut body: Value = serde_json::from_slice(&request.body).unwrap();
    body[key] = value;
    request.body = body.to_string().into();
    request
}

#[tokio::test]
async fn only_known_routes_of_one_enabled_provider_pass() {
    let site = site("{}", "");
    let providers = "providers:
    off: {enabled: false, base_url: 'https://off.example'}
    one: {enabled: true, base_url: 'https://shared.example:1'}
    two: {enabled: true, base_url: 'https://shared.example:2'}
    deep: {enabled: true, base_url: 'https://deep.example/openai/v1/'}";
    site.edit_config("providers:", providers).unwrap();
    let rig = Rig::on(site).await;
    let cases = [
        ("POST", "API.OpenAI.com.", "/v1/chat/completions", ALLOWED),
        ("POST", "deep.example", "/openai/v1/chat/completions", ALLOWED),
        ("POST", "deep.example", "/v1/chat/completions", "route_not_governed"),
        ("POST", "api.openai.com.evil.example", "/v1/chat/completions", "destination_not_governed"),
        ("POST", "off.example", "/v1/chat/completions", "destination_not_governed"),
        ("POST", "shared.example", "/v1/chat/completions", "destination_not_governed"),
        ("POST", "api.openai.com", "/v1/files", "route_not_governed"),
        ("POST", "api.anthropic.com", "/v1/messages/batches", "route_not_governed"),
        ("PUT", "api.openai.com", "/v1/chat/completions", "method_not_allowed"),
        ("GET", "api.openai.com", "/v1/chat/completions", "method_not_allowed"),
        ("GET", "api.openai.com", "/v1/files", "route_not_governed"),
        ("GET", "api.openai.com", "/v1/models?limit=5", ALLOWED),
    ];
    for (method, host, path, expected) in cases {
        let body = if method == "GET" { String::new() } else { chat("gpt-4o", "hello") };
        assert_eq!(
            rig.send(&Request { method, ..Request::post("a", host, path, body) }).await,
            expected,
            "{host}{path}"
        );
    }
    assert_eq!(evidence(&rig.site, "--sandbox a").len(), cases.len());
}

#[tokio::test]
async fn a_model_must_pass_every_list() {
    let site = site("{}", "");
    site.edit_config("openai: {", "openai: {blocked_models: [o3], model_aliases: {fast: gpt-4o}, ")
        .unwrap();
    let rig = Rig::on(site).await;
    let mini = "policies: {models: {allowed: [gpt-4o-mini, fast, 'acme/*']}}";
    let denied = "model_not_allowed";
    let no_4o = "{constraints: {blocked_models: [gpt-4o]}}";
    let image = json!([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]}]);
    let fallback = with(
        Request::messages("a", chat("acme/m", "hi")),
        "fallbacks",
        json!([{"model": "large"}]),
    );
    let responses = Request::post("a", "api.openai.com", "/v1/responses", r#"{"input":"hi"}"#);
    let cases = [
        ("{}", mini, model("acme/m"), ALLOWED),
        ("{}", mini, model("acmez/m"), denied),
        ("{}", mini, model("fast"), denied),
        ("{}", mini, fallback, denied),
        ("{}", mini, with(model("gpt-4o"), "messages", image.clone()), denied),
        ("{}", mini, responses.clone(), "model_required_for_policy_evaluation"),
        ("{}", "", model("o3"), denied),
        (no_4o, "policies: {models: {allowed: [gpt-4o]}}", model("gpt-4o"), denied),
        (no_4o, "", model("GPT-4o-2024-08-06"), denied),
        (no_4o, "", model("gpt-4o-mini"), ALLOWED),
        (
            "{constraints: {allowed_providers: [anthropic]}}",
            "",
            model("gpt-4o"),
            "provider_not_allowed",
        ),
        (
            "{}",
            "policies: {allowed_providers: [Anthropic]}",
            model("gpt-4o"),
            "provider_not_allowed",
        ),
        ("{defaults: {unpriced_models: deny}}", "", model("gpt-99"), "pricing_unavailable"),
        (
            "{constraints: {uninspected_content: deny}}",
            "",
            with(model("gpt-4o"), "messages", image),
            "content_not_inspected",
        ),
    ];
    check(&rig, &cases).await;
    rig.site.edit_config("gateway:\n", "sovereignty: {mode: eu_strict}\ngateway:\n").unwrap();
    check(&rig, &[("{}", "", model("gpt-4o"), "region_not_allowed")]).await;
}

#[tokio::test]
async fn tiers_are_taken_before_redaction_and_both_egress_blocks_must_allow() {
    let rig = Rig::start("{}", "").await;
    let eu_only = "{defaults: {pii_action: redact}, constraints: {egress: {rules: [{tier: confidential, allowed_regions: [eu]}]}}}";
    let internal = "policies: {data_classification: {max_data_tier: Internal}}";
    let closed =
        "policies: {egress: {default_action: deny, rules: [{tier: 0, allowed_providers: ['*']}]}}";
    let cases = [
        (eu_only, "", ask(EMAIL), ALLOWED),
        (eu_only, "", ask(CARD), "egress_tier_destination_disallowed"),
        (eu_only, closed, ask("hello"), ALLOWED),
        (eu_only, closed, ask(EMAIL), "egress_destination_disallowed"),
        (REDACT, internal, ask(EMAIL), ALLOWED),
        (REDACT, internal, ask(CARD), "data_tier_exceeded"),
        ("{constraints: {max_data_tier: 0}}", internal, ask(EMAIL), "data_tier_exceeded"),
    ];
    check(&rig, &cases).await;
}

#[tokio::test]
async fn an_agent_can_only_tighten_the_action_on_personal_data() {
    let rig = Rig::start("{}", "").await;
    let block = "{defaults: {pii_action: block}}";
    let violation = "pii_policy_violation";
    let own = |keys: &str| format!("policies: {{data_classification: {{{keys}}}}}");
    let redacts = own("input_scan: true, redact_pii: true");
    let blocks = own("block_on_pii: true");
    let not_email = own("block_on_pii: true, disabled_entities: [EMAIL_ADDRESS]");
    let exempt = "{defaults: {pii_action: block}, pii_allow: {domains: [example.org], ranges: [10.0.0.0/8], values: ['4111111111111111']}}";
    let in_tool = Request::messages("a", coding_agent("go", [tool_turn(1, "cat owners", EMAIL)]));
    let thinking = json!([{"role": "assistant", "content": [{"type": "thinking", "thinking": EMAIL, "signature": "c2ln"}]}]);
    let signed = with(in_tool.clone(), "messages", thinking);
    let in_query =
        Request { path: "/v1/chat/completions?to=ana%40example.org".into(), ..ask("hello") };
    let strict = "{defaults: {pii_action: redact}, constraints: {pii_in_signed_content: deny}}";
    let refused = [
        (block, &*redacts, ask(EMAIL), violation),
        (block, &not_email, ask(EMAIL), violation),
        (REDACT, &blocks, ask(EMAIL), violation),
        (block, "", in_tool.clone(), violation),
        (REDACT, "", in_query, violation),
        (strict, "", signed.clone(), violation),
    ];
    check(&rig, &refused).await;

    let observed = "{defaults: {pii_action: block}, scan_tool_content: evidence_only}";
    let leaves_as_sent = [
        ("{}", "", ask(EMAIL), true),
        ("{}", &*redacts, ask(EMAIL), false),
        ("{}", &not_email, ask(EMAIL), true),
        (REDACT, &not_email, ask(EMAIL), false),
        (REDACT, "", in_tool.clone(), false),
        (REDACT, "", signed, true),
        (observed, "", in_tool, true),
        (exempt, "", ask(&format!("{EMAIL} at 10.20.30.40, {CARD}")), true),
    ];
    for (baseline, agent, request, unchanged) in leaves_as_sent {
        check(&rig, &[(baseline, agent, request.clone(), ALLOWED)]).await;
        let sent = String::from_utf8(request.body.to_vec()).unwrap();
        assert_eq!(
            rig.forwarded(),
            if unchanged { sent } else { sent.replace("ana@example.org", "[EMAIL]") }
        );
    }
    rig.assert_holds_none_of(&["ana@", "example.org", "4111111111111111"]);
}

#[tokio::test]
async fn every_route_gets_the_same_verdict_and_counting_is_free() {
    let rig = Rig::start(REDACT, "").await;
    let messages = json!([{"role": "user", "content": EMAIL}]);
    let routes = [
        ("/v1/completions", "prompt", json!(EMAIL)),
        ("/v1/embeddings", "input", json!([EMAIL])),
        ("/v1/responses", "input", json!(EMAIL)),
        ("/v1/messages", "messages", messages.clone()),
        ("/v1/messages/count_tokens", "messages", messages),
    ];
    for (path, key, value) in routes {
        let body = json!({"model": "gpt-4o", key: value}).to_string();
        assert_eq!(
            rig.send(&Request::post("a", "api.openai.com", path, body.clone())).await,
            ALLOWED
        );
        assert_eq!(rig.forwarded(), body.replace("ana@example.org", "[EMAIL]"));
        assert_eq!(
            rig.last_record().await["execution"]["cost"] == 0.0,
            path.ends_with("count_tokens")
        );
    }
    assert_eq!(rig.last_record().await["invocation_type"], "gateway_count_tokens");
}

#[tokio::test]
async fn forbidden_tools_are_filtered_or_block_the_request() {
    let rig = Rig::start("{}", "").await;
    let tool = |name: &str| json!({"type": "function", "function": {"name": name}});
    let both = with(ask("hello"), "tools", json!([tool("Run_Shell"), tool("search")]));
    let forced = with(both.clone(), "tool_choice", tool("Run_Shell"));
    let no_shell = "{constraints: {forbidden_tools: ['run_*']}}";
    let violation = "tool_policy_violation";
    for (baseline, agent) in
        [(no_shell, ""), ("{}", "capabilities: {allowed_tools: [search, run_shell]}")]
    {
        check(&rig, &[(baseline, agent, both.clone(), ALLOWED)]).await;
        assert_eq!(
            serde_json::from_str::<Value>(&rig.forwarded()).unwrap()["tools"],
            json!([tool("search")])
        );
        assert_eq!(
            rig.last_record().await["tool_governance"]["tools_filtered"],
            json!(["Run_Shell"])
        );
    }
    let blocks = "capabilities: {tool_policy_action: block}";
    check(&rig, &[(no_shell, blocks, both, violation), (no_shell, "", forced, violation)]).await;
}
