//! Tests native runs.

mod crashes;
mod endings;
mod plans;
pub(crate) mod providers;

use serde_json::{Value, json};
use talon_standins::{Act, Provider, Reply, Turn};

use crate::actions::{Desk, FINANCE, FORTY, KEY, catalog, to};
use crate::rig::*;

const PLAN_REVIEW: &str = "plan_review: {approver_groups: [leads]}";

/// Serves with one stand-in behind both `anthropic` and `openai`.
async fn desk(approvals: &str) -> Desk {
    let (site, payments) = Desk::site(approvals).await;
    let provider = Provider::start().await.unwrap();
    for name in ["anthropic", "openai"] {
        site.proxy_to(name, provider.address, "").unwrap();
    }
    let mut desk = Desk { rig: Rig::on(site).await, payments };
    desk.provider = provider;
    desk
}

fn refund() -> Turn {
    Turn::calling("refund", &[FORTY])
}

impl Desk {
    pub(crate) async fn start_run(&self, model: &str) -> String {
        let body = json!({ "prompt": "Refund order A-1", "model": model });
        let (status, run) = answer(self.rest("POST /v1/runs", KEY).json(&body)).await;
        assert_eq!(status, 202, "{run}");
        run["id"].as_str().unwrap().into()
    }

    async fn run_with(&self, turns: impl IntoIterator<Item = Turn>) -> String {
        for turn in turns {
            self.provider.will(turn);
        }
        self.start_run("gpt-4o-mini").await
    }

    /// Returns the run as soon as `holds` is true of it. It fails if the run stops changing before
    /// that.
    pub(crate) async fn run_when(&self, id: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut run = self.admin(&format!("GET /v1/runs/{id}")).await;
        while !holds(&run) {
            let later = self
                .admin(&format!("GET /v1/runs/{id}?wait=30s&after_version={}", run["version"]))
                .await;
            assert_ne!(later, run, "it went no further");
            run = later;
        }
        run
    }

    pub(crate) async fn ended(&self, id: &str) -> Value {
        self.run_when(id, |run| run["ended_at"].is_string()).await
    }

    /// Waits for the run to have this status, and returns the id of the approval that it waits for.
    pub(crate) async fn awaited(&self, id: &str, status: &str) -> String {
        self.run_when(id, |run| run["status"] == status).await["waiting_on"]["approval_id"]
            .as_str()
            .unwrap()
            .into()
    }

    fn asked(&self) -> Value {
        serde_json::from_str(&self.forwarded()).unwrap()
    }

    /// Returns the last message that the model was sent.
    fn told(&self) -> String {
        self.asked()["messages"].as_array().unwrap().last().unwrap()["content"].to_string()
    }

    async fn limit_runs(&self, runs: &str, approvals: &str) {
        self.set_policy(
            REDACT,
            &catalog(&to(&self.payments), approvals).replacen(
                "policies: {",
                &format!("policies: {{runs: {{{runs}}}, "),
                1,
            ),
        )
        .await;
    }
}

fn ending(run: &Value) -> String {
    format!(
        "{} {}",
        run["status"].as_str().unwrap(),
        run["reason_code"].as_str().unwrap_or_default()
    )
    .trim()
    .into()
}

#[tokio::test]
async fn a_run_acts_through_operations_and_is_charged_in_both_families() {
    let desk = desk(FINANCE).await;
    let lead = desk.approver("lead", "finance");
    for (done, (model, provider, tool)) in [
        ("gpt-4o-mini", "openai", "/tools/0/function/name"),
        ("claude-haiku-4-5", "anthropic", "/tools/0/name"),
    ]
    .into_iter()
    .enumerate()
    {
        desk.provider.will(Turn::calling("refund", &[r#"{"order":"A-1","eur":40.10}"#]));
        let id = desk.start_run(model).await;
        let approval = desk.awaited(&id, "waiting_for_action_approval").await;
        let session = desk.admin(&format!("GET /v1/sessions/{id}")).await;
        let shown =
            ["source", "managed_by", "status", "waiting_on"].map(|field| session[field].clone());
        assert_eq!(json!(shown), json!(["talon", "talon", "open", ["refund"]]));
        assert_eq!(
            (desk.payments.count(), desk.asked().pointer(tool)),
            (done, Some(&json!("refund")))
        );
        desk.decide(&lead, &approval, "approve").await;
        let run = desk.ended(&id).await;
        assert_eq!(
            json!([run["status"], run["output"], run["provider"], run["steps"]]),
            json!(["completed", "Done.", provider, 2])
        );
        assert_eq!(desk.payments.received()[done].body, r#"{"eur":40.10,"order":"A-1"}"#);
        assert_says(desk.told(), "rf-1");
        let session = desk.admin(&format!("GET /v1/sessions/{id}")).await;
        assert_eq!((&session["total_tokens"], &session["total_cost"]), (&json!(180), &run["cost"]));
        assert_eq!(desk.site.json(&format!("replay run {id}")).unwrap(), run);
        assert_eq!(desk.site.json(&format!("replay session {id}")).unwrap(), session);
        assert_says(desk.site.run(&format!("audit verify --session {id}")).unwrap(), "VALID");
    }
    assert_eq!(desk.admin("GET /v1/runs?status=completed").await.as_array().unwrap().len(), 2);
    desk.site.run("replay check").unwrap();
    desk.assert_holds_none_of(&["Refund order", "A-1", "rf-1"]);
}

#[tokio::test]
async fn the_command_shows_progress_and_the_provider_sees_what_policy_lets_it() {
    let desk = desk("").await;
    desk.provider.will(refund());
    let mut command = desk.site.command("run --agent a --provider OpenAI");
    command.arg("Refund ana@example.org");
    let output = tokio::task::spawn_blocking(move || talon_standins::Output::of(&mut command))
        .await
        .unwrap()
        .unwrap();
    assert_eq!((output.success, &*output.stdout), (true, "Done.\n"), "{}", output.stderr);
    for part in ["call     refund", "rf-1", "Completed in 2 steps"] {
        assert_says(&output.stderr, part);
    }
    assert_eq!(desk.asked()["messages"][1]["content"], "Refund [EMAIL]");
    assert_says(desk.site.run("runs list").unwrap(), "completed");
}

#[tokio::test]
async fn a_run_is_its_owners_and_starts_once_for_one_key() {
    let mut desk = desk("").await;
    let start = async |key: &str, prompt: &str| {
        let (status, body) = answer(
            desk.rest("POST /v1/runs", key)
                .header("idempotency-key", "k")
                .json(&json!({ "prompt": prompt })),
        )
        .await;
        (status, body["id"].as_str().or(body["error"]["code"].as_str()).unwrap().to_owned())
    };
    let (status, id) = start(KEY, "hello").await;
    assert_eq!((status, start(KEY, "hello").await), (202, (200, id.clone())));
    assert_eq!(start(KEY, "other").await, (409, "run_conflict".into()));
    assert_eq!([start(KEY, " ").await.0, start(&desk.admin_key(), "hello").await.0], [422, 401]);
    desk.ended(&id).await;
    assert_eq!(desk.provider.count(), 1);

    desk.site.agent("b", "").unwrap();
    desk.site.run("secrets set b-talon-key key-of-b").unwrap();
    desk.reload().await;
    let reader = desk.site.run("read-key add --name board").unwrap();
    let seen =
        async |call: &str, key: &str| answer(desk.rest(&call.replace("ID", &id), key.trim())).await;
    assert_eq!(
        [
            seen("GET /v1/runs/ID", "key-of-b").await.0,
            seen("POST /v1/runs/ID/cancel", "key-of-b").await.0
        ],
        [404; 2]
    );
    assert_eq!(seen("GET /v1/runs", "key-of-b").await.1, json!([]));
    assert_eq!(
        [
            &seen("GET /v1/runs/ID", KEY).await.1["prompt"],
            &seen("GET /v1/runs/ID", &reader).await.1["prompt"]
        ],
        [&json!("hello"), &Value::Null]
    );
    assert_eq!(
        [
            seen("POST /v1/runs/ID/cancel", &reader).await.0,
            seen("POST /v1/runs/ID/cancel", KEY).await.0
        ],
        [401, 409]
    );
    desk.stop().await;
    assert_says(failure(&desk.site, "run --agent a hello"), "start `talon serve`");
    assert_says(desk.site.run(&format!("runs show {id}")).unwrap(), "Done.");
}
