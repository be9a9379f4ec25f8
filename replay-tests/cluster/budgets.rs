//! The limits that agents share hold across nodes.

use talon_proto::Decision;
use talon_standins::Provider;
use tokio::task::JoinSet;

use super::Cluster;
use crate::limits::company::{found_company, from_sandbox, set_baseline, told};

const LIMITS: &str = "{teams: {dev: {daily_cost: 1}}, tenants: {zenith: {tokens_per_min: 1500}}, \
                      per_holder: {daily_cost: 0.2}}";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn parallel_calls_on_three_nodes_pass_no_shared_limit_and_give_a_new_name_one_id() {
    let provider = Provider::start().await.unwrap();
    let cluster = Cluster::start(3, "", |site| {
        found_company(site, &provider);
        set_baseline(site, LIMITS);
        // The other nodes get a copy of this directory, and none of `pricing`.
        site.write("openshell/prices.yaml", site.read("pricing/models.yaml").unwrap()).unwrap();
        site.edit_config("gateway:", "llm: {pricing_file: openshell/prices.yaml}\ngateway:")
            .unwrap();
    })
    .await;
    let nodes = &cluster.nodes;

    for (agents, expected) in [(["a", "b"], 3), (["z", "z"], 4)] {
        let mut calls = JoinSet::new();
        for (agent, node) in agents.repeat(24).into_iter().zip(nodes.iter().cycle()) {
            let supervisor = node.supervisor.clone();
            let token = node.site.gateway.token(agent);
            let request = from_sandbox(agent, 300).evaluation();
            calls.spawn(async move { supervisor.evaluate(request, Some(&token)).await.unwrap() });
        }
        let results = calls.join_all().await;
        let allowed = results.iter().filter(|result| result.decision() == Decision::Allow);
        assert_eq!(allowed.count(), expected, "{agents:?}");
    }

    let mut calls = JoinSet::new();
    for node in nodes {
        let key = node.key_for("c", "alice").await;
        for _ in 0..10 {
            calls.spawn(told(node.relayed(&key, 40).header("x-talon-end-user", "kim")));
        }
    }
    assert_eq!(calls.join_all().await.iter().filter(|answer| *answer == "200").count(), 5);
    let report = nodes[2].admin("GET /v1/costs?agent_id=c&group_by=holder,end_user").await;
    let [line] = &report["groups"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((line["name"].as_str(), line["cost"].as_f64()), (Some("alice / kim"), Some(0.2)));
}
