//! A node that is stopped at the worst moment, while another goes on.

use std::sync::mpsc;

use serde_json::json;
use talon_domain::command::Command;
use talon_domain::denial::IdentityFailure;
use talon_engine::SubmitError;
use talon_standins::{Postgres, Provider, sql};
use tokio::sync::oneshot;

use super::Cluster;
use crate::actions::{FORTY, KEY};
use crate::rig::{answer, eventually};
use crate::simulation::node::SimulatedNode;

fn new_work() -> Command {
    Command::RefuseIdentity { failure: IdentityFailure::Missing, sandbox: None }
}

/// Blocks the thread that drops it, until the test drops the other end of `resume`.
struct StallOnDrop {
    stalled: Option<oneshot::Sender<()>>,
    resume: mpsc::Receiver<()>,
}

impl Drop for StallOnDrop {
    fn drop(&mut self) {
        self.stalled.take().unwrap().send(()).unwrap();
        self.resume.recv().unwrap_err();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_writer_that_stalls_in_its_turn_loses_the_head_to_another_node() {
    let database = Postgres::start("", &[]).unwrap();
    let stalling = SimulatedNode::joining(&database.url);
    let healthy = SimulatedNode::joining(&database.url);

    // The writer drops what a command holds as it decides that command, so with the head locked.
    // The rest of its process goes on, and so would keep its connection alive.
    let (stalled, has_stalled) = oneshot::channel();
    let (resume, is_resumed) = mpsc::channel();
    let stall = StallOnDrop { stalled: Some(stalled), resume: is_resumed };
    let overtake = async move |healthy: &SimulatedNode| {
        has_stalled.await.unwrap();
        let overtaking = healthy.engine().submit(new_work()).await;
        drop(resume);
        overtaking
    };
    let (overtaken, overtaking) =
        tokio::join!(stalling.engine().submit_holding(new_work(), stall), overtake(&healthy));
    assert_eq!(overtaking.unwrap()[0].seq, 2);
    assert!(matches!(overtaken, Err(SubmitError::Stopped(_))), "{overtaken:?}");

    // The node forgets its own record 2, and goes on from the other node's.
    eventually(async || stalling.engine().read().await.is_ok()).await;
    assert_eq!(stalling.engine().durable_head().mac(), healthy.engine().durable_head().mac());
    assert_eq!(stalling.engine().submit(new_work()).await.unwrap()[0].seq, 3);
}

/// Ends the connection that has the duty, and so frees its lock.
const END_DUTY: &str =
    "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND granted";
/// Stands in for another node, which has the duty until its connection ends.
const HOLD_DUTY: &str = "SELECT pg_advisory_lock('talon_head'::regclass::int8), pg_sleep(600)";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_node_that_loses_its_duty_stops_driving_its_runs() {
    let provider = Provider::start().await.unwrap();
    let cluster =
        Cluster::start(1, "", |site| site.proxy_to("openai", provider.address, "").unwrap()).await;
    let node = &cluster.nodes[0];
    let endless_reply = provider.will_stream();
    let run = node.start_run("gpt-4o-mini").await;
    eventually(async || provider.count() == 1).await;

    // The rival waits in line first, so that the node cannot take the duty straight back.
    let url = cluster.database.url.clone();
    let rival = std::thread::spawn(move || sql(&url, HOLD_DUTY));
    let waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted";
    eventually(async || cluster.sql(waiting) == "1").await;
    cluster.sql(END_DUTY);
    eventually(async || endless_reply.is_closed()).await;
    assert_eq!(provider.count(), 1);

    cluster.sql(END_DUTY);
    rival.join().unwrap().unwrap_err();
    // The node answers with an error until it has connected again.
    let show_run = || answer(node.rest(&format!("GET /v1/runs/{run}"), &node.admin_key()));
    eventually(async || show_run().await.1["status"] == "completed").await;
    assert_eq!(provider.count(), 2);
}

/// Makes the next write of a sealed secret wait for as long as the table `gate` has a row.
const HOLD_NEXT_SEALED_SECRET: &str = "
    CREATE TABLE gate AS SELECT 1 AS closed;
    CREATE SEQUENCE writes;
    CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF nextval('writes') = 1 THEN
            WHILE EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.01); END LOOP;
        END IF;
        RETURN NEW;
    END $$;
    CREATE TRIGGER hold BEFORE INSERT ON talon_files FOR EACH ROW
        WHEN (NEW.path LIKE 'sealed/secrets/%') EXECUTE FUNCTION wait_at_gate()";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn resealing_a_secret_does_not_bring_back_a_value_that_another_node_replaced() {
    const NEW_KEY: &str = "new-key-of-a";
    let cluster = Cluster::start(2, "", |_| {}).await;
    let [resealing, replacing] = &cluster.nodes[..] else { unreachable!() };
    let admin_key = resealing.admin_key();

    // One node has read the old value, and is held as it writes the new copy of that.
    cluster.sql(HOLD_NEXT_SEALED_SECRET);
    let reseal = resealing.rest("POST /v1/secrets/a-talon-key/rotate", &admin_key);
    let resealed = tokio::spawn(answer(reseal));
    eventually(async || cluster.sql("SELECT is_called FROM writes") == "t").await;

    let replace = replacing.rest("PUT /v1/secrets/a-talon-key", &admin_key);
    assert_eq!(answer(replace.json(&json!({ "value": NEW_KEY }))).await.0, 204);
    cluster.sql("DELETE FROM gate");
    let (reseal_status, _body) = resealed.await.unwrap();

    let body = format!(r#"{{"operation_id":"op-1","action":"refund","arguments":{FORTY}}}"#);
    for node in &cluster.nodes {
        let establish =
            |key| answer(node.rest("POST /v1/action-operations", key).body(body.clone()));
        assert_eq!(establish(KEY).await.0, 401, "the replaced key works again");
        assert!(matches!(establish(NEW_KEY).await.0, 200 | 201));
    }
    assert_eq!(reseal_status, 409);
}
