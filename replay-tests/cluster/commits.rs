//! A commit whose result the node never hears.

use std::sync::{Arc, Mutex};

use talon_standins::Postgres;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::is_ready;
use crate::rig::{ALLOWED, Rig, ask, embedded_site, eventually, evidence};

/// If it is set, the next decision's connection is cut: after its commit has gone through, or before.
type Cut = Arc<Mutex<Option<bool>>>;

async fn relay(mut node: TcpStream, database: String, cut: Cut) -> std::io::Result<()> {
    let (mut database, mut sent, mut answered) =
        (TcpStream::connect(database).await?, vec![0; 65_536], vec![0; 65_536]);
    let holds = |bytes: &[u8], text: &str| memchr::memmem::find(bytes, text.as_bytes()).is_some();
    let mut awaits_commit = false;
    loop {
        tokio::select! {
            count = node.read(&mut sent) => {
                let sent = &sent[..count?];
                let goes_through = holds(sent, "call_decided").then(|| cut.lock().unwrap().take()).flatten();
                if sent.is_empty() || goes_through == Some(false) {
                    return Ok(());
                }
                awaits_commit |= goes_through.is_some();
                database.write_all(sent).await?;
            }
            count = database.read(&mut answered) => {
                let answered = &answered[..count?];
                if answered.is_empty() || (awaits_commit && holds(answered, "COMMIT")) {
                    return Ok(());
                }
                node.write_all(answered).await?;
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn an_unclear_commit_is_answered_by_what_the_database_holds() {
    let (database, listener, cut) = (
        Postgres::start("", &[]).unwrap(),
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
        Cut::default(),
    );
    let (mut site, address) =
        (embedded_site("{}", ""), database.url.split(['@', '/']).nth(3).unwrap().to_owned());
    site.postgres_url =
        Some(database.url.replace(&address, &listener.local_addr().unwrap().to_string()));
    let shared = cut.clone();
    tokio::spawn(async move {
        while let Ok((node, _)) = listener.accept().await {
            tokio::spawn(relay(node, address.clone(), shared.clone()));
        }
    });
    let (rig, request) = (Rig::on(site).await, ask("hello").header("x-talon-session-id", "s"));
    for (goes_through, expected, recorded) in
        [(Some(true), ALLOWED, 1), (Some(false), "evidence_unavailable", 1), (None, ALLOWED, 2)]
    {
        *cut.lock().unwrap() = goes_through;
        assert_eq!(rig.send(&request).await, expected);
        eventually(async || is_ready(&rig).await).await;
        assert_eq!(*cut.lock().unwrap(), None);
        assert_eq!(evidence(&rig.site, "--session s").len(), recorded);
        assert_eq!(rig.admin("GET /v1/sessions/s").await["requests"], recorded);
    }
    rig.site.run("replay check").unwrap();
}
