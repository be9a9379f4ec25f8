//! Tests the sessions that Talon keeps with a remote MCP server, and its credentials for them.

use super::*;

async fn server() -> ToolServer {
    ToolServer::start(vec![text_tool("note", "")]).await.unwrap()
}

async fn desk_of(server: &ToolServer) -> Desk {
    let desk = serve(site(REDACT, &agent_with(&all_tools_of(server), "", ""))).await;
    desk.until_listed("note").await;
    desk
}

async fn note(desk: &Desk, session: &str) -> String {
    told(&desk.call_in(session, "note", json!({})).await)
}

#[tokio::test]
async fn each_callers_session_has_one_upstream_and_all_end_at_shutdown() {
    let server = server().await;
    let mut desk = desk_of(&server).await;
    for session in ["", "one", "two", "one", "", "two"] {
        assert_eq!(note(&desk, session).await, "succeeded");
        desk.reload().await;
    }
    assert_eq!(server.served().sessions_of_calls, [1, 2, 3, 2, 1, 3]);
    assert_eq!(server.served().opened, 3);
    desk.site.run("session complete one").unwrap();
    eventually(async || server.served().open_sessions == [1, 3].into()).await;
    desk.stop().await;
    assert_eq!(server.served().open_sessions.len(), 0);
}

#[tokio::test]
async fn past_the_limit_the_session_that_was_unused_for_longest_ends() {
    let server = server().await;
    let desk = desk_of(&server).await;
    for number in 0..64 {
        note(&desk, &format!("s{number}")).await;
    }
    note(&desk, "s0").await;
    assert_eq!(note(&desk, "one-more").await, "succeeded");
    // The first is the shared one, the second is that of `s0`, and the third that of `s1`.
    eventually(async || !server.served().open_sessions.contains(&3)).await;
    assert_eq!(server.served().open_sessions.len(), 65);
}

#[tokio::test]
async fn a_forgotten_session_is_opened_again_and_the_call_arrives_once() {
    let server = server().await;
    let desk = desk_of(&server).await;
    note(&desk, "flow").await;
    server.served().open_sessions.remove(&2);
    assert_eq!(note(&desk, "flow").await, "succeeded");
    server.served().calls_to_forget = 1;
    assert_eq!(note(&desk, "flow").await, "succeeded");
    assert_eq!(server.served().sessions_of_calls, [2, 3, 4]);

    server.served().refuses_with_400 = true;
    server.served().open_sessions.clear();
    assert_eq!(note(&desk, "flow").await, "succeeded");
    server.served().refuses_with_400 = false;

    server.served().calls_to_forget = 3;
    assert_eq!(note(&desk, "flow").await, "failed attempt_failed error");
    assert_eq!(server.served().calls_to_forget, 1);
    assert_eq!(server.served().calls.len(), 4);
}

#[tokio::test]
async fn a_passing_fault_does_not_cost_the_session() {
    let server = server().await;
    let desk = desk_of(&server).await;
    note(&desk, "flow").await;
    server.served().is_down = true;
    assert_eq!(note(&desk, "flow").await, "failed attempt_failed error");
    server.served().is_down = false;
    note(&desk, "flow").await;
    server.served().fails_listings = true;
    assert_eq!(note(&desk, "flow").await, "failed attempt_failed error");
    server.served().fails_listings = false;
    note(&desk, "flow").await;
    assert_eq!(server.served().sessions_of_calls, [2, 2, 2]);
}

#[tokio::test]
async fn an_oauth_token_is_fetched_once_renewed_within_the_session_and_never_shown() {
    let server = server().await;
    server.served().token_seconds = Some(3600);
    let token_url = server.url.replace("/mcp", "/token");
    let oauth = format!(
        "oauth: {{token_url: '{token_url}', client_id: 'a:b', secret_name: client, scopes: [read, write]}}"
    );
    let site = site(REDACT, &agent_with(&format!("{}, {oauth}", all_tools_of(&server)), "", ""));
    site.run("secrets set client the+secret").unwrap();
    let desk = serve(site).await;
    desk.until_listed("note").await;
    server.served().script.push_back(result_with("you sent access-token-1"));
    assert_eq!(text_in(&desk.call_in("", "note", json!({})).await), "you sent [CREDENTIAL]");
    let resource = server.url.replace(':', "%3A").replace('/', "%2F");
    let form = format!("grant_type=client_credentials&resource={resource}&scope=read+write");
    // This is `a%3Ab:the%2Bsecret`, since RFC 6749 has both parts encoded first.
    let basic = "Basic YSUzQWI6dGhlJTJCc2VjcmV0";
    assert_eq!(server.served().token_requests, [(form, basic.into())]);

    server.served().token = None;
    assert_eq!(note(&desk, "").await, "succeeded");
    assert_eq!(server.served().calls[1].1, "Bearer access-token-2");
    assert_eq!(server.served().sessions_of_calls, [1, 1]);

    server.served().lacks_scope = true;
    let refused = desk.call_in("", "note", json!({})).await;
    assert_says(text_in(&refused), "had no effect (credential_refused)");

    server.served().token_seconds = None;
    desk.site.run("secrets set client a-wrong-one").unwrap();
    assert_says(text_in(&desk.call_in("", "note", json!({})).await), "token_unavailable");
    desk.reload().await;
    eventually(async || desk.site.run("doctor").unwrap().contains("answers 401 invalid_client"))
        .await;
    desk.assert_holds_none_of(&["the+secret", "access-token-"]);
}

#[test]
fn plain_http_to_another_host_loads_only_where_the_file_allows_it() {
    let schema = "input_schema: {type: object, additionalProperties: false}";
    for (allows, is_valid) in [("", false), ("allow_http: true", true)] {
        let url = format!("url: 'http://desk.tools.invalid/x', {allows}");
        let oauth = format!(
            "url: 'https://desk.invalid', oauth: {{client_id: a, secret_name: b, token_{url}}}"
        );
        let with_webhook = embedded_site(REDACT, "");
        let webhooks = format!("webhooks: [{{secret_name: hook, {url}}}]\ngateway:");
        with_webhook.edit_config("gateway:", &webhooks).unwrap();
        for site in [
            embedded_site(REDACT, &agent_with(&url, "", "")),
            embedded_site(REDACT, &agent_with(&oauth, "", "")),
            embedded_site(
                REDACT,
                &format!("actions: {{definitions: {{pay: {{{schema}, destination: {{{url}}}}}}}}}"),
            ),
            with_webhook,
        ] {
            let output = site.try_run("validate").unwrap();
            assert_eq!(output.success, is_valid, "{output:?}");
            assert!(is_valid || format!("{output:?}").contains("allow_http: true"), "{output:?}");
        }
    }
}
