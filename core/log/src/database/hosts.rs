//! Connects to whichever of a URL's hosts accepts writes. Each host has its own time limit, and one
//! that is silent does not keep the next waiting.
//!
//! tokio-postgres tries hosts strictly in turn and limits only the TCP handshake, so it is given
//! one address at a time.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_postgres::config::{Host, LoadBalanceHosts};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Connection, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::Address;
use super::connection::PATIENCE;
use super::outage::Outage;

/// How long one host or address has to itself, before the next is tried beside it.
const HEAD_START: Duration = Duration::from_secs(1);
const DEFAULT_PORT: u16 = 5432;

type Stream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;
/// The half of a connection that moves its bytes. A [`Client`] is the other half.
pub(super) type Transport = Connection<Socket, Stream>;
type Connected = (Client, Transport);

/// One of the hosts that a URL lists.
#[derive(Clone)]
struct Endpoint {
    host: Option<Host>,
    /// If it is given, the host's name is not looked up.
    address: Option<IpAddr>,
    port: u16,
}

/// The hosts of one URL, in the order in which they are tried.
pub(super) struct Hosts {
    address: Address,
    endpoints: Vec<Endpoint>,
    /// The endpoint to try first, which is the last one that worked.
    preferred: usize,
}

impl Hosts {
    pub(super) fn of(address: Address) -> Self {
        let config = &address.config;
        let count = config.get_hosts().len().max(config.get_hostaddrs().len());
        let ports = config.get_ports();
        let endpoint = |index| Endpoint {
            host: config.get_hosts().get(index).cloned(),
            address: config.get_hostaddrs().get(index).copied(),
            port: ports.get(index).or(ports.first()).copied().unwrap_or(DEFAULT_PORT),
        };
        let endpoints = (0..count).map(endpoint).collect();
        let preferred = match config.get_load_balance_hosts() {
            LoadBalanceHosts::Random => random_below(count),
            _ => 0,
        };
        Self { address, endpoints, preferred }
    }

    /// How long [`connect`](Self::connect) takes if every host is silent and has one address.
    pub(super) fn patience(&self) -> Duration {
        PATIENCE + HEAD_START * (self.endpoints.len() as u32).saturating_sub(1)
    }

    pub(super) async fn connect(&mut self) -> Result<Connected, Outage> {
        let count = self.endpoints.len();
        let attempts = (self.preferred..count).chain(0..self.preferred).map(|index| {
            let attempt = connect_to_host(self.address.clone(), self.endpoints[index].clone());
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
    let Endpoint { host: Some(Host::Tcp(name)), address: None, .. } = &endpoint else {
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
    let mut config = without_hosts(&address.config);
    match endpoint.host {
        Some(Host::Tcp(name)) => config.host(name),
        Some(Host::Unix(path)) => config.host_path(path),
        None => &mut config,
    };
    if let Some(ip) = endpoint.address {
        config.hostaddr(ip);
    }
    config.port(endpoint.port);
    Ok(timeout(PATIENCE, config.connect(address.tls)).await??)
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

/// Copies every other setting, because a `Config` has no way to remove a host.
fn without_hosts(config: &Config) -> Config {
    let mut copy = Config::new();
    copy.ssl_mode(config.get_ssl_mode())
        .ssl_negotiation(config.get_ssl_negotiation())
        .channel_binding(config.get_channel_binding())
        .target_session_attrs(config.get_target_session_attrs())
        .load_balance_hosts(config.get_load_balance_hosts())
        .keepalives(config.get_keepalives())
        .keepalives_idle(config.get_keepalives_idle());
    if let Some(user) = config.get_user() {
        copy.user(user);
    }
    if let Some(password) = config.get_password() {
        copy.password(password);
    }
    if let Some(database) = config.get_dbname() {
        copy.dbname(database);
    }
    if let Some(options) = config.get_options() {
        copy.options(options);
    }
    if let Some(name) = config.get_application_name() {
        copy.application_name(name);
    }
    if let Some(limit) = config.get_connect_timeout() {
        copy.connect_timeout(*limit);
    }
    if let Some(limit) = config.get_tcp_user_timeout() {
        copy.tcp_user_timeout(*limit);
    }
    if let Some(interval) = config.get_keepalives_interval() {
        copy.keepalives_interval(interval);
    }
    if let Some(retries) = config.get_keepalives_retries() {
        copy.keepalives_retries(retries);
    }
    copy
}

#[cfg(test)]
mod tests {
    use std::net::{Shutdown, TcpListener};

    use super::*;
    use crate::Database;

    #[test]
    fn each_host_gets_all_the_other_settings() {
        let settings = "user=u password=p dbname=d options=-cx application_name=a sslmode=require \
            sslnegotiation=direct connect_timeout=1 tcp_user_timeout=2 keepalives=0 \
            keepalives_idle=3 keepalives_interval=4 keepalives_retries=5 channel_binding=require \
            target_session_attrs=read-write load_balance_hosts=random";
        let with_hosts: Config = format!("host=one,two port=1,2 {settings}").parse().unwrap();
        assert_eq!(without_hosts(&with_hosts), settings.parse().unwrap());
    }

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
