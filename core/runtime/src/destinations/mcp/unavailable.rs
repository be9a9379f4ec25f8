//! Why an MCP server could not be used. No case holds the library's words, which would quote the URL or
//! the server.

use talon_domain::call::ConnectFailure;
use talon_domain::ids::SecretName;

use crate::destinations::oauth::TokenFailure;
use crate::support::connect_error::ConnectError;

#[derive(Clone)]
pub(crate) enum McpUnavailable {
    /// The vault lacks the server's credential, or a secret of its program.
    SecretMissing(SecretName),
    NoToken(TokenFailure),
    NotConnected(ConnectError),
    CredentialRefused,
    /// The server is behind a gateway that cannot reach it, or is too busy. Its session may live on.
    Overloaded,
    TimedOut,
    /// The server is there, and has answered a listing with an error of its own.
    ListingFailed,
    /// The server no longer serves a session that it did serve.
    SessionLost,
    /// Every session that may be kept has a call in flight.
    TooManySessions,
    /// `output` is for the operator alone. It is the system's error, or what the program wrote to its
    /// standard error before it was sent any call.
    ProgramFailed {
        output: String,
    },
    /// The server was reached, or may have been. This says what was wrong with it.
    Unusable(&'static str),
}

impl McpUnavailable {
    /// Whether the same session may well work at the next try.
    pub(super) fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::NotConnected(_) | Self::Overloaded | Self::TimedOut | Self::ListingFailed
        )
    }

    pub(crate) fn in_words(&self) -> String {
        let words = match self {
            Self::NoToken(failure) => return format!("no OAuth token can be had: {failure}"),
            Self::SecretMissing(name) => {
                return format!(
                    "the vault lacks its server's credential; run `talon secrets set {name}`"
                );
            }
            Self::NotConnected(error) => connect_failure_in_words(error.failure),
            Self::CredentialRefused => {
                "its server refuses Talon's credential, or wants one; see auth and oauth"
            }
            Self::Overloaded => "its server cannot be reached: it is busy, or its gateway fails",
            Self::TimedOut => "its server did not answer in time",
            Self::ListingFailed => "its server answers with an error when asked for its tools",
            Self::SessionLost => "its server does not keep its sessions",
            Self::TooManySessions => "too many sessions with its server are in use",
            Self::ProgramFailed { .. } => {
                "its program does not start, or does not speak MCP; its output is in the server's log"
            }
            Self::Unusable(words) => words,
        };
        words.into()
    }
}

fn connect_failure_in_words(failure: ConnectFailure) -> &'static str {
    match failure {
        ConnectFailure::Dns => "its server cannot be reached: its name is not found in DNS",
        ConnectFailure::Refused => "its server cannot be reached: it refuses the connection",
        ConnectFailure::Unreachable => "its server cannot be reached: there is no route to it",
        ConnectFailure::TimedOut => "its server cannot be reached: the connection times out",
        ConnectFailure::Proxy => {
            "its server cannot be reached: the egress proxy does not connect to it"
        }
        ConnectFailure::Certificate => {
            "its server's certificate is not accepted; a private CA goes in network.ca_file"
        }
        ConnectFailure::Tls => "its server cannot be reached: the TLS handshake fails",
        ConnectFailure::Credentials | ConnectFailure::Other => "its server cannot be reached",
    }
}
