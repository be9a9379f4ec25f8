//! Native runs against a real model server, in each of its three APIs.

use serde_json::{Value, json};
use talon_standins::{Recorder, http};

use super::server::ModelServer;
use crate::actions::{Desk, KEY};
use crate::rig::{Rig, answer, empty_site};
use crate::runs::providers::sample_requests;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs llama-server and a model; .ci/run runs it"]
async fn model_lane_a_run_completes_in_each_api() {
    let (site, payments) = Desk::site("").await;
    let server =
        ModelServer::start(&site, &["vault-key-of-openai", "vault-key-of-anthropic"]).await;
    let recorder = Recorder::start(server.address()).await.unwrap();
    for name in ["openai", "anthropic"] {
        site.proxy_to(name, recorder.address, "").unwrap();
    }
    let desk = Desk { rig: Rig::on(site).await, payments };
    // The server has one model, and answers to any name.
    for (provider, model, path) in [
        ("openai", "local", "/v1/chat/completions"),
        ("openai", "gpt-5.5", "/v1/responses"),
        ("anthropic", "claude-haiku-4-5", "/v1/messages"),
    ] {
        let earlier_calls = recorder.calls().len();
        let body = json!({ "prompt": "Say hello.", "provider": provider, "model": model });
        let (_, run) = answer(desk.rest("POST /v1/runs", KEY).json(&body)).await;
        let run = desk.ended(run["id"].as_str().unwrap()).await;
        assert_eq!(run["status"], "completed", "{run}");
        assert!(!run["output"].as_str().unwrap().is_empty());
        assert!(recorder.calls()[earlier_calls..].iter().all(|call| call.request.uri == path));
    }
}

/// The small model calls no tool by itself, so these histories come from runs with a stand-in.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs llama-server and a model; .ci/run runs it"]
async fn model_lane_the_server_takes_a_runs_calls_and_results() {
    let site = empty_site();
    let server = ModelServer::start(&site, &["key"]).await;
    let mut bodies = sample_requests().await;
    bodies.retain(|body| body.to_string().contains("rf-1"));
    assert!(!bodies.is_empty(), "no request holds the refund's result");
    for mut body in bodies {
        let (route, cap) = if body.get("contents").is_some() {
            continue;
        } else if body.get("input").is_some() {
            ("responses", "max_output_tokens")
        } else if body.get("system").is_some() {
            ("messages", "max_tokens")
        } else {
            ("chat/completions", "max_tokens")
        };
        body[cap] = json!(1);
        if let Some(input) = body.get_mut("input").and_then(Value::as_array_mut) {
            // This server takes back only its own reasoning, and the stand-in's is in OpenAI's form.
            input.retain(|item| item["type"] != "reasoning");
        }
        let url = format!("http://{}/v1/{route}", server.address());
        let (status, reply) = answer(http().post(url).bearer_auth("key").json(&body)).await;
        assert_eq!(status, 200, "{reply} to {body}");
    }
}
