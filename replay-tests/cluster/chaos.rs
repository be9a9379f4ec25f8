//! Three nodes under load, while they and their database are killed, paused and restarted.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use talon_standins::{Supervisor, http};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{Cluster, is_ready};
use crate::actions::KEY;
use crate::rig::{eventually, evidence, hello_from};

const CAP: f64 = 0.06;
/// As a load balancer gives up on a node.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Seen {
    answered: BTreeSet<String>,
    allowed_under_the_cap: usize,
    succeeded: BTreeSet<String>,
}

struct Load {
    nodes: watch::Sender<Vec<(Supervisor, String)>>,
    seen: watch::Sender<Seen>,
}

impl Load {
    fn node(&self, turn: usize) -> (Supervisor, String) {
        self.nodes.borrow()[turn % 3].clone()
    }

    fn aim_at(&self, cluster: &Cluster) {
        self.nodes.send_replace(
            cluster
                .nodes
                .iter()
                .map(|it| (it.supervisor.clone(), it.server().rest.clone()))
                .collect(),
        );
    }

    async fn call(&self, turn: usize, (agent, token): (&str, &str)) {
        let (supervisor, request) =
            (self.node(turn).0, hello_from(agent).header("x-talon-session-id", "load"));
        let answer =
            tokio::time::timeout(PATIENCE, supervisor.evaluate(request.evaluation(), Some(token)))
                .await;
        let Ok(Ok(result)) = answer else { return };
        self.seen.send_modify(|seen| {
            seen.answered.extend(result.metadata.get("talon_evidence_id").cloned());
            seen.allowed_under_the_cap +=
                usize::from(agent == "capped" && result.reason_code.is_empty());
        });
    }

    /// Every node is asked to carry out the same operation at once.
    async fn act(&self, turn: usize) {
        let (id, http) = (format!("op-{turn}"), http());
        let post = |turn, path: &str| {
            http.post(format!("{}/v1/action-operations{path}", self.node(turn).1))
                .bearer_auth(KEY)
                .timeout(PATIENCE)
        };
        let body = json!({ "operation_id": id, "action": "refund", "arguments": { "order": id, "eur": 1 } });
        post(turn, "").json(&body).send().await.ok();
        let claim = async |request: reqwest::RequestBuilder| {
            request.send().await?.json::<serde_json::Value>().await
        };
        let claims = (0..3)
            .map(|node| claim(post(node, &format!("/{id}/attempts"))))
            .collect::<JoinSet<_>>();
        for answer in claims.join_all().await.into_iter().flatten() {
            if answer["attempt"]["status"] == "succeeded" {
                self.seen.send_modify(|seen| {
                    assert!(seen.succeeded.insert(id.clone()), "{id} succeeded twice")
                });
            }
        }
    }

    async fn goes_on(&self) {
        let so_far = |it: &Seen| (it.answered.len(), it.succeeded.len());
        let (calls, operations) = so_far(&self.seen.borrow());
        println!("{calls} calls and {operations} operations so far");
        eventually(async || matches!(so_far(&self.seen.borrow()), now if now.0 >= calls + 50 && now.1 > operations)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn nothing_is_lost_doubled_or_overspent_and_all_nodes_fold_alike() {
    let mut cluster = Cluster::start(3, "", |site| {
        site.agent("capped", &format!("policies: {{cost_limits: {{monthly: {CAP}}}}}")).unwrap()
    })
    .await;
    let (load, mut callers) =
        (Arc::new(Load { nodes: Default::default(), seen: Default::default() }), JoinSet::new());
    load.aim_at(&cluster);
    for (caller, agent) in
        ["a", "capped", "a", "a", "capped", "a", "a", "a", "a", "acting"].into_iter().enumerate()
    {
        let (load, token) = (load.clone(), cluster.nodes[0].site.gateway.token(agent));
        callers.spawn(async move {
            let mut pace = tokio::time::interval(Duration::from_millis(5));
            pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            for turn in caller.. {
                pace.tick().await;
                if agent == "acting" {
                    load.act(turn).await
                } else {
                    load.call(turn, (agent, &token)).await
                }
            }
        });
    }
    for round in 0..3 {
        load.goes_on().await;
        drop(cluster.nodes[round].take_server());
        load.goes_on().await;
        if round == 1 {
            let data = cluster.nodes[round].site.path("data");
            std::fs::remove_dir_all(data.join("store"))
                .and_then(|()| std::fs::remove_file(data.join("checkpoint")))
                .unwrap();
        }
        cluster.nodes[round].resume();
        load.aim_at(&cluster);

        let paused = cluster.nodes[(round + 1) % 3].server();
        paused.pause(true).unwrap();
        load.goes_on().await;
        paused.pause(false).unwrap();
        load.goes_on().await;
        cluster.database.crash().and_then(|()| cluster.database.resume()).unwrap();
    }
    load.goes_on().await;
    callers.abort_all();
    while let Some(ended) = callers.join_next().await {
        assert!(ended.unwrap_err().is_cancelled());
    }
    for node in &mut cluster.nodes {
        eventually(async || is_ready(node).await).await;
        node.stop().await;
    }

    let (site, seen) = (&cluster.nodes[0].site, load.seen.borrow());
    let records = evidence(site, "--session load");
    let stored: BTreeSet<_> =
        records.iter().map(|it| it["id"].as_str().unwrap().to_owned()).collect();
    assert!(seen.answered.is_subset(&stored), "an answered decision is lost");
    let effects: Vec<_> =
        cluster.nodes[0].payments.received().into_iter().map(|it| it.body).collect();
    assert_eq!(
        effects.iter().collect::<BTreeSet<_>>().len(),
        effects.len(),
        "an action happened twice"
    );
    assert!(effects.len() >= seen.succeeded.len());
    let capped = records
        .iter()
        .filter(|it| it["agent_id"] == "capped" && it["policy_decision"]["allowed"] == true);
    let costs: Vec<_> = capped.map(|it| it["execution"]["cost"].as_f64().unwrap()).collect();
    let spent: f64 = costs.iter().sum();
    assert!(
        spent <= CAP && spent + costs[0] > CAP && seen.allowed_under_the_cap <= costs.len(),
        "{spent} is spent"
    );

    let views = |at: usize| {
        ["agents", "session list", "operations list", "costs"]
            .map(|it| cluster.nodes[at].site.json(it).unwrap())
    };
    let first = views(0);
    assert!(first == views(1) && first == views(2));
    for words in ["log verify", "replay check"] {
        site.run(words).unwrap();
    }
    assert_eq!(
        site.json("replay session load --agent capped").unwrap(),
        site.json("session show load --agent capped").unwrap()
    );
}
