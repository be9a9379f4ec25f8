//! Every route, tried with every kind of key and with another tenant's keys.
//!
//! The rows below say who may use each route. They are written without looking at the routes' own
//! declarations, so that a change in either shows.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use talon_runtime::CallerKind::{self, Admin, Agent, Approver, Auditor, TenantReader};
use talon_standins::samples::chat;
use talon_standins::{Destination, Provider};

use self::Object::*;
use crate::actions::{FINANCE, catalog, to};
use crate::rig::{Rig, answer, eventually, site};

// These words belong to the first tenant. No answer to another tenant's key may hold one.
const TENANT: &str = "northwind";
const AGENT: &str = "ledgerbot";
const APPROVER: &str = "marguerite";
const SESSION_PREFIX: &str = "quarterclose";
const OPERATION_PREFIX: &str = "payout";
const ARGUMENT: &str = "ORD-73914";
const PROMPT: &str = "Balance the harbour account";

const AGENT_KEY: &str = "key-of-the-first-agent";
const FOREIGN_AGENT_KEY: &str = "key-of-the-other-agent";
/// Each tenant's setup ends with an operation of this id, so a feed can be read up to it.
const END_OF_FEED: &str = "end-of-feed";

const ADMIN_ONLY: &[CallerKind] = &[Admin];
const AUDITORS: &[CallerKind] = &[Admin, Auditor];
const AGENTS: &[CallerKind] = &[Agent];
const APPROVERS: &[CallerKind] = &[Approver];
const AGENTS_AND_ADMIN: &[CallerKind] = &[Admin, Agent];
const AGENTS_AND_APPROVERS: &[CallerKind] = &[Agent, Approver];
const PEOPLE: &[CallerKind] = &[Admin, Auditor, TenantReader, Approver];
const ANY_KEY: &[CallerKind] = &[Admin, Auditor, TenantReader, Approver, Agent];

const NEW_OPERATION: &str =
    r#"{"operation_id": "op-1", "action": "refund", "arguments": {"order": "B-2", "eur": 5}}"#;
const NEW_RUN: &str = r#"{"prompt": "Say hello", "model": "gpt-4o-mini"}"#;
const TOOL_CALL: &str = r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/call",
    "params": {"name": "refund", "arguments": {"order": "B-2", "eur": 5}}}"#;

fn rest_rows() -> Vec<Row> {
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
        row("GET /v1/events", ANY_KEY).query("after=0"),
        row("GET /v1/evidence/export", ANY_KEY).query("format=ndjson"),
        row("GET /v1/evidence/export", AUDITORS).narrowed_by("format=signed-json"),
        row("GET /v1/evidence/export", ADMIN_ONLY).narrowed_by("format=json&with_content=true"),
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
        row("GET /v1/config", ADMIN_ONLY),
        row("POST /v1/config/reload", ADMIN_ONLY).records_nothing(),
        row("GET /v1/webhooks", ADMIN_ONLY),
        row("GET /v1/credentials", ADMIN_ONLY),
        row("POST /v1/credentials", ADMIN_ONLY).body(r#"{"role": "reader", "name": "newcomer"}"#),
        row("DELETE /v1/credentials/{id}", ADMIN_ONLY).on(Credential),
        row("GET /v1/secrets", ADMIN_ONLY),
        row("PUT /v1/secrets/{name}", ADMIN_ONLY).on(Secret).body(r#"{"value": "b"}"#).answers(204),
        row("POST /v1/secrets/{name}/rotate", ADMIN_ONLY).on(Secret).answers(204),
        row("DELETE /v1/secrets/{name}", ADMIN_ONLY).on(Secret).answers(204),
        // The log
        row("GET /v1/log/records", ADMIN_ONLY),
        row("GET /v1/log/verification", ADMIN_ONLY),
        row("GET /v1/log/verifier-key", AUDITORS),
        row("GET /v1/log/checkpoint", AUDITORS),
        row("GET /v1/log/consistency", AUDITORS).query("from=1"),
        row("GET /v1/log/archive", ADMIN_ONLY),
        row("GET /v1/backup", ADMIN_ONLY),
        row("POST /v1/external-events", ADMIN_ONLY)
            .body(r#"{"runtime": "openshell", "lines": []}"#)
            .records_nothing(),
        row("POST /v1/erasures", ADMIN_ONLY).body(json!({ "containing": ARGUMENT })),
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
    ]
}

fn console_rows() -> Vec<Row> {
    vec![
        open("GET /").answers(303),
        open("GET /console/").answers(303),
        open("GET /console/console.css"),
        open("GET /console/console.js"),
        open("GET /console/icon.svg"),
        open("GET /console/{*other}").answers(404),
        open("GET /console/sign-in"),
        row(SIGN_IN, PEOPLE).answers(303).records_nothing(),
        row("POST /console/sign-out", PEOPLE).answers(303).records_nothing(),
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
        row("GET /console/evidence", PEOPLE),
        row("GET /console/evidence/{id}", PEOPLE).on(Record),
        row("GET /console/evidence/export", PEOPLE).query("format=ndjson"),
        row("GET /console/evidence/export", AUDITORS).narrowed_by("format=html"),
        row("GET /console/evidence/export", ADMIN_ONLY)
            .narrowed_by("format=json&with_content=true"),
    ]
}

/// This route needs no permit, and checks the key in its form itself.
const SIGN_IN: &str = "POST /console/sign-in";

fn all_rows() -> impl Iterator<Item = Row> {
    mcp_and_proxy_rows().into_iter().chain(console_rows()).chain(rest_rows())
}

#[test]
fn every_documented_route_has_a_row_that_agrees_with_its_security() {
    let document = talon_api::rest::document();
    let mut rows = rest_rows();
    rows.retain(|row| !row.is_narrowed);
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let row = take_row(&mut rows, &format!("{} {path}", method.to_uppercase()));
            let documented: BTreeSet<&str> = (operation["security"].as_array().unwrap().iter())
                .flat_map(|requirement| requirement.as_object().unwrap().keys())
                .map(String::as_str)
                .collect();
            let expected = row.allowed.unwrap_or_default().iter().map(|kind| match kind {
                Admin => "admin_key",
                Auditor | TenantReader => "read_only_key",
                Approver => "approver_credential",
                Agent => "agent_key",
            });
            assert_eq!(documented, expected.collect(), "{}", row.route);
        }
    }
    assert!(rows.is_empty(), "{} is not in the document", rows[0].route);
}

#[test]
fn every_route_of_the_console_has_a_row_that_agrees_with_its_permit() {
    let mut rows = console_rows();
    rows.retain(|row| !row.is_narrowed);
    for entry in talon_api::console::routes() {
        let row = take_row(&mut rows, &format!("{} {}", entry.method, entry.path));
        // No agent can sign in, whatever a permit's rule allows.
        let declared: Option<Vec<_>> = entry
            .rule
            .map(|rule| rule.allows.iter().copied().filter(|kind| *kind != Agent).collect());
        let expected = if row.route == SIGN_IN { None } else { row.allowed };
        assert_eq!(declared.as_deref(), expected, "{}", row.route);
    }
    assert!(rows.is_empty(), "{} is not in the console's table", rows[0].route);
}

fn take_row(rows: &mut Vec<Row>, route: &str) -> Row {
    let index = rows.iter().position(|row| row.route == route);
    rows.remove(index.unwrap_or_else(|| panic!("{route} has no row in this test")))
}

#[tokio::test]
async fn a_caller_who_may_not_use_a_route_is_refused_and_changes_nothing() {
    let mut world = World::start().await;
    for row in all_rows() {
        let path = world.path_for(&row).await;
        for caller in &world.callers {
            let Some(refusal) = row.refusal_for(caller) else { continue };
            let what = format!("{} with {}", row.route, caller.name);
            let last_seq = world.last_seq().await;
            let provider_calls = world.rig.provider.count();
            let reply = world.send(&row, &path, caller).await;
            assert_eq!(reply.outcome, refusal, "{what}: {}", reply.text);
            assert_eq!(world.changes_after(last_seq).await, [""; 0], "{what}");
            assert_eq!(world.rig.provider.count(), provider_calls, "{what}");
            assert_eq!(world.disclosed_in(&reply, &path), None, "{what}: {}", reply.text);
        }
    }
    assert!(world.payments.received().is_empty());
}

#[tokio::test]
async fn a_caller_who_may_use_a_route_gets_through_and_sees_only_its_own_tenant() {
    let mut world = World::start().await;
    for row in all_rows() {
        for caller in world.callers.clone() {
            if row.refusal_for(&caller).is_some() {
                continue;
            }
            let what = format!("{} with {}", row.route, caller.name);
            let path = world.path_for(&row).await;
            let last_seq = world.last_seq().await;
            let reply = world.send(&row, &path, &caller).await;
            assert_eq!(reply.outcome, Outcome::Status(row.status), "{what}: {}", reply.text);
            if row.is_recorded {
                assert_ne!(world.changes_after(last_seq).await, [""; 0], "{what}");
            }
            if caller.is_foreign || row.allowed.is_none() {
                assert_eq!(world.disclosed_in(&reply, &path), None, "{what}: {}", reply.text);
            } else if row.shows_the_tenant {
                assert!(reply.text.contains(AGENT), "{what}: {}", reply.text);
            }
            if matches!(caller.kind, Some(Auditor | TenantReader)) {
                let shows_content = reply.text.contains(ARGUMENT) || reply.text.contains(PROMPT);
                assert!(!shows_content, "{what}: {}", reply.text);
            }
        }
    }
}

#[tokio::test]
async fn no_filter_leads_another_tenant_to_the_first_tenants_objects() {
    let mut world = World::start().await;
    let session = world.make(OpenSession).await.remove(0);
    let operation = world.make(PendingReference).await.remove(0);
    let filters = [
        format!("tenant_id={TENANT}"),
        format!("agent_id={AGENT}"),
        format!("session_id={session}"),
        format!("operation_id={operation}"),
        format!("sandbox_id={AGENT}"),
        format!("q={session}"),
        format!("q={SESSION_PREFIX}"),
    ];
    // A feed that finds nothing never ends, so it cannot show that it has found nothing.
    let reads = all_rows().filter(|row| row.shows_the_tenant && row.route != "GET /v1/events");
    for row in reads {
        let path = world.path_for(&row).await;
        let separator = if path.contains('?') { '&' } else { '?' };
        for caller in world.callers.iter().filter(|caller| caller.is_foreign) {
            for filter in &filters {
                let path = format!("{path}{separator}{filter}");
                let reply = world.send(&row, &path, caller).await;
                let disclosed = world.disclosed_in(&reply, &path);
                assert_eq!(disclosed, None, "{path} with {}: {}", caller.name, reply.text);
            }
        }
    }
}

#[tokio::test]
async fn a_sign_in_holds_beside_a_cookie_that_is_not_ascii() {
    let world = World::start().await;
    let admin = world.callers.iter().find(|caller| caller.kind == Some(Admin)).unwrap();
    let own = world.cookie_for(admin).await;
    let in_utf8 = "city=Kraków; ".as_bytes();
    let in_latin1 = b"city=Krak\xf3w; ".as_slice();
    for anothers in [in_utf8, in_latin1] {
        let page = world.request("GET", "/console");
        let page = page.header("cookie", [anothers, own.as_bytes()].concat());
        assert_eq!(page.send().await.unwrap().status(), 200);
    }
}

/// A route, who may use it, and a request that works for them.
struct Row {
    /// This is a method and a path, as the route is declared.
    route: &'static str,
    /// This is `None` if the route is open to anyone.
    allowed: Option<&'static [CallerKind]>,
    object: Option<Object>,
    query: &'static str,
    body: String,
    /// The status that an allowed caller gets.
    status: u16,
    /// Whether an allowed request adds to the log.
    is_recorded: bool,
    /// Whether an allowed caller of the first tenant finds its agent's name in the answer.
    shows_the_tenant: bool,
    /// Whether the query asks for more than the route's own permit allows.
    is_narrowed: bool,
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

    fn needs_a_cookie(&self) -> bool {
        self.route.contains(" /console") && self.route != SIGN_IN
    }

    /// How this caller must be refused, or `None` if it must get through.
    fn refusal_for(&self, caller: &TestCaller) -> Option<Outcome> {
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
enum Object {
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
    Credential,
    Secret,
}

#[derive(Clone)]
struct TestCaller {
    name: &'static str,
    /// This is empty for the caller who sends none.
    key: String,
    /// This is `None` for those whom Talon does not know.
    kind: Option<CallerKind>,
    is_foreign: bool,
}

impl TestCaller {
    fn is_one_of(&self, kinds: &[CallerKind]) -> bool {
        self.kind.is_some_and(|kind| kinds.contains(&kind))
    }
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Status(u16),
    /// The console has asked the caller to sign in first.
    SentToSignIn,
}

struct Reply {
    outcome: Outcome,
    text: String,
}

/// A server with two tenants, each of which has one agent and some history.
struct World {
    rig: Rig,
    payments: Destination,
    /// It follows no redirect.
    client: reqwest::Client,
    callers: Vec<TestCaller>,
    /// The first tenant's names and content, and the ids that Talon has given its objects.
    private_words: Vec<String>,
    objects_made: usize,
}

impl World {
    async fn start() -> Self {
        let payments = Destination::start().await.unwrap();
        let provider = Provider::start().await.unwrap();
        let site = site("{}", "");
        site.proxy_to("openai", provider.address, "").unwrap();
        // A refund and a run's plan wait for approval. The agent carries out `notify` itself, at once.
        let approvals = format!("{FINANCE}, plan_review: {{approver_groups: [finance]}}");
        let actions = format!(
            "{}
    notify:
      input_schema: {{type: object, additionalProperties: false, properties: {{order: {{type: string}}}}}}
      review: {{fields: [order]}}
      destination: {{type: external}}",
            catalog(&to(&payments), &approvals)
        );
        for (agent, tenant, key) in
            [(AGENT, TENANT, AGENT_KEY), ("outsider", "elsewhere", FOREIGN_AGENT_KEY)]
        {
            site.agent(agent, &format!("  tenant_id: {tenant}\n{actions}")).unwrap();
            site.run(&format!("secrets set {agent}-talon-key {key}")).unwrap();
        }
        let mut rig = Rig::on(site).await;
        rig.provider = provider;

        let client = talon_runtime::http_client(&rig.server().rest, None).unwrap().build().unwrap();
        let callers = callers(&rig).await;
        let private_words =
            [TENANT, AGENT, APPROVER, SESSION_PREFIX, OPERATION_PREFIX, ARGUMENT, PROMPT];
        let private_words = private_words.map(String::from).to_vec();
        let mut world = Self { rig, payments, client, callers, private_words, objects_made: 0 };
        for object in [Approval, UnknownReference, WaitingRun, Record] {
            world.make(object).await;
        }
        for key in [AGENT_KEY, FOREIGN_AGENT_KEY] {
            let last = json!({ "operation_id": END_OF_FEED, "action": "notify" });
            succeed(world.rig.rest("POST /v1/action-operations", key).json(&last)).await;
        }
        world
    }

    /// The row's path and query, with the ids of a new object in the place of its parameters.
    async fn path_for(&mut self, row: &Row) -> String {
        let ids = match row.object {
            Some(object) => self.make(object).await,
            None => Vec::new(),
        };
        let mut ids = ids.iter().map(String::as_str);
        let (_method, declared) = row.route.split_once(' ').unwrap();
        let parts = declared
            .split('/')
            .map(|part| if part.starts_with('{') { ids.next().unwrap_or("nothing") } else { part });
        let path = parts.collect::<Vec<_>>().join("/");
        if row.query.is_empty() { path } else { format!("{path}?{}", row.query) }
    }

    /// Makes a new object, and gives the ids by which a path names it.
    async fn make(&mut self, object: Object) -> Vec<String> {
        self.objects_made += 1;
        let name = format!("made-{}", self.objects_made);
        match object {
            TheAgent => vec![AGENT.into()],
            Binding => {
                let binding = json!({ "sandbox_id": name });
                self.as_admin(&format!("POST /v1/agents/{AGENT}/bindings"), binding).await;
                vec![AGENT.into(), name]
            }
            OpenSession => {
                let named = text(&self.establish("notify").await["session_id"]);
                let session = self.rig.admin(&format!("GET /v1/sessions/{named}")).await;
                vec![self.private(&session["id"])]
            }
            PendingOperation => vec![text(&self.establish("refund").await["operation_id"])],
            PendingReference => vec![text(&self.establish("refund").await["operation_ref"])],
            Approval => {
                let operation = self.establish("refund").await;
                vec![self.private(&operation["approval"]["id"])]
            }
            AuthorizedOperation => vec![text(&self.establish("notify").await["operation_id"])],
            StartedAttempt => self.start_attempt().await.to_vec(),
            UnknownReference => {
                let [operation, attempt] = self.start_attempt().await;
                let call =
                    format!("POST /v1/action-operations/{operation}/attempts/{attempt}/outcome");
                let reported = self.as_agent(&call, json!({ "outcome": "unknown" })).await;
                vec![text(&reported["operation"]["operation_ref"])]
            }
            WaitingRun => vec![self.start_waiting_run().await],
            Record => {
                let own = self.rig.admin(&format!("GET /v1/evidence?agent_id={AGENT}")).await;
                vec![self.private(&own[0]["id"])]
            }
            Credential => {
                let reader = json!({ "role": "reader", "name": name });
                vec![text(&self.as_admin("POST /v1/credentials", reader).await["id"])]
            }
            Secret => {
                self.as_admin(&format!("PUT /v1/secrets/{name}"), json!({ "value": "a" })).await;
                vec![name]
            }
        }
    }

    /// Gives the view of a new operation, which has a session of its own.
    async fn establish(&mut self, action: &str) -> Value {
        let number = self.objects_made;
        let mut arguments = json!({ "order": ARGUMENT });
        if action == "refund" {
            arguments["eur"] = json!(40);
        }
        let id = format!("{OPERATION_PREFIX}-{number}");
        let request = (self.rig.rest("POST /v1/action-operations", AGENT_KEY))
            .header("x-talon-session-id", format!("{SESSION_PREFIX}-{number}"))
            .json(&json!({ "operation_id": id, "action": action, "arguments": arguments }));
        let operation = succeed(request).await["operation"].take();
        self.private(&operation["operation_ref"]);
        operation
    }

    /// Gives the ids of the operation and of the attempt.
    async fn start_attempt(&mut self) -> [String; 2] {
        let operation = text(&self.establish("notify").await["operation_id"]);
        let call = format!("POST /v1/action-operations/{operation}/attempts");
        let started = self.as_agent(&call, json!({})).await;
        [operation, self.private(&started["attempt"]["id"])]
    }

    async fn start_waiting_run(&mut self) -> String {
        let new = json!({ "prompt": PROMPT, "model": "gpt-4o-mini" });
        let started = self.as_agent("POST /v1/runs", new).await;
        let id = self.private(&started["id"]);
        eventually(async || {
            let run = self.rig.admin(&format!("GET /v1/runs/{id}")).await;
            run["status"] == "waiting_for_plan_approval"
        })
        .await;
        id
    }

    async fn as_agent(&self, call: &str, body: Value) -> Value {
        succeed(self.rig.rest(call, AGENT_KEY).json(&body)).await
    }

    async fn as_admin(&self, call: &str, body: Value) -> Value {
        succeed(self.rig.rest(call, &self.rig.admin_key()).json(&body)).await
    }

    /// Notes an id as the first tenant's, and gives it.
    fn private(&mut self, id: &Value) -> String {
        self.private_words.push(text(id));
        text(id)
    }

    /// A word of the first tenant's that is in the reply, and that the request did not supply itself.
    fn disclosed_in(&self, reply: &Reply, path: &str) -> Option<&str> {
        let mut words = self.private_words.iter().map(String::as_str);
        words.find(|word| reply.text.contains(word) && !path.contains(word))
    }

    async fn last_seq(&self) -> u64 {
        self.rig.admin("GET /v1/log/records?limit=1").await[0]["seq"].as_u64().unwrap()
    }

    /// The kinds of the later records, without those that only say that a key was refused.
    async fn changes_after(&self, seq: u64) -> Vec<String> {
        let records = self.rig.admin(&format!("GET /v1/log/records?after={seq}")).await;
        let kinds = records.as_array().unwrap().iter().map(|record| text(&record["kind"]));
        kinds.filter(|kind| !kind.starts_with("identity_")).collect()
    }

    /// Sends the row's request as a browser or a client would, with everything that the key can get.
    async fn send(&self, row: &Row, path: &str, caller: &TestCaller) -> Reply {
        let (method, _declared) = row.route.split_once(' ').unwrap();
        let mut request = self.request(method, path);
        let mut body = row.body.clone();
        if !caller.key.is_empty() {
            request = request.bearer_auth(&caller.key);
        }
        if row.route == SIGN_IN {
            body = format!("key={}", caller.key);
        } else if row.needs_a_cookie() {
            let cookie = self.cookie_for(caller).await;
            if method == "POST" {
                body += &format!("&csrf={}", self.form_token(&cookie).await);
            }
            request = request.header("cookie", cookie);
        } else {
            request = request
                .header("accept", "application/json, text/event-stream")
                .header("content-type", "application/json");
        }
        read_reply(request.body(body).send().await.unwrap()).await
    }

    fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        self.client.request(method.parse().unwrap(), format!("{}{path}", self.rig.server().rest))
    }

    /// Signs in anew. A caller who cannot sign in tries its key as the cookie.
    async fn cookie_for(&self, caller: &TestCaller) -> String {
        let sign_in = self.request("POST", "/console/sign-in").body(format!("key={}", caller.key));
        match sign_in.send().await.unwrap().headers().get("set-cookie") {
            Some(set) => set.to_str().unwrap().split(';').next().unwrap().into(),
            None => format!("talon_console={}", caller.key),
        }
    }

    /// The token in the forms that this cookie is served, or an empty text if it is served none.
    async fn form_token(&self, cookie: &str) -> String {
        let page = self.request("GET", "/console/sessions").header("cookie", cookie);
        let page = page.send().await.unwrap().text().await.unwrap();
        let (_, from_token) = page.split_once("name=\"csrf\" value=\"").unwrap_or_default();
        from_token.split('"').next().unwrap().into()
    }
}

async fn callers(rig: &Rig) -> Vec<TestCaller> {
    let issue = async |credential: Value| {
        let request = rig.rest("POST /v1/credentials", &rig.admin_key()).json(&credential);
        text(&succeed(request).await["credential"])
    };
    let reader = |name: &str, tenant: Option<&str>| {
        issue(json!({ "role": "reader", "name": name, "tenant_id": tenant }))
    };
    let approver = |name: &str, tenant: &str| {
        issue(
            json!({ "role": "approver", "name": name, "tenant_id": tenant, "groups": ["finance"] }),
        )
    };
    let unknown =
        |name, key: &str| TestCaller { name, key: key.into(), kind: None, is_foreign: false };
    let own = |name, kind, key| TestCaller { name, key, kind: Some(kind), is_foreign: false };
    let foreign = |name, kind, key| TestCaller { name, key, kind: Some(kind), is_foreign: true };
    vec![
        unknown("no key", ""),
        unknown("a wrong key", "a-key-that-no-one-has"),
        own("the admin key", Admin, rig.admin_key()),
        own("a read-only key for all tenants", Auditor, reader("board", None).await),
        own("the tenant's read-only key", TenantReader, reader("clerk", Some(TENANT)).await),
        own("the tenant's approver", Approver, approver(APPROVER, TENANT).await),
        own("the tenant's agent", Agent, AGENT_KEY.into()),
        foreign("another tenant's agent", Agent, FOREIGN_AGENT_KEY.into()),
        foreign("another tenant's approver", Approver, approver("rival", "elsewhere").await),
        foreign("another tenant's reader", TenantReader, reader("guest", Some("elsewhere")).await),
    ]
}

/// Reads an answer whole, or a feed up to the last thing that it is sure to send.
async fn read_reply(mut response: reqwest::Response) -> Reply {
    let header = |name| response.headers().get(name).map_or("", |value| value.to_str().unwrap());
    let outcome = if header("location").starts_with("/console/sign-in?next=") {
        Outcome::SentToSignIn
    } else {
        Outcome::Status(response.status().as_u16())
    };
    let is_a_feed = header("content-type") == "text/event-stream";
    let mut text = String::new();
    while let Some(chunk) = response.chunk().await.unwrap() {
        text += &String::from_utf8_lossy(&chunk);
        if is_a_feed && (text.contains(END_OF_FEED) || text.contains("data: changed")) {
            break;
        }
    }
    Reply { outcome, text }
}

async fn succeed(request: reqwest::RequestBuilder) -> Value {
    let (status, body) = answer(request).await;
    assert!(status < 300, "{status} {body}");
    body
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text")).into()
}
