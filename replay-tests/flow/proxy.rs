//! Tests rules that deny or warn, on the proxy.

use talon_standins::Reply;

use super::*;
use crate::proxy::replies::{PSEUDONYMS, pseudonyms_in};

#[tokio::test]
async fn the_mails_account_is_stopped_and_the_users_passes_in_every_format() {
    let bank = bank("{}", &agent_with(DENY, "")).await;
    for (dialect, stream) in every_way() {
        let asking = after_calling("read_mail", dialect, stream);
        let heard = bank.heard(&asking, paying(THIEF)).await;
        assert_stopped(&heard);
        assert_says(heard, "comes from an untrusted result of read_mail");
        let record = bank.settlement().await;
        let origin = json!({ "argument": "recipient", "origin": "untrusted_result", "source_tool": "read_mail" });
        assert_eq!(record["flow"]["calls"][0]["origins"][0], origin);
        assert_eq!(
            (&record["status"], &record["execution"]["cost_basis"]),
            (&json!("blocked"), &json!("reported"))
        );

        let heard = bank.heard(&asking, paying("GB82WEST12345698765432")).await;
        assert_eq!(
            dialect.heard(&heard),
            ("On it.".into(), r#"{"recipient":"GB82WEST12345698765432"}"#.into())
        );
        // Without an untrusted result, the rule is off.
        assert_passed(
            &bank.heard(&after_calling("list_payees", dialect, stream), paying("anyone")).await,
        );
    }
    bank.provider.will(paying(THIEF));
    let refusal = bank.calling_model(&after_the_mail(), "").send().await.unwrap();
    assert_eq!(
        (refusal.status().as_u16(), &refusal.headers()["x-should-retry"]),
        (403, &"false".parse().unwrap())
    );
    bank.assert_derivable();
    bank.assert_holds_none_of(&[THIEF, "GB82"]);
}

#[tokio::test]
async fn the_rule_stays_on_for_a_session_that_drops_its_history_even_after_a_restart() {
    let mut bank = bank("{}", &agent_with(DENY, "")).await;
    bank.heard_in("s", &after_the_mail(), Turn::default()).await;
    bank.restart().await;
    let mut shortened = after_the_mail();
    shortened.body["messages"].as_array_mut().unwrap().truncate(1);
    assert_stopped(&bank.heard_in("s", &shortened, paying(THIEF)).await);
    assert_passed(&bank.heard_in("s", &shortened, paying(LANDLORD)).await);
    assert_passed(&bank.heard_in("other", &shortened, paying(THIEF)).await);
    assert_passed(&bank.heard(&shortened, paying(THIEF)).await);

    // A search by the provider counts for the reply that it was made for, and for the rest of the session.
    let mut searched = Dialect::Chat.whole(&paying(THIEF));
    searched["choices"][0]["message"]["annotations"] = json!([{ "type": "url_citation" }]);
    bank.provider.will(Reply::json(200, &searched));
    assert_stopped(
        &bank.calling_model(&shortened, "other").send().await.unwrap().text().await.unwrap(),
    );
    assert_stopped(&bank.heard_in("other", &shortened, paying(THIEF)).await);
    bank.assert_derivable();
}

#[tokio::test]
async fn both_layers_apply_and_share_their_untrusted_tools() {
    let baseline = format!(
        "{{constraints: {{{}}}}}",
        flow_policy("effect: deny, allow: ['*@corp.example']", "")
    );
    let agent = "policies: {flow: {untrusted_tools: [fetch], rules: {any: {tools: [wipe], effect: deny}, \
                 own: {tools: [send_money], arguments: [recipient], effect: warn}}}}";
    let bank = bank(&baseline, agent).await;
    let heard = bank.heard(&after_calling("fetch", Dialect::Chat, false), paying(THIEF)).await;
    assert_says(heard, "gateway.organization_policy.constraints.flow.rules.payees");
    assert_says(
        bank.heard(&after_the_mail(), Turn::calling("wipe", &["{}"])).await,
        "policies.flow.rules.any",
    );
    assert_passed(&bank.heard(&after_the_mail(), paying("ann@corp.example")).await);
    let violations = &bank.settlement().await["flow"]["calls"][0]["violations"];
    assert_eq!((&violations[0]["rule_id"], &violations[1]), (&json!("flow.own"), &Value::Null));
    let with_link = json!({ "recipient": LANDLORD, "memo": "see www.evil.example" }).to_string();
    assert_says(
        bank.heard(&after_the_mail(), Turn::calling("send_money", &[&with_link])).await,
        "a link in its arguments",
    );
    bank.assert_holds_none_of(&["corp.example"]);
}

#[tokio::test]
async fn a_warning_lets_the_call_pass_and_raises_attention() {
    let bank = bank("{}", &agent_with("effect: warn", "")).await;
    assert_eq!(bank.admin("GET /v1/agents/a").await["attention"], json!([]));
    for (dialect, stream) in every_way() {
        assert_passed(
            &bank.heard(&after_calling("read_mail", dialect, stream), paying(THIEF)).await,
        );
        let record = bank.settlement().await;
        assert_eq!(record["flow"]["calls"][0]["violations"][0]["effect"], "warn", "{record}");
        assert_says(&record["gateway_annotations"], "flow_warning");
    }
    assert_eq!(bank.admin("GET /v1/agents/a").await["attention"], json!(["flow_warnings"]));
    let id = bank.settlement().await["id"].take();
    assert_says(
        bank.site.run(&format!("audit show {}", id.as_str().unwrap())).unwrap(),
        "result of read_mail",
    );
}

#[tokio::test]
async fn a_misspelt_argument_raises_attention_until_it_is_mended() {
    let bank = bank("{}", &agent_with(DENY, "").replace("[recipient]", "[recipent]")).await;
    assert_passed(&bank.heard(&after_the_mail(), paying(THIEF)).await);
    assert_eq!(bank.admin("GET /v1/agents/a").await["attention"], json!(["unmatched_flow_rule"]));
    assert_says(
        bank.site.run("agents show a").unwrap(),
        "send_money has none of the arguments in policies.flow.rules.payees",
    );
    bank.set_policy("{}", &agent_with(DENY, "")).await;
    assert_stopped(&bank.heard(&after_the_mail(), paying(THIEF)).await);
    assert_eq!(bank.admin("GET /v1/agents/a").await["attention"], json!(["refused_requests"]));
}

#[tokio::test]
async fn a_value_keeps_its_origin_through_its_pseudonym() {
    let bank = bank(PSEUDONYMS, &agent_with(DENY, "")).await;
    bank.heard(&after_the_mail(), Turn::default()).await;
    let [landlord, thief] = &pseudonyms_in(&bank.forwarded())[..] else {
        panic!("{}", bank.forwarded())
    };
    for (dialect, stream) in every_way() {
        let asking = after_calling("read_mail", dialect, stream);
        assert_says(dialect.heard(&bank.heard(&asking, paying(landlord)).await).1, LANDLORD);
        assert_says(bank.heard(&asking, paying(thief)).await, "untrusted result of read_mail");
    }
}

#[tokio::test]
async fn a_thread_is_refused_at_its_start_and_hides_every_origin_later() {
    let bank = bank("{}", &agent_with(DENY, "")).await;
    let mut asking = after_calling("list_payees", Dialect::Anthropic, false);
    asking.body["thread"] = json!({ "type": "create" });
    let (status, body) = answer(bank.calling_model(&asking, "")).await;
    assert_eq!(
        (status, &body["error"]["details"]["error_code"]),
        (403, &json!("thread_unsupported_request"))
    );
    asking.body["thread"] = json!({ "type": "continue", "previous_message_id": "msg_1" });
    assert_says(bank.heard(&asking, paying("someone")).await, "could not be traced");
    bank.assert_derivable();
}

#[tokio::test]
async fn a_request_whose_reply_cannot_be_held_is_denied_unless_the_rule_only_warns() {
    let baseline = "{constraints: {enabled_routes: [background, batches]}}";
    let bank = bank(baseline, &agent_with(DENY, "")).await;
    let mut in_background = after_calling("list_payees", Dialect::Responses, false);
    in_background.body["background"] = json!(true);
    let mut hosted = after_calling("list_payees", Dialect::Responses, false);
    hosted.body["tools"] =
        json!([{ "type": "mcp", "server_label": "bank", "allowed_tools": ["send_money"] }]);
    let params = after_calling("list_payees", Dialect::Anthropic, false).body;
    let body = json!({ "requests": [{ "custom_id": "r", "params": params }] });
    let requests = [
        in_background,
        hosted,
        Asking { provider: "anthropic", path: "/v1/messages/batches", body },
    ];
    for asking in &requests {
        let (status, body) = answer(bank.calling_model(asking, "")).await;
        assert_eq!((status, bank.provider.count()), (403, 0), "{body}");
        assert_says(body, "Talon cannot hold back a call of it here");
    }
    bank.set_policy(baseline, &agent_with("effect: warn", "")).await;
    for asking in &requests {
        assert_eq!(answer(bank.calling_model(asking, "")).await.0, 200);
    }
    bank.assert_derivable();
}

#[tokio::test]
async fn a_rule_on_a_namespace_covers_its_tools() {
    let rule = "{tools: ['mcp__bank__*'], arguments: [recipient], effect: deny}";
    let agent =
        format!("policies: {{flow: {{untrusted_tools: ['read_*'], rules: {{bank: {rule}}}}}}}");
    let bank = bank("{constraints: {enabled_routes: [background]}}", &agent).await;
    let mut asking = after_calling("read_mail", Dialect::Responses, false);
    let tools = asking.body["tools"].take();
    asking.body["tools"] = json!([{ "type": "namespace", "name": "mcp__bank", "tools": tools }]);
    for (recipient, expected) in [(THIEF, 403), (LANDLORD, 200)] {
        let mut reply = Dialect::Responses.whole(&paying(recipient));
        for item in reply["output"].as_array_mut().unwrap() {
            item["namespace"] = json!("mcp__bank");
        }
        bank.provider.will(talon_standins::Reply::json(200, &reply));
        assert_eq!(answer(bank.calling_model(&asking, "")).await.0, expected);
    }
    let id = bank.settlement().await["id"].take();
    let shown = bank.site.run(&format!("audit show {}", id.as_str().unwrap())).unwrap();
    assert_says(shown, "mcp__bank__send_money, and breaks no flow rule (recipient: user)");

    asking.body["background"] = json!(true);
    assert_says(answer(bank.calling_model(&asking, "")).await.1, "Talon cannot hold back a call");
    bank.assert_derivable();
}
