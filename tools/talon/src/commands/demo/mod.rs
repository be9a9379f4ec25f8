//! `talon demo` runs the real server between stand-ins. Every line reports what happened, and the
//! demo fails if that is not what it set out to show.

mod audit;
mod fleet;
mod proxy;
mod refund;
mod run;

use anyhow::{Result, ensure};
use serde_json::Value;
use talon_standins::samples::{chat, coding_agent, tool_turn};
use talon_standins::{Destination, Outcome, Provider, Request, Server, Site, Supervisor, Turn};

use crate::output::say;

const SESSION: &str = "fix-invoice-mailer";

struct Demo {
    site: Site,
    supervisor: Supervisor,
    provider: Provider,
    payments: Destination,
    /// The credential of the person who approves refunds.
    approver: String,
    /// How many steps have been announced so far.
    steps: usize,
}

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Go on serving, with a fleet at work and an approval that waits in the console
    #[arg(long)]
    serve: bool,
    /// The console's port [default: a free one]
    #[arg(long, requires = "serve")]
    port: Option<u16>,
}

/// Returns the start of an agent's file, which says what the agent is for and who answers for it.
fn purpose(purpose: &str, team: &str) -> String {
    format!(
        "  use_case: {{purpose: {purpose}, owners: {{technical: {team}@example.com}}}}\nmetadata: {{team: {team}}}\n"
    )
}

/// Writes the configuration and the two sandboxed agents into a scratch directory.
fn prepare_site(payments: &Destination) -> Result<Site> {
    let site = Site::empty(&std::env::current_exe()?, &std::env::temp_dir())?;
    let site = site.configured("{defaults: {pii_action: redact}}")?;
    site.edit_config(
        "    request_timeout",
        "    self_destination: {hosts: [talon.internal]}\n    request_timeout",
    )?;
    let policies = "policies:
  cost_limits: {daily: 25, monthly: 400}
  models: {allowed: [claude-sonnet-5, gpt-5.4-mini]}
  approvals: {rules: {refunds: {actions: [refund], approver_groups: [finance]}}}";
    let about = purpose("Fix and review code", "platform");
    site.agent("coder", &format!("{about}{policies}\n{}", refund::catalog(payments)))?;
    let about = purpose("Summarise incidents", "operations");
    site.agent("reporter", &(about + "policies: {cost_limits: {daily: 0.02}}"))?;
    site.govern_responses("")?;
    Ok(site)
}

pub(super) async fn run(options: Options) -> Result<()> {
    let payments = Destination::start().await?;
    let site = prepare_site(&payments)?;
    let provider = Provider::start().await?;
    proxy::prepare(&site, &provider)?;
    run::prepare(&site, &payments)?;
    let approver = site.run("approver add --name finance-lead --groups finance")?;
    let server = site.serve()?;
    site.keep_port(&server)?;
    let supervisor = site.supervisor(&server.middleware)?;
    supervisor.describe(&site.gateway.token("coder")).await?;
    say(format_args!(
        "Talon is serving a scratch directory at {}.\n\
         A stand-in for OpenShell's supervisor calls it over gRPC and TLS, with EdDSA tokens.\n\
         A stand-in provider counts what reaches it.",
        server.middleware
    ))?;

    let mut demo = Demo { site, supervisor, provider, payments, approver, steps: 0 };
    demo.step("A call is allowed")?;
    demo.call("coder asks gpt-5.4-mini", &question("gpt-5.4-mini"), Outcome::Forwarded).await?;
    demo.redaction().await?;
    demo.denials().await?;
    demo.proxy(&server).await?;
    demo.refund(&server).await?;
    demo.mcp(&server).await?;
    let server = demo.native_run(server).await?;

    let server = demo.restart(server).await?;

    demo.step("The session, folded from the log")?;
    show(&demo.site, &format!("session show {SESSION} --summary"), true)?;

    demo.what_if()?;
    demo.stranger()?;

    demo.step("The log is verified")?;
    server.stop().await?;
    show(&demo.site, "log verify", true)?;
    if options.serve {
        return demo.keep_serving(options.port.unwrap_or(0)).await;
    }

    demo.step("One changed byte is caught")?;
    let (file, at) = demo.site.change_a_byte("model_not_allowed")?;
    detail(format_args!("changed byte {at} of {}, in the denial of the model", file.display()))?;
    show(&demo.site, "log verify", false)
}

fn denied(code: &str) -> Outcome {
    Outcome::Denied(code.into())
}

fn in_session(request: Request) -> Request {
    request.header("x-claude-code-session-id", SESSION)
}

fn question(model: &str) -> Request {
    in_session(Request::chat(
        "coder",
        chat(model, "What does a 550 reply from a mail server mean?"),
    ))
}

fn report() -> Request {
    Request::chat("reporter", chat("gpt-5.4", "Summarise this week's incidents."))
}

/// Prints text indented under the current step.
fn detail(text: impl std::fmt::Display) -> Result<()> {
    for line in text.to_string().lines() {
        say(format_args!("   {line}"))?;
    }
    Ok(())
}

/// Runs a `talon` command and prints its output. Fails unless its success is as expected.
fn show(site: &Site, words: &str, succeeds: bool) -> Result<()> {
    let output = site.try_run(words)?;
    detail(format_args!("$ talon {words}\n{}{}", output.stdout, output.stderr))?;
    ensure!(output.success == succeeds, "the demo expected another result from `talon {words}`");
    Ok(())
}

/// Returns each string that differs between two JSON values of one shape, before and after.
fn changes<'a>(before: &'a Value, after: &'a Value) -> Vec<(&'a str, &'a str)> {
    match (before, after) {
        (Value::String(before), Value::String(after)) if before != after => vec![(before, after)],
        (Value::Array(before), Value::Array(after)) => {
            before.iter().zip(after).flat_map(|(a, b)| changes(a, b)).collect()
        }
        (Value::Object(before), _) => {
            before.iter().flat_map(|(key, value)| changes(value, &after[key])).collect()
        }
        _ => Vec::new(),
    }
}

impl Demo {
    fn step(&mut self, title: &str) -> Result<()> {
        self.steps += 1;
        say(format_args!("\n{}. {title}", self.steps))
    }

    /// Sends a request through the supervisor and prints the outcome. Fails if that is unexpected.
    async fn call(&self, what: &str, request: &Request, expected: Outcome) -> Result<()> {
        let token = self.site.gateway.token(&request.sandbox);
        let before = self.provider.count();
        let (outcome, _) = self.supervisor.exchange(request, Some(&token), &self.provider).await?;
        let result = match &outcome {
            Outcome::Forwarded => "allowed".into(),
            Outcome::Denied(code) => format!("denied: {code}"),
            Outcome::Failed(_) => "the supervisor fails closed".into(),
        };
        detail(format_args!(
            "{what:<32} {result:<35} provider: {before} -> {}",
            self.provider.count()
        ))?;
        ensure!(outcome == expected, "the demo expected {expected:?}, and got {outcome:?}");
        Ok(())
    }

    async fn redaction(&mut self) -> Result<()> {
        self.step("A coding agent's history is redacted: prompt, tool calls and tool results")?;
        let turns = [
            tool_turn(
                1,
                "grep ana@example.org mail.log",
                "550 for ana@example.org (IBAN DE89 3704 0044 0532 0130 00)",
            ),
            tool_turn(2, "git log --oneline -1", "9fceb02 Release v1.2.3.4, bind to 127.0.0.1"),
            tool_turn(3, "cat .env", &["AWS_ACCESS_KEY_ID=AKIA", "Q7XK2M4TB6HZ3WJD"].concat()),
        ];
        let sent =
            coding_agent("Why do invoices bounce? The customer is on +44 20 7946 0123.", turns);
        let request = in_session(Request::messages("coder", sent.clone()));
        self.call("coder asks claude-sonnet-5", &request, Outcome::Forwarded).await?;
        let sent = serde_json::from_str(&sent)?;
        let received = self.last_provider_request()?;
        let changed = changes(&sent, &received);
        ensure!(!changed.is_empty(), "the demo expected a redaction");
        for (before, after) in changed {
            detail(format_args!("  before  {before}\n  after   {after}"))?;
        }
        let code = received.pointer("/messages/4/content/0/content").and_then(Value::as_str);
        detail(format_args!("  kept    {}", code.unwrap_or_default()))
    }

    async fn denials(&mut self) -> Result<()> {
        self.step("Denied calls never reach the provider")?;
        self.call("coder asks gpt-5.5-pro", &question("gpt-5.5-pro"), denied("model_not_allowed"))
            .await?;
        let stranger = Request { sandbox: "stranger".into(), ..report() };
        self.call("an unbound sandbox asks", &stranger, denied("workload_identity_unbound"))
            .await?;
        for _ in 0..2 {
            self.provider.will(Turn { usage: Some((20, 480)), ..Turn::default() });
        }
        for number in 1..=3 {
            let expected = if number < 3 { Outcome::Forwarded } else { denied("budget_exceeded") };
            self.call(&format!("reporter's call {number} of the day"), &report(), expected).await?;
        }
        let explanation = &self.site.json("audit list --violations-only")?[0]["explanations"][0];
        let text = |key: &str| explanation[key].as_str().unwrap_or_default();
        detail(format_args!("  why     {}\n  fix     {}", text("reason"), text("fix")))
    }

    /// Stops the server and starts it again. Returns the new server.
    async fn restart(&mut self, server: Server) -> Result<Server> {
        self.step("Talon restarts, and forgets nothing")?;
        server.stop().await?;
        let failed = Outcome::Failed("external_service_error");
        self.call("coder asks while Talon is down", &question("gpt-5.4-mini"), failed).await?;
        let server = self.site.serve()?;
        self.call("coder asks after the restart", &question("gpt-5.4-mini"), Outcome::Forwarded)
            .await?;
        self.call("reporter asks again", &report(), denied("budget_exceeded")).await?;
        Ok(server)
    }

    /// Returns the body of the last request that reached the provider.
    fn last_provider_request(&self) -> Result<Value> {
        let body = self.provider.received().last().map(|request| request.body.clone());
        Ok(serde_json::from_slice(&body.unwrap_or_default())?)
    }
}
