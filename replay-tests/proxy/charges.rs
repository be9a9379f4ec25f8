//! Tests that a call is charged for what its reply says has run, at the built-in prices.

use serde_json::json;
use talon_standins::Reply;

use super::*;

const CHAT: &str = "v1/chat/completions";

/// Serves with the built-in prices, and one stand-in behind every provider.
async fn listed_proxy(baseline: &str, agent: &str) -> Rig {
    let provider = Provider::start().await.unwrap();
    let site = site(baseline, agent);
    let aliased = "model_aliases: {quick: gpt-5.4-mini}, fallback: [{provider: openai}]";
    let providers = [
        ("openai", ""),
        ("anthropic", ""),
        ("gemini", ""),
        ("mistral", ""),
        ("azure", ""),
        ("aliased", aliased),
    ];
    for (name, more) in providers {
        site.proxy_to(name, provider.address, more).unwrap();
    }
    site.run(&format!("secrets set a-talon-key {KEY}")).unwrap();
    let mut rig = Rig::on(site).await;
    rig.provider = provider;
    rig
}

impl Rig {
    /// Makes a call that gets this reply, and returns its settlement.
    async fn settled(&self, path: &str, request: Value, reply: Value) -> Value {
        self.provider.will(Reply::json(200, &reply));
        assert_eq!(code_of(self.post(path, &request)).await, "200", "{request}");
        self.settlement().await
    }

    async fn cost(&self, path: &str, request: Value, reply: Value) -> f64 {
        let record = self.settled(path, request, reply).await;
        assert_eq!(record["execution"]["cost_basis"], "reported");
        charged(&record).1
    }

    /// Makes a call whose reply is a stream of these events, and returns its cost.
    async fn streamed_cost(&self, path: &str, request: Value, events: &[Value]) -> f64 {
        let events: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
        self.provider.will(Reply::events(events));
        assert_eq!(text_of(self.post(path, &request)).await.0, 200);
        charged(&self.settlement().await).1
    }
}

/// A chat completion of 10,000 tokens in and 1,000 out.
fn completion(model: &str) -> Value {
    json!({ "model": model, "usage": { "prompt_tokens": 10_000, "completion_tokens": 1000 } })
}

/// A response or a message of the same size.
fn response(model: &str) -> Value {
    json!({ "model": model, "usage": { "input_tokens": 10_000, "output_tokens": 1000 } })
}

/// The object with more fields. One that is an object in both gets the fields of both.
fn with(mut object: Value, more: Value) -> Value {
    for (key, value) in more.as_object().unwrap() {
        let is_in_both = object[key].is_object() && value.is_object();
        object[key] =
            if is_in_both { with(object[key].take(), value.clone()) } else { value.clone() };
    }
    object
}

#[tokio::test]
async fn the_model_that_ran_is_charged() {
    let rig = listed_proxy("{}", "").await;
    let cases = [
        ("mistral/v1", "mistral-small-latest", "mistral-small-latest", 0.0021),
        ("azure/openai/deployments/prod", "prod", "gpt-4o-mini-2024-07-18", 0.0021),
        ("azure/openai/v1", "prod", "gpt-4o-mini", 0.0021),
        // A snapshot may cost more than its model, and a router may serve another model.
        ("openai/v1", "gpt-4o", "gpt-4o-2024-05-13", 0.065),
        ("openai/v1", "gpt-5.5", "gpt-5.4-mini", 0.012),
        (
            "openai/v1",
            "ft:gpt-4o-mini-2024-07-18:acme::a",
            "ft:gpt-4o-mini-2024-07-18:acme::a",
            0.0042,
        ),
        // A name that has no price says nothing.
        ("openai/v1", "gpt-5.4-mini", "/models/weights.gguf", 0.012),
        ("openai/v1", "gpt-5.4-mini", "", 0.012),
        ("aliased/v1", "quick", "quick", 0.012),
    ];
    for (base, asked, ran, cost) in cases {
        let path = format!("{base}/chat/completions");
        let record = rig.settled(&path, json!({ "model": asked }), completion(ran)).await;
        let execution = &record["execution"];
        assert_eq!(
            (charged(&record).1, &execution["pricing_known"]),
            (cost, &json!(true)),
            "{ran}"
        );
    }
    assert_eq!(rig.admin("GET /v1/agents/a").await["attention"], json!([]));
    assert_eq!(rig.admin("GET /v1/costs").await["groups"][0]["unpriced_requests"], 0);

    let path = format!("openai/{CHAT}");
    assert_eq!(rig.cost(&path, json!({ "model": "x" }), completion("x")).await, 0.48);
    assert_eq!(rig.admin("GET /v1/agents/a").await["attention"], json!(["unpriced_model"]));
    assert_eq!(rig.admin("GET /v1/costs").await["groups"][0]["unpriced_requests"], 1);

    let leaked = completion("ana@example.org");
    rig.cost(&path, json!({ "model": "gpt-5.4-mini" }), leaked).await;
    rig.assert_holds_none_of(&["ana@example.org"]);
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn azure_names_a_deployments_model_in_a_header_of_its_responses() {
    let rig = listed_proxy("{}", "").await;
    let whole = response("prod").to_string();
    let event = json!({ "type": "response.completed", "response": response("prod") });
    let streamed = format!("data: {event}\n\n");
    for (media_type, body) in [("application/json", whole), ("text/event-stream", streamed)] {
        let headers =
            vec![("content-type", media_type), ("x-ms-served-model", "gpt-4o-mini-2024-07-18")];
        rig.provider.will(Reply::Raw(200, headers, body.into()));
        text_of(rig.post("azure/openai/v1/responses", &json!({ "model": "prod" }))).await;
        assert_eq!(charged(&rig.settlement().await), ("reported", 0.0021));
    }
}

#[tokio::test]
async fn azure_keeps_openais_fees_when_it_gets_prices_of_its_own() {
    let rig = listed_proxy("{}", "").await;
    let prices = "providers: {azure: {models: {prod: {input_per_1m: 1, output_per_1m: 0}}}}";
    rig.site.write("pricing/models.yaml", prices).unwrap();
    rig.reload().await;
    let reply = with(response("prod"), json!({ "output": [{ "type": "file_search_call" }] }));
    assert_eq!(
        rig.cost("azure/openai/v1/responses", json!({ "model": "prod" }), reply).await,
        0.0125
    );
}

#[tokio::test]
async fn short_iterations_do_not_add_up_to_a_long_context() {
    let rig = listed_proxy("{}", "").await;
    for (inputs, cost) in [([90_000, 90_000], 0.0185), ([10_000, 170_000], 0.0925)] {
        let iterations = inputs.map(|input| json!({ "type": "message", "input_tokens": input }));
        let usage = json!({ "usage": { "input_tokens": 180_000, "iterations": iterations } });
        let reply = with(response("claude-haiku-5-5"), usage);
        let request = json!({ "model": "claude-haiku-5-5" });
        assert_eq!(rig.cost("anthropic/v1/messages", request, reply).await, cost);
    }
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn an_alias_keeps_its_models_price_at_a_fallback() {
    let rig = listed_proxy("{defaults: {unpriced_models: deny}}", "").await;
    for ran in ["quick", "gpt-5.4-mini-2026-03-17"] {
        rig.provider.will(Reply::json(503, &json!({})));
        let path = format!("aliased/{CHAT}");
        let record = rig.settled(&path, json!({ "model": "quick" }), completion(ran)).await;
        assert_eq!((&record["request"]["provider"], charged(&record).1), (&json!("openai"), 0.012));
    }
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn the_operators_price_holds_and_so_does_that_of_the_decision() {
    let rig = listed_proxy("{}", "").await;
    let price = |input: u32| {
        let price = format!("{{input_per_1m: {input}, output_per_1m: 0}}");
        let models = format!("{{prod: {price}, gpt-5.4-mini: {price}}}");
        rig.site
            .write("pricing/models.yaml", format!("providers: {{openai: {{models: {models}}}}}"))
    };
    price(100).unwrap();
    rig.reload().await;
    let path = format!("openai/{CHAT}");
    assert_eq!(rig.cost(&path, json!({ "model": "prod" }), completion("gpt-4o-mini")).await, 1.0);
    // The built-in factor of a tier applies to the operator's price.
    let priority = with(completion("gpt-5.4-mini"), json!({ "service_tier": "priority" }));
    assert_eq!(rig.cost(&path, json!({ "model": "gpt-5.4-mini" }), priority).await, 2.0);

    let provider = rig.provider.will_stream();
    let request = json!({ "model": "gpt-5.4-mini", "models": ["gpt-5.5-pro"], "stream": true });
    let open = rig.post(&path, &request).send().await.unwrap();
    price(900).unwrap();
    rig.reload().await;
    provider.send(format!("data: {}\n\ndata: [DONE]\n\n", completion("gpt-5.4-mini"))).unwrap();
    open.text().await.unwrap();
    assert_eq!(charged(&rig.settlement().await), ("reported", 1.0));
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn a_hosted_tool_is_reserved_and_costs_only_if_it_ran() {
    let rig = listed_proxy("{}", "").await;
    let declaring = |kind| json!({ "model": "gpt-5.4-mini", "tools": [{ "type": kind }] });
    let unused = response("gpt-5.4-mini");
    let record =
        rig.settled("openai/v1/responses", declaring("image_generation"), unused.clone()).await;
    assert_eq!(charged(&record).1, 0.012);
    assert!(record["execution"]["estimated_cost"].as_f64().unwrap() > 0.09);
    let record = rig.settled("openai/v1/responses", declaring("web_search"), unused.clone()).await;
    assert_eq!(charged(&record).1, 0.012);
    assert!(record["execution"]["estimated_cost"].as_f64().unwrap() > 0.01);

    let search = |action| json!({ "type": "web_search_call", "action": { "type": action } });
    let call = |kind| json!({ "type": kind, "status": "completed" });
    let image = json!({
        "input_tokens": 300, "input_tokens_details": { "image_tokens": 200, "text_tokens": 100 },
        "output_tokens": 4000, "total_tokens": 4300,
    });
    let no_image = json!({ "input_tokens": 0, "output_tokens": 0, "total_tokens": 0 });
    let cases = [
        (json!({ "output": [search("search"), search("open_page"), search("search")] }), 0.032),
        (
            json!({
                "output": [search("search"), search("search")],
                "tool_usage": { "web_search": { "num_requests": 1 }, "image_gen": no_image },
            }),
            0.022,
        ),
        (json!({ "output": [call("file_search_call"), call("file_search_call")] }), 0.017),
        (
            json!({ "output": [call("code_interpreter_call"), call("code_interpreter_call")] }),
            0.042,
        ),
        (
            json!({ "output": [call("image_generation_call")], "tool_usage": { "image_gen": image } }),
            0.1341,
        ),
        (json!({ "output": [call("image_generation_call")] }), 0.262),
    ];
    for (work, cost) in cases {
        let reply = with(unused.clone(), work);
        let request = declaring("image_generation");
        assert_eq!(rig.cost("openai/v1/responses", request.clone(), reply.clone()).await, cost);
        let last = json!({ "type": "response.completed", "response": reply });
        assert_eq!(rig.streamed_cost("openai/v1/responses", request, &[last]).await, cost);
    }

    let searched = json!({ "usage": { "server_tool_use": { "web_search_requests": 3 } } });
    let reply = with(response("claude-opus-5-5"), searched);
    let record =
        rig.settled("anthropic/v1/messages", json!({ "model": "claude-opus-5-5" }), reply).await;
    assert_eq!(charged(&record).1, 0.09);
    let fee = json!({ "tool": "web_search", "uses": 3, "cost": 0.03 });
    assert_eq!(record["execution"]["charges"][1], fee);

    // Google's newer models charge for each search, and its older ones for the prompt.
    for (model, cost) in [("gemini-3.8-flash", 0.028), ("gemini-2.5-flash", 0.035)] {
        let reply = json!({
            "candidates": [{ "groundingMetadata": { "webSearchQueries": ["a", "", "b"] } }],
            "usageMetadata": { "promptTokenCount": 0 },
        });
        let path = format!("gemini/v1beta/models/{model}:generateContent");
        assert_eq!(rig.cost(&path, json!({}), reply).await, cost);
    }
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn a_stream_that_ends_early_is_charged_for_the_work_that_it_showed() {
    let rig = listed_proxy("{}", "").await;
    let extra_cost = async |path: &str, request: &Value, events: &[Value]| {
        let without_work = rig.streamed_cost(path, request.clone(), &events[..1]).await;
        let with_work = rig.streamed_cost(path, request.clone(), events).await;
        assert_eq!(rig.settlement().await["execution"]["cost_basis"], "estimated");
        ((with_work - without_work) * 1e6).round() / 1e6
    };

    let item = |step, kind| json!({ "type": format!("response.output_item.{step}"), "item": { "type": kind } });
    let events = [
        json!({ "type": "response.created", "response": { "model": "gpt-5.4-mini" } }),
        item("added", "web_search_call"),
        item("done", "web_search_call"),
        item("added", "image_generation_call"),
        item("done", "image_generation_call"),
        item("added", "image_generation_call"),
    ];
    let request = json!({ "model": "gpt-5.4-mini", "tools": [{ "type": "image_generation" }] });
    assert_eq!(extra_cost("openai/v1/responses", &request, &events).await, 0.51);

    let start = json!({ "type": "message_start", "message": response("claude-sonnet-4-6") });
    let advisor =
        json!({ "type": "advisor_20260301", "name": "advisor", "model": "claude-opus-5-5" });
    let request = json!({ "model": "claude-sonnet-4-6", "tools": [advisor] });
    let failed = json!({ "type": "advisor_tool_result_error" });
    let cases = [
        (json!({ "type": "web_search_tool_result", "content": [] }), 0.01),
        (json!({ "type": "advisor_tool_result", "content": { "type": "advisor_result" } }), 0.05),
        (json!({ "type": "advisor_tool_result", "content": failed }), 0.0),
        (json!({ "type": "fallback", "to": { "model": "claude-opus-5-5" } }), 0.015),
    ];
    for (block, cost) in cases {
        let events =
            [start.clone(), json!({ "type": "content_block_start", "content_block": block })];
        assert_eq!(extra_cost("anthropic/v1/messages", &request, &events).await, cost, "{block}");
    }
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn each_iteration_costs_what_its_own_model_does() {
    let rig = listed_proxy("{}", "").await;
    let iteration = |kind, model, input, output| json!({ "type": kind, "model": model, "input_tokens": input, "output_tokens": output });
    let advice = iteration("advisor_message", "claude-fable-5-2", 100_000, 500);
    let own = iteration("message", "claude-sonnet-4-6", 10_000, 1000);
    let advisor =
        json!({ "type": "advisor_20260301", "name": "advisor", "model": "claude-fable-5-2" });
    let request = json!({ "model": "claude-sonnet-4-6", "tools": [advisor] });
    let advised = |iterations: Vec<&Value>| {
        with(response("claude-sonnet-4-6"), json!({ "usage": { "iterations": iterations } }))
    };
    let path = "anthropic/v1/messages";
    assert_eq!(rig.cost(path, request.clone(), advised(vec![&own])).await, 0.045);
    let reply = advised(vec![&own, &advice, &advice, &advice]);
    let record = rig.settled(path, request.clone(), reply.clone()).await;
    assert_eq!(
        (charged(&record).1, &record["execution"]["tokens"]["input"]),
        (2.505, &json!(310_000))
    );
    let events = [
        json!({ "type": "message_start", "message": response("claude-sonnet-4-6") }),
        json!({ "type": "message_delta", "usage": reply["usage"] }),
        json!({ "type": "message_delta", "usage": reply["usage"] }),
        json!({ "type": "message_stop" }),
    ];
    assert_eq!(rig.streamed_cost(path, request.clone(), &events).await, 2.505);
    // More iterations than a record lists are all charged.
    assert_eq!(rig.cost(path, request, advised(vec![&advice; 50])).await, 41.045);

    let declined = iteration("message", "claude-fable-5-2", 10_000, 100);
    let answered = iteration("fallback_message", "claude-opus-4-8", 10_000, 1000);
    let reply = with(
        response("claude-opus-4-8"),
        json!({ "usage": { "iterations": [declined, answered] } }),
    );
    let request = json!({ "model": "claude-fable-5-2", "fallbacks": "default" });
    assert_eq!(rig.cost(path, request, reply).await, 0.159);
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn a_tier_is_reserved_as_asked_and_charged_as_served() {
    let rig = listed_proxy("{}", "").await;
    let fast = json!({ "model": "claude-opus-5-5", "speed": "fast", "max_tokens": 1000 });
    let cases = [
        (json!({ "speed": "fast", "service_tier": "standard" }), 0.12),
        (json!({ "service_tier": "standard" }), 0.12),
        (json!({ "speed": "standard" }), 0.06),
        (json!({ "speed": "fast", "inference_geo": "us" }), 0.132),
    ];
    for (usage, cost) in cases {
        let reply = with(response("claude-opus-5-5"), json!({ "usage": usage }));
        let record = rig.settled("anthropic/v1/messages", fast.clone(), reply).await;
        assert_eq!(charged(&record).1, cost, "{usage}");
        assert!(record["execution"]["estimated_cost"].as_f64().unwrap() > 0.04);
    }
    let cases = [
        ("priority", "priority", 0.024),
        ("fast", "priority", 0.024),
        ("fast", "", 0.024),
        ("priority", "default", 0.012),
        ("auto", "priority", 0.024),
        ("flex", "flex", 0.006),
        ("flex", "", 0.012),
        ("auto", "on_demand", 0.012),
    ];
    for (asked, served, cost) in cases {
        let request = json!({ "model": "gpt-5.4-mini", "service_tier": asked });
        let reply = with(completion("gpt-5.4-mini"), json!({ "service_tier": served }));
        assert_eq!(
            rig.cost(&format!("openai/{CHAT}"), request, reply).await,
            cost,
            "{asked} {served}"
        );
    }
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn policy_can_forbid_a_tier_under_any_providers_word_for_it() {
    let baseline = "{constraints: {forbidden_service_tiers: [priority]}}";
    let rig = listed_proxy(baseline, "policies: {forbidden_service_tiers: [ultrafast]}").await;
    let fallback = json!({ "model": "m", "fallbacks": [{ "model": "n", "speed": "fast" }] });
    let cases = [
        ("openai/v1/chat/completions", json!({ "model": "m", "service_tier": "priority" })),
        ("openai/v1/chat/completions", json!({ "model": "m", "service_tier": "FAST" })),
        ("openai/v1/responses", json!({ "model": "m", "service_tier": "ultrafast" })),
        ("anthropic/v1/messages", json!({ "model": "m", "speed": "fast" })),
        ("anthropic/v1/messages", fallback),
        ("gemini/v1beta/models/m:generateContent", json!({ "serviceTier": "priority" })),
    ];
    for (path, request) in cases {
        assert_eq!(
            code_of(rig.post(path, &request)).await,
            "403 service_tier_not_allowed",
            "{request}"
        );
    }
    let numbered = rig.post("gemini/v1beta/models/m:generateContent", &json!({ "serviceTier": 3 }));
    assert!(code_of(numbered).await.starts_with("400"));
    assert_eq!(rig.provider.count(), 0);
    let flex = json!({ "model": "gpt-5.4-mini", "service_tier": "flex" });
    assert_eq!(code_of(rig.post("openai/v1/chat/completions", &flex)).await, "200");
}

#[tokio::test]
async fn tokens_cost_what_their_kind_does() {
    let rig = listed_proxy("{}", "").await;
    let of = |modality, tokens| json!([{ "modality": modality, "tokenCount": tokens }]);
    let image = json!({
        "promptTokenCount": 0, "candidatesTokenCount": 1120, "candidatesTokensDetails": of("IMAGE", 1120),
    });
    let audio = json!({
        "promptTokenCount": 10_000, "promptTokensDetails": of("AUDIO", 8000),
        "cachedContentTokenCount": 5000, "cacheTokensDetails": of("AUDIO", 4000),
    });
    for (model, usage, cost) in
        [("gemini-3-pro-image", image, 0.1344), ("gemini-2.5-flash", audio, 0.00473)]
    {
        let path = format!("gemini/v1beta/models/{model}:generateContent");
        assert_eq!(rig.cost(&path, json!({}), json!({ "usageMetadata": usage })).await, cost);
    }

    let spoken = json!({ "usage": {
        "prompt_tokens_details": { "audio_tokens": 1000 }, "completion_tokens_details": { "audio_tokens": 500 },
    }});
    let reply = with(completion("gpt-audio"), spoken);
    let path = format!("openai/{CHAT}");
    assert_eq!(rig.cost(&path, json!({ "model": "gpt-audio" }), reply).await, 0.0915);

    let lifetimes = json!({ "ttl_12h_tokens": 4000, "ttl_30m_tokens": 2000 });
    let written = json!({ "cache_write_tokens": 6000, "cache_write_tokens_details": lifetimes });
    let reply =
        with(response("gpt-6.2-sol"), json!({ "usage": { "input_tokens_details": written } }));
    assert_eq!(
        rig.cost("openai/v1/responses", json!({ "model": "gpt-6.2-sol" }), reply).await,
        0.043
    );

    let reasoning = |tokens| json!({ "completion_tokens_details": { "reasoning_tokens": tokens } });
    let counts = json!({ "prompt_tokens": 100, "completion_tokens": 50 });
    let cases = [
        (with(reasoning(950), json!({ "total_tokens": 1100 })), 1000),
        (json!({ "total_tokens": 1100 }), 1000),
        (reasoning(950), 1000),
        (with(reasoning(30), json!({ "total_tokens": 180 })), 80),
        (with(reasoning(30), json!({ "total_tokens": 150 })), 50),
    ];
    for (usage, output) in cases {
        let reply = json!({ "usage": with(counts.clone(), usage) });
        let record = rig.settled(&path, json!({ "model": "gpt-5.4-mini" }), reply).await;
        assert_eq!(record["execution"]["tokens"]["output"], output);
    }
}
