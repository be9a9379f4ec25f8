//! An egress proxy that knows only the names that a test gives it, and asks no DNS.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use super::tls::{certified, tls_front};
use super::{CREDENTIALS, ENCODED_CREDENTIALS};

#[derive(Clone)]
pub(super) struct EgressProxy {
    pub(super) address: SocketAddr,
    hosts: Arc<Mutex<BTreeMap<String, SocketAddr>>>,
    /// The first line of each connection.
    asked: Arc<Mutex<Vec<String>>>,
    cut: Arc<Notify>,
}

impl EgressProxy {
    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let proxy =
            Self { address, hosts: Arc::default(), asked: Arc::default(), cut: Arc::default() };
        let serving = proxy.clone();
        tokio::spawn(async move {
            loop {
                let (connection, _) = listener.accept().await.unwrap();
                tokio::spawn(serving.clone().serve(connection));
            }
        });
        proxy
    }

    /// The proxy's URL, with its credentials.
    pub(super) fn url(&self) -> String {
        format!("http://{CREDENTIALS}@{}", self.address)
    }

    /// Lets `http://<host>` reach a server.
    pub(super) fn add_plain(&self, host: &str, server: SocketAddr) {
        self.hosts.lock().unwrap().insert(host.into(), server);
    }

    /// Lets `https://<host>` reach a server of plain HTTP, with a certificate from the private CA.
    pub(super) async fn add_secure(&self, host: &str, server: SocketAddr) {
        let front = tls_front(&certified(host), server).await;
        self.hosts.lock().unwrap().insert(format!("{host}:443"), front);
    }

    pub(super) fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }

    /// Closes every open connection.
    pub(super) fn cut(&self) {
        self.cut.notify_waiters();
    }

    async fn serve(self, connection: TcpStream) -> io::Result<()> {
        let mut client = BufReader::new(connection);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
        let first_line = head.lines().next().unwrap_or_default();
        self.asked.lock().unwrap().push(first_line.trim_end_matches(" HTTP/1.1").into());
        if !head.contains(&format!("Basic {ENCODED_CREDENTIALS}\r\n")) {
            return client.write_all(&error_page("407 Who Is It", &head)).await;
        }
        let target = first_line.split(' ').nth(1).unwrap_or_default();
        let host = target.trim_start_matches("http://").split('/').next().unwrap_or_default();
        let Some(server) = self.hosts.lock().unwrap().get(host).copied() else {
            return client.write_all(&error_page("502 Unknown Host", &head)).await;
        };

        let mut server = TcpStream::connect(server).await?;
        let cut = self.cut.notified();
        if first_line.starts_with("CONNECT") {
            client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n").await?;
        } else {
            server.write_all(head.as_bytes()).await?;
        }
        tokio::select! {
            copied = copy_bidirectional(&mut client, &mut server) => copied.map(drop),
            () = cut => Ok(()),
        }
    }
}

/// The page quotes the request, as some real proxies' pages do.
fn error_page(status: &str, head: &str) -> Vec<u8> {
    let headers =
        format!("connection: close\r\ncontent-type: text/html\r\ncontent-length: {}", head.len());
    format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{head}").into()
}
