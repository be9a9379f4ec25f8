//! Tests the clouds and stored objects for calls that a sandbox makes.

use talon_standins::{Delivery, Request};

use super::*;

const BEDROCK: &str = "bedrock-runtime.eu-central-1.amazonaws.com";

async fn sandboxes(sees_responses: bool) -> Rig {
    let setup =
        Setup::new(&format!("{{defaults: {{pii_action: redact}}, constraints: {{{ALL_ROUTES}}}}}"))
            .await;
    let clouds = format!(
        "  providers:
    bedrock: {{enabled: true, api_family: bedrock, base_url: 'https://{BEDROCK}'}}
    vertex: {{enabled: true, {VERTEX}}}\n"
    );
    setup.site.edit_config("  providers:\n", &clouds).unwrap();
    if sees_responses {
        setup.site.govern_responses("").unwrap();
    }
    setup.serve().await
}

fn get(sandbox: &str, path: &str) -> Request {
    Request { method: "GET", ..Request::post(sandbox, "api.anthropic.com", path, "") }
}

impl Rig {
    /// Takes a request and its response through both hooks. Returns the body that the sandbox gets, or the
    /// reason code.
    async fn through_hooks(
        &self,
        request: &Request,
        content_type: &str,
        reply: &[u8],
    ) -> Result<Vec<u8>, String> {
        let asked = request.evaluation();
        let token = self.site.gateway.token(&request.sandbox);
        let result = self.supervisor.evaluate(asked.clone(), Some(&token)).await.unwrap();
        if !result.reason_code.is_empty() {
            return Err(result.reason_code);
        }
        let headers = [("content-type", content_type)];
        let mut stage =
            self.supervisor.begin_response((&asked, Some(&token)), 200, headers).await.unwrap();
        stage.send(reply).await.unwrap();
        let Delivery { body, blocked } = stage.finish().await.unwrap();
        blocked.map_or(Ok(body), Err)
    }

    async fn json_through_hooks(&self, request: &Request, reply: impl ToString) -> String {
        let delivered =
            self.through_hooks(request, "application/json", reply.to_string().as_bytes()).await;
        delivered.map_or_else(|code| code, |body| String::from_utf8(body).unwrap())
    }
}

#[tokio::test]
async fn a_sandboxs_batch_is_its_own_and_is_charged_from_its_results() {
    let rig = sandboxes(true).await;
    let create = Request::post(
        "a",
        "api.anthropic.com",
        "/v1/messages/batches",
        message_batch(1000).to_string(),
    );
    rig.json_through_hooks(&create, json!({ "id": "msgbatch_1" })).await;
    assert!(rig.spend().await.1 > 0.0075);

    let page = json!({ "data": [{ "id": "msgbatch_0" }, { "id": "msgbatch_1" }], "first_id": "msgbatch_0" });
    let of_a = rig.json_through_hooks(&get("a", "/v1/messages/batches"), &page).await;
    assert_eq!(of_a, r#"{"data":[{"id":"msgbatch_1"}],"first_id":"msgbatch_1"}"#);
    let of_b = rig.json_through_hooks(&get("b", "/v1/messages/batches"), &page).await;
    assert_eq!(of_b, r#"{"data":[],"first_id":null}"#);

    let results = "/v1/messages/batches/msgbatch_1/results";
    assert_eq!(rig.json_through_hooks(&get("b", results), "").await, "stored_object_not_owned");
    rig.json_through_hooks(&get("a", results), message_batch_results()).await;
    assert_eq!(rig.spend().await, (0.00225, 0.0));
    rig.assert_replays();
}

#[tokio::test]
async fn stored_objects_need_the_response_hook() {
    let rig = sandboxes(false).await;
    let refusal = rig.evaluate(&get("a", "/v1/files")).await;
    assert_eq!(refusal.reason_code, "response_governance_required");
    assert_says(refusal.reason, "gateway.openshell.response_governance.enabled");
    let moderation =
        Request::post("a", "api.openai.com", "/v1/moderations", r#"{"input":"ana@example.org"}"#);
    assert_eq!(rig.send(&moderation).await, ALLOWED);
    assert_eq!(rig.forwarded(), r#"{"input":"[EMAIL]"}"#);
}

#[tokio::test]
async fn bedrocks_stream_is_charged_or_cut() {
    let rig = sandboxes(true).await;
    let path = "/model/global.anthropic.claude-haiku-4-5-20251001-v1%3A0/converse-stream";
    let request = Request::post("a", BEDROCK, path, "{}");
    let stream = |texts: [&str; 2]| {
        let deltas = texts.map(|text| ("contentBlockDelta", json!({ "delta": { "text": text } })));
        let usage = ("metadata", json!({ "usage": { "inputTokens": 1000, "outputTokens": 100 } }));
        let events = deltas.into_iter().chain([usage]);
        events
            .flat_map(|(kind, payload)| talon_standins::aws_event(kind, &payload))
            .collect::<Vec<_>>()
    };
    let content_type = "application/vnd.amazon.eventstream";
    let clean = stream(["Hello ", "there."]);
    assert_eq!(rig.through_hooks(&request, content_type, &clean).await, Ok(clean));
    assert_eq!(rig.spend().await, (0.0015, 0.0));
    let leaking = stream(["ana@exa", "mple.org"]);
    assert_eq!(
        rig.through_hooks(&request, content_type, &leaking).await,
        Err("pii_policy_violation".into())
    );
}

#[tokio::test]
async fn a_sandbox_may_call_only_the_configured_project_and_location() {
    let rig = sandboxes(false).await;
    for (place, outcome) in [
        ("projects/acme/locations/europe-west1", ALLOWED),
        ("projects/own/locations/europe-west1", "route_not_governed"),
        ("projects/acme/locations/global", "route_not_governed"),
    ] {
        let path = format!("/v1/{place}/publishers/anthropic/models/claude-sonnet-4-6:rawPredict");
        let request = Request::post("a", "europe-west1-aiplatform.googleapis.com", &path, "{}");
        assert_eq!(rig.send(&request).await, outcome, "{place}");
    }
}
