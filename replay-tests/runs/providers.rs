//! Tests what a run sends to each family's models, and what it does when a provider refuses that.

use talon_standins::Dialect;

use super::*;

/// A provider and a model for each format.
const MODELS: [(&str, &str); 5] = [
    ("openai", "gpt-6-sol"),
    ("openai", "gpt-4o-mini"),
    ("mistral", "mistral-small-latest"),
    ("anthropic", "claude-opus-5-5"),
    ("gemini", "gemini-3.8-flash"),
];
const SIGNATURE: &str = "c2lnbmVk";

/// Serves with one stand-in behind every provider. `more` is further keys of `openai`.
async fn desk_with(approvals: &str, more: &str) -> Desk {
    let (site, payments) = Desk::site(approvals).await;
    let provider = Provider::start().await.unwrap();
    for name in ["anthropic", "azure", "gemini", "mistral"] {
        site.proxy_to(name, provider.address, "").unwrap();
    }
    site.proxy_to("openai", provider.address, more).unwrap();
    let mut desk = Desk { rig: Rig::on(site).await, payments };
    desk.provider = provider;
    desk
}

fn dialect_of(model: &str) -> Dialect {
    match model {
        "gpt-6-sol" => Dialect::Responses,
        "claude-opus-5-5" => Dialect::Anthropic,
        "gemini-3.8-flash" => Dialect::Gemini,
        _ => Dialect::Chat,
    }
}

/// The turn as a model that reasons would write it. Chat Completions has no signed reasoning.
fn reasoned(dialect: Dialect, turn: &Turn) -> Reply {
    let mut reply = dialect.whole(turn);
    let put_first = |list: &mut Value, item| list.as_array_mut().unwrap().insert(0, item);
    match dialect {
        Dialect::Chat => {}
        Dialect::Responses => put_first(
            &mut reply["output"],
            json!({ "type": "reasoning", "id": "rs_1", "summary": [], "status": null, "encrypted_content": SIGNATURE }),
        ),
        Dialect::Anthropic => put_first(
            &mut reply["content"],
            json!({ "type": "thinking", "thinking": "", "signature": SIGNATURE }),
        ),
        Dialect::Gemini => {
            let parts = reply["candidates"][0]["content"]["parts"].as_array_mut().unwrap();
            parts.last_mut().unwrap()["thoughtSignature"] = SIGNATURE.into();
        }
    }
    Reply::json(200, &reply)
}

fn error(status: u16, message: &str) -> Reply {
    Reply::json(status, &json!({ "error": { "message": message } }))
}

fn signatures_in(body: &Value) -> usize {
    body.to_string().matches(SIGNATURE).count()
}

impl Desk {
    async fn start_at(&self, provider: &str, model: &str) -> String {
        let body = json!({ "prompt": "Refund order A-1", "provider": provider, "model": model });
        let (status, run) = answer(self.rest("POST /v1/runs", KEY).json(&body)).await;
        assert_eq!(status, 202, "{run}");
        run["id"].as_str().unwrap().into()
    }

    /// Waits for the run to complete. Returns the path and the body of each request that it sent.
    async fn requests_of(&self, id: &str) -> (Vec<String>, Vec<Value>) {
        let run = self.ended(id).await;
        assert_eq!(ending(&run), "completed", "{run}");
        let received = std::mem::take(&mut *self.provider.received());
        let read = |request: &talon_standins::Received| {
            (request.uri.path().to_owned(), serde_json::from_slice::<Value>(&request.body).unwrap())
        };
        received.iter().map(read).unzip()
    }

    /// A run with a plan, a refund, a reply that is discarded, and a last answer.
    async fn planned_run(
        &self,
        lead: &str,
        provider: &str,
        model: &str,
    ) -> (Vec<String>, Vec<Value>) {
        let dialect = dialect_of(model);
        self.provider.will(reasoned(dialect, &Turn::saying(&["Refund 40"])));
        self.provider.will(reasoned(dialect, &refund()));
        self.provider.will(Turn::calling("forbidden", &["{}"]));
        let id = self.start_at(provider, model).await;
        let approval = self.awaited(&id, "waiting_for_plan_approval").await;
        self.decide(lead, &approval, "approve").await;
        self.requests_of(&id).await
    }

    /// A run whose first turn is refused when it comes back, and is then retold.
    async fn run_with_refused_reasoning(
        &self,
        provider: &str,
        model: &str,
        message: &str,
    ) -> Vec<Value> {
        self.provider.will(reasoned(dialect_of(model), &refund()));
        self.provider.will(error(400, message));
        self.provider.will(reasoned(dialect_of(model), &refund()));
        self.requests_of(&self.start_at(provider, model).await).await.1
    }
}

async fn desk_with_plans() -> (Desk, String) {
    let desk = desk_with(PLAN_REVIEW, "").await;
    let baseline = "{constraints: {forbidden_tools: [forbidden]}}";
    desk.set_rules(baseline, PLAN_REVIEW).await;
    let lead = desk.approver("lead", "leads");
    (desk, lead)
}

/// Takes the history out of a request, and the choice of tools, to which no reasoning is bound.
fn take_history(body: &mut Value) -> Vec<Value> {
    let fields = body.as_object_mut().unwrap();
    fields.retain(|field, _| !matches!(field.as_str(), "tool_choice" | "toolConfig"));
    let history =
        ["messages", "input", "contents"].into_iter().find_map(|field| fields.remove(field));
    serde_json::from_value(history.unwrap()).unwrap()
}

#[tokio::test]
async fn each_request_only_adds_to_the_one_before_and_returns_the_models_reasoning() {
    let (desk, lead) = desk_with_plans().await;
    let expected = [
        ("/v1/responses", "/store", json!(false), 2),
        ("/v1/chat/completions", "/max_completion_tokens", json!(4096), 0),
        ("/v1/chat/completions", "/max_tokens", json!(4096), 0),
        ("/v1/messages", "/tool_choice/type", json!("none"), 2),
        (
            "/v1beta/models/gemini-3.8-flash:generateContent",
            "/toolConfig/functionCallingConfig/mode",
            json!("NONE"),
            2,
        ),
    ];
    for ((provider, model), (path, field, value, signatures)) in MODELS.into_iter().zip(expected) {
        let (paths, mut bodies) = desk.planned_run(&lead, provider, model).await;
        assert_eq!(paths, [path; 4]);
        assert_eq!(bodies[0].pointer(field), Some(&value), "{model}");
        assert_eq!(signatures_in(&bodies[3]), signatures, "{model}");
        assert_says(&bodies[3], "rf-1");
        let histories: Vec<_> = bodies.iter_mut().map(take_history).collect();
        for later in 1..4 {
            assert_eq!(bodies[later], bodies[0], "{model} changed its system prompt or tools");
            assert!(histories[later].starts_with(&histories[later - 1]), "{model}");
        }
    }
    assert_eq!(desk.payments.count(), MODELS.len());
    desk.site.run("replay check").unwrap();
}

#[tokio::test]
async fn a_provider_that_refuses_one_api_is_asked_over_the_other_from_then_on() {
    let mut desk = desk_with(FINANCE, "").await;
    let lead = desk.approver("lead", "finance");
    let no_tools =
        "Function tools with reasoning_effort are not supported in /v1/chat/completions.";
    let cases = [
        (
            "azure",
            "prod",
            error(400, no_tools),
            "/openai/v1/chat/completions",
            "/openai/v1/responses",
        ),
        ("openai", "gpt-6-sol", error(404, "Not found"), "/v1/responses", "/v1/chat/completions"),
    ];
    for (provider, model, refusal, refused, taken) in cases {
        desk.provider.will(refusal);
        desk.provider.will(refund());
        let id = desk.start_at(provider, model).await;
        let approval = desk.awaited(&id, "waiting_for_action_approval").await;
        desk.restart().await;
        desk.decide(&lead, &approval, "approve").await;
        assert_eq!(desk.requests_of(&id).await.0, [refused, taken, taken]);
        assert_eq!(desk.ended(&id).await["steps"], 2);
    }

    desk.provider.will(error(404, "No such route"));
    desk.provider.will(error(404, "No such model"));
    let run = desk.ended(&desk.start_at("openai", "gpt-6-sol").await).await;
    assert_eq!(ending(&run), "failed provider_error");
    assert_says(
        &run["reason"],
        "No such route; asked in another way, the provider answered 404: No such model",
    );
}

#[tokio::test]
async fn the_operator_can_choose_the_api() {
    let desk = desk_with("", "run_api: responses").await;
    let (paths, bodies) = desk.requests_of(&desk.start_at("openai", "gpt-4o-mini").await).await;
    assert_eq!((paths, bodies[0].get("include")), (vec!["/v1/responses".to_owned()], None));
}

#[tokio::test]
async fn a_fallback_is_asked_in_its_own_format_and_gets_no_reasoning_of_another_models() {
    let desk = desk_with("", "fallback: [{provider: mistral, model: mistral-small-latest}]").await;
    desk.provider.will(reasoned(Dialect::Responses, &refund()));
    desk.provider.will(error(503, "Overloaded"));
    desk.provider.will(refund());
    let (paths, bodies) = desk.requests_of(&desk.start_at("openai", "gpt-6-sol").await).await;
    assert_eq!(paths, ["/v1/responses", "/v1/responses", "/v1/chat/completions", "/v1/responses"]);
    assert_eq!(bodies.iter().map(signatures_in).collect::<Vec<_>>(), [0, 1, 0, 1]);
    let at_mistral = &bodies[2];
    assert_eq!(
        json!([
            at_mistral["model"],
            at_mistral["max_tokens"],
            at_mistral["messages"][3]["tool_call_id"]
        ]),
        json!(["mistral-small-latest", 4096, "t0000c000"])
    );
    assert_eq!(bodies[3]["input"].as_array().unwrap().last().unwrap()["call_id"], "t0001c000");
    assert_eq!(desk.payments.count(), 2);
    desk.site.run("replay check").unwrap();
}

const REFUSED_REASONING: [(&str, &str, &str); 3] = [
    (
        "anthropic",
        "claude-opus-5-5",
        "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
    ),
    ("openai", "gpt-6-sol", "The encrypted content for item rs_1 could not be verified."),
    ("gemini", "gemini-3.8-flash", "Corrupted thought signature."),
];

#[tokio::test]
async fn reasoning_that_the_provider_refuses_is_left_out_from_then_on() {
    let desk = desk_with("", "").await;
    for (provider, model, message) in REFUSED_REASONING {
        let mut bodies = desk.run_with_refused_reasoning(provider, model, message).await;
        assert_eq!(bodies.iter().map(signatures_in).collect::<Vec<_>>(), [0, 1, 0, 1], "{model}");
        assert_says(&bodies[2], "rf-1");
        assert!(take_history(&mut bodies[3]).starts_with(&take_history(&mut bodies[2])), "{model}");
    }
}

#[tokio::test]
async fn gemini_is_chosen_only_by_its_name_or_by_one_of_its_models() {
    let (site, payments) = Desk::site("").await;
    let provider = Provider::start().await.unwrap();
    for name in ["gemini", "openai"] {
        site.proxy_to(name, provider.address, "").unwrap();
    }
    let desk = Desk { rig: Rig::on(site).await, payments };
    for (body, expected) in [
        (json!({ "prompt": "hello" }), "openai"),
        (json!({ "prompt": "hello", "provider": "gemini" }), "gemini"),
        (json!({ "prompt": "hello", "model": "gemini-3.8-flash" }), "gemini"),
    ] {
        let (_, run) = answer(desk.rest("POST /v1/runs", KEY).json(&body)).await;
        let run = desk.ended(run["id"].as_str().unwrap()).await;
        assert_eq!(json!([run["status"], run["provider"]]), json!(["completed", expected]));
    }
}

/// The bodies of runs in every format, with the model's own turns and with retold ones.
pub(crate) async fn sample_requests() -> Vec<Value> {
    let (desk, lead) = desk_with_plans().await;
    let mut requests = Vec::new();
    for (provider, model) in MODELS {
        requests.extend(desk.planned_run(&lead, provider, model).await.1);
    }
    desk.set_rules(REDACT, "").await;
    for (provider, model, message) in REFUSED_REASONING {
        requests.extend(desk.run_with_refused_reasoning(provider, model, message).await);
    }
    requests
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the official SDKs; .ci/run runs it"]
async fn sdk_lane_a_runs_requests_fit_the_official_sdks_types() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!(sample_requests().await).to_string()).unwrap();
    run_python("test_run_requests", &[("REQUESTS", file.path().to_str().unwrap())]).await;
}
