//! The server that the access tests run against, with two tenants and a caller of every kind.

use serde_json::{Value, json};
use talon_runtime::CallerKind::{self, Admin, Agent, Approver, Auditor, TenantReader};
use talon_standins::{Destination, Provider};

use super::rows::Object::{self, *};
use super::rows::{Row, SIGN_IN};
use crate::actions::{FINANCE, catalog, to};
use crate::rig::{Rig, answer, eventually, site};

// These words belong to the first tenant. No answer to another tenant's key may hold one.
pub(super) const TENANT: &str = "northwind";
pub(super) const AGENT: &str = "ledgerbot";
const APPROVER: &str = "marguerite";
pub(super) const SESSION_PREFIX: &str = "quarterclose";
const OPERATION_PREFIX: &str = "payout";
pub(super) const ARGUMENT: &str = "ORD-73914";
pub(super) const PROMPT: &str = "Balance the harbour account";

pub(super) const AGENT_KEY: &str = "key-of-the-first-agent";
const FOREIGN_AGENT_KEY: &str = "key-of-the-other-agent";
/// Each tenant's setup ends with an operation of this id, so a feed can be read up to it.
const END_OF_FEED: &str = "end-of-feed";

#[derive(Clone)]
pub(super) struct TestCaller {
    pub(super) name: &'static str,
    /// This is empty for the caller who sends none.
    key: String,
    /// This is `None` for those whom Talon does not know.
    pub(super) kind: Option<CallerKind>,
    pub(super) is_foreign: bool,
}

impl TestCaller {
    pub(super) fn is_one_of(&self, kinds: &[CallerKind]) -> bool {
        self.kind.is_some_and(|kind| kinds.contains(&kind))
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Outcome {
    Status(u16),
    /// The console has asked the caller to sign in first.
    SentToSignIn,
}

pub(super) struct Reply {
    pub(super) outcome: Outcome,
    pub(super) text: String,
}

/// A server with two tenants, each of which has one agent and some history.
pub(super) struct World {
    pub(super) rig: Rig,
    pub(super) payments: Destination,
    /// It follows no redirect.
    client: reqwest::Client,
    pub(super) callers: Vec<TestCaller>,
    /// The first tenant's names and content, and the ids that Talon has given its objects.
    private_words: Vec<String>,
    objects_made: usize,
}

impl World {
    pub(super) async fn start() -> Self {
        let payments = Destination::start().await.unwrap();
        let provider = Provider::start().await.unwrap();
        let site = site("{}", "");
        site.proxy_to("openai", provider.address, "").unwrap();
        let names = "{fast: {targets: [{provider: openai, model: gpt-4o-mini}]}}";
        site.edit_config("  providers:\n", &format!("  models: {names}\n  providers:\n")).unwrap();
        // This exporter's URL is never set, so it sends nothing and records nothing by itself.
        let exporters = "exporters: [{name: siem, format: ndjson, url_secret_name: unset}]";
        site.edit_config("gateway:\n", &format!("{exporters}\ngateway:\n")).unwrap();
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
    pub(super) async fn path_for(&mut self, row: &Row) -> String {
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
    pub(super) async fn make(&mut self, object: Object) -> Vec<String> {
        self.objects_made += 1;
        let name = format!("made-{}", self.objects_made);
        match object {
            TheAgent => vec![AGENT.into()],
            Webhook => vec!["siem".into()],
            Erasure => {
                let erased =
                    self.as_admin("POST /v1/erasures", json!({ "containing": name })).await;
                vec![text(&erased["erasure_id"])]
            }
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
            CallRecord => {
                let list = format!("GET /v1/evidence?agent_id={AGENT}&invocation_type=gateway");
                vec![self.private(&self.rig.admin(&list).await[0]["id"])]
            }
            Credential => {
                let reader = json!({ "role": "reader", "name": name });
                vec![text(&self.as_admin("POST /v1/credentials", reader).await["id"])]
            }
            AgentKey => {
                let issued =
                    self.as_admin(&format!("POST /v1/agents/{AGENT}/keys"), json!({})).await;
                vec![AGENT.into(), self.private(&issued["id"])]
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
    pub(super) fn disclosed_in(&self, reply: &Reply, path: &str) -> Option<&str> {
        let mut words = self.private_words.iter().map(String::as_str);
        words.find(|word| reply.text.contains(word) && !path.contains(word))
    }

    pub(super) async fn last_seq(&self) -> u64 {
        self.rig.admin("GET /v1/log/records?limit=1").await[0]["seq"].as_u64().unwrap()
    }

    /// The kinds of the later records, without those that only say that a key was refused.
    pub(super) async fn changes_after(&self, seq: u64) -> Vec<String> {
        let records = self.rig.admin(&format!("GET /v1/log/records?after={seq}")).await;
        let kinds = records.as_array().unwrap().iter().map(|record| text(&record["kind"]));
        kinds.filter(|kind| !kind.starts_with("identity_")).collect()
    }

    /// Sends the row's request as a browser or a client would, with everything that the key can get.
    pub(super) async fn send(&self, row: &Row, path: &str, caller: &TestCaller) -> Reply {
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

    pub(super) fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        self.client.request(method.parse().unwrap(), format!("{}{path}", self.rig.server().rest))
    }

    /// Signs in anew. A caller who cannot sign in tries its key as the cookie.
    pub(super) async fn cookie_for(&self, caller: &TestCaller) -> String {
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
