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
/// A caller gives up on a node after this long, as a load balancer does.
const PATIENCE: Duration = Duration::from_millis(500);

/// What the callers have been told.
#[derive(Default)]
struct Seen {
    answered: BTreeSet<String>,
    allowed_under_the_cap: usize,
    succeeded: BTreeSet<String>,
}

/// The two ways into one node.
#[derive(Clone)]
struct Entrance {
    supervisor: Supervisor,
    rest: String,
}

#[derive(Default)]
struct Load {
    entrances: watch::Sender<Vec<Entrance>>,
    seen: watch::Sender<Seen>,
}

impl Load {
    fn entrance(&self, turn: usize) -> Entrance {
        self.entrances.borrow()[turn % 3].clone()
    }

    fn aim_at(&self, cluster: &Cluster) {
        let entrances = cluster.nodes.iter().map(|node| Entrance {
            supervisor: node.supervisor.clone(),
            rest: node.server().rest.clone(),
        });
        self.entrances.send_replace(entrances.collect());
    }

    /// Starts ten callers, which go on until they are aborted.
    fn start_callers(self: &Arc<Self>, cluster: &Cluster) -> JoinSet<()> {
        let agents = ["a", "capped", "a", "a", "capped", "a", "a", "a", "a", "acting"];
        let mut callers = JoinSet::new();
        for (first_turn, agent) in agents.into_iter().enumerate() {
            let load = self.clone();
            let token = cluster.nodes[0].site.gateway.token(agent);
            callers.spawn(async move {
                let mut pace = tokio::time::interval(Duration::from_millis(5));
                pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
                for turn in first_turn.. {
                    pace.tick().await;
                    if agent == "acting" {
                        load.act(turn).await;
                    } else {
                        load.call(turn, agent, &token).await;
                    }
                }
            });
        }
        callers
    }

    async fn call(&self, turn: usize, agent: &str, token: &str) {
        let supervisor = self.entrance(turn).supervisor;
        let request = hello_from(agent).header("x-talon-session-id", "load");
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
        let id = format!("op-{turn}");
        let http = http();
        let post = |turn, path: &str| {
            http.post(format!("{}/v1/action-operations{path}", self.entrance(turn).rest))
                .bearer_auth(KEY)
                .timeout(PATIENCE)
        };
        let arguments = json!({ "order": id, "eur": 1 });
        let body = json!({ "operation_id": id, "action": "refund", "arguments": arguments });
        // A node that is down gives no answer. The operation may exist all the same.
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

    /// Waits until 50 more calls have been answered, and one more operation has succeeded.
    async fn goes_on(&self) {
        let calls = self.seen.borrow().answered.len();
        let operations = self.seen.borrow().succeeded.len();
        println!("{calls} calls and {operations} operations so far");
        eventually(async || {
            let seen = self.seen.borrow();
            seen.answered.len() >= calls + 50 && seen.succeeded.len() > operations
        })
        .await;
    }
}

/// Kills one node, pauses the next and crashes the database. In round 1 a copy is lost too.
async fn disturb(cluster: &mut Cluster, load: &Load, round: usize) {
    load.goes_on().await;
    drop(cluster.nodes[round].take_server());
    load.goes_on().await;
    if round == 1 {
        let data = cluster.nodes[round].site.path("data");
        std::fs::remove_dir_all(data.join("store")).unwrap();
        std::fs::remove_file(data.join("checkpoint")).unwrap();
    }
    cluster.nodes[round].resume();
    load.aim_at(cluster);

    let paused = cluster.nodes[(round + 1) % 3].server();
    paused.pause(true).unwrap();
    load.goes_on().await;
    paused.pause(false).unwrap();
    load.goes_on().await;
    cluster.database.crash().unwrap();
    cluster.database.resume().unwrap();
}

fn assert_nothing_is_lost_doubled_or_overspent(cluster: &Cluster, seen: &Seen) {
    let records = evidence(&cluster.nodes[0].site, "--session load");
    let stored: BTreeSet<_> =
        records.iter().map(|record| record["id"].as_str().unwrap().to_owned()).collect();
    assert!(seen.answered.is_subset(&stored), "an answered decision is lost");

    let effects: Vec<_> =
        cluster.nodes[0].payments.received().into_iter().map(|payment| payment.body).collect();
    let distinct_effects: BTreeSet<_> = effects.iter().collect();
    assert_eq!(distinct_effects.len(), effects.len(), "an action happened twice");
    assert!(effects.len() >= seen.succeeded.len());

    let capped = records.iter().filter(|record| {
        record["agent_id"] == "capped" && record["policy_decision"]["allowed"] == true
    });
    let costs: Vec<_> =
        capped.map(|record| record["execution"]["cost"].as_f64().unwrap()).collect();
    let spent: f64 = costs.iter().sum();
    assert!(
        spent <= CAP && spent + costs[0] > CAP && seen.allowed_under_the_cap <= costs.len(),
        "{spent} is spent"
    );
}

fn assert_all_nodes_fold_alike(cluster: &Cluster) {
    let views = |node: usize| {
        ["agents", "session list", "operations list", "costs"]
            .map(|words| cluster.nodes[node].site.json(words).unwrap())
    };
    let first = views(0);
    assert!(first == views(1) && first == views(2));
    let site = &cluster.nodes[0].site;
    for words in ["log verify", "replay check"] {
        site.run(words).unwrap();
    }
    assert_eq!(
        site.json("replay session load --agent capped").unwrap(),
        site.json("session show load --agent capped").unwrap()
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn nothing_is_lost_doubled_or_overspent_and_all_nodes_fold_alike() {
    let mut cluster = Cluster::start(3, "", |site| {
        site.agent("capped", &format!("policies: {{cost_limits: {{monthly: {CAP}}}}}")).unwrap()
    })
    .await;
    let load = Arc::new(Load::default());
    load.aim_at(&cluster);
    let mut callers = load.start_callers(&cluster);
    for round in 0..3 {
        disturb(&mut cluster, &load, round).await;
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

    assert_nothing_is_lost_doubled_or_overspent(&cluster, &load.seen.borrow());
    assert_all_nodes_fold_alike(&cluster);
}
