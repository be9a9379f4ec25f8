//! A key that one node has replaced is refused by all, whatever they remember of it. What must outlast
//! a rotation does so on all.

use talon_standins::Dialect;

use super::Cluster;
use crate::actions::KEY;
use crate::rig::{ALLOWED, Rig, answer, ask};

/// Returns the statuses of a model call and of a REST request with this key.
async fn statuses(node: &Rig, key: &str) -> [u16; 2] {
    let (provider, path, body) = Dialect::Chat.request("hello", false);
    let call = node.rest(&format!("POST /v1/proxy/{provider}{path}"), key).json(&body);
    [answer(call).await.0, answer(node.rest("GET /v1/sessions", key)).await.0]
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_replaced_agent_key_is_refused_on_every_node_at_once() {
    let provider = talon_standins::Provider::start().await.unwrap();
    let cluster =
        Cluster::start(3, "", |site| site.proxy_to("openai", provider.address, "").unwrap()).await;
    let mut key = KEY.to_owned();
    for (round, replacing_node) in cluster.nodes.iter().enumerate() {
        // After this, each node takes the key for its agent's without asking the database.
        for node in &cluster.nodes {
            assert_eq!(statuses(node, &key).await, [200, 200]);
        }
        let sent_before = provider.received().len();
        let old_key = std::mem::replace(&mut key, format!("key-of-a-{round}"));
        replacing_node.site.run(&format!("secrets set a-talon-key {key}")).unwrap();
        for node in &cluster.nodes {
            assert_eq!(statuses(node, &old_key).await, [401, 401]);
        }
        assert_eq!(provider.received().len(), sent_before);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn an_id_has_one_stand_in_on_every_node_and_across_a_rotation() {
    let cluster = Cluster::start(2, "", |_| {}).await;
    let request = ask("hello").header("x-talon-session-id", "user:42:thread:7");
    for node in &cluster.nodes {
        assert_eq!(node.send(&request).await, ALLOWED);
        node.site.run("keys rotate").unwrap();
    }
    for node in &cluster.nodes {
        assert_eq!(node.admin("GET /v1/sessions/user:42:thread:7").await["requests"], 2);
    }
}
