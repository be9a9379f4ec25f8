//! Words for the cause of a failure that cannot hold a secret.
//!
//! The libraries' messages quote replies and files, and a reply can quote the request with its
//! credentials. So a cause is built from parts that are known to be harmless, and is never a
//! library's message with the secrets taken out.

use std::error::Error;
use std::{io, iter};

use http::StatusCode;

pub(super) const UNUSABLE_ANSWER: &str = "its answer held no usable credentials";

/// The error codes of AWS STS, OAuth and Google's APIs that tell an operator what to change.
const ERROR_CODES: &[&str] = &[
    "AccessDenied",
    "ExpiredToken",
    "ExpiredTokenException",
    "IDPCommunicationError",
    "IDPRejectedClaim",
    "InvalidClientTokenId",
    "InvalidIdentityToken",
    "RegionDisabledException",
    "SignatureDoesNotMatch",
    "Throttling",
    "ValidationError",
    "access_denied",
    "invalid_client",
    "invalid_grant",
    "invalid_request",
    "invalid_scope",
    "invalid_target",
    "unauthorized_client",
    "NOT_FOUND",
    "PERMISSION_DENIED",
    "UNAUTHENTICATED",
];

#[derive(Clone)]
pub(super) struct Cause {
    pub(super) text: String,
    /// This replaces the source's usual advice, which does not help if the network is at fault.
    pub(super) fix: Option<&'static str>,
}

impl<T: Into<String>> From<T> for Cause {
    fn from(text: T) -> Self {
        Self { text: text.into(), fix: None }
    }
}

/// The error and all of its sources, outermost first.
pub(super) fn chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&outer| outer.source())
}

/// Describes a refusal by its status and by the error code in its body.
pub(super) fn refusal(server: &str, status: StatusCode, body: &str) -> String {
    let words = || body.split(|character: char| !character.is_alphanumeric() && character != '_');
    let entra_code = words().find(|word| is_entra_code(word));
    match entra_code.or_else(|| words().find(|word| ERROR_CODES.contains(word))) {
        Some(code) => format!("{server} answered {} ({code})", status.as_u16()),
        None => format!("{server} answered {}", status.as_u16()),
    }
}

/// Entra's codes, such as `AADSTS7000215`, say more than the OAuth code that comes with them.
fn is_entra_code(word: &str) -> bool {
    word.strip_prefix("AADSTS").is_some_and(|number| number.parse::<u32>().is_ok())
}

/// Describes a request that got no complete reply.
pub(super) fn failed_request(server: &str, error: &reqwest::Error) -> String {
    // The outermost message holds the URL. The innermost is the socket's or the TLS library's.
    match chain(error).skip(1).last() {
        Some(reason) => format!("the request to {server} failed ({reason})"),
        None => format!("the request to {server} failed"),
    }
}

/// Describes the failure if it was that of reading a file or starting a program.
pub(super) fn unreadable_file(error: &(dyn Error + 'static)) -> Option<String> {
    let io_error = chain(error).find_map(|cause| cause.downcast_ref::<io::Error>())?;
    Some(format!("a file that it needs cannot be read ({})", io_error.kind()))
}
