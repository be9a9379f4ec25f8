//! A commit whose result the node never hears.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use talon_standins::Postgres;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::is_ready;
use crate::rig::{ALLOWED, Rig, ask, embedded_site, eventually, evidence};

/// When the connection that carries a decision is cut.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Cut {
    BeforeCommit,
    AfterCommit,
}

/// The next decision takes the cut that is planned here.
type PlannedCut = Arc<Mutex<Option<Cut>>>;

fn holds(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

async fn relay(
    mut node: TcpStream,
    database: SocketAddr,
    planned: PlannedCut,
) -> std::io::Result<()> {
    let mut database = TcpStream::connect(database).await?;
    let mut sent = vec![0; 65_536];
    let mut answered = vec![0; 65_536];
    let mut cut = None;
    loop {
        tokio::select! {
            count = node.read(&mut sent) => {
                let sent = &sent[..count?];
                if cut.is_none() && holds(sent, "call_decided") {
                    cut = planned.lock().unwrap().take();
                }
                if sent.is_empty() || cut == Some(Cut::BeforeCommit) {
                    return Ok(());
                }
                database.write_all(sent).await?;
            }
            count = database.read(&mut answered) => {
                let answered = &answered[..count?];
                let is_cut = cut == Some(Cut::AfterCommit) && holds(answered, "COMMIT");
                if answered.is_empty() || is_cut {
                    return Ok(());
                }
                node.write_all(answered).await?;
            }
        }
    }
}

async fn start_relay(database: SocketAddr, planned: PlannedCut) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((node, _)) = listener.accept().await {
            tokio::spawn(relay(node, database, planned.clone()));
        }
    });
    address
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn an_unclear_commit_is_answered_by_what_the_database_holds() {
    let database = Postgres::start("", &[]).unwrap();
    let planned = PlannedCut::default();
    let relay = start_relay(database.address(), planned.clone()).await;
    let mut site = embedded_site("{}", "");
    site.postgres_url = Some(format!("postgres://talon@{relay}/postgres"));
    let rig = Rig::on(site).await;
    let request = ask("hello").header("x-talon-session-id", "s");
    for (cut, expected, recorded) in [
        (Some(Cut::AfterCommit), ALLOWED, 1),
        (Some(Cut::BeforeCommit), "evidence_unavailable", 1),
        (None, ALLOWED, 2),
    ] {
        *planned.lock().unwrap() = cut;
        assert_eq!(rig.send(&request).await, expected);
        eventually(async || is_ready(&rig).await).await;
        assert_eq!(*planned.lock().unwrap(), None);
        assert_eq!(evidence(&rig.site, "--session s").len(), recorded);
        assert_eq!(rig.admin("GET /v1/sessions/s").await["requests"], recorded);
    }
    rig.site.run("replay check").unwrap();
}
