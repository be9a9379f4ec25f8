//! The demo's steps in which sandboxed agents call a model through the supervisor.

use anyhow::{Result, ensure};
use serde_json::Value;
use talon_standins::samples::{chat, coding_agent, tool_turn};
use talon_standins::{Dialect, Outcome, Request, Server, Turn};

use super::stage::{Demo, SESSION, detail};

fn denied(code: &str) -> Outcome {
    Outcome::Denied(code.into())
}

fn in_session(request: Request) -> Request {
    request.header("x-claude-code-session-id", SESSION)
}

pub(super) fn question(model: &str) -> Request {
    in_session(Request::chat(
        "coder",
        chat(model, "What does a 550 reply from a mail server mean?"),
    ))
}

pub(super) fn report() -> Request {
    Request::chat("reporter", chat("gpt-5.4", "Summarise this week's incidents."))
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
    /// Sends a request through the supervisor and prints the outcome. Fails if that is unexpected.
    pub(super) async fn call(
        &self,
        what: &str,
        request: &Request,
        expected: Outcome,
    ) -> Result<()> {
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

    pub(super) async fn redaction(&mut self) -> Result<()> {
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

    pub(super) async fn redacted_stream(&mut self) -> Result<()> {
        self.step("A stream is redacted on its way into the sandbox")?;
        let pieces = ["Write to ana@exa", "mple.org, or call +44 20 ", "7946 0123", " today."];
        self.provider.will(Turn::saying(&pieces));
        let (_, _, mut body) = Dialect::Chat.request("Who do I contact?", true);
        body["model"] = "gpt-5.4-mini".into();
        let request = in_session(Request::chat("coder", body.to_string()));
        let token = self.site.gateway.token("coder");
        let (_, delivery) =
            self.supervisor.exchange(&request, Some(&token), &self.provider).await?;
        let (heard, _) = Dialect::Chat.heard(str::from_utf8(&delivery.body)?);
        detail(format_args!(
            "the provider sends  {}\nthe sandbox gets    {heard}",
            pieces.join("|")
        ))?;
        ensure!(
            heard == "Write to [EMAIL], or call [PHONE] today.",
            "the demo expected a redaction"
        );
        Ok(())
    }

    pub(super) async fn denials(&mut self) -> Result<()> {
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
    pub(super) async fn restart(&mut self, server: Server) -> Result<Server> {
        self.step("Talon restarts, and forgets nothing")?;
        server.stop().await?;
        let failed = Outcome::Failed("middleware_unavailable");
        self.call("coder asks while Talon is down", &question("gpt-5.4-mini"), failed).await?;
        let server = self.site.serve()?;
        self.call("coder asks after the restart", &question("gpt-5.4-mini"), Outcome::Forwarded)
            .await?;
        self.call("reporter asks again", &report(), denied("budget_exceeded")).await?;
        Ok(server)
    }
}
