//! The set-up that most tests share: a running Talon with its stand-ins, and helpers to check it.

use std::time::{Duration, Instant};

use secrecy::ExposeSecret;
use serde_json::Value;
use talon_proto::HttpRequestResult;
use talon_standins::samples::chat;
use talon_standins::sql;
use talon_standins::{HookVersion, Outcome, Provider, Request, Server, Site, Supervisor, http};

/// An organization's policy that redacts personal data.
pub(crate) const REDACT: &str = "{defaults: {pii_action: redact}}";
/// What [`Rig::send`] returns for a request that reached the provider.
pub(crate) const ALLOWED: &str = "allowed";

/// Makes a scratch directory with no files, in which commands run the built `talon`.
pub(crate) fn empty_site() -> Site {
    Site::empty(env!("CARGO_BIN_EXE_talon").as_ref(), &std::env::temp_dir()).unwrap()
}

/// Makes a site with a log of its own and the agent `a`, which is bound to the sandbox `a`.
/// `baseline` is the organization's policy, and `agent` is the rest of the agent's file.
pub(crate) fn embedded_site(baseline: &str, agent: &str) -> Site {
    let mut site = empty_site().configured(baseline).unwrap();
    if HOOKS.get() == HookVersion::V2 {
        site.use_hooks_v2().unwrap();
    }
    site.agent("a", agent).unwrap();
    site
}

/// Makes a site as [`embedded_site`] does. If `LANE_POSTGRES_URL` is set, its log is in a new
/// schema of that database.
pub(crate) fn site(baseline: &str, agent: &str) -> Site {
    let mut site = embedded_site(baseline, agent);
    let url = std::env::var("LANE_POSTGRES_URL").ok().filter(|_| !STAYS_EMBEDDED.get());
    site.postgres_url = url.map(|url| {
        let schema = format!("s{}", &talon_runtime::new_credential("").expose_secret()[..16]);
        sql(&url, &format!("CREATE SCHEMA {schema}")).unwrap();
        format!("{url}?options=-csearch_path%3D{schema}")
    });
    site
}

thread_local!(static STAYS_EMBEDDED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

/// Keeps this test's sites out of PostgreSQL. Call it first in a test of the data directory's own
/// files, syncs or restarts, or of a server's own clock.
pub(crate) fn stay_embedded() {
    STAYS_EMBEDDED.set(true);
}

thread_local!(static HOOKS: std::cell::Cell<HookVersion> = const { std::cell::Cell::new(HookVersion::V1) });

/// Has this test's sites and supervisors use the second version of the HTTP hooks. Call it first.
pub(crate) fn use_hooks_v2() {
    HOOKS.set(HookVersion::V2);
}

/// Makes two tests of each of these functions: one on each version of the HTTP hooks.
macro_rules! on_both_hooks {
    ($($test:ident),* $(,)?) => {
        mod v1 {$(
            #[tokio::test]
            async fn $test() {
                super::$test().await;
            }
        )*}
        mod v2 {$(
            #[tokio::test]
            async fn $test() {
                crate::rig::use_hooks_v2();
                super::$test().await;
            }
        )*}
    };
}
pub(crate) use on_both_hooks;

/// Returns the bytes of each sealed file below `sealed/<shelf>`, on disk or in the database.
pub(crate) fn sealed(site: &Site, shelf: &str) -> Vec<Vec<u8>> {
    let Some(url) = &site.postgres_url else {
        // A directory that was never made holds no files.
        let files = site.files(&format!("data/sealed/{shelf}")).unwrap_or_default();
        return files.into_iter().map(|(_, bytes)| bytes).collect();
    };
    let rows = sql(
        url,
        &format!("SELECT encode(bytes, 'hex') FROM talon_files WHERE path LIKE 'sealed/{shelf}%'"),
    );
    rows.unwrap().lines().map(|row| hex::decode(row).unwrap()).collect()
}

/// Returns a chat request from the sandbox `a`.
pub(crate) fn ask(text: &str) -> Request {
    Request::chat("a", chat("gpt-4o-mini", text))
}

pub(crate) fn hello_from(sandbox: &str) -> Request {
    Request { sandbox: sandbox.into(), ..ask("hello") }
}

#[track_caller]
pub(crate) fn assert_says(text: impl ToString, part: &str) {
    assert!(text.to_string().contains(part), "expected `{part}` in: {}", text.to_string());
}

/// Runs a command that must fail, and returns its standard output and error.
#[track_caller]
pub(crate) fn failure(site: &Site, words: &str) -> String {
    let output = site.try_run(words).unwrap();
    assert!(!output.success, "`talon {words}` succeeded: {}", output.stdout);
    output.stdout + &output.stderr
}

/// Exports the evidence records that these flags of `talon audit export` select, the oldest first.
pub(crate) fn evidence(site: &Site, filter: &str) -> Vec<Value> {
    let lines = site.run(&format!("audit export --format ndjson {filter}")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Waits until `holds` does, for what a timer of the server's brings about. It fails after a
/// minute.
pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    let mut poll = tokio::time::interval(Duration::from_millis(50));
    while !holds().await {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        poll.tick().await;
    }
}

/// Builds a library that the site's servers load first.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) fn preload(site: &Site, source: &str) {
    talon_standins::compile_preload(site, source).unwrap();
}

fn serve(site: &Site) -> Server {
    let shim = Some(site.path("shim.so")).filter(|shim| shim.exists());
    site.serve_with(site.command("serve --port 0").envs(shim.map(|shim| ("LD_PRELOAD", shim))))
        .unwrap()
}

/// A server on a site, with a supervisor that calls it and a provider behind that supervisor.
pub(crate) struct Rig {
    /// The server comes before the site, so that it ends before its directory is removed.
    server: Option<Server>,
    pub(crate) site: Site,
    pub(crate) supervisor: Supervisor,
    pub(crate) provider: Provider,
}

impl Rig {
    /// Serves a new [`site`] with this policy and agent.
    pub(crate) async fn start(baseline: &str, agent: &str) -> Self {
        Self::on(site(baseline, agent)).await
    }

    /// Serves this site, with its library preloaded if [`preload`] has built one.
    pub(crate) async fn on(site: Site) -> Self {
        let server = serve(&site);
        Self::around(site, server).await
    }

    /// Serves with the library in failing_sync.rs preloaded.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    pub(crate) async fn with_faulty_sync(site: Site) -> Self {
        preload(&site, include_str!("failing_sync.rs"));
        Self::on(site).await
    }

    /// Serves with a `talon serve` command of the test's own making.
    pub(crate) async fn with_command(site: Site, serve: &mut std::process::Command) -> Self {
        let server = site.serve_with(serve).unwrap();
        Self::around(site, server).await
    }

    async fn around(site: Site, server: Server) -> Self {
        let supervisor = site.supervisor(&server.middleware).unwrap();
        Self { server: Some(server), site, supervisor, provider: Provider::start().await.unwrap() }
    }

    pub(crate) fn server(&self) -> &Server {
        self.server.as_ref().unwrap()
    }

    /// Takes the running server out of the rig. Dropping the result kills it.
    pub(crate) fn take_server(&mut self) -> Server {
        self.server.take().unwrap()
    }

    pub(crate) async fn stop(&mut self) {
        self.take_server().stop().await.unwrap();
    }

    /// Starts a stopped server again, and keeps the supervisor if the port was kept.
    pub(crate) fn resume(&mut self) {
        self.server = Some(serve(&self.site));
        if self.site.read("talon.config.yaml").unwrap().contains("127.0.0.1:0") {
            self.supervisor = self.site.supervisor(&self.server().middleware).unwrap();
        }
    }

    pub(crate) async fn restart(&mut self) {
        self.stop().await;
        self.resume();
    }

    /// Sends a request through the supervisor, and returns `allowed` or the code. It also checks
    /// that the request reached the provider exactly if it was allowed.
    pub(crate) async fn send_with(&self, request: &Request, token: Option<&str>) -> String {
        let before = self.provider.count();
        let outcome = self.supervisor.send(request, token, &self.provider).await.unwrap();
        assert_eq!(self.provider.count() - before, usize::from(outcome == Outcome::Forwarded));
        match outcome {
            Outcome::Forwarded => ALLOWED.into(),
            Outcome::Denied(code) => code,
            Outcome::Failed(code) => code.into(),
        }
    }

    /// Does what [`Rig::send_with`] does, with a valid token for the request's sandbox.
    pub(crate) async fn send(&self, request: &Request) -> String {
        self.send_with(request, Some(&self.site.gateway.token(&request.sandbox))).await
    }

    /// Returns Talon's result for a request, and forwards nothing.
    pub(crate) async fn evaluate(&self, request: &Request) -> HttpRequestResult {
        let token = self.site.gateway.token(&request.sandbox);
        self.supervisor.evaluate(request.evaluation(), Some(&token)).await.unwrap()
    }

    /// Returns the body of the last request that reached the provider.
    pub(crate) fn forwarded(&self) -> String {
        String::from_utf8(self.provider.received().last().unwrap().body.to_vec()).unwrap()
    }

    /// Starts a REST request with this key. `call` is a method and a path.
    pub(crate) fn rest(&self, call: &str, key: &str) -> reqwest::RequestBuilder {
        let (method, path) = call.split_once(' ').unwrap();
        http()
            .request(method.parse().unwrap(), format!("{}{path}", self.server().rest))
            .bearer_auth(key)
    }

    pub(crate) fn admin_key(&self) -> String {
        self.site.read("data/keys/admin.key").unwrap().trim().into()
    }

    /// Calls the REST API as the admin, and returns the body. It fails unless the status is 200.
    pub(crate) async fn admin(&self, call: &str) -> Value {
        let (status, body) = answer(self.rest(call, &self.admin_key())).await;
        assert_eq!(status, 200, "{call}: {body}");
        body
    }

    pub(crate) async fn last_record(&self) -> Value {
        self.admin("GET /v1/evidence?limit=1").await[0].take()
    }

    /// Puts the files in force without waiting for the poll.
    pub(crate) async fn reload(&self) {
        assert_eq!(self.admin("POST /v1/config/reload").await["errors"], serde_json::json!([]));
    }

    /// Replaces the organization's policy and the file of the agent `a`, and puts both in force.
    pub(crate) async fn set_policy(&self, baseline: &str, agent: &str) {
        let config = self.site.read("talon.config.yaml").unwrap();
        let line = config.lines().find(|line| line.contains("organization_policy")).unwrap();
        self.site.edit_config(line, &format!("  organization_policy: {baseline}")).unwrap();
        self.site.agent("a", agent).unwrap();
        self.reload().await;
    }

    /// Fails if any of these is in the data directory, the server's log or the evidence.
    pub(crate) fn assert_holds_none_of(&self, secrets: &[&str]) {
        let mut places = self.site.files("data").unwrap();
        if let Some(url) = &self.site.postgres_url {
            let all = "SELECT encode(stored, 'escape') FROM talon_records UNION ALL SELECT path || encode(bytes, 'escape') FROM talon_files";
            places.push(("the database".into(), sql(url, all).unwrap().into()));
        }
        places.push(("serve.log".into(), self.site.read("serve.log").unwrap().into()));
        for words in ["audit export --format ndjson", "log tail -n 1000 --json"] {
            places.push((words.into(), self.site.run(words).unwrap().into()));
        }
        for (place, bytes) in places {
            for secret in secrets {
                assert!(
                    memchr::memmem::find(&bytes, secret.as_bytes()).is_none(),
                    "{secret} is in {place:?}"
                );
            }
        }
    }
}

/// Sends a request, and returns its status and its body. A body that is not JSON becomes `null`.
pub(crate) async fn answer(request: reqwest::RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap_or_default())
}

/// Runs a module of replay-tests/python with the interpreter in `LANE_PYTHON`.
pub(crate) async fn run_python(module: &str, variables: &[(&str, &str)]) {
    let python = std::env::var_os("LANE_PYTHON").expect("LANE_PYTHON names the lane's interpreter");
    let mut command = std::process::Command::new(python);
    command.args(["-B", "-m", "unittest", module]).envs(variables.iter().copied());
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../replay-tests/python"));
    let run = tokio::task::spawn_blocking(move || talon_standins::Output::of(&mut command));
    let output = run.await.unwrap().unwrap();
    assert!(
        output.success && !output.stderr.contains("Ran 0 tests"),
        "{}{}",
        output.stdout,
        output.stderr
    );
}
