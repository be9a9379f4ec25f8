//! Puts Talon between the official MCP client and the official MCP server.

use talon_standins::SandboxFront;

use super::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with the official SDKs; .ci/run runs it"]
async fn sdk_lane_the_official_mcp_client_and_server_work_through_a_sandbox() {
    // The first hooks cannot change a stream, so that server answers with JSON.
    run_lane("json").await;
    use_hooks_v2();
    run_lane("stream").await;
}

async fn run_lane(replies: &str) {
    let upstream = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let desk = desk_with(REDACT, "").await;
    let front = SandboxFront {
        supervisor: desk.supervisor.clone(),
        gateway: desk.site.gateway.clone(),
        sandbox: "a".into(),
        provider_host: HOST.into(),
        upstream,
    };
    let variables = [
        ("SANDBOX_URL", &*format!("http://{}/mcp", front.start().await.unwrap())),
        ("SERVER_PORT", &upstream.port().to_string()),
        ("SERVER_REPLIES", replies),
        ("TALON_URL", &desk.server().rest),
        ("APPROVER_KEY", &desk.approver("lead", "support")),
    ];
    run_python("test_sandbox_mcp", &variables).await;
    desk.assert_holds_none_of(&["example.org", "example.net"]);
    desk.site.run("replay check").unwrap();
}
