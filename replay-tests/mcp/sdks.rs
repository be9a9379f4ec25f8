//! Tests the official Python client in front of Talon, and a server built with that SDK behind it.

use super::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with the official SDKs; .ci/run runs it"]
async fn sdk_lane_the_official_mcp_client_reaches_an_official_server_through_talon() {
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
        .to_string();
    let closing = "rules: {closing: {actions: [close_ticket], approver_groups: [finance]}}";
    let desk = sources::desk_with(&format!("http://127.0.0.1:{port}/mcp"), closing).await;
    let approver = desk.approver("lead", "finance");
    let admin = desk.admin_key();
    let variables = [
        ("TALON_URL", &*desk.server().rest),
        ("AGENT_KEY", KEY),
        ("APPROVER_KEY", &approver),
        ("ADMIN_KEY", &admin),
        ("SOURCE_PORT", &port),
    ];
    run_python("test_mcp", &variables).await;
    assert_eq!(desk.payments.count(), 2);
}
