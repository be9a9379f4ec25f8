//! Tests a server whose clock jumps.

use talon_standins::samples::chat;

use super::*;
use crate::actions::KEY;
use crate::rig;

async fn restart_with_a_moving_clock(desk: &mut Desk) {
    preload(&desk.site, include_str!("moving_clock.rs"));
    desk.restart().await;
}

/// Moves the clock, and waits until the server has recorded that.
async fn jump(desk: &Desk, days: i64) {
    let before = integrity_events(&desk.site).len();
    move_clock(&desk.site, days);
    eventually(async || integrity_events(&desk.site).len() > before).await;
}

async fn clock_warning(desk: &Desk) -> String {
    desk.admin("GET /v1/log/status").await["warnings"].to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_jump_ahead_destroys_nothing_and_raises_attention() {
    crate::rig::stay_embedded();
    let (mut desk, _) = lived_in().await;
    desk.request("op-2").await;
    restart_with_a_moving_clock(&mut desk).await;
    let sealed = rig::sealed(&desk.site, "operations");
    assert_eq!(clock_warning(&desk).await, "[]");

    jump(&desk, 500).await;
    assert_says(clock_warning(&desk).await, "the clock jumped ahead");
    jump(&desk, 0).await;
    assert_says(desk.site.try_run("doctor").unwrap().stdout, "the clock went back");
    assert!(gauge_is_raised(&desk, "talon_clock_jumped").await);

    // A machine can also start with a wrong clock, and more than once.
    desk.stop().await;
    move_clock(&desk.site, 500);
    desk.resume();
    eventually(async || clock_warning(&desk).await.contains("with no record between")).await;
    desk.restart().await;
    jump(&desk, 0).await;
    assert_eq!(rig::sealed(&desk.site, "operations"), sealed);
    assert_eq!(desk.steps("op-2").last().unwrap(), "approval_requested");
    desk.site.run("replay check").unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn content_is_erased_once_the_end_of_its_retention_has_held_for_the_grace() {
    crate::rig::stay_embedded();
    let (mut desk, _) = lived_in().await;
    configure_log(&desk.site, "clock_grace: 1s");
    move_clock(&desk.site, 401);
    restart_with_a_moving_clock(&mut desk).await;
    eventually(async || {
        desk.admin("GET /v1/operations/op-1").await["payload"]["state"] == "erased"
    })
    .await;
    assert_eq!(rig::sealed(&desk.site, "operations").len(), 0);
}

/// Opens a desk on which a proxied call is estimated at 0.3, against these caps.
async fn desk_with_caps(baseline: &str, agent: &str) -> Desk {
    crate::rig::stay_embedded();
    let (site, payments) = Desk::site("").await;
    let provider = talon_standins::Provider::start().await.unwrap();
    site.proxy_to("openai", provider.address, "").unwrap();
    let prices = "providers: {openai: {models: {m: {input_per_1m: 0, output_per_1m: 1000}}}}";
    site.write("pricing/models.yaml", prices).unwrap();
    preload(&site, include_str!("moving_clock.rs"));
    let mut desk = Desk { rig: Rig::on(site).await, payments };
    desk.provider = provider;
    desk.set_policy(baseline, agent).await;
    desk
}

/// Makes a call that costs 0.3, and says whether it was allowed.
async fn spend(desk: &Desk) -> bool {
    let usage = json!({ "model": "m", "choices": [], "usage": { "prompt_tokens": 0, "completion_tokens": 300 } });
    desk.provider.will(talon_standins::Reply::json(200, &usage));
    let body = json!({ "model": "m", "max_tokens": 300, "messages": [] });
    let (status, body) =
        answer(desk.rest("POST /v1/proxy/openai/v1/chat/completions", KEY).json(&body)).await;
    assert!(status == 200 || body.to_string().contains("budget_exceeded"), "{body}");
    status == 200
}

#[tokio::test(flavor = "multi_thread")]
async fn no_jump_gives_out_a_days_cap_twice() {
    let own_cap = ("{}", "policies: {cost_limits: {daily: 1}}");
    let shared_cap = ("{teams: {dev: {daily_cost: 1}}}", "metadata: {team: dev}");
    for ((baseline, agent), days) in [(own_cap, -1), (shared_cap, -40), (own_cap, 500)] {
        let desk = desk_with_caps(baseline, agent).await;
        assert!(spend(&desk).await);
        jump(&desk, days).await;
        assert_eq!(
            [spend(&desk).await, spend(&desk).await, spend(&desk).await],
            [true, true, false],
            "{days}"
        );
        jump(&desk, 0).await;
        assert!(!spend(&desk).await, "the true day has all three calls");
        let view = desk.admin("GET /v1/agents/a").await;
        let budgets = if days == -40 { "shared_budgets" } else { "budgets" };
        assert_eq!(view[budgets][0]["spent"], 0.9);
        desk.site.run("replay check").unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_with_a_future_time_hides_no_later_one() {
    let desk = desk_with_caps("{}", "").await;
    let call = async || {
        let request = desk.rest("POST /v1/proxy/openai/v1/chat/completions", KEY);
        let request = request.header("x-talon-session-id", "s").body(chat("m", "hello"));
        assert_eq!(answer(request).await.0, 200);
    };
    call().await;
    let after_the_first = talon_runtime::now();
    jump(&desk, 500).await;
    call().await;
    jump(&desk, 0).await;
    for _ in 0..9 {
        call().await;
    }

    for (until, requests, warning) in [
        (talon_runtime::now(), 11, "Counted, though dated after that time"),
        (after_the_first, 1, "Left out, and dated in the future"),
    ] {
        let session = desk.admin(&format!("GET /v1/sessions/s?as_of={until}")).await;
        assert_eq!(session["requests"], requests);
        assert_says(&session["warning"], warning);
        let replayed =
            desk.site.try_run(&format!("replay session s --json --until {until}")).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&replayed.stdout).unwrap()["requests"], requests);
        assert_says(replayed.stderr, warning);
    }
}
