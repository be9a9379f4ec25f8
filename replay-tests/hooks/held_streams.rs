//! Tests replies through the second version of the response hook, which can hold back and change them.

use serde_json::json;
use talon_proto::MiddlewareSessionEndReason as End;

use super::*;
use crate::proxy::charged;
use crate::proxy::replies::{PSEUDONYMS, pseudonyms_in};

async fn holding(baseline: &str, more: &str) -> Rig {
    use_hooks_v2();
    let site = site(baseline, "");
    site.govern_responses(more).unwrap();
    site.edit_config("  providers:\n", "  providers:\n    gemini: {enabled: true}\n").unwrap();
    Rig::on(site).await
}

fn asking(dialect: Dialect, text: &str, stream: bool) -> Request {
    let (provider, path, body) = dialect.request(text, stream);
    let host = match provider {
        "gemini" => "generativelanguage.googleapis.com".into(),
        _ => format!("api.{provider}.com"),
    };
    Request::post("a", &host, path, body.to_string())
}

fn every_way() -> impl Iterator<Item = (Dialect, bool)> {
    Dialect::ALL.into_iter().flat_map(|dialect| [(dialect, false), (dialect, true)])
}

fn text(delivery: &Delivery) -> &str {
    str::from_utf8(&delivery.body).unwrap()
}

impl Rig {
    /// Takes a request to the provider, and the provider's turn back, through both hooks.
    async fn converse(&self, request: &Request, turn: &Turn) -> Delivery {
        self.provider.will(turn.clone());
        let token = self.site.gateway.token("a");
        self.supervisor.exchange(request, Some(&token), &self.provider).await.unwrap().1
    }

    /// Opens the response to a request for a stream, and shows Talon these events.
    async fn stream(&self, dialect: Dialect, events: &[String]) -> ResponseStage {
        let asked = self.allowed(&asking(dialect, "hi", true)).await;
        let mut stage = self.begin(&asked, 200, &[EVENTS]).await;
        for event in events {
            stage.send(event.as_bytes()).await.unwrap();
        }
        stage
    }
}

async fn receive_until(stage: &mut ResponseStage, part: &str) {
    while !text(&stage.delivery).contains(part) {
        stage.receive().await.unwrap();
    }
}

#[tokio::test]
async fn a_reply_reads_the_same_streamed_or_not() {
    let rig = holding(REDACT, ", streams: refuse").await;
    let arguments = [r#"{"to":"bob@exa"#, r#"mple.net"}"#];
    let pieces = Turn::saying(&["Mail ana@exa", "mple.org or +44 20 ", "7946 0123"]).text;
    let turn = Turn { text: pieces, ..Turn::calling("mail", &arguments) };
    for (dialect, stream) in every_way() {
        let delivery = rig.converse(&asking(dialect, "hi", stream), &turn).await;
        let expected = ("Mail [EMAIL] or [PHONE]".into(), r#"{"to":"[EMAIL]"}"#.into());
        assert_eq!((dialect.heard(text(&delivery)), &delivery.blocked), (expected, &None));
        assert!(!text(&delivery).contains('@'), "{}", text(&delivery));
        let scan = rig.last_record().await["classification"]["response_scan"].take();
        assert_eq!((&scan["enforcement"], &scan["streamed"]), (&json!("redacted"), &json!(stream)));
    }
    rig.assert_holds_none_of(&["example.org", "example.net"]);
    assert_says(rig.site.run("replay check").unwrap(), "the same");
}

#[tokio::test]
async fn a_stream_is_redacted_wherever_its_bytes_are_split() {
    let rig = holding(REDACT, "").await;
    let events = Dialect::Chat.events(&Turn::saying(&["für ana@exa", "mple.org"]), false).concat();
    let mut stage = rig.stream(Dialect::Chat, &[]).await;
    for byte in events.as_bytes() {
        stage.send(&[*byte]).await.unwrap();
    }
    assert_eq!(Dialect::Chat.heard(text(&stage.finish().await.unwrap())).0, "für [EMAIL]");
}

#[tokio::test]
async fn text_and_pings_flow_while_a_tool_call_waits_to_be_whole() {
    let rig = holding(REDACT, "").await;
    let events = Dialect::Anthropic.events(&Turn::calling("mail", &["{\"a\":", "1}"]), true);
    let (before, rest) = events.split_at(events.len() - 3);
    let mut stage = rig.stream(Dialect::Anthropic, before).await;
    stage.send(b"event: ping\ndata: {\"type\":\"ping\",\"late\":1}\n\n").await.unwrap();
    receive_until(&mut stage, "late").await;
    assert_eq!(Dialect::Anthropic.heard(text(&stage.delivery)).0, "On it.");
    assert!(!text(&stage.delivery).contains("mail"));

    stage.send(rest.concat().as_bytes()).await.unwrap();
    assert_eq!(Dialect::Anthropic.heard(text(&stage.finish().await.unwrap())).1, "{\"a\":1}");
}

#[tokio::test]
async fn a_forbidden_call_or_a_blocked_value_never_arrives() {
    let baseline = "{defaults: {response_pii_action: block}, constraints: {forbidden_tools: [rm]}}";
    let rig = holding(baseline, "").await;
    let cases = [
        (Turn::calling("rm", &[r#"{"path":"#, r#""/"}"#]), "tool_policy_violation", "path"),
        (Turn::saying(&["Write to ", "ana@exa", "mple.org today"]), "pii_policy_violation", "ana"),
    ];
    for (turn, code, withheld) in cases {
        for (dialect, stream) in every_way() {
            let delivery = rig.converse(&asking(dialect, "hi", stream), &turn).await;
            // The code comes in a 403 if nothing has been delivered, and otherwise in an error event.
            assert_says(delivery.blocked.as_deref().unwrap_or(text(&delivery)), code);
            assert!(!text(&delivery).contains(withheld), "{}", text(&delivery));
            assert_eq!(rig.last_record().await["status"], "blocked");
        }
    }
}

#[tokio::test]
async fn a_denied_stream_is_cut_if_its_provider_goes_on() {
    let rig = holding("{defaults: {response_pii_action: block}}", "").await;
    let events =
        Dialect::Chat.events(&Turn::saying(&["To ", "ana@example.org and", " more"]), true);
    let mut stage = rig.stream(Dialect::Chat, &events[..3]).await;
    while stage.delivery.blocked.is_none() {
        stage.receive().await.unwrap();
    }
    assert_says(text(&stage.delivery), "pii_policy_violation");
    assert_eq!(stage.delivery.blocked.unwrap(), "pii_policy_violation");
}

#[tokio::test]
async fn pseudonyms_come_back_as_their_values_unless_talon_has_restarted() {
    let mut rig = holding(PSEUDONYMS, "").await;
    rig.converse(&ask("bob@example.org"), &Turn::default()).await;
    let pseudonym = pseudonyms_in(&rig.forwarded()).remove(0);
    let (start, end) = pseudonym.split_at(5);
    let pieces = Turn::saying(&["Hi ", start, end]).text;
    let turn = Turn { text: pieces, ..Turn::calling("mail", &["{\"to\":\"", start, end, "\"}"]) };
    for (dialect, stream) in every_way() {
        let delivery = rig.converse(&asking(dialect, "bob@example.org", stream), &turn).await;
        assert!(!rig.forwarded().contains('@'));
        let expected = ("Hi bob@example.org".into(), r#"{"to":"bob@example.org"}"#.into());
        assert_eq!(dialect.heard(text(&delivery)), expected);
        assert_eq!(rig.last_record().await["gateway_annotations"][1], "pseudonyms_restored");
    }
    // Only a request that carries the value gets it back.
    assert_says(text(&rig.converse(&ask("hi"), &turn).await), &pseudonym);

    let asked = rig.allowed(&ask("bob@example.org")).await;
    rig.assert_holds_none_of(&["example.org"]);
    rig.restart().await;
    let reply = saying(&pseudonym);
    assert_eq!(rig.respond(&asked, (200, &[JSON]), &reply).await, reply);
    let record = rig.last_record().await;
    assert_says(&record["gateway_annotations"], "pseudonym_values_lost");
    assert_eq!(charged(&record), ("reported", COST));
}

#[tokio::test]
async fn a_chat_stream_is_charged_its_usage_and_shows_that_only_if_it_was_asked_for() {
    let rig = holding("{}", "").await;
    let turn = Turn::saying(&["ana@exa", "mple.org"]);
    let delivery = rig.converse(&streamed(), &turn).await;
    assert_says(rig.forwarded(), r#""include_usage":true"#);
    assert_eq!(text(&delivery), Dialect::Chat.events(&turn, false).concat());
    assert_eq!(charged(&rig.last_record().await), ("reported", COST));

    let mut body = Dialect::Chat.request("hi", true).2;
    body["stream_options"] = json!({ "include_usage": true });
    let delivery = rig.converse(&Request::chat("a", body.to_string()), &turn).await;
    assert_eq!(text(&delivery), Dialect::Chat.events(&turn, true).concat());
}

#[tokio::test]
async fn a_reply_over_the_payload_limit_is_redacted_and_loses_its_validators() {
    let rig = holding(REDACT, "").await;
    for filler_words in [1, 1_000_000] {
        let filler = "word ".repeat(filler_words);
        let reply = saying(&format!("{filler}ana@example.org"));
        let length = reply.len().to_string();
        // The stand-in fails a stage that changes a body and leaves its ETag.
        let headers = [JSON, ("etag", "\"1\""), ("content-length", &length)];
        let delivered = rig.respond(&rig.allowed(&ask("hi")).await, (200, &headers), &reply).await;
        assert!(delivered == saying(&format!("{filler}[EMAIL]")));
    }
}

#[tokio::test]
async fn a_stream_that_ends_early_never_looks_whole() {
    let rig = holding(REDACT, "").await;
    for dialect in Dialect::ALL {
        let events = dialect.events(&Turn::saying(&["one ", "two ", "three"]), true);
        let delivery = rig.stream(dialect, &events[..2]).await.finish().await.unwrap();
        assert_says(text(&delivery), "upstream_stream_broken");
    }
    let endings = [
        (End::UpstreamDisconnect, "connection_lost"),
        (End::DownstreamDisconnect, "client_disconnected"),
    ];
    for (reason, ending) in endings {
        let mut stage = rig.stream(Dialect::Chat, &[]).await;
        stage.end(reason);
        assert_eq!(rig.settlement().await["response"]["ending"], ending);
    }
}

#[tokio::test]
async fn what_follows_the_last_event_is_not_passed_on() {
    let rig = holding("{}", "").await;
    let mut events = Dialect::Anthropic.events(&Turn::default(), true);
    let whole = events.concat();
    events.push("ana@example.org".into());
    let delivery = rig.stream(Dialect::Anthropic, &events).await.finish().await.unwrap();
    assert_eq!(delivery, Delivery { body: whole.into(), blocked: None });
}

#[tokio::test]
async fn a_shutdown_cuts_the_stream_and_releases_nothing_that_was_held() {
    let mut rig = holding(REDACT, "").await;
    let events = Dialect::Chat.events(&Turn::saying(&["to ana@exa", "mple.org"]), true);
    let mut stage = rig.stream(Dialect::Chat, &events[..2]).await;
    receive_until(&mut stage, "to ").await;
    let stopped = tokio::spawn(rig.take_server().stop());
    // The stage either blocks or fails, and OpenShell cuts the connection for both.
    while stage.delivery.blocked.is_none() && stage.receive().await.is_ok() {}
    assert!(!text(&stage.delivery).contains("ana"));
    drop(stage);
    stopped.await.unwrap().unwrap();
    assert_eq!(rig.site.json("audit list").unwrap()[0]["response"]["ending"], "interrupted");
}
