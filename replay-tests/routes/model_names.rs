//! Tests how the root address chooses among the targets of a model's name.

use super::*;

const CHAT: &str = "POST /v1/chat/completions";
const FAST: &str = "{fast: {rest: 1h, targets: [{provider: north, model: gpt-4o-mini, weight: 2}, {provider: south, model: gpt-4o}]}}";

async fn setup(baseline: &str) -> Setup {
    let setup = Setup::new(baseline).await;
    setup.provider("north", "region: US").provider("south", "region: EU").names(FAST)
}

fn asking(text: &str) -> Value {
    json!({ "model": "fast", "messages": [{ "role": "user", "content": text }] })
}

impl Rig {
    /// The providers that have been called since the last look, by the keys that they were sent.
    fn providers_called(&self) -> Vec<String> {
        let name_of = |request: &talon_standins::Received| {
            let key = request.headers["authorization"].to_str().unwrap();
            key.trim_start_matches("Bearer vault-key-of-").to_owned()
        };
        let names = self.provider.received().iter().map(name_of).collect();
        self.provider.forget();
        names
    }

    async fn ask_in(&self, session: &str, text: &str) -> String {
        outcome_of(self.rest(CHAT, KEY).header("x-talon-session-id", session).json(&asking(text)))
            .await
    }

    async fn ask_times(&self, times: usize, text: &str) -> Vec<String> {
        for _ in 0..times {
            assert_eq!(self.outcome(CHAT, KEY, &asking(text)).await, "200");
        }
        self.providers_called()
    }
}

#[tokio::test]
async fn calls_are_shared_by_weight_and_judged_and_priced_as_the_targets_model() {
    let rig = setup("{constraints: {blocked_models: [fast]}}").await.serve().await;
    assert_eq!(rig.ask_times(6, "hi").await, ["north", "south", "north"].repeat(2));
    let records = rig.admin("GET /v1/evidence?limit=4").await;
    assert_eq!(records[1]["request"]["model_name"], "fast");
    let execution = |index: usize| {
        (&records[index]["execution"]["model_used"], records[index]["execution"]["cost"].as_f64())
    };
    assert_eq!(execution(0), (&json!("gpt-4o-mini"), Some(0.0000315)));
    assert_eq!(execution(2).0, "gpt-4o");

    rig.set_policy("{constraints: {allowed_models: [fast]}}", "").await;
    assert_eq!(rig.outcome(CHAT, KEY, &asking("hi")).await, "403 model_not_allowed");
    assert_eq!(answer(rig.rest("GET /v1/models", KEY)).await.1["data"], json!([]));
    rig.assert_replays();
}

#[tokio::test]
async fn a_session_stays_on_its_target_across_a_restart() {
    let mut rig = setup("{}").await.serve().await;
    let mut rounds = Vec::new();
    for _ in 0..2 {
        for session in 0..60 {
            rig.ask_in(&format!("s{session}"), "hi").await;
        }
        rounds.push(rig.providers_called());
        rig.restart().await;
    }
    assert_eq!(rounds[0], rounds[1]);
    let at_north = rounds[0].iter().filter(|name| *name == "north").count();
    assert!((32..=48).contains(&at_north), "{at_north}");
}

#[tokio::test]
async fn a_failing_target_is_rested_and_is_still_tried_last() {
    let rig = setup("{}").await.serve().await;
    rig.provider.will(Reply::json(400, &json!({})));
    assert_eq!(rig.outcome(CHAT, KEY, &asking("hi")).await, "400");
    assert_eq!(rig.providers_called(), ["north"]);

    rig.provider.will(Reply::json(503, &json!({})));
    assert_eq!(rig.ask_times(4, "hi").await, ["south", "north", "north", "north", "north"]);
    rig.provider.will(Reply::json(401, &json!({})));
    assert_eq!(rig.ask_times(3, "hi").await, ["north", "south", "south", "south"]);
    assert_eq!(rig.admin("GET /v1/evidence?limit=1").await[0]["status"], Value::Null);
}

#[tokio::test]
async fn a_target_is_tried_again_after_its_rest_and_a_moved_session_stays() {
    let setup = setup("{}").await;
    setup.site.edit_config("rest: 1h", "rest: 1s").unwrap();
    let rig = setup.serve().await;
    rig.provider.will(Reply::json(503, &json!({})));
    assert_eq!(rig.ask_in("s", "hi").await, "200");
    let [failed, moved_to] = &rig.providers_called()[..] else { panic!("two tries") };
    eventually(async || rig.ask_times(1, "hi").await == [failed.clone()]).await;
    rig.ask_in("s", "hi").await;
    assert_eq!(rig.providers_called(), [moved_to.as_str()]);
}

#[tokio::test]
async fn confidential_data_goes_to_the_eu_and_nowhere_else() {
    let egress = "{rules: [{tier: confidential, allowed_regions: [EU]}]}";
    let rig = setup(&format!("{{constraints: {{egress: {egress}}}}}")).await.serve().await;
    let confidential = "Pay DE89 3704 0044 0532 0130 00";
    assert_eq!(rig.ask_times(3, confidential).await, ["south"; 3]);
    assert!(
        evidence(&rig.site, "").iter().all(|record| record["policy_decision"]["allowed"] != false)
    );

    rig.provider.will(Reply::json(503, &json!({})));
    assert_eq!(rig.outcome(CHAT, KEY, &asking(confidential)).await, "503");
    assert_eq!(rig.providers_called(), ["south"]);
}

#[tokio::test]
async fn eu_preferred_tries_the_eu_first() {
    let setup = setup("{}").await;
    setup.site.edit_config("gateway:\n", "sovereignty: {mode: eu_preferred}\ngateway:\n").unwrap();
    let rig = setup.serve().await;
    assert_eq!(rig.ask_times(3, "hi").await, ["south"; 3]);
    rig.provider.will(Reply::json(503, &json!({})));
    assert_eq!(rig.ask_times(1, "hi").await, ["south", "north"]);
}

#[tokio::test]
async fn a_request_that_names_stored_state_stays_with_the_provider_that_has_it() {
    let rig = setup("{}").await.serve().await;
    for id in ["resp_north", "resp_south"] {
        rig.provider_answers(json!({ "id": id }));
        rig.outcome("POST /v1/responses", KEY, &json!({ "model": "fast" })).await;
    }
    assert_eq!(rig.providers_called(), ["north", "south"]);

    let next_turn = json!({ "model": "fast", "previous_response_id": "resp_south" });
    rig.provider.will(Reply::json(503, &json!({})));
    assert_eq!(rig.outcome("POST /v1/responses", KEY, &next_turn).await, "503");
    assert_eq!(rig.outcome("POST /v1/responses", KEY, &next_turn).await, "200");
    assert_eq!(rig.outcome("GET /v1/responses/resp_south", KEY, &Value::Null).await, "200");
    assert_eq!(rig.providers_called(), ["south"; 3]);
    for (call, body) in
        [("POST /v1/responses", next_turn), ("DELETE /v1/responses/resp_south", Value::Null)]
    {
        assert_eq!(rig.outcome(call, OTHER_KEY, &body).await, "403 stored_object_not_owned");
    }
}

#[tokio::test]
async fn a_target_without_its_key_is_passed_over() {
    let setup = setup("{}").await;
    setup.site.run("secrets delete north-key").unwrap();
    assert_eq!(setup.serve().await.ask_times(2, "hi").await, ["south"; 2]);
}

#[tokio::test]
async fn a_cloud_is_passed_over_on_a_route_that_it_does_not_serve_the_model_on() {
    const MESSAGES: &str = "POST /v1/messages";
    const PROFILE: &str = "arn:aws:bedrock:eu-west-3:1:application-inference-profile";
    let claudes_profile = format!("{PROFILE}/a1");
    let novas_profile = format!("{PROFILE}/b2");
    let cases = [
        (MESSAGES, "vertex", "claude-sonnet-4-6", "claude-sonnet-4-6:rawPredict"),
        (MESSAGES, "vertex", "google/gemini-2.5-flash", "/v1/messages"),
        (MESSAGES, "vertex", "anthropic/claude-sonnet-4-6", "/v1/messages"),
        (CHAT, "vertex", "google/gemini-2.5-flash", "/endpoints/openapi/chat/completions"),
        (CHAT, "vertex", "claude-sonnet-4-6", "/v1/chat/completions"),
        (MESSAGES, "bedrock", "eu.anthropic.claude-sonnet-4-6", "/invoke"),
        (MESSAGES, "bedrock", &claudes_profile, "/invoke"),
        (MESSAGES, "bedrock", "eu.amazon.nova-pro-v1:0", "/v1/messages"),
        (MESSAGES, "bedrock", &novas_profile, "/v1/messages"),
    ];
    let last_resort = json!({ "provider": "anthropic", "model": "claude-sonnet-4-6", "weight": 0 });
    let mut names = json!({});
    for (index, (_, provider, model, _)) in cases.iter().enumerate() {
        let target = json!({ "provider": provider, "model": model });
        names[format!("name-{index}")] = json!({ "targets": [target, last_resort] });
    }
    let aliases = json!({ &novas_profile: "amazon.nova-pro-v1:0" });
    let setup = Setup::new("{}").await.provider("anthropic", "");
    let setup = setup.provider("vertex", &format!("{VERTEX}, auth: {{type: api_key}}"));
    let setup =
        setup.provider("bedrock", &format!("api_family: bedrock, model_aliases: {aliases}"));
    let rig = setup.names(&names.to_string()).serve().await;

    for (index, (call, _, model, path_ending)) in cases.into_iter().enumerate() {
        rig.provider_answers(json!({ "content": [], "choices": [] }));
        let body = json!({ "model": format!("name-{index}"), "max_tokens": 10, "messages": [] });
        assert_eq!(rig.outcome(call, KEY, &body).await, "200", "{call} for {model}");
        assert_eq!(rig.provider.received().len(), 1, "{call} for {model}");
        let path = rig.provider.received()[0].uri.to_string();
        assert!(path.ends_with(path_ending), "{call} for {model} went to {path}");
        rig.provider.forget();
    }
}

#[tokio::test]
async fn what_cannot_be_routed_is_refused_and_recorded() {
    let setup = Setup::new("{}").await.provider("gemini", "");
    let rig = setup
        .names("{fast: {targets: [{provider: gemini, model: gemini-2.5-flash}]}}")
        .serve()
        .await;
    let cases = [
        (CHAT, r#"{"model":"ana@example.org"}"#, "404 model_not_found"),
        (CHAT, "{}", "404 model_not_found"),
        (CHAT, r#"{"model":"fast","model":"fast"}"#, "400 body_duplicate_key"),
        ("GET /v1/chat/completions", "", "405 method_not_allowed"),
        ("POST /v1/messages", r#"{"model":"fast"}"#, "400 route_not_served"),
        ("GET /v1/models/slow", "", "404 model_not_found"),
    ];
    for (call, body, expected) in cases {
        assert_eq!(outcome_of(rig.rest(call, KEY).body(body)).await, expected);
        assert_says(
            expected,
            rig.last_record().await["policy_decision"]["reason_code"].as_str().unwrap(),
        );
    }
    assert_eq!(outcome_of(rig.rest("GET /v1/models", "guess")).await, "401 invalid_agent_key");
    assert_eq!(rig.outcome(CHAT, KEY, &asking("hi")).await, "200");
    assert_eq!(rig.provider.received()[0].uri, "/v1beta/openai/chat/completions");
    assert_eq!(rig.providers_called(), ["gemini"]);

    rig.site.run("agents disable a").unwrap();
    assert_eq!(outcome_of(rig.rest("GET /v1/models", KEY)).await, "403 agent_disabled");
    rig.assert_holds_none_of(&["ana@example.org"]);
    rig.assert_replays();
}
