//! Reads a PostgreSQL URL. No message repeats it, since it may hold a password.

use std::sync::Arc;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use crate::LogError;

#[derive(Clone)]
pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

fn invalid(why: impl std::fmt::Display) -> LogError {
    LogError::Database(format!("log.postgres_url: {why}"))
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|it| it.is_loopback())
        }
        Host::Unix(_) => true,
    }
}

/// Names, addresses and ports are matched by their places in three lists.
fn check_host_lists(config: &Config) -> Result<(), LogError> {
    let names = config.get_hosts().len();
    let addresses = config.get_hostaddrs().len();
    if names > 0 && addresses > 0 && names != addresses {
        return Err(invalid("give one hostaddr for each host"));
    }
    let ports = config.get_ports().len();
    if ports > 1 && ports != names.max(addresses) {
        return Err(invalid("give one port, or one for each host"));
    }
    Ok(())
}

impl Address {
    /// TLS is always verified, and is the default for any other machine.
    pub(super) fn parse(url: &str) -> Result<Self, LogError> {
        let (base, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        if !["postgres://", "postgresql://"].iter().any(|it| base.starts_with(it)) {
            return Err(invalid("expected postgres://user:password@host/database"));
        }
        let (ours, others): (Vec<_>, Vec<_>) = query
            .split('&')
            .partition(|it| it.starts_with("sslmode=") || it.starts_with("sslrootcert="));
        let ours = ours.join("&");
        let option = |name| {
            url::form_urlencoded::parse(ours.as_bytes()).find(|it| it.0 == name).map(|it| it.1)
        };
        let mut config: Config = format!("{base}?{}", others.join("&"))
            .parse()
            .map_err(|it| invalid(super::link::described(&it)))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(invalid("it names no host"));
        }
        check_host_lists(&config)?;
        let is_local = config.get_hosts().iter().all(is_local)
            && config.get_hostaddrs().iter().all(|it| it.is_loopback());
        let is_secure = match option("sslmode").as_deref() {
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            None | Some("prefer" | "allow") => !is_local || option("sslrootcert").is_some(),
            Some(_) => return Err(invalid("sslmode is disable, or verify-full")),
        };
        config.ssl_mode(if is_secure { SslMode::Require } else { SslMode::Disable });
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_application_name().is_none() {
            config.application_name("talon");
        }

        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match option("sslrootcert").as_deref() {
            _ if !is_secure => Vec::new(),
            None | Some("system") => rustls_native_certs::load_native_certs().certs,
            Some(file) => CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect)
                .map_err(|it| invalid(format!("cannot read sslrootcert: {it}")))?,
        });
        let tls =
            ClientConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions();
        Ok(Self {
            config,
            tls: MakeRustlsConnect::new(
                tls.map_err(invalid)?.with_root_certificates(roots).with_no_client_auth(),
            ),
        })
    }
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
