//! Outgoing HTTP, apart from model calls.

use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::{Certificate, Client, ClientBuilder};
use talon_log::LogError;

use crate::error::Fault;

/// A client for `url` that uses no proxy and follows no redirect. It trusts `ca_file` alone if
/// there is one.
pub fn http_client(url: &str, ca_file: Option<&Path>) -> Result<ClientBuilder, Fault> {
    let builder = ClientBuilder::new().redirect(reqwest::redirect::Policy::none()).no_proxy();
    Ok(match ca_file {
        Some(path) => {
            let pem = std::fs::read(path).map_err(LogError::io(path))?;
            let not_pem =
                |_| Fault::Key(format!("{} does not hold PEM certificates", path.display()));
            builder.tls_certs_only(Certificate::from_pem_bundle(&pem).map_err(not_pem)?)
        }
        // A machine may have no system roots, and plain HTTP needs none.
        None if url.starts_with("http://") => builder.tls_certs_only([]),
        None => builder,
    })
}

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// One client for plain HTTP and one for HTTPS. Each is made when it is first used, since reading the
/// system's root certificates takes a while.
pub(crate) struct Clients {
    plain: OnceLock<Client>,
    secure: OnceLock<Client>,
}

impl Clients {
    /// Each request gets a connection of its own. A reused one can fail after the request is
    /// written, which could not be told from a request that never left.
    pub(crate) fn once_only() -> Self {
        Self { plain: OnceLock::new(), secure: OnceLock::new() }
    }

    pub(crate) fn client(&self, url: &str) -> Result<&Client, String> {
        let made = if url.starts_with("http://") { &self.plain } else { &self.secure };
        if let Some(client) = made.get() {
            return Ok(client);
        }
        let client = http_client(url, None)
            .map_err(|fault| fault.to_string())?
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_max_idle_per_host(0)
            .retry(reqwest::retry::never())
            .build();
        let client = client.or(Err("this machine has no root certificates"))?;
        Ok(made.get_or_init(|| client))
    }
}
