//! Tests flow rules on a sandbox's model calls and MCP calls.

use talon_standins::{Delivery, Outcome, Request};

use super::*;
use crate::proxy::replies::{PSEUDONYMS, pseudonyms_in};

on_both_hooks!(
    a_whole_reply_is_blocked_until_its_call_is_approved,
    a_value_keeps_its_origin_through_its_pseudonym,
    an_mcp_call_needs_approval_once_its_sandbox_has_read_an_untrusted_result,
);

async fn sandboxed(baseline: &str, agent: &str) -> Desk {
    let site = site(baseline, agent);
    site.govern_responses("").unwrap();
    site.edit_config("  providers:\n", "  providers:\n    gemini: {enabled: true}\n").unwrap();
    site.add_to_openshell("mcp_servers: {desk: {url: 'https://mcp.example.com/mcp'}}").unwrap();
    Desk { rig: Rig::on(site).await, payments: Destination::start().await.unwrap() }
}

fn from_sandbox(Asking { provider, path, body }: &Asking) -> Request {
    let host = match *provider {
        "gemini" => "generativelanguage.googleapis.com".into(),
        _ => format!("api.{provider}.com"),
    };
    Request::post("a", &host, path, body.to_string())
}

impl Desk {
    /// Returns all that the sandbox gets of the model's turn, and then the code of any block.
    async fn delivered(&self, asking: &Asking, turn: Turn) -> String {
        self.provider.will(turn);
        let token = self.site.gateway.token("a");
        let exchange =
            self.supervisor.exchange(&from_sandbox(asking), Some(&token), &self.provider).await;
        let (outcome, Delivery { body, blocked }) = exchange.unwrap();
        assert_eq!(outcome, Outcome::Forwarded);
        String::from_utf8(body).unwrap() + &blocked.unwrap_or_default()
    }
}

async fn a_whole_reply_is_blocked_until_its_call_is_approved() {
    let desk = sandboxed("{}", &agent_with(APPROVE, "")).await;
    let lead = desk.approver("lead", "finance");
    for dialect in Dialect::ALL {
        let asking = after_calling("read_mail", dialect, false);
        assert_passed(&desk.delivered(&asking, paying(LANDLORD)).await);
        let blocked = desk.delivered(&asking, paying(THIEF)).await;
        let approval = desk.pending(1).await.remove(0);
        assert_eq!(blocked, format!("{DENIED}_{approval}"));
        desk.decide(&lead, &approval, "approve").await;
        assert_says(desk.delivered(&asking, paying(THIEF)).await, THIEF);
    }
    desk.set_policy("{}", &agent_with(DENY, "")).await;
    assert_eq!(desk.delivered(&after_the_mail(), paying(THIEF)).await, DENIED);
    desk.assert_derivable();
}

async fn a_value_keeps_its_origin_through_its_pseudonym() {
    let desk = sandboxed(PSEUDONYMS, &agent_with(DENY, "")).await;
    desk.delivered(&after_the_mail(), Turn::default()).await;
    let pseudonyms = pseudonyms_in(&desk.forwarded());
    assert_passed(&desk.delivered(&after_the_mail(), paying(&pseudonyms[0])).await);
    assert_eq!(desk.delivered(&after_the_mail(), paying(&pseudonyms[1])).await, DENIED);
}

#[tokio::test]
async fn a_stream_that_can_be_held_is_judged_like_a_whole_reply() {
    use_hooks_v2();
    let desk = sandboxed("{}", &agent_with(APPROVE, "")).await;
    let lead = desk.approver("lead", "finance");
    for dialect in Dialect::ALL {
        let asking = after_calling("read_mail", dialect, true);
        let stopped = desk.delivered(&asking, paying(THIEF)).await;
        assert_stopped(&stopped);
        let approval = desk.pending(1).await.remove(0);
        assert_says(stopped, &approval);
        desk.decide(&lead, &approval, "approve").await;
        assert_says(dialect.heard(&desk.delivered(&asking, paying(THIEF)).await).1, THIEF);
    }
    desk.assert_derivable();
}

#[tokio::test]
async fn a_stream_that_cannot_be_held_may_offer_a_ruled_tool_only_under_a_warning() {
    let desk = sandboxed("{}", &agent_with(DENY, "")).await;
    let mut asking = after_calling("read_mail", Dialect::Chat, true);
    assert_eq!(desk.send(&from_sandbox(&asking)).await, DENIED);
    // A model may call a tool that it was not offered.
    asking.body["tools"].take();
    assert_stopped(&desk.delivered(&asking, paying(THIEF)).await);

    desk.set_policy("{}", &agent_with("effect: warn", "")).await;
    assert_passed(
        &desk.delivered(&after_calling("read_mail", Dialect::Chat, true), paying(THIEF)).await,
    );
    assert_eq!(
        desk.settlement().await["flow"]["calls"][0]["origins"][0]["origin"],
        "untrusted_result"
    );
    desk.assert_derivable();
}

#[tokio::test]
async fn without_the_response_hook_no_ruled_tool_may_be_offered() {
    let rig = Rig::start("{}", &agent_with(DENY, "")).await;
    assert_eq!(
        rig.send(&from_sandbox(&after_calling("list_payees", Dialect::Chat, false))).await,
        DENIED
    );
    assert_eq!(rig.send(&ask("hello")).await, ALLOWED);
}

#[tokio::test]
async fn a_reply_whose_conversation_was_lost_fails_closed_only_if_the_rules_were_on() {
    let mut desk = sandboxed("{}", &agent_with(DENY, "")).await;
    let token = desk.site.gateway.token("a");
    for (tool, expected) in [("read_mail", Some(DENIED.to_owned())), ("list_payees", None)] {
        let asked = from_sandbox(&after_calling(tool, Dialect::Chat, false)).evaluation();
        desk.supervisor.evaluate(asked.clone(), Some(&token)).await.unwrap();
        desk.restart().await;
        let headers = [("content-type", "application/json")];
        let mut stage =
            desk.supervisor.begin_response((&asked, Some(&token)), 200, headers).await.unwrap();
        stage.send(Dialect::Chat.whole(&paying(LANDLORD)).to_string().as_bytes()).await.unwrap();
        assert_eq!(stage.finish().await.unwrap().blocked, expected);
    }
}

async fn an_mcp_call_needs_approval_once_its_sandbox_has_read_an_untrusted_result() {
    let rule = "{actions: [desk__close], after_reading: [untrusted], approver_groups: [support]}";
    let agent = format!(
        "policies: {{flow: {{untrusted_tools: ['read_*']}}, approvals: {{rules: {{closing: {rule}}}}}}}"
    );
    let desk = sandboxed("{}", &agent).await;
    desk.site.run("agents bind a other").unwrap();
    let lead = desk.approver("lead", "support");
    let call = async |sandbox: &str, tool: &str| {
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": tool } });
        desk.send(&Request::post(sandbox, "mcp.example.com", "/mcp", message.to_string())).await
    };
    assert_eq!(call("a", "close").await, ALLOWED);
    assert_eq!(call("a", "read_ticket").await, ALLOWED);
    assert_eq!(call("other", "close").await, ALLOWED);
    assert_eq!(call("a", "close").await, "approval_pending");
    desk.decide(&lead, &desk.pending(1).await[0], "approve").await;
    assert_eq!(call("a", "close").await, ALLOWED);
    desk.assert_derivable();
}
