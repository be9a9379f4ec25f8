//! Every route, with who may call it.

use std::sync::LazyLock;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde_json::{Value, json};
use talon_projections::catalog::ActionView;
use talon_projections::cost::CostReport;
use talon_projections::evidence::Evidence;
use talon_projections::fleet::AgentView;
use talon_projections::operation::{ApprovalView, OperationView};
use talon_projections::run::RunView;
use talon_projections::session::Session;
use talon_projections::tail::Line;
use talon_runtime::{Rotated, WebhookStatus};

use super::action_gateway::{self as gateway, Attempt, Established, NewOperation, Report, Wait};
use super::openapi::{ADMIN, AGENT, ANY, APPROVER, AUDITOR, OPEN, Routes, doc};
use super::query::{Listing, Whose};
use super::reviews::{Decision, Reconciliation};
use super::*;

pub(super) fn all() -> Routes {
    let mut routes = Routes::default();
    for add in [service, action_gateway, native_runs, reviewing, views, administration, audit] {
        add(&mut routes);
    }
    routes
}

pub(super) fn is_open(path: &str) -> bool {
    static OPEN_PATHS: LazyLock<Vec<&str>> = LazyLock::new(|| all().open_paths());
    OPEN_PATHS.contains(&path)
}

fn service(it: &mut Routes) {
    it.add(
        "GET /metrics",
        super::metrics::scrape,
        doc(AUDITOR, "Metrics for Prometheus").sends("application/openmetrics-text"),
    );
    it.add("GET /health", health, doc(OPEN, "The process answers").gives::<Value>());
    it.add("GET /v1/health", health, doc(OPEN, "The process answers").gives::<Value>());
    it.add(
        "GET /ready",
        ready,
        doc(OPEN, "Whether the log takes records").gives::<Value>().with_status(&[200, 503]),
    );
    it.add("GET /openapi.json", openapi_document, doc(OPEN, "This document").gives::<Value>());
    it.add("GET /v1/openapi.json", openapi_document, doc(OPEN, "This document").gives::<Value>());
}

fn action_gateway(it: &mut Routes) {
    let establish =
        doc(AGENT, "Bind an id to an action and its exact arguments").body::<NewOperation>();
    it.add(
        "POST /v1/action-operations",
        gateway::establish,
        establish.gives::<Established>().with_status(&[200, 201, 202, 403]),
    );
    it.add(
        "GET /v1/action-operations/{id}",
        gateway::operation,
        doc(AGENT, "An operation").query::<Wait>().gives::<WithOperation>(),
    );
    it.add(
        "POST /v1/action-operations/{id}/attempts",
        gateway::attempt,
        doc(AGENT, "Make one attempt, whatever its outcome").gives::<Attempt>(),
    );
    let report = doc(AGENT, "Report the outcome of an external attempt").body::<Report>();
    it.add(
        "POST /v1/action-operations/{id}/attempts/{attempt}/outcome",
        gateway::report,
        report.gives::<Attempt>(),
    );
    it.add(
        "POST /v1/action-operations/{id}/cancel",
        gateway::cancel,
        doc(AGENT, "Withdraw an operation").gives::<WithOperation>(),
    );
    let approval = doc(&["agent_key", "approver_credential"], "An approval").query::<Wait>();
    it.add("GET /v1/approvals/{id}", gateway::approval, approval.gives::<WithOperation>());
}

fn native_runs(it: &mut Routes) {
    let start = |keys, summary| {
        doc(keys, summary).body::<NewRun>().gives::<RunView>().with_status(&[200, 202])
    };
    it.add(
        "POST /v1/runs",
        runs::start,
        start(AGENT, "Start a run. An Idempotency-Key header makes it repeatable"),
    );
    it.add(
        "POST /v1/agents/{name}/runs",
        runs::start_for,
        start(ADMIN, "Start a run of an agent's"),
    );
    it.add("GET /v1/runs", runs::list, doc(ANY, "Runs").query::<Listing>().gives::<Vec<RunView>>());
    it.add("GET /v1/runs/{id}", runs::show, doc(ANY, "A run").query::<Wait>().gives::<RunView>());
    it.add(
        "POST /v1/runs/{id}/cancel",
        runs::cancel,
        doc(&["admin_key", "agent_key"], "Cancel a run").gives::<RunView>(),
    );
}

fn reviewing(it: &mut Routes) {
    it.add(
        "GET /v1/reviews",
        reviews::list,
        doc(APPROVER, "What this approver may decide, the oldest first")
            .query::<Listing>()
            .gives::<ReviewList>(),
    );
    it.add(
        "GET /v1/reviews/{id}",
        reviews::show,
        doc(APPROVER, "One approval with its exact values").gives::<Review>(),
    );
    it.add(
        "POST /v1/approvals/{id}/decisions",
        reviews::decide,
        doc(APPROVER, "Approve or reject").body::<Decision>().gives::<WithOperation>(),
    );
    let reconcile =
        doc(APPROVER, "Settle an unknown outcome").query::<Whose>().body::<Reconciliation>();
    it.add(
        "POST /v1/action-operations/{id}/reconciliation",
        reviews::reconcile,
        reconcile.gives::<WithOperation>(),
    );
}

fn views(it: &mut Routes) {
    it.add(
        "GET /v1/sessions",
        sessions::list,
        doc(ANY, "Sessions").query::<Listing>().gives::<Vec<Session>>(),
    );
    it.add(
        "GET /v1/sessions/{id}",
        sessions::show,
        doc(ANY, "A session with its timeline").query::<sessions::Moment>().gives::<Session>(),
    );
    let complete = doc(&["admin_key", "agent_key"], "Complete a session").query::<Whose>();
    it.add(
        "POST /v1/sessions/{id}/complete",
        sessions::complete,
        complete.gives::<sessions::Completed>(),
    );
    it.add(
        "GET /v1/operations",
        operations::list,
        doc(ANY, "Operations").query::<Listing>().gives::<Vec<OperationView>>(),
    );
    it.add(
        "GET /v1/operations/{id}",
        operations::show,
        doc(ANY, "An operation, by any of its ids").query::<Whose>().gives::<OperationView>(),
    );
    it.add(
        "GET /v1/approvals",
        operations::approvals,
        doc(ANY, "Approvals").query::<Listing>().gives::<Vec<ApprovalView>>(),
    );
    it.add(
        "GET /v1/actions",
        actions::list,
        doc(ANY, "The action catalogs").query::<Whose>().gives::<Vec<ActionView>>(),
    );
    it.add(
        "GET /v1/agents",
        agents::list,
        doc(ANY, "The fleet").query::<agents::Parameters>().gives::<AgentList>(),
    );
    it.add(
        "GET /v1/agents/{name}",
        agents::show,
        doc(ANY, "An agent with its effective policy").gives::<AgentView>(),
    );
    it.add(
        "GET /v1/costs",
        costs::report,
        doc(ANY, "Costs").query::<costs::Parameters>().gives::<CostReport>(),
    );
    it.add(
        "GET /v1/evidence",
        evidence::list,
        doc(ANY, "Evidence records").query::<evidence::Parameters>().gives::<Vec<Evidence>>(),
    );
    it.add(
        "GET /v1/evidence/{id}",
        evidence::show,
        doc(ANY, "An evidence record").gives::<Evidence>(),
    );
    it.add(
        "GET /v1/events",
        events::feed,
        doc(ANY, "Evidence records as they are written")
            .query::<events::Parameters>()
            .sends("text/event-stream"),
    );
}

fn administration(it: &mut Routes) {
    it.add(
        "POST /v1/agents/{name}/enable",
        agents::switch::<true>,
        doc(ADMIN, "Enable an agent").gives::<Changed>(),
    );
    it.add(
        "POST /v1/agents/{name}/disable",
        agents::switch::<false>,
        doc(ADMIN, "Disable an agent").gives::<Changed>(),
    );
    it.add(
        "POST /v1/agents/{name}/bindings",
        agents::bind,
        doc(ADMIN, "Bind a sandbox").body::<NewBinding>().gives::<Changed>(),
    );
    it.add(
        "DELETE /v1/agents/{name}/bindings/{sandbox}",
        agents::unbind,
        doc(ADMIN, "End a binding").gives::<Changed>(),
    );
    it.add(
        "POST /v1/agents/{name}/rehearsals",
        actions::rehearse,
        doc(ADMIN, "Judge an operation and store nothing").body::<Trial>().gives::<Rehearsed>(),
    );
    it.add(
        "GET /v1/config",
        config::status,
        doc(ADMIN, "The generation in force").gives::<ConfigStatus>(),
    );
    it.add(
        "POST /v1/config/reload",
        config::reload,
        doc(ADMIN, "Read the files now").gives::<ConfigStatus>(),
    );
    it.add(
        "GET /v1/webhooks",
        config::webhooks,
        doc(ADMIN, "How far each webhook has got").gives::<Vec<WebhookStatus>>(),
    );
    it.add(
        "GET /v1/credentials",
        credentials::list,
        doc(ADMIN, "Approvers and read-only keys").gives::<Vec<CredentialView>>(),
    );
    it.add(
        "POST /v1/credentials",
        credentials::issue,
        doc(ADMIN, "Issue a credential").body::<NewCredential>().gives::<Issued>(),
    );
    it.add(
        "DELETE /v1/credentials/{id}",
        credentials::revoke,
        doc(ADMIN, "Revoke a credential").gives::<Changed>(),
    );
    it.add(
        "GET /v1/secrets",
        secrets::list,
        doc(ADMIN, "The vault's names").gives::<Vec<SecretView>>(),
    );
    it.add(
        "PUT /v1/secrets/{name}",
        secrets::set,
        doc(ADMIN, "Store a secret").body::<NewSecret>(),
    );
    it.add("DELETE /v1/secrets/{name}", secrets::delete, doc(ADMIN, "Erase a secret"));
    it.add("POST /v1/secrets/{name}/rotate", secrets::rotate, doc(ADMIN, "Encrypt a secret again"));
}

fn audit(it: &mut Routes) {
    it.add(
        "GET /v1/log/records",
        log::records,
        doc(ADMIN, "The log's own records").query::<log::Parameters>().gives::<Vec<Line>>(),
    );
    it.add(
        "GET /v1/log/verification",
        log::verify,
        doc(ADMIN, "Verify the log on disk").query::<log::Since>().gives::<Verification>(),
    );
    it.add(
        "GET /v1/log/verifier-key",
        log::verifier_key,
        doc(AUDITOR, "The key that verifies checkpoints").sends("text/plain"),
    );
    it.add(
        "GET /v1/log/checkpoint",
        log::checkpoint,
        doc(AUDITOR, "A checkpoint of the head").sends("text/plain"),
    );
    it.add(
        "GET /v1/log/consistency",
        log::consistency,
        doc(AUDITOR, "Proof that one tree begins another")
            .query::<log::Sizes>()
            .gives::<log::Consistency>(),
    );
    it.add(
        "GET /v1/evidence/export",
        evidence::export,
        doc(ANY, "Evidence as a file").query::<evidence::Exporting>().sends("*/*"),
    );
    let archive = |summary| doc(ADMIN, summary).sends("application/octet-stream");
    it.add("GET /v1/log/archive", maintenance::archive::<false>, archive("The log"));
    it.add("GET /v1/backup", maintenance::archive::<true>, archive("The log and its sealed data"));
    it.add(
        "POST /v1/keys/rotate",
        maintenance::rotate,
        doc(ADMIN, "Rotate keys").body::<NewRotation>().gives::<Rotated>(),
    );
    it.add(
        "POST /v1/erasures",
        maintenance::erase,
        doc(ADMIN, "Destroy sealed content").body::<Erasure>().gives::<Erased>(),
    );
    it.add(
        "POST /v1/external-events",
        maintenance::import,
        doc(ADMIN, "Import a runtime's own denials")
            .body::<ExternalEvents>()
            .gives::<Vec<LineOutcome>>(),
    );
}

/// Anyone may ask for it, so all get the same bytes and none costs memory of its own.
async fn openapi_document() -> impl IntoResponse {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| document().to_string());
    ([(header::CONTENT_TYPE, "application/json")], DOCUMENT.as_str())
}

async fn health() -> Json<Value> {
    Json(json!({ "status": "ok", "version": env!("CARGO_PKG_VERSION") }))
}

async fn ready(app: App) -> (StatusCode, Json<Value>) {
    match app.unready().await {
        None => (StatusCode::OK, Json(json!({ "status": "ready" }))),
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": why }))),
    }
}
