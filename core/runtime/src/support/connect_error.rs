//! Says why a connection was not made. Nothing here repeats a URL's path or query, or a proxy's
//! credentials.

use std::error::Error;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fmt, io};

use talon_domain::call::ConnectFailure;
use tokio_rustls::rustls;

use super::locked;
use super::proxies::EgressProxy;

/// An outage fails every call in the same way, and one line in this time says enough.
const WARN_EVERY: Duration = Duration::from_secs(10);
/// hyper begins each error of a proxy's tunnel with these words, and does not export its type.
const TUNNEL_ERROR: &str = "tunnel error: ";

/// The warnings that were written within `WARN_EVERY`. Only the configuration can add kinds of them.
static RECENT_WARNINGS: Mutex<Vec<(Instant, String)>> = Mutex::new(Vec::new());

/// No connection was made, so the request has not left. It prints as a message for the operator.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{failure}: {detail}; {}", fix_for(self.failure))]
pub(crate) struct ConnectError {
    pub(crate) failure: ConnectFailure,
    detail: String,
}

type Cause<'e> = &'e (dyn Error + 'static);

impl ConnectError {
    pub(super) fn new(failure: ConnectFailure, detail: impl fmt::Display) -> Self {
        Self { failure, detail: detail.to_string() }
    }

    pub(crate) fn other(detail: impl fmt::Display) -> Self {
        Self::new(ConnectFailure::Other, detail)
    }

    /// Reads an HTTP client's error. `proxy` is the one through which the connection was tried.
    pub(super) fn from_client(error: Cause<'_>, proxy: Option<&EgressProxy>) -> Self {
        // The outermost error is left out, since reqwest's quotes the URL.
        let causes: Vec<_> = std::iter::successors(error.source(), cause_of).collect();
        let failure = causes.iter().find_map(|cause| failure_in(*cause)).unwrap_or_default();
        let mut detail = causes.last().map_or("no cause is known".into(), ToString::to_string);
        // `openssl req -x509` makes such a certificate unless it is told otherwise.
        if detail.contains("CaUsedAsEndEntity") {
            detail = "the server's own certificate is a CA's, so it must be made anew with \
                      `basicConstraints=critical,CA:FALSE`"
                .into();
        }
        let Some(proxy) = proxy else { return Self { failure, detail } };

        // The proxy does all that comes before the handshake with the host.
        let is_in_tunnel = causes.iter().any(|cause| cause.to_string().starts_with(TUNNEL_ERROR));
        let is_in_handshake = matches!(failure, ConnectFailure::Certificate | ConnectFailure::Tls);
        let failure =
            if is_in_handshake && !is_in_tunnel { failure } else { ConnectFailure::Proxy };
        let detail = match detail.strip_prefix(TUNNEL_ERROR) {
            Some("unsuccessful") => "the proxy refused the CONNECT request",
            Some(words) => words,
            None => &detail,
        };
        Self::new(failure, format_args!("{detail} (through {proxy})"))
    }

    /// Tells the operator, unless the same was said a moment ago. `target` names what was called.
    pub(crate) fn warn(&self, target: impl fmt::Display) {
        let warning = format!("cannot connect to {target}: {self}");
        let mut recent = locked(&RECENT_WARNINGS);
        recent.retain(|(written_at, _)| written_at.elapsed() < WARN_EVERY);
        if recent.iter().all(|(_, written)| *written != warning) {
            tracing::warn!("{warning}");
            recent.push((Instant::now(), warning));
        }
    }
}

/// An `io::Error` skips the error that it wraps when it is asked for its source.
fn cause_of<'e>(error: &Cause<'e>) -> Option<Cause<'e>> {
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => (*error).source(),
    }
}

fn failure_in(cause: Cause<'_>) -> Option<ConnectFailure> {
    if let Some(error) = cause.downcast_ref::<rustls::Error>() {
        let is_certificate = matches!(error, rustls::Error::InvalidCertificate(_));
        return Some(if is_certificate {
            ConnectFailure::Certificate
        } else {
            ConnectFailure::Tls
        });
    }
    if let Some(error) = cause.downcast_ref::<io::Error>() {
        return match error.kind() {
            io::ErrorKind::ConnectionRefused => Some(ConnectFailure::Refused),
            io::ErrorKind::TimedOut => Some(ConnectFailure::TimedOut),
            io::ErrorKind::HostUnreachable
            | io::ErrorKind::NetworkUnreachable
            | io::ErrorKind::NetworkDown
            | io::ErrorKind::AddrNotAvailable => Some(ConnectFailure::Unreachable),
            // Only a handshake reads from the host before the connection counts as made.
            io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => {
                Some(ConnectFailure::Tls)
            }
            _ => None,
        };
    }
    if cause.is::<tower::timeout::error::Elapsed>() {
        return Some(ConnectFailure::TimedOut);
    }
    // hyper and reqwest keep the types of these two errors private.
    match cause.to_string().as_str() {
        "dns error" => Some(ConnectFailure::Dns),
        "operation timed out" => Some(ConnectFailure::TimedOut),
        _ => None,
    }
}

fn fix_for(failure: ConnectFailure) -> &'static str {
    match failure {
        ConnectFailure::Dns => {
            "check the host's name, or set network.proxy_url if only a proxy can resolve it"
        }
        ConnectFailure::Refused => "check the URL's port, and that the server is running",
        ConnectFailure::Unreachable | ConnectFailure::TimedOut => {
            "check the firewall, or set network.proxy_url if this network needs a proxy"
        }
        ConnectFailure::Proxy => {
            "check the proxy's address, credentials and rules, or list the host in network.no_proxy"
        }
        ConnectFailure::Certificate => {
            "check the host's name and this machine's clock, or put a private CA in network.ca_file"
        }
        ConnectFailure::Tls => "check that the URL's port speaks TLS 1.2 or later",
        ConnectFailure::Credentials => "check the provider's auth block",
        ConnectFailure::Other => "check the URL",
    }
}
