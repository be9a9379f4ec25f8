//! Tests redaction, tool calls and pseudonyms in replies, whole and streamed.

use serde_json::json;
use talon_standins::{Reply, Turn};

use super::*;

pub(crate) const PSEUDONYMS: &str = "{defaults: {pii_action: redact, pseudonyms: true}}";

fn every_way() -> impl Iterator<Item = (Dialect, bool)> {
    Dialect::ALL.into_iter().flat_map(|dialect| [(dialect, false), (dialect, true)])
}

#[tokio::test]
async fn a_reply_reads_the_same_streamed_or_not() {
    let rig = proxy(REDACT, "").await;
    let arguments = [r#"{"to":"bob@exa"#, r#"mple.net","card":41111111"#, "11111111}"];
    let text = Turn::saying(&["Mail ana@exa", "mple.org or +44 20 ", "7946 0123"]).text;
    for (dialect, stream) in every_way() {
        rig.provider.will(Turn { text: text.clone(), ..Turn::calling("mail", &arguments) });
        let (_, reply) = text_of(rig.asking(dialect, "hi", stream)).await;
        let expected =
            ("Mail [EMAIL] or [PHONE]".into(), r#"{"to":"[EMAIL]","card":"[CREDIT_CARD]"}"#.into());
        assert_eq!(dialect.heard(&reply), expected, "{reply}");
        assert!(!reply.contains('@') && !reply.contains("7946"), "{reply}");
        let record = rig.settlement().await;
        assert_eq!(
            record["classification"]["output_pii_types"],
            json!(["credit_card", "email", "phone"])
        );
        assert_eq!(record["response"]["tools_called"], json!(["mail"]));
    }
    rig.assert_holds_none_of(&["example.org", "example.net", "4111111111111111"]);
}

#[tokio::test]
async fn under_warn_every_byte_passes_and_the_finding_is_recorded() {
    let rig = proxy("{}", "").await;
    let turn = Turn {
        text: Turn::saying(&["ana@exa", "mple.org"]).text,
        ..Turn::calling("f", &["{", "}"])
    };
    for dialect in Dialect::ALL {
        rig.provider.will(turn.clone());
        assert_eq!(
            text_of(rig.asking(dialect, "hi", true)).await.1,
            dialect.events(&turn, false).concat()
        );
        assert_eq!(rig.settlement().await["classification"]["findings"][0]["count"], 1);
    }
}

#[tokio::test]
async fn a_blocked_reply_is_charged_and_its_value_never_arrives() {
    let rig = proxy("{defaults: {response_pii_action: block}}", "").await;
    for (dialect, stream) in every_way() {
        rig.provider.will(Turn::saying(&["Write to ", "ana@exa", "mple.org today"]));
        let (status, reply) = text_of(rig.asking(dialect, "hi", stream)).await;
        assert_eq!(status, if stream { 200 } else { 451 });
        assert!(reply.contains("pii_policy_violation") && !reply.contains("ana"), "{reply}");
        let record = rig.settlement().await;
        assert!(record["status"] == "blocked" && charged(&record).1 > 0.0, "{record}");
    }
    assert_eq!(rig.session().await["unrecovered_failures"], 0);
}

#[tokio::test]
async fn a_forbidden_tool_call_is_never_released() {
    let rig = proxy("{constraints: {forbidden_tools: [run_shell]}}", "").await;
    for (dialect, stream) in every_way() {
        rig.provider.will(Turn::calling("Run_Shell", &[r#"{"cmd":"#, r#""rm "#, r#"-rf"}"#]));
        let (_, reply) = text_of(rig.asking(dialect, "hi", stream)).await;
        assert!(reply.contains("tool_policy_violation") && !reply.contains("cmd"), "{reply}");
    }
}

#[tokio::test]
async fn text_and_pings_flow_while_a_tool_call_waits_to_be_whole() {
    let rig = proxy(REDACT, "").await;
    let provider = rig.provider.will_stream();
    let mut response = rig.asking(Dialect::Anthropic, "hi", true).send().await.unwrap();
    let events = Dialect::Anthropic.events(&Turn::calling("mail", &["{\"a\":", "1}"]), true);
    let (before, rest) = events.split_at(events.len() - 3);
    for event in
        before.iter().chain([&"event: ping\ndata: {\"type\":\"ping\",\"late\":1}\n\n".into()])
    {
        provider.send(event.clone()).unwrap();
    }
    let early = read_until(&mut response, "late").await;
    assert_eq!(
        (Dialect::Anthropic.heard(&early).0.as_str(), early.contains("mail")),
        ("On it.", false)
    );
    provider.send(rest.concat()).unwrap();
    assert_eq!(Dialect::Anthropic.heard(&response.text().await.unwrap()).1, "{\"a\":1}");
}

#[tokio::test]
async fn signed_reasoning_is_untouched_on_its_way_back() {
    let rig = proxy(REDACT, "").await;
    let block =
        json!({ "type": "thinking", "thinking": "mail ana@example.org", "signature": "c2ln" });
    rig.provider.will(Reply::json(200, &json!({ "content": [block] })));
    assert_eq!(answer(rig.asking(Dialect::Anthropic, "hi", false)).await.1["content"][0], block);
    let delta = json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "thinking_delta", "thinking": "ana@example.org ok" } });
    rig.provider
        .will(Reply::events(format!("data: {delta}\n\ndata: {{\"type\":\"message_stop\"}}\n\n")));
    assert_says(text_of(rig.asking(Dialect::Anthropic, "hi", true)).await.1, "ana@example.org");
    assert_eq!(rig.settlement().await["classification"]["findings"][0]["zone"], "signed");
}

#[tokio::test]
async fn what_cannot_be_read_is_not_relayed() {
    let rig = proxy(REDACT, "").await;
    let gzipped = vec![("content-type", "text/event-stream"), ("content-encoding", "gzip")];
    let mislabelled = Dialect::Chat.events(&Turn::saying(&["ana@exa", "mple.org"]), true).concat();
    let cases = [
        (Reply::Raw(200, gzipped, "x".into()), "response_not_inspectable"),
        (
            Reply::Raw(200, vec![("content-type", "text/plain")], mislabelled.into()),
            "response_not_inspectable",
        ),
        (Reply::events(r#"{"text":"ana@example.org"}"#), "response_not_inspectable"),
        (
            Reply::Raw(400, vec![("content-type", "text/html")], "<p>ana@example.org</p>".into()),
            "<p>[EMAIL]</p>",
        ),
    ];
    for (reply, expected) in cases {
        rig.provider.will(reply);
        assert_says(text_of(rig.chat("hi")).await.1, expected);
    }
    let piece = |text| json!({ "candidates": [{ "content": { "parts": [{ "text": text }] } }] });
    rig.provider.will(Reply::json(200, &json!([piece("ana@exa"), piece("mple.org")])));
    assert_eq!(answer(rig.asking(Dialect::Gemini, "hi", true)).await.1[2], piece("[EMAIL]"));
}

pub(crate) fn pseudonyms_in(body: &str) -> Vec<String> {
    let starts = body.split('[').skip(1).filter(|rest| rest.starts_with(char::is_uppercase));
    starts.map(|rest| format!("[{}]", rest.split(']').next().unwrap())).collect()
}

#[tokio::test]
async fn pseudonyms_are_stable_and_come_back_as_their_values() {
    let mut rig = proxy(PSEUDONYMS, "").await;
    let asked = "ana@example.org, bob@example.org, ana@example.org";
    text_of(rig.chat(asked)).await;
    let first = rig.forwarded();
    let names = pseudonyms_in(&rig.forwarded());
    assert!(names[0] == names[2] && names[0] != names[1] && !first.contains('@'), "{first}");
    rig.restart().await;
    for sent in [asked, &names.join(", ")] {
        text_of(rig.chat(sent)).await;
        assert_eq!(rig.forwarded(), first);
    }

    let (start, end) = names[1].split_at(5);
    let text = Turn::saying(&["Hi ", start, end]).text;
    let turn = Turn { text, ..Turn::calling("write_file", &["{\"to\":\"", start, end, "\"}"]) };
    for (dialect, stream) in every_way() {
        rig.provider.will(turn.clone());
        let heard = dialect.heard(&text_of(rig.asking(dialect, asked, stream)).await.1);
        assert_eq!(heard, ("Hi bob@example.org".into(), r#"{"to":"bob@example.org"}"#.into()));
    }
    // Only a request that carries the value gets it back.
    rig.provider.will(turn);
    assert_says(text_of(rig.chat("hi")).await.1, &names[1]);
    assert_eq!(rig.settlement().await["gateway_annotations"], json!(["placeholder_in_tool_call"]));
    rig.assert_holds_none_of(&["example.org"]);
}

#[tokio::test]
async fn a_restored_value_keeps_its_escapes_and_does_not_leak_on_the_next_turn() {
    let rig = proxy(PSEUDONYMS, "").await;
    let key = format!(
        "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----",
        "MIIEvQIBADANBgkq".repeat(4)
    );
    text_of(rig.chat(&key)).await;
    let arguments = json!({ "content": pseudonyms_in(&rig.forwarded())[0] }).to_string();
    for stream in [false, true] {
        rig.provider.will(Turn::calling("write_file", &[&arguments]));
        let heard = Dialect::Chat.heard(&text_of(rig.asking(Dialect::Chat, &key, stream)).await.1);
        assert_eq!(heard.1, json!({ "content": key }).to_string());
    }
    let messages =
        json!([{ "content": "my BSN is 111222333" }, { "content": "I noted 111222333" }]);
    text_of(
        rig.post("openai/v1/chat/completions", &json!({ "model": "o3", "messages": messages })),
    )
    .await;
    assert_eq!(pseudonyms_in(&rig.forwarded()).len(), 2);
}

#[tokio::test]
async fn an_image_in_a_reply_is_relayed_and_settled() {
    let rig = proxy(REDACT, "").await;
    let image = json!({"inlineData": {"mimeType": "image/png", "data": "iVBORw0KGgo".repeat(100)}});
    let candidate = json!({"content": {"parts": [image]}, "finishReason": "STOP"});
    let usage = json!({"promptTokenCount": 5, "candidatesTokenCount": 1290});
    let reply = json!({"candidates": [candidate], "usageMetadata": usage});
    for (sent, stream) in
        [(Reply::json(200, &reply), false), (Reply::events(format!("data: {reply}\n\n")), true)]
    {
        rig.provider.will(sent);
        assert_says(
            text_of(rig.asking(Dialect::Gemini, "draw", stream)).await.1,
            &reply.to_string(),
        );
        assert_eq!(charged(&rig.settlement().await).0, "reported");
    }
}
