//! A node that is stopped at the worst moment, while another goes on.

use std::sync::mpsc;
use std::time::Duration;

use serde_json::json;
use talon_domain::command::Command;
use talon_domain::denial::IdentityFailure;
use talon_engine::SubmitError;
use talon_standins::{Dialect, Postgres, Turn};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::time::timeout;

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

/// Ends the connection that has the duty, as the database does with a node that falls silent.
const END_DUTY: &str =
    "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND granted";
const SETTLED_CALLS: &str =
    "SELECT count(*) FROM talon_records WHERE position('call_settled'::bytea IN stored) > 0";

/// Answers a model call, and waits until the node has closed the connection.
async fn reply(mut call: TcpStream, text: &str) -> std::io::Result<()> {
    let body = Dialect::Chat.whole(&Turn::saying(&[text])).to_string();
    let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close";
    let response = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    call.write_all(response.as_bytes()).await?;
    call.read_to_end(&mut Vec::new()).await?;
    Ok(())
}

/// Takes the duty from the node until it notices. When it has the duty again, it repeats the call.
async fn interrupt_duty(cluster: &Cluster, provider: &TcpListener) -> TcpStream {
    for _ in 0..20 {
        cluster.sql(END_DUTY);
        if let Ok(accepted) = timeout(Duration::from_secs(3), provider.accept()).await {
            return accepted.unwrap().0;
        }
    }
    panic!("the node never asked the model again");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_reply_that_was_asked_for_before_a_node_lost_its_duty_does_not_move_the_run() {
    let provider = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = provider.local_addr().unwrap();
    let cluster = Cluster::start(1, "", |site| site.proxy_to("openai", address, "").unwrap()).await;
    let node = &cluster.nodes[0];
    let run = node.start_run("gpt-4o-mini").await;
    let (old_call, _) = timeout(Duration::from_secs(60), provider.accept()).await.unwrap().unwrap();
    let mut new_call = interrupt_duty(&cluster, &provider).await;

    // Writing fails if the node has hung up on this call, which it may.
    reply(old_call, "for the old driver").await.ok();
    eventually(async || cluster.sql(SETTLED_CALLS) != "0").await;
    // A node that lost its duty twice asks more than once more.
    tokio::spawn(async move {
        loop {
            tokio::spawn(reply(new_call, "for the new driver"));
            (new_call, _) = provider.accept().await.unwrap();
        }
    });
    // The node answers with an error while it is connecting again.
    let show_run = async || {
        let (_status, shown) =
            answer(node.rest(&format!("GET /v1/runs/{run}"), &node.admin_key())).await;
        shown
    };
    eventually(async || show_run().await["status"] == "completed").await;
    assert_eq!(show_run().await["output"], "for the new driver");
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
