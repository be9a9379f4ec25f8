//! Tests the metrics of model calls.

use talon_standins::{Dialect, Reply};

use super::*;

#[tokio::test]
async fn tokens_cost_times_and_errors_are_counted_under_the_price_tables_names() {
    let rig = proxy_on(site("{defaults: {retry: {max_attempts: 0}}}", ""), "").await;
    let stream = Dialect::Chat.request("hello", true).2.to_string();
    rig.calling("").body(stream).send().await.unwrap().text().await.unwrap();
    rig.calling("gpt-4o-mini-2031-01-31").send().await.unwrap();
    for (status, model) in [(429, "gpt-4o-mini"), (404, "made-up-1"), (404, "made-up-2")] {
        rig.provider.will(Reply::json(status, &json!({})));
        assert_eq!(rig.calling(model).send().await.unwrap().status(), status);
    }
    // This stream ends after its opening event, before any token.
    let (provider, path, body) = Dialect::Anthropic.request("hello", true);
    rig.provider
        .will(Reply::events(Dialect::Anthropic.events(&Default::default(), true).remove(0)));
    let cut_short = rig.rest(&format!("POST /v1/proxy/{provider}{path}"), KEY).json(&body);
    cut_short.send().await.unwrap().text().await.unwrap();

    let text = rig.scrape().await;
    let haiku = r#"provider="anthropic",model="claude-haiku-4-5""#;
    let mini = r#"provider="openai",model="gpt-4o-mini""#;
    let other = r#"provider="openai",model="other""#;
    // Each reply reports 50 tokens in and 40 out, which cost 0.45 at this site's prices.
    for line in [
        format!(r#"talon_tokens_total{{{mini},type="input"}} 100"#),
        format!(r#"talon_tokens_total{{{mini},type="output"}} 80"#),
        format!(r#"talon_cost_total{{{mini},currency="USD"}} 0.9"#),
        format!("talon_provider_calls_total{{{mini}}} 3"),
        format!(r#"talon_provider_errors_total{{{mini},reason="rate_limited"}} 1"#),
        format!(r#"talon_provider_errors_total{{{other},reason="upstream_4xx"}} 2"#),
        format!("talon_provider_latency_seconds_count{{{mini}}} 2"),
        format!("talon_time_to_first_token_seconds_count{{{mini}}} 1"),
        format!("talon_provider_calls_total{{{haiku}}} 1"),
        format!("talon_time_to_first_token_seconds_count{{{haiku}}} 0"),
    ] {
        assert_says(&text, &format!("{line}\n"));
    }
    assert!(!text.contains("made-up") && !text.contains("2031-01"));
}

#[tokio::test]
async fn a_sandboxs_call_is_counted_at_its_estimate_or_from_its_stream() {
    let rig = Rig::start("{}", "").await;
    rig.send(&ask("hello")).await;
    let estimate = rig.last_record().await["execution"]["cost"].as_f64().unwrap();
    let text = rig.scrape().await;
    let line = text.lines().find(|line| line.starts_with("talon_cost_total{")).unwrap();
    assert_eq!(line.rsplit_once(' ').unwrap().1.parse(), Ok(estimate));

    let rig = crate::hooks::hooked("{}", "").await;
    let asked = rig.allowed(&crate::hooks::streamed()).await;
    let events = Dialect::Chat.events(&Default::default(), true).concat();
    rig.respond(&asked, (200, &[("content-type", "text/event-stream")]), &events).await;
    let first_tokens = r#"token_seconds_count{provider="openai",model="gpt-4o-mini"} 1"#;
    eventually(async || rig.scrape().await.contains(first_tokens)).await;
}
