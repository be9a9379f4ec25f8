//! A URL with several hosts, of which some say nothing at all.

use std::net::SocketAddr;
use std::time::Duration;

use talon_standins::Postgres;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::is_ready;
use crate::rig::{ALLOWED, Rig, ask, embedded_site, eventually};

/// A listener whose queue is full, so that the system drops each further packet for it.
async fn host_that_drops_packets() -> (TcpListener, Vec<TcpStream>) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let listener = socket.listen(1).unwrap();
    let address = listener.local_addr().unwrap();
    let mut queued = Vec::new();
    while let Ok(connection) =
        timeout(Duration::from_millis(500), TcpStream::connect(address)).await
    {
        queued.push(connection.unwrap());
    }
    (listener, queued)
}

/// Relays to the database until `hang` is cancelled. Then it keeps every connection, in silence.
async fn host_that_will_hang(database: SocketAddr, hang: CancellationToken) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((mut node, _)) = listener.accept().await {
            let mut database = TcpStream::connect(database).await.unwrap();
            let hang = hang.clone();
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    () = hang.cancelled() => std::future::pending().await,
                    _ = tokio::io::copy_bidirectional(&mut node, &mut database) => {}
                }
            });
        }
    });
    address
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_command_gets_past_hosts_that_drop_packets_hang_or_only_read() {
    let database = Postgres::start("", &[]).unwrap();
    let replica = Postgres::start("default_transaction_read_only = on", &[]).unwrap();
    let (dropping, _queued) = host_that_drops_packets().await;
    let hanging = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let hosts = [
        dropping.local_addr().unwrap().to_string(),
        hanging.local_addr().unwrap().to_string(),
        replica.address().to_string(),
        database.address().to_string(),
    ];
    let mut site = embedded_site("{}", "");
    site.postgres_url = Some(format!("postgres://talon@{}/postgres", hosts.join(",")));
    site.run("secrets set key value").unwrap();
    let records = talon_standins::sql(&database.url, "SELECT seq FROM talon_head").unwrap();
    assert_eq!(site.json("log verify").unwrap()["records"].to_string(), records);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_node_whose_first_host_goes_silent_moves_to_the_second() {
    let database = Postgres::start("", &[]).unwrap();
    let hang = CancellationToken::new();
    let first = host_that_will_hang(database.address(), hang.clone()).await;
    let mut site = embedded_site("{}", "");
    site.postgres_url = Some(format!("postgres://talon@{first},{}/postgres", database.address()));
    let rig = Rig::on(site).await;
    assert_eq!(rig.send(&ask("hello")).await, ALLOWED);

    hang.cancel();
    eventually(async || is_ready(&rig).await).await;
    assert_eq!(rig.send(&ask("hello")).await, ALLOWED);
}
