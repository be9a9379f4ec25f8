//! Tests replies that are not read.

use talon_standins::{Act, Destination, Dialect, Reply};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::*;
use crate::actions::{Desk, FORTY, catalog, said, to};

/// Returns a reply of this size that is not text. It passes uninspected, which is quick in a test's
/// build.
fn reply_of(bytes: usize) -> Reply {
    Reply::Raw(200, vec![("content-type", "application/json")], vec![0xFF; bytes].into())
}

async fn leave_replies_unread(rig: &Rig, count: usize, bytes: usize) -> Vec<TcpStream> {
    let mut unread = Vec::new();
    for _ in 0..count {
        rig.provider.will(reply_of(bytes));
        let request = chat("gpt-4o-mini", "hi");
        unread.push(leave_unread(rig.address(), CHAT, KEY, &request).await.unwrap());
    }
    eventually(async || rig.provider.count() == count).await;
    unread
}

#[tokio::test(flavor = "multi_thread")]
async fn unread_replies_fill_only_their_own_agents_share() {
    let rig = serve_two_agents("", "").await;
    let _unread = leave_replies_unread(&rig, 8, 32 * MIB).await;
    eventually(async || rig.pool_used("replies").await > 0.6).await;
    rig.provider.will(reply_of(4 * MIB));
    let large = rig.rest(CHAT, QUIET_KEY).body(chat("gpt-4o-mini", "hi")).send().await.unwrap();
    assert_eq!(large.bytes().await.unwrap().len(), 4 * MIB);
    rig.assert_quiet_is_served().await;
    assert!(rig.pool_used("replies").await < 0.7);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unread_reply_is_cut_off_and_the_next_gets_its_room() {
    let rig = serve_two_agents("", "--write-timeout-seconds 1").await;
    let mut unread = leave_replies_unread(&rig, 6, 32 * MIB).await;
    eventually(async || {
        let records = rig.admin("GET /v1/evidence?invocation_type=gateway_response").await;
        records.as_array().unwrap().len() == 6 && rig.pool_used("replies").await == 0.0
    })
    .await;
    assert!(unread[5].read_to_end(&mut Vec::new()).await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_that_outgrows_a_full_share_ends_in_an_error() {
    let rig = serve_two_agents("", "").await;
    let _unread = leave_replies_unread(&rig, 5, 32 * MIB).await;
    eventually(async || rig.pool_used("replies").await > 0.6).await;
    let provider = rig.provider.will_stream();
    provider.send(format!("data: {}", "x".repeat(16 * MIB))).unwrap();
    let streamed = rig.rest(CHAT, KEY).json(&Dialect::Chat.request("hi", true).2);
    let text = streamed.send().await.unwrap().text().await.unwrap();
    assert_says(text, "use up its share of Talon's memory");
}

/// Serves both agents, and gives the agent `a` the action `refund`.
async fn desk_with_two_agents() -> Desk {
    let payments = Destination::start().await.unwrap();
    Desk { rig: serve_two_agents(&catalog(&to(&payments), ""), "").await, payments }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_attempts_reply_is_cut_short_if_its_agents_share_has_no_room() {
    let desk = desk_with_two_agents().await;
    let attempt = async |id: &str| {
        desk.payments.script().push_back(Act::Reply(201, "x".repeat(MIB)));
        desk.establish(id, FORTY).await;
        let done = desk.agent(&format!("POST {id}/attempts")).await;
        assert_eq!(said(&done), "200 succeeded");
        (done.1["reply"]["body"].as_str().unwrap().len(), done.1["reply"]["truncated"] == true)
    };
    assert_eq!(attempt("op-1").await, (MIB, false));

    // These leave about half a MiB of the share.
    let _unread = leave_replies_unread(&desk, 6, 29_060_000).await;
    eventually(async || desk.pool_used("replies").await > 0.69).await;
    let (length, is_truncated) = attempt("op-2").await;
    assert!(is_truncated && (64 * 1024..MIB).contains(&length), "{length}");
}

#[tokio::test(flavor = "multi_thread")]
async fn unread_answers_that_cannot_be_dropped_take_no_room_from_others() {
    let desk = desk_with_two_agents().await;
    let _unread = leave_replies_unread(&desk, 5, 32 * MIB).await;
    eventually(async || desk.pool_used("replies").await > 0.66).await;
    // An answer repeats its message's id, so the agent chooses how large it is.
    let message = json!({"jsonrpc": "2.0", "id": "x".repeat(500_000), "method": "tools/call"});
    let message = message.to_string();
    let head = format!("POST /mcp HTTP/1.1\r\nhost: talon\r\nauthorization: Bearer {KEY}\r\n");
    let request = format!("{head}content-length: {}\r\n\r\n{message}", message.len());
    let mut callers = JoinSet::new();
    for _ in 0..30 {
        let mut caller = TcpStream::connect(desk.address()).await.unwrap();
        let request = request.clone();
        callers.spawn(async move { while caller.write_all(request.as_bytes()).await.is_ok() {} });
    }
    let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
    eventually(async || answer(desk.mcp(&ping)).await.1["error"]["code"] == "overloaded").await;
    assert!(desk.pool_used("replies").await < 0.7);
    desk.assert_quiet_is_served().await;
}
