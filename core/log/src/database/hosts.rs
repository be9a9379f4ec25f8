//! Connects to whichever of a URL's hosts accepts writes. Each host has its own time limit, and one
//! that is silent does not keep the next waiting.
//!
//! tokio-postgres tries hosts strictly in turn and limits only the TCP handshake, so it is given
//! one address at a time.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_postgres::config::{Host, LoadBalanceHosts, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Connection, Error, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::{Address, Endpoint};
use super::connection::PATIENCE;
use super::outage::Outage;
use super::tls::Encryption;

/// How long one host or address has to itself, before the next is tried beside it.
const HEAD_START: Duration = Duration::from_secs(1);

type Stream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;
/// The half of a connection that moves its bytes. A [`Client`] is the other half.
pub(super) type Transport = Connection<Socket, Stream>;
type Connected = (Client, Transport);

/// The hosts of one URL, in the order in which they are tried.
pub(super) struct Hosts {
    address: Address,
    /// The endpoint to try first, which is the last one that worked.
    preferred: usize,
}

impl Hosts {
    pub(super) fn of(address: Address) -> Self {
        let preferred = match address.shared_config().get_load_balance_hosts() {
            LoadBalanceHosts::Random => random_below(address.endpoints.len()),
            _ => 0,
        };
        Self { address, preferred }
    }

    /// How long [`connect`](Self::connect) takes if every host is silent and has one address.
    pub(super) fn patience(&self) -> Duration {
        PATIENCE + HEAD_START * (self.address.endpoints.len() as u32).saturating_sub(1)
    }

    pub(super) async fn connect(&mut self) -> Result<Connected, Outage> {
        let count = self.address.endpoints.len();
        let attempts = (self.preferred..count).chain(0..self.preferred).map(|index| {
            let endpoint = self.address.endpoints[index].clone();
            let attempt = connect_to_host(self.address.clone(), endpoint);
            async move {
                match attempt.await {
                    Ok(connected) => Ok((index, connected)),
                    Err(outage) if count == 1 => Err(outage),
                    // A host is named by its number, since no message repeats a part of the URL.
                    Err(outage) => Err(Outage {
                        cause: format!("host {}: {}", index + 1, outage.cause),
                        ..outage
                    }),
                }
            }
        });
        let (index, connected) = first_success(attempts.collect()).await?;
        self.preferred = index;
        Ok(connected)
    }
}

fn random_below(count: usize) -> usize {
    RandomState::new().hash_one(()) as usize % count.max(1)
}

/// A name can stand for several addresses, and any of those can be silent too.
async fn connect_to_host(address: Address, endpoint: Endpoint) -> Result<Connected, Outage> {
    let Endpoint { host: Host::Tcp(name), address: None, .. } = &endpoint else {
        return connect_to_address(address, endpoint).await;
    };
    let lookup = tokio::net::lookup_host((name.as_str(), endpoint.port));
    let found = timeout(PATIENCE, lookup).await?;
    let found = found.map_err(|error| Outage::passing(&error.to_string()))?;
    let attempts = found.map(|socket| {
        let resolved = Endpoint { address: Some(socket.ip()), ..endpoint.clone() };
        connect_to_address(address.clone(), resolved)
    });
    first_success(attempts.collect()).await
}

async fn connect_to_address(address: Address, endpoint: Endpoint) -> Result<Connected, Outage> {
    // A file that cannot be read may be in the middle of being replaced.
    let mut config = address.config_for(&endpoint).map_err(|why| Outage::passing(&why))?;
    let connector = address.tls.connector().map_err(|why| Outage::passing(&why))?;
    let encryption = match endpoint {
        // PostgreSQL has no TLS on a socket in the file system.
        Endpoint { host: Host::Unix(_), address: None, .. } => Encryption::Never,
        _ => address.tls.encryption,
    };
    let connect = async {
        if encryption == Encryption::Always {
            return config.ssl_mode(SslMode::Require).connect(connector).await;
        }
        match config.ssl_mode(SslMode::Disable).connect(connector.clone()).await {
            Err(error) if encryption == Encryption::IfDemanded && may_demand_tls(&error) => {
                config.ssl_mode(SslMode::Prefer).connect(connector).await
            }
            connected => connected,
        }
    };
    Ok(timeout(PATIENCE, connect).await??)
}

/// This is the server's answer if its `pg_hba.conf` has only `hostssl` lines for the client.
fn may_demand_tls(error: &Error) -> bool {
    error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

/// Starts each attempt when an earlier one fails or has had its head start. The first to succeed
/// ends the others.
async fn first_success<T: Send + 'static>(
    attempts: Vec<impl Future<Output = Result<T, Outage>> + Send + 'static>,
) -> Result<T, Outage> {
    let mut waiting = attempts.into_iter();
    let mut running = JoinSet::new();
    let mut outages = Vec::new();
    loop {
        if let Some(attempt) = waiting.next() {
            running.spawn(attempt);
        }
        match timeout(HEAD_START, running.join_next()).await {
            Ok(Some(Ok(Ok(success)))) => return Ok(success),
            Ok(Some(Ok(Err(outage)))) => outages.push(outage),
            Ok(Some(Err(panic))) => outages.push(Outage::passing(&panic.to_string())),
            Ok(None) => return Err(combined(outages)),
            Err(_head_start_is_over) => {}
        }
    }
}

/// Trying again is worthwhile if any one of the outages may pass.
fn combined(outages: Vec<Outage>) -> Outage {
    if outages.is_empty() {
        return Outage::passing("its name has no address");
    }
    let is_passing = outages.iter().any(|outage| outage.is_passing);
    let mut causes: Vec<_> = outages.into_iter().map(|outage| outage.cause).collect();
    causes.sort();
    causes.dedup();
    Outage { cause: causes.join("; "), is_passing }
}

#[cfg(test)]
mod tests {
    use std::net::{Shutdown, TcpListener};

    use crate::Database;

    #[test]
    fn a_silent_host_does_not_hide_the_next_and_each_failure_is_named() {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let closing = TcpListener::bind("127.0.0.1:0").unwrap();
        let hosts = format!("{},{}", silent.local_addr().unwrap(), closing.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut connection in closing.incoming().flatten() {
                // Errors only mean that the client has gone already.
                connection.shutdown(Shutdown::Write).ok();
                std::io::copy(&mut connection, &mut std::io::sink()).ok();
            }
        });
        let database = Database::open(&format!("postgres://u@{hosts}/db"), "node".into()).unwrap();
        // On a busy machine, the first question can time out before both hosts have failed.
        let mut errors = (0..10).map(|_| database.head().unwrap_err().to_string());
        let expected = "host 1: it does not answer; host 2: connection closed";
        assert!(errors.any(|error| error.contains(expected)));
    }
}
