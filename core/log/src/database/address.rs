//! Reads a PostgreSQL URL. No message repeats it, since it may hold a password.

use std::net::IpAddr;
use std::sync::Arc;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use super::outage::describe;
use crate::LogError;

/// Where the database is, and how to connect to it.
#[derive(Clone)]
pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

/// The options that the driver does not understand as libpq does, and that are handled here.
#[derive(Default)]
struct TlsOptions {
    mode: Option<String>,
    root_certificates: Option<String>,
}

fn invalid(why: impl std::fmt::Display) -> LogError {
    LogError::Database(format!("log.postgres_url: {why}"))
}

impl Address {
    /// TLS is always verified, and is the default for any other machine.
    pub(super) fn parse(url: &str) -> Result<Self, LogError> {
        let url = url.trim();
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        if !base.starts_with("postgres://") && !base.starts_with("postgresql://") {
            return Err(invalid("expected postgres://user:password@host/database"));
        }
        let (for_tls, for_driver): (Vec<_>, Vec<_>) = query.split('&').partition(|option| {
            option.starts_with("sslmode=") || option.starts_with("sslrootcert=")
        });
        let tls_options = TlsOptions::parse(&for_tls.join("&"));
        let mut config: Config = format!("{base}?{}", for_driver.join("&"))
            .parse()
            .map_err(|error| invalid(describe(&error)))?;
        check_hosts(&config)?;

        let mut roots = RootCertStore::empty();
        if tls_options.require_tls(&config)? {
            config.ssl_mode(SslMode::Require);
            roots.add_parsable_certificates(tls_options.load_roots()?);
        } else {
            config.ssl_mode(SslMode::Disable);
        }
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_application_name().is_none() {
            config.application_name("talon");
        }
        Ok(Self { config, tls: connector_trusting(roots)? })
    }
}

impl TlsOptions {
    /// If an option is given twice, the first value counts.
    fn parse(query: &str) -> Self {
        let mut options = Self::default();
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
            let option =
                if name == "sslmode" { &mut options.mode } else { &mut options.root_certificates };
            option.get_or_insert(value.into_owned());
        }
        options
    }

    fn require_tls(&self, config: &Config) -> Result<bool, LogError> {
        match self.mode.as_deref() {
            Some("disable") => Ok(false),
            Some("require" | "verify-ca" | "verify-full") => Ok(true),
            None | Some("prefer" | "allow") => {
                Ok(!names_only_this_machine(config) || self.root_certificates.is_some())
            }
            Some(_) => Err(invalid("sslmode is disable, or verify-full")),
        }
    }

    fn load_roots(&self) -> Result<Vec<CertificateDer<'static>>, LogError> {
        match self.root_certificates.as_deref() {
            None | Some("system") => Ok(rustls_native_certs::load_native_certs().certs),
            Some(file) => CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect)
                .map_err(|error| invalid(format!("cannot read sslrootcert: {error}"))),
        }
    }
}

fn connector_trusting(roots: RootCertStore) -> Result<MakeRustlsConnect, LogError> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(invalid)?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(MakeRustlsConnect::new(config))
}

fn names_only_this_machine(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        }
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

/// Names, addresses and ports are matched by their places in three lists.
fn check_hosts(config: &Config) -> Result<(), LogError> {
    let names = config.get_hosts().len();
    let addresses = config.get_hostaddrs().len();
    if names == 0 && addresses == 0 {
        return Err(invalid("it names no host"));
    }
    if names > 0 && addresses > 0 && names != addresses {
        return Err(invalid("give one hostaddr for each host"));
    }
    let ports = config.get_ports().len();
    if ports > 1 && ports != names.max(addresses) {
        return Err(invalid("give one port, or one for each host"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_of_other_machines_and_no_message_holds_the_password() {
        for (url, expected) in [
            ("postgres://u@127.0.0.1/db", SslMode::Disable),
            (" postgresql://u@/db?host=/run/postgresql\r\n", SslMode::Disable),
            ("postgres://u@localhost/db?sslmode=verify-full", SslMode::Require),
            (
                "postgres://u@localhost:1,db.example.com:2/db?sslmode=prefer&application_name=x",
                SslMode::Require,
            ),
            ("postgres://u@db.example.com/db?sslmode=disable", SslMode::Disable),
        ] {
            assert_eq!(Address::parse(url).unwrap().config.get_ssl_mode(), expected, "{url}");
        }
        for url in [
            "mysql://u:hunter2@h",
            "postgres://u:hunter2@h:port",
            "postgres://u:hunter2@h?sslmode=yes",
            "postgres://u:hunter2@/db",
            "postgres://u:hunter2@one,two/db?hostaddr=127.0.0.1",
            "postgres://u:hunter2@one,two/db?port=1",
        ] {
            assert!(!Address::parse(url).err().unwrap().to_string().contains("hunter2"), "{url}");
        }
    }
}
