//! Outgoing HTTP.

use std::path::Path;

use reqwest::{Certificate, ClientBuilder};
use talon_log::LogError;

use crate::Fault;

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
