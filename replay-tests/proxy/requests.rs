//! Tests what reaches a provider, and what a refused caller is told.

use serde_json::json;
use talon_standins::{Reply, Request, Turn, http};

use super::*;

#[tokio::test]
async fn an_app_changes_only_its_base_url_and_key() {
    let rig = proxy(REDACT, "").await;
    let body = r#"{ "model": "gpt-4o-mini", "x_new": 1.50, "messages": [] }"#;
    let request = rig.rest("POST /v1/proxy/openai/v1/chat/completions?beta=true&a=%20", KEY);
    let request = request
        .header("openai-beta", "x")
        .header("x-talon-client", "app")
        .header("accept-encoding", "gzip");
    let response = request.body(body).send().await.unwrap();
    let sent = rig.provider.received()[0].clone();
    assert_eq!(
        (sent.uri.to_string().as_str(), &sent.body[..]),
        ("/v1/chat/completions?beta=true&a=%20", body.as_bytes())
    );
    let headers = ["authorization", "openai-beta", "x-talon-client", "accept-encoding"]
        .map(|name| sent.header(name));
    assert_eq!(headers, ["Bearer vault-key-of-openai", "x", "", "identity"]);
    let id = response.headers()["x-talon-evidence-id"].to_str().unwrap().to_owned();
    assert_eq!(response.json::<Value>().await.unwrap(), Dialect::Chat.whole(&Turn::default()));
    assert_eq!(
        rig.admin(&format!("GET /v1/evidence/{id}")).await["secrets_accessed"][0],
        "openai-key"
    );
    assert_eq!(rig.settlement().await["response"]["request_record"], id);

    let places = [
        (Dialect::Anthropic, "x-api-key"),
        (Dialect::Gemini, "x-goog-api-key"),
        (Dialect::Gemini, ""),
    ];
    for (dialect, header) in places {
        let (provider, path, body) = dialect.request("to ana@example.org", false);
        let request =
            http().post(format!("{}/v1/proxy/{provider}{path}", rig.server().rest)).json(&body);
        let request = if header.is_empty() {
            request.query(&[("key", KEY)])
        } else {
            request.header(header, KEY)
        };
        assert_eq!(code_of(request).await, "200");
        let sent = rig.provider.received().last().unwrap().clone();
        let header = if header.is_empty() { "x-goog-api-key" } else { header };
        assert_eq!(
            (sent.header(header), sent.uri.query()),
            (&*format!("vault-key-of-{provider}"), None)
        );
        assert_says(rig.forwarded(), "to [EMAIL]");
    }
    assert_eq!(code_of(rig.rest("GET /v1/proxy/openai/v1/models", KEY)).await, "200");
    rig.provider
        .will(Reply::json(401, &json!({ "error": { "message": "bad key vault-key-of-openai" } })));
    assert_says(text_of(rig.chat("hello")).await.1, "bad key [CREDENTIAL]");
    rig.assert_holds_none_of(&["vault-key-of", KEY, "ana@example.org"]);
}

#[tokio::test]
async fn a_refusal_has_the_callers_shape_and_says_whether_to_retry() {
    let rig = proxy(
        "{defaults: {pii_action: block}}",
        "policies: {rate_limits: {requests_per_minute: 1}}",
    )
    .await;
    for dialect in Dialect::ALL {
        let response = rig.asking(dialect, "ana@example.org", true).send().await.unwrap();
        assert_eq!(response.headers()["x-should-retry"], "false");
        assert!(response.headers().contains_key("x-talon-evidence-id"));
        let body: Value = response.json().await.unwrap();
        let (code, expected) = match dialect {
            Dialect::Gemini => (&body["error"]["status"], "INVALID_ARGUMENT"),
            Dialect::Anthropic => (&body["type"], "error"),
            _ => (&body["error"]["code"], "pii_policy_violation"),
        };
        assert_eq!(code, expected);
    }
    let chat = "POST /v1/proxy/openai/v1/chat/completions";
    let hello = Dialect::Chat.request("hi", false).2;
    let cases = [
        (rig.rest(chat, "wrong"), "401 invalid_agent_key"),
        (rig.rest(chat, &rig.admin_key()), "401 invalid_agent_key"),
        (rig.post("nobody/v1/chat/completions", &hello), "400 invalid_request_error"),
        (rig.post("openai/v1/files", &hello), "403 route_not_governed"),
        (rig.rest(&chat.replace("POST", "PUT"), KEY), "405 method_not_allowed"),
        (rig.rest(chat, KEY).body("{"), "400 body_malformed_json"),
        (rig.chat("hi").header("content-encoding", "zstd"), "400 body_compressed"),
        (rig.chat("hi").header("x-talon-client", "c".repeat(1025)), "400 header_invalid"),
        (rig.rest(chat, KEY).body(vec![b' '; (32 << 20) + 1]), "413 payload_too_large"),
    ];
    for (request, expected) in cases {
        assert_eq!(code_of(request).await, expected);
    }
    assert_eq!((rig.provider.count(), code_of(rig.chat("hi")).await), (0, "200".into()));
    let limited = rig.chat("hi").send().await.unwrap();
    assert_eq!(limited.status(), 429);
    assert!(
        (1..=60).contains(&limited.headers()["retry-after"].to_str().unwrap().parse().unwrap())
    );
}

#[tokio::test]
async fn a_changed_key_holds_at_once() {
    let rig = proxy("{}", "").await;
    let steps = [
        ("secrets set openai-key second", "200"),
        ("secrets set openai-key third --agent b", "403 provider_key_unavailable"),
        ("secrets set a-talon-key another", "401 invalid_agent_key"),
    ];
    assert_eq!(code_of(rig.chat("hi")).await, "200");
    for (command, expected) in steps {
        rig.site.run(command).unwrap();
        assert_eq!(code_of(rig.chat("hi")).await, expected);
    }
    assert_eq!(rig.provider.received().last().unwrap().header("authorization"), "Bearer second");
}

#[tokio::test]
async fn a_path_picks_the_model_whatever_the_body_says() {
    let allowed = "policies: {models: {allowed: [gpt-4o-mini]}}";
    let aliases = "model_aliases: {small: gpt-4o-mini, large: o3}";
    let rig = proxy_with("{}", allowed, aliases).await;
    let body = Dialect::Chat.request("hi", false).2;
    let path = |name| format!("/openai/deployments/{name}/chat/completions?api-version=1");
    assert_eq!(
        code_of(rig.post(&format!("openai{}", path("large")), &body)).await,
        "403 model_not_allowed"
    );
    assert_eq!(code_of(rig.asking(Dialect::Gemini, "hi", false)).await, "403 model_not_allowed");
    assert_eq!(code_of(rig.post(&format!("openai{}", path("small")), &body)).await, "200");
    assert_eq!(rig.provider.received()[0].header("api-key"), "vault-key-of-openai");

    let hosts = format!(
        "  providers:\n    azure: {{enabled: true, base_url: 'https://eu.example.com', {aliases}}}\n    google: {{enabled: true, base_url: 'https://g.example.com', api_family: gemini}}\n"
    );
    rig.site.edit_config("  providers:\n", &hosts).unwrap();
    rig.reload().await;
    let (_, gemini, contents) = Dialect::Gemini.request("hi", true);
    let cases = [
        (Request::post("a", "eu.example.com", &path("small"), body.to_string()), ALLOWED),
        (
            Request::post("a", "eu.example.com", &path("large"), body.to_string()),
            "model_not_allowed",
        ),
        (Request::post("a", "g.example.com", gemini, contents.to_string()), "model_not_allowed"),
    ];
    for (request, expected) in cases {
        assert_eq!(rig.send(&request).await, expected);
    }
}

#[tokio::test]
async fn a_provider_can_have_responses_stored() {
    let rig = proxy_with("{}", "", "responses_store_mode: force_if_absent").await;
    for (body, sent) in
        [(json!({ "model": "o3" }), true), (json!({ "model": "o3", "store": false }), false)]
    {
        assert_eq!(code_of(rig.post("openai/v1/responses", &body)).await, "200");
        assert_eq!(rig.forwarded(), json!({ "model": "o3", "store": sent }).to_string());
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[tokio::test]
async fn nothing_is_sent_before_its_decision_is_synced() {
    crate::rig::stay_embedded();
    let site = site("{}", "");
    let provider = Provider::start().await.unwrap();
    site.proxy_to("openai", provider.address, "").unwrap();
    site.run(&format!("secrets set a-talon-key {KEY}")).unwrap();
    let rig = Rig::with_faulty_sync(site).await;
    assert_eq!(code_of(rig.chat("hi")).await, "200");
    rig.site.write("fail-sync", "").unwrap();
    assert_eq!(
        (code_of(rig.chat("hi")).await, provider.count()),
        ("503 evidence_unavailable".into(), 1)
    );
}

/// Gives the provider of this name a base URL with a path.
async fn move_base(rig: &Rig, name: &str, path: &str) {
    let config = rig.site.read("talon.config.yaml").unwrap();
    let start = format!("{name}: {{enabled: true, base_url: '");
    let (_, rest) = config.split_once(&start).unwrap();
    let (url, _) = rest.split_once('\'').unwrap();
    let moved = format!("{start}http://{}{path}'", rig.provider.address);
    rig.site.edit_config(&format!("{start}{url}'"), &moved).unwrap();
    rig.reload().await;
}

fn last_path(rig: &Rig) -> String {
    rig.provider.received().last().unwrap().uri.to_string()
}

#[tokio::test]
async fn a_version_at_the_end_of_a_base_url_replaces_the_callers() {
    let rig = proxy("{}", "").await;
    let body = Dialect::Chat.request("hi", false).2;
    // Each base has what comes before `/chat/completions` if the caller sends `/v1`, and if it does not.
    let cases = [
        ("/v1beta/openai/", "/v1beta/openai", "/v1beta/openai"),
        ("/v1/openai", "/v1/openai", "/v1/openai"),
        ("/api/paas/v4", "/api/paas/v4", "/api/paas/v4"),
        ("/v1beta1", "/v1beta1", "/v1beta1"),
        ("/openai/v1", "/openai/v1", "/openai/v1"),
        ("/v2/v1", "/v2/v1", "/v2/v1"),
        ("", "/v1", ""),
        ("/openai", "/openai/v1", "/openai"),
        ("/vllm", "/vllm/v1", "/vllm"),
        ("/v100-pool", "/v100-pool/v1", "/v100-pool"),
        (
            "/v1/account/gateway/openai",
            "/v1/account/gateway/openai/v1",
            "/v1/account/gateway/openai",
        ),
    ];
    for (base, with_version, without) in cases {
        move_base(&rig, "openai", base).await;
        for (version, expected) in [("/v1", with_version), ("", without)] {
            let request = rig.post(&format!("openai{version}/chat/completions"), &body);
            assert_eq!(code_of(request).await, "200", "{base}");
            assert_eq!(last_path(&rig), format!("{expected}/chat/completions"));
        }
    }
    move_base(&rig, "anthropic", "/v2").await;
    assert_eq!(code_of(rig.asking(Dialect::Anthropic, "hi", false)).await, "200");
    assert_eq!(last_path(&rig), "/v2/v1/messages");
}

#[tokio::test]
async fn fallbacks_runs_and_sandboxes_follow_a_base_urls_version() {
    let rig = proxy_with(
        "{defaults: {run_cost: 1000, daily_cost: 1000}}",
        "",
        "fallback: [{provider: backup}]",
    )
    .await;
    for (primary, backup, expected) in
        [("/v4", "", "/v1"), ("", "/v4", "/v4"), ("/v4", "/v3", "/v3")]
    {
        move_base(&rig, "openai", primary).await;
        move_base(&rig, "backup", backup).await;
        rig.provider.will(Reply::json(503, &json!({})));
        assert_eq!(code_of(rig.chat("hi")).await, "200");
        assert_eq!(last_path(&rig), format!("{expected}/chat/completions"));
    }

    rig.provider.forget();
    let run = rig
        .rest("POST /v1/runs", KEY)
        .json(&json!({"prompt": "hi", "provider": "openai", "model": "gpt-4o-mini"}));
    assert_eq!(answer(run).await.0, 202);
    eventually(async || rig.provider.count() > 0).await;
    let path = rig.provider.received()[0].uri.to_string();
    assert!(["/v4/chat/completions", "/v4/responses"].contains(&&*path), "{path}");

    let google = "    google: {enabled: true, base_url: 'https://g.example.com/v1beta/openai'}\n";
    rig.site.edit_config("  providers:\n", &format!("  providers:\n{google}")).unwrap();
    rig.reload().await;
    let body = Dialect::Chat.request("hi", false).2.to_string();
    let request = Request::post("a", "g.example.com", "/v1beta/openai/chat/completions", body);
    assert_eq!(rig.send(&request).await, ALLOWED);
}

#[tokio::test]
async fn the_agents_key_counts_wherever_it_is_and_no_header_moves_the_providers() {
    const PLACES: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
    let rig = proxy("{}", "").await;
    let with_key_in = |request: reqwest::RequestBuilder, place: &str| {
        PLACES.iter().fold(request, |request, name| {
            let key = if *name == place { KEY } else { "unrelated" };
            let scheme = if *name == "authorization" { "Bearer " } else { "" };
            request.header(*name, format!("{scheme}{key}"))
        })
    };
    let call = |dialect: Dialect| {
        let (provider, path, body) = dialect.request("hi", false);
        http().post(format!("{}/v1/proxy/{provider}{path}", rig.server().rest)).json(&body)
    };
    let received = || {
        let sent = rig.provider.received().last().unwrap().clone();
        (PLACES.map(|name| sent.header(name).to_owned()), sent.uri.query().map(String::from))
    };
    for place in PLACES {
        assert_eq!(code_of(with_key_in(call(Dialect::Chat), place)).await, "200");
        assert_eq!(received().0, ["Bearer vault-key-of-openai", "", "", ""]);
        assert_eq!(code_of(with_key_in(call(Dialect::Anthropic), place)).await, "200");
        assert_eq!(received().0, ["", "vault-key-of-anthropic", "", ""]);
    }
    let in_query = with_key_in(call(Dialect::Gemini), "").query(&[("key", KEY)]);
    assert_eq!(code_of(in_query).await, "200");
    assert_eq!(received(), (["", "", "", "vault-key-of-gemini"].map(String::from), None));
    let over_rest = || http().get(format!("{}/v1/actions", rig.server().rest));
    assert_eq!(answer(with_key_in(over_rest(), "x-api-key")).await.0, 200);

    let refusals = || {
        let records = evidence(&rig.site, "");
        records.iter().filter(|record| record["policy_decision"]["allowed"] == false).count()
    };
    assert_eq!(refusals(), 0);
    assert_eq!(code_of(with_key_in(call(Dialect::Chat), "")).await, "401 invalid_agent_key");
    assert_eq!(answer(with_key_in(over_rest(), "")).await.0, 401);
    assert_eq!(refusals(), 2);
}

#[tokio::test]
async fn a_providers_fixed_headers_outrank_the_callers() {
    let fixed = "headers: {OpenAI-Organization: org-of-the-operator, OpenAI-Project: ''}, \
        fallback: [{provider: backup}]";
    let rig = proxy_with("{}", "", fixed).await;
    rig.provider.will(Reply::json(503, &json!({})));
    let request = rig
        .chat("hi")
        .header("openai-organization", "org-1")
        .header("openai-organization", "org-2")
        .header("openai-project", "proj-1")
        .header("openai_project", "proj-2");
    assert_eq!(code_of(request).await, "200");
    let request = rig.chat("hi").header("connection", "openai-organization");
    assert_eq!(code_of(request.header("user-agent", "app/1")).await, "200");

    let values = |call: usize, name: &str| {
        let headers = rig.provider.received()[call].headers.clone();
        let all = headers.get_all(name).iter().map(|value| value.to_str().unwrap());
        all.collect::<Vec<_>>().join(" ")
    };
    let names = ["openai-organization", "openai-project", "openai_project"];
    assert_eq!(names.map(|name| values(0, name)), ["org-of-the-operator", "", ""]);
    // The fallback has no fixed headers, and must not get another provider's.
    assert_eq!(values(1, "openai-organization"), "org-1 org-2");
    assert_eq!(values(2, "openai-organization"), "org-of-the-operator");
    assert_eq!(values(0, "user-agent"), concat!("talon/", env!("CARGO_PKG_VERSION")));
    assert_eq!(values(2, "user-agent"), "app/1");
    assert!(!rig.admin("GET /v1/config").await.to_string().contains("org-of-the-operator"));
    rig.assert_holds_none_of(&["org-of-the-operator"]);
}

#[tokio::test]
async fn a_stream_to_mistral_goes_as_it_came_and_is_charged_by_its_last_chunk() {
    let rig = proxy("{}", "").await;
    rig.site.proxy_to("mistral", rig.provider.address, "").unwrap();
    rig.reload().await;
    let last = json!({
        "choices": [{"index": 0, "delta": {"content": "Salut"}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10},
    });
    let events = format!("data: {last}\n\ndata: [DONE]\n\n");
    rig.provider.will(Reply::events(events.clone()));
    let body = json!({"model": "mistral-small-latest", "stream": true, "messages": []});
    assert_eq!(text_of(rig.post("mistral/v1/chat/completions", &body)).await, (200, events));
    assert_eq!(rig.forwarded(), body.to_string());
    let tokens = &rig.settlement().await["execution"]["tokens"];
    assert_eq!((&tokens["input"], &tokens["output"]), (&json!(7), &json!(3)));
}
