//! Tests calls that wait in a reply for their approval.

use talon_standins::Reply;

use super::*;

const NO_WAIT: &str = ", hold_for: 0s";

#[tokio::test]
async fn a_reply_waits_for_its_approval_and_is_then_released_whole_or_streamed() {
    let bank = bank("{}", &agent_with(APPROVE, ", hold_for: 2m")).await;
    let lead = bank.approver("lead", "finance");
    for (dialect, stream) in every_way() {
        let asking = after_calling("read_mail", dialect, stream);
        let approving = async {
            let approval = bank.pending(1).await.remove(0);
            let shown = bank.run_as(&lead, "approvals list").stdout;
            assert_says(&shown, THIEF);
            assert_says(&shown, "its `recipient` comes from an untrusted result of read_mail");
            assert_eq!(
                bank.decide(&lead, &approval, "approve").await.split(' ').next(),
                Some("200")
            );
        };
        let (heard, ()) = tokio::join!(bank.heard_in("s", &asking, paying(THIEF)), approving);
        assert_eq!(dialect.heard(&heard).1, json!({ "recipient": THIEF }).to_string());
        assert_eq!(bank.settlement().await["flow"]["released"], true);
    }
    let operation = bank.admin("GET /v1/sessions/s").await["operations"][0].take();
    assert_eq!(
        (&operation["operation_status"], &operation["attempt_count"]),
        (&json!("released"), &json!(0))
    );
    let steps = bank.steps(operation["operation_id"].as_str().unwrap());
    assert_eq!(
        steps,
        ["operation_established", "approval_requested", "approval_decided", "call_released"]
    );
    bank.assert_derivable();
    bank.assert_holds_none_of(&[THIEF]);
}

#[tokio::test]
async fn after_the_wait_the_denial_names_the_approval_and_the_same_call_passes_once() {
    let mut bank = bank("{}", &agent_with(APPROVE, ", hold_for: 50ms")).await;
    let lead = bank.approver("lead", "finance");
    bank.provider.will(paying(THIEF));
    let refusal = bank.calling_model(&after_the_mail(), "").send().await.unwrap();
    let approval = refusal.headers()["x-talon-approval-id"].to_str().unwrap().to_owned();
    assert_eq!(refusal.status(), 403);
    assert_stopped(&refusal.text().await.unwrap());
    let streamed = after_calling("read_mail", Dialect::Anthropic, true);
    assert_says(bank.heard(&streamed, paying(THIEF)).await, &approval);

    // The agent can follow its approval, but can neither read the call there nor attempt it.
    let (status, followed) = answer(bank.rest(&format!("GET /v1/approvals/{approval}"), KEY)).await;
    assert!(status == 200 && !followed.to_string().contains(THIEF), "{followed}");
    assert_eq!(bank.decide(&lead, &approval, "approve").await, "200 authorized");
    let id = bank.admin("GET /v1/approvals").await[0]["operation_id"].take();
    assert_says(bank.claim(id.as_str().unwrap()).await, "409");
    assert!(
        !bank.agent(&format!("GET {}", id.as_str().unwrap())).await.1.to_string().contains(THIEF)
    );
    bank.restart().await;

    assert_stopped(&bank.heard(&after_the_mail(), paying("DE89 3704 0044 0532 0130 00")).await);
    let mut copies = tokio::task::JoinSet::new();
    for _ in 0..8 {
        bank.provider.will(paying(THIEF));
        copies.spawn(answer(bank.calling_model(&after_the_mail(), "")));
    }
    let passed = copies.join_all().await.into_iter().filter(|(status, _)| *status == 200).count();
    assert_eq!(passed, 1);
    let again = bank.heard(&after_the_mail(), paying(THIEF)).await;
    assert!(again.contains("waits for approval") && !again.contains(&approval), "{again}");
    bank.assert_derivable();
}

#[tokio::test]
async fn a_rejection_ends_the_wait_and_stands() {
    let bank = bank("{}", &agent_with(APPROVE, ", hold_for: 2m")).await;
    let lead = bank.approver("lead", "finance");
    let asking = after_the_mail();
    let rejecting = async { bank.decide(&lead, &bank.pending(1).await[0], "reject").await };
    let (heard, _) = tokio::join!(bank.heard(&asking, paying(THIEF)), rejecting);
    assert_stopped(&heard);
    assert_says(heard, "approval_rejected");
    assert_says(bank.heard(&asking, paying(THIEF)).await, "approval_rejected");
    assert_eq!(bank.admin("GET /v1/approvals").await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn each_call_of_a_reply_needs_its_own_approval_and_none_is_used_up_early() {
    let bank = bank("{}", &agent_with(APPROVE, NO_WAIT)).await;
    let lead = bank.approver("lead", "finance");
    let mut twice = Dialect::Chat.whole(&paying(THIEF));
    let calls = &mut twice["choices"][0]["message"]["tool_calls"];
    *calls = json!([calls[0], calls[0]]);
    let ask = async || {
        bank.provider.will(Reply::json(200, &twice));
        answer(bank.calling_model(&after_the_mail(), "s")).await.0
    };
    assert_eq!(ask().await, 403);
    let approvals = bank.pending(2).await;
    bank.decide(&lead, &approvals[0], "approve").await;
    assert_eq!(ask().await, 403);
    bank.decide(&lead, &approvals[1], "approve").await;
    assert_eq!((ask().await, ask().await), (200, 403));
    bank.assert_derivable();
}

#[tokio::test]
async fn a_caller_that_leaves_is_charged_and_keeps_its_approval() {
    let bank = bank("{}", &agent_with(APPROVE, ", hold_for: 2m")).await;
    let lead = bank.approver("lead", "finance");
    for stream in [false, true] {
        let asking = after_calling("read_mail", Dialect::Chat, stream);
        let approval = tokio::select! {
            heard = bank.heard(&asking, paying(THIEF)) => panic!("{heard}"),
            mut pending = bank.pending(1) => pending.remove(0),
        };
        assert_eq!(bank.settlement().await["execution"]["cost_basis"], "reported");
        assert_eq!(bank.decide(&lead, &approval, "approve").await, "200 authorized");
        assert_passed(&bank.heard(&asking, paying(THIEF)).await);
    }
}

#[tokio::test]
async fn an_approval_does_not_outlive_a_change_of_its_rule() {
    let bank = bank("{}", &agent_with(APPROVE, NO_WAIT)).await;
    let lead = bank.approver("lead", "finance");
    bank.heard(&after_the_mail(), paying(THIEF)).await;
    bank.decide(&lead, &bank.pending(1).await[0], "approve").await;
    bank.set_policy("{}", &agent_with(APPROVE, NO_WAIT).replace("origin: trusted", "origin: user"))
        .await;
    assert_says(bank.heard(&after_the_mail(), paying(THIEF)).await, "waits for approval");
}

#[tokio::test]
async fn free_text_does_not_pass_under_the_approval_of_an_object_that_looks_the_same() {
    let agent = format!(
        "policies: {{flow: {{untrusted_tools: ['read_*'], rules: {{all: {{tools: [send_money], {APPROVE}}}}}{NO_WAIT}}}}}"
    );
    let bank = bank("{}", &agent).await;
    let lead = bank.approver("lead", "finance");
    let with = |arguments| Turn::calling("send_money", &[arguments]);
    let asking = after_the_mail();
    assert_stopped(&bank.heard(&asking, with(r#"{"text":"all"}"#)).await);
    bank.decide(&lead, &bank.pending(1).await[0], "approve").await;
    assert_stopped(&bank.heard(&asking, with("all")).await);
    assert_passed(&bank.heard(&asking, with(r#"{"text":"all"}"#)).await);
}
