//! Says who may use each route. The rows are written without looking at the routes' own declarations,
//! so that a change in either shows.

use serde_json::json;
use talon_runtime::CallerKind::{self, Admin, Agent, Approver, Auditor, Person, TenantReader};
use talon_standins::samples::chat;

use self::Object::*;
use super::world::{AGENT, AGENT_KEY, ARGUMENT, Outcome, TestCaller};

const ADMIN_ONLY: &[CallerKind] = &[Admin];
const AUDITORS: &[CallerKind] = &[Admin, Auditor];
const AGENTS: &[CallerKind] = &[Agent];
const APPROVERS: &[CallerKind] = &[Approver];
const AGENTS_AND_ADMIN: &[CallerKind] = &[Admin, Agent];
const AGENTS_AND_APPROVERS: &[CallerKind] = &[Agent, Approver];
const PEOPLE: &[CallerKind] = &[Admin, Auditor, TenantReader, Approver];
/// What such people may do is tested with their sign-ins. Here every key must be refused.
const SIGNED_IN: &[CallerKind] = &[Person];
const ANY_KEY: &[CallerKind] = &[Admin, Auditor, TenantReader, Approver, Agent];

const NEW_OPERATION: &str =
    r#"{"operation_id": "op-1", "action": "refund", "arguments": {"order": "B-2", "eur": 5}}"#;
const NEW_RUN: &str = r#"{"prompt": "Say hello", "model": "gpt-4o-mini"}"#;
const TOOL_CALL: &str = r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/call",
    "params": {"name": "refund", "arguments": {"order": "B-2", "eur": 5}}}"#;

pub(super) fn rest_rows() -> Vec<Row> {
    vec![
        open("GET /health"),
        open("GET /v1/health"),
        open("GET /ready"),
        open("GET /openapi.json"),
        open("GET /v1/openapi.json"),
        row("GET /metrics", AUDITORS),
        // Operations and approvals
        row("POST /v1/action-operations", AGENTS).body(NEW_OPERATION).answers(202),
        row("GET /v1/action-operations/{id}", AGENTS).on(PendingOperation),
        row("POST /v1/action-operations/{id}/attempts", AGENTS).on(AuthorizedOperation),
        row("POST /v1/action-operations/{id}/attempts/{attempt}/outcome", AGENTS)
            .on(StartedAttempt)
            .body(r#"{"outcome": "succeeded"}"#),
        row("POST /v1/action-operations/{id}/cancel", AGENTS).on(PendingOperation),
        row("POST /v1/action-operations/{id}/reconciliation", APPROVERS)
            .on(UnknownReference)
            .body(r#"{"outcome": "succeeded", "reason": "I checked"}"#),
        row("GET /v1/approvals", ANY_KEY),
        row("GET /v1/approvals/{id}", AGENTS_AND_APPROVERS).on(Approval),
        row("POST /v1/approvals/{id}/decisions", APPROVERS)
            .on(Approval)
            .body(r#"{"decision": "approve"}"#),
        row("GET /v1/reviews", APPROVERS),
        row("GET /v1/reviews/{id}", APPROVERS).on(Approval),
        row("GET /v1/operations", ANY_KEY),
        row("GET /v1/operations/{id}", ANY_KEY).on(PendingReference),
        row("GET /v1/actions", ANY_KEY),
        // Runs and sessions
        row("POST /v1/runs", AGENTS).body(NEW_RUN).answers(202),
        row("POST /v1/agents/{name}/runs", ADMIN_ONLY).on(TheAgent).body(NEW_RUN).answers(202),
        row("GET /v1/runs", ANY_KEY),
        row("GET /v1/runs/{id}", ANY_KEY).on(WaitingRun),
        row("POST /v1/runs/{id}/cancel", AGENTS_AND_ADMIN).on(WaitingRun),
        row("GET /v1/sessions", ANY_KEY),
        row("GET /v1/sessions/{id}", ANY_KEY).on(OpenSession),
        row("POST /v1/sessions/{id}/complete", AGENTS_AND_ADMIN).on(OpenSession),
        // The fleet and its evidence
        row("GET /v1/agents", ANY_KEY),
        row("GET /v1/agents/{name}", ANY_KEY).on(TheAgent),
        row("GET /v1/costs", ANY_KEY).query("group_by=agent"),
        row("GET /v1/evidence", ANY_KEY),
        row("GET /v1/evidence/{id}", ANY_KEY).on(Record),
        row("GET /v1/evidence/{id}/call", ANY_KEY).on(CallRecord),
        row("GET /v1/search", ANY_KEY).query("q=e"),
        row("GET /v1/events", ANY_KEY).query("after=0"),
        row("GET /v1/evidence/export", ANY_KEY).query("format=ndjson"),
        row("GET /v1/evidence/export", PEOPLE).narrowed_by("format=signed-json"),
        row("GET /v1/evidence/export", ADMIN_ONLY).narrowed_by("format=json&with_content=true"),
        row("GET /v1/compliance/report", PEOPLE).on(TheAgent).query("tenant_id=northwind"),
        // Administration
        row("POST /v1/agents/{name}/disable", ADMIN_ONLY).on(TheAgent),
        row("POST /v1/agents/{name}/enable", ADMIN_ONLY).on(TheAgent),
        row("POST /v1/agents/{name}/bindings", ADMIN_ONLY)
            .on(TheAgent)
            .body(r#"{"sandbox_id": "spare"}"#),
        row("DELETE /v1/agents/{name}/bindings/{sandbox}", ADMIN_ONLY).on(Binding),
        row("POST /v1/agents/{name}/rehearsals", ADMIN_ONLY)
            .on(TheAgent)
            .body(NEW_OPERATION)
            .records_nothing(),
        row("GET /v1/sources", ADMIN_ONLY),
        row("POST /v1/agents/{name}/tool-acceptances", ADMIN_ONLY)
            .on(TheAgent)
            .body(r#"{"changes": []}"#)
            .records_nothing(),
        row("GET /v1/config", ADMIN_ONLY),
        row("POST /v1/config/reload", ADMIN_ONLY).records_nothing(),
        row("GET /v1/webhooks", ADMIN_ONLY),
        row("POST /v1/webhooks/{name}/pause", ADMIN_ONLY).on(Webhook).records_nothing(),
        row("POST /v1/webhooks/{name}/resume", ADMIN_ONLY).on(Webhook).records_nothing(),
        row("POST /v1/webhooks/{name}/skip", ADMIN_ONLY).on(Webhook).body(r#"{"through": 1}"#),
        row("GET /v1/credentials", ADMIN_ONLY),
        row("POST /v1/credentials", ADMIN_ONLY).body(r#"{"role": "reader", "name": "newcomer"}"#),
        row("DELETE /v1/credentials/{id}", ADMIN_ONLY).on(Credential),
        row("GET /v1/secrets", ADMIN_ONLY),
        row("PUT /v1/secrets/{name}", ADMIN_ONLY).on(Secret).body(r#"{"value": "b"}"#).answers(204),
        row("POST /v1/secrets/{name}/rotate", ADMIN_ONLY).on(Secret).answers(204),
        row("DELETE /v1/secrets/{name}", ADMIN_ONLY).on(Secret).answers(204),
        // Keys and people
        row("GET /v1/agents/{name}/keys", ADMIN_ONLY).on(TheAgent),
        row("POST /v1/agents/{name}/keys", ADMIN_ONLY)
            .on(TheAgent)
            .body(r#"{"holder": "newcomer"}"#),
        row("DELETE /v1/agents/{name}/keys/{id}", ADMIN_ONLY).on(AgentKey),
        row("POST /v1/key-lookups", ADMIN_ONLY).body(json!({ "key": AGENT_KEY })).records_nothing(),
        row("GET /v1/people", ADMIN_ONLY),
        row("POST /v1/offboardings", ADMIN_ONLY).body(r#"{"person": "newcomer"}"#),
        row("GET /v1/sso", ADMIN_ONLY),
        row("GET /v1/me", SIGNED_IN),
        row("POST /v1/me/keys", SIGNED_IN).body(json!({ "agent_id": AGENT })),
        row("DELETE /v1/me/keys/{name}/{id}", SIGNED_IN).on(AgentKey),
        open("DELETE /v1/me/sign-in").answers(401).records_nothing(),
        // The log
        row("GET /v1/log/records", ADMIN_ONLY),
        row("GET /v1/log/verification", ADMIN_ONLY),
        row("GET /v1/log/verifier-key", PEOPLE).shows_nothing(),
        row("GET /v1/log/checkpoint", AUDITORS),
        row("GET /v1/log/status", AUDITORS),
        row("GET /v1/log/consistency", AUDITORS).query("from=1"),
        row("GET /v1/log/archive", ADMIN_ONLY),
        row("GET /v1/backup", ADMIN_ONLY),
        row("POST /v1/external-events", ADMIN_ONLY)
            .body(r#"{"runtime": "openshell", "lines": []}"#)
            .records_nothing(),
        row("POST /v1/erasures", ADMIN_ONLY).body(json!({ "containing": ARGUMENT })),
        row("GET /v1/erasures/{id}/receipt", AUDITORS).on(Erasure),
        row("POST /v1/keys/rotate", ADMIN_ONLY).body("{}"),
    ]
}

/// These routes are in neither the OpenAPI document nor the console's table.
fn mcp_and_proxy_rows() -> Vec<Row> {
    vec![
        row("POST /mcp", AGENTS).body(TOOL_CALL),
        row("GET /mcp", AGENTS).answers(405).shows_nothing(),
        row("DELETE /mcp", AGENTS).answers(405).records_nothing(),
        row("POST /v1/proxy/openai/v1/chat/completions", AGENTS).body(chat("gpt-4o-mini", "Hello")),
        row("POST /v1/chat/completions", AGENTS).body(chat("fast", "Hello")),
        row("GET /v1/models", AGENTS).shows_nothing(),
    ]
}

pub(super) fn console_rows() -> Vec<Row> {
    vec![
        open("GET /").answers(303),
        open("GET /console/").answers(303),
        open("GET /console/console.css"),
        open("GET /console/console.js"),
        open("GET /console/icon.svg"),
        open("GET /console/{*other}").answers(404),
        open("GET /console/sign-in"),
        row(SIGN_IN, PEOPLE).answers(303).records_nothing(),
        open("POST /console/sign-out").answers(303).records_nothing(),
        open("GET /console/sso").answers(404),
        open("GET /console/sso/start").answers(404),
        open("GET /console/sso/callback").answers(404),
        row("POST /console/tenant", PEOPLE).body("tenant=elsewhere").answers(303).records_nothing(),
        row("GET /console/keys", SIGNED_IN),
        row("POST /console/keys/new", SIGNED_IN),
        row("POST /console/keys/revocation", SIGNED_IN),
        row("GET /console", PEOPLE),
        row("GET /console/live", PEOPLE).shows_nothing(),
        row("GET /console/agents/{name}", PEOPLE).on(TheAgent),
        row("POST /console/agents/{name}/disable", ADMIN_ONLY).on(TheAgent).answers(303),
        row("POST /console/agents/{name}/enable", ADMIN_ONLY).on(TheAgent).answers(303),
        row("GET /console/sessions", PEOPLE),
        row("GET /console/sessions/{id}", PEOPLE).on(OpenSession),
        row("GET /console/reviews", PEOPLE),
        row("GET /console/reviews/{id}", PEOPLE).on(PendingReference),
        row("POST /console/reviews/{id}/decision", APPROVERS)
            .on(PendingReference)
            .body("decision=approve")
            .answers(303),
        row("POST /console/reviews/{id}/reconciliation", APPROVERS)
            .on(UnknownReference)
            .body("outcome=succeeded&reason=I+checked")
            .answers(303),
        row("GET /console/search", PEOPLE).query("q=e"),
        row("GET /console/costs", PEOPLE),
        row("GET /console/costs/export", PEOPLE),
        row("GET /console/evidence", PEOPLE),
        row("GET /console/evidence/{id}", PEOPLE).on(Record),
        row("GET /console/evidence/export", PEOPLE).query("format=ndjson"),
        row("GET /console/evidence/export", PEOPLE).narrowed_by("format=html"),
        row("GET /console/evidence/export", ADMIN_ONLY)
            .narrowed_by("format=json&with_content=true"),
    ]
}

/// This route needs no permit, and checks the key in its form itself.
pub(super) const SIGN_IN: &str = "POST /console/sign-in";

pub(super) fn all_rows() -> impl Iterator<Item = Row> {
    mcp_and_proxy_rows().into_iter().chain(console_rows()).chain(rest_rows())
}

/// A route, who may use it, and a request that works for them.
pub(super) struct Row {
    /// This is a method and a path, as the route is declared.
    pub(super) route: &'static str,
    /// This is `None` if the route is open to anyone.
    pub(super) allowed: Option<&'static [CallerKind]>,
    pub(super) object: Option<Object>,
    pub(super) query: &'static str,
    pub(super) body: String,
    /// The status that an allowed caller gets.
    pub(super) status: u16,
    /// Whether an allowed request adds to the log.
    pub(super) is_recorded: bool,
    /// Whether an allowed caller of the first tenant finds its agent's name in the answer.
    pub(super) shows_the_tenant: bool,
    /// Whether the query asks for more than the route's own permit allows.
    pub(super) is_narrowed: bool,
}

fn row(route: &'static str, allowed: &'static [CallerKind]) -> Row {
    let is_a_read = route.starts_with("GET ");
    let has_tenants = allowed.iter().any(|kind| !AUDITORS.contains(kind));
    Row {
        route,
        allowed: Some(allowed),
        object: None,
        query: "",
        body: String::new(),
        status: 200,
        is_recorded: !is_a_read,
        shows_the_tenant: is_a_read && has_tenants,
        is_narrowed: false,
    }
}

fn open(route: &'static str) -> Row {
    Row { allowed: None, ..row(route, &[]) }
}

impl Row {
    fn on(self, object: Object) -> Self {
        Self { object: Some(object), ..self }
    }

    fn query(self, query: &'static str) -> Self {
        Self { query, ..self }
    }

    fn narrowed_by(self, query: &'static str) -> Self {
        Self { query, is_narrowed: true, ..self }
    }

    fn body(self, body: impl ToString) -> Self {
        Self { body: body.to_string(), ..self }
    }

    fn answers(self, status: u16) -> Self {
        Self { status, ..self }
    }

    fn records_nothing(self) -> Self {
        Self { is_recorded: false, ..self }
    }

    fn shows_nothing(self) -> Self {
        Self { shows_the_tenant: false, ..self }
    }

    pub(super) fn needs_a_cookie(&self) -> bool {
        self.route.contains(" /console") && self.route != SIGN_IN
    }

    /// How this caller must be refused, or `None` if it must get through.
    pub(super) fn refusal_for(&self, caller: &TestCaller) -> Option<Outcome> {
        if caller.is_one_of(self.allowed?) {
            // Another tenant's object looks like none.
            let is_anothers = caller.is_foreign && self.object.is_some();
            return is_anothers.then_some(Outcome::Status(404));
        }
        if self.needs_a_cookie() && !caller.is_one_of(PEOPLE) {
            Some(Outcome::SentToSignIn)
        } else if self.needs_a_cookie() && !self.is_narrowed {
            Some(Outcome::Status(403))
        } else {
            Some(Outcome::Status(401))
        }
    }
}

/// What a route's path names. Each belongs to the first tenant, or to the operator.
#[derive(Clone, Copy)]
pub(super) enum Object {
    TheAgent,
    /// The agent's name and a sandbox that a command has bound to it.
    Binding,
    OpenSession,
    /// The agent's own id for an operation that awaits approval.
    PendingOperation,
    /// Talon's reference for such an operation.
    PendingReference,
    Approval,
    AuthorizedOperation,
    /// The ids of an operation and of its attempt, whose outcome the agent has yet to report.
    StartedAttempt,
    /// Talon's reference for an operation whose outcome is unknown.
    UnknownReference,
    WaitingRun,
    Record,
    /// A record of a model call.
    CallRecord,
    Credential,
    /// The agent's name and the id of a key that was issued for it.
    AgentKey,
    Secret,
    Webhook,
    Erasure,
}
