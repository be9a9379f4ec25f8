//! Says why the database cannot be used, and whether waiting may help.

use std::error::Error as _;

use tokio::time::error::Elapsed;
use tokio_postgres::Error;

use crate::LogError;

/// These classes of SQLSTATE are about the connection, a transaction that has ended, a conflict, a
/// lack of resources, a lock, and an operator who stepped in.
const PASSING_CLASSES: [&str; 6] = ["08", "25P", "40", "53", "55", "57"];

/// The driver has no codes for these. Under TLS 1.3, a server refuses a client's certificate with an alert
/// after the handshake.
const LASTING_CAUSES: [&str; 3] = ["TLS", "password", "fatal alert"];
/// These are rustls's words for a certificate that the URL could be changed to trust.
const UNTRUSTED_CAUSES: [&str; 4] =
    ["UnknownIssuer", "CaUsedAsEndEntity", "UnsupportedCertVersion", "NotValidForName"];
const CERTIFICATE_ADVICE: &str = "; Talon verifies the server's certificate in every sslmode: name its issuer, \
    or the certificate itself if it is self-signed, in sslrootcert, and use sslmode=verify-ca if it is for another name";

#[derive(Clone)]
pub(super) struct Outage {
    pub(super) cause: String,
    /// Whether it may end by itself, which a wrong password does not.
    pub(super) is_passing: bool,
}

impl Outage {
    pub(super) fn passing(cause: &str) -> Self {
        Self { cause: cause.into(), is_passing: true }
    }

    pub(super) fn silence() -> Self {
        Self::passing("it does not answer")
    }
}

/// The driver's own message leaves the cause out.
pub(super) fn describe(error: &Error) -> String {
    if let Some(from_server) = error.as_db_error() {
        return from_server.message().into();
    }
    match error.source() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    }
}

impl From<Error> for Outage {
    fn from(error: Error) -> Self {
        let mut cause = describe(&error);
        let is_passing = match error.code() {
            Some(state) => PASSING_CLASSES.iter().any(|class| state.code().starts_with(class)),
            None => !LASTING_CAUSES.iter().any(|word| cause.contains(word)),
        };
        if UNTRUSTED_CAUSES.iter().any(|word| cause.contains(word)) {
            cause += CERTIFICATE_ADVICE;
        }
        Self { cause, is_passing }
    }
}

impl From<Elapsed> for Outage {
    fn from(_: Elapsed) -> Self {
        Self::silence()
    }
}

impl From<Outage> for LogError {
    fn from(outage: Outage) -> Self {
        Self::database_unavailable(outage.cause, outage.is_passing)
    }
}
