//! Lets a sandbox call Talon's own routes with no key. The middleware, which has verified the
//! sandbox, writes a short-lived assertion into the request, and the REST side believes it for that
//! method, path and body alone.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use talon_domain::call::{AgentRoute, Method};
use talon_domain::denial::IdentityFailure;
use talon_domain::encoding::to_cbor;
use talon_domain::ids::{Owner, RuntimeRef};
use talon_domain::time::Timestamp;

use super::service::Access;
use crate::permits::caller::{Acting, Principal, VerifiedCaller};
use crate::permits::rules::AccessDenied;
use crate::requests::http::HttpRequest;
use crate::support::now;

/// The header that carries an assertion. A request that has it is a sandbox's, whatever else it holds.
pub const ASSERTION_HEADER: &str = "x-talon-workload-assertion";

/// The agent, its sandbox, and when the assertion expires.
pub(crate) type AssertedClaims = (Owner, RuntimeRef, Timestamp);

/// The part of a request's head that an assertion is made for.
#[derive(Clone, Copy)]
pub struct RequestTarget<'a> {
    pub method: Method,
    pub path: &'a str,
    /// The query, without its question mark.
    pub query: &'a str,
}

/// An assertion that holds for a request's head. The body has yet to be compared with it.
pub struct Assertion {
    caller: VerifiedCaller,
    body: blake3::Hash,
}

impl Assertion {
    /// The sandbox's agent. No handler may run for it before [`covers`](Self::covers) has passed.
    pub fn caller(&self) -> &VerifiedCaller {
        &self.caller
    }

    /// Whether this is the body that the middleware saw.
    pub fn covers(&self, body: &[u8]) -> bool {
        self.body == blake3::hash(body)
    }
}

impl Access {
    pub(crate) fn write_assertion(&self, claims: &AssertedClaims, request: &HttpRequest) -> String {
        let claims = BASE64.encode(to_cbor(claims));
        // The body's digest is spelled out, so that the caller is known before the body is read.
        let body = blake3::hash(&request.body);
        let target =
            RequestTarget { method: request.method, path: &request.path, query: &request.query };
        let mac = self.assertion_mac(&claims, target, body);
        format!("v2.{claims}.{body}.{mac}")
    }

    /// Checks the value of a request's [`ASSERTION_HEADER`]. It holds only on an agent's routes, and a
    /// refusal is recorded.
    pub async fn identify_sandbox(
        &self,
        header: &[u8],
        target: RequestTarget<'_>,
    ) -> Result<Assertion, AccessDenied> {
        if AgentRoute::at(target.method, target.path).is_some()
            && let Ok(text) = str::from_utf8(header)
            && let Some(assertion) = self.read_assertion(text, target)
        {
            return Ok(assertion);
        }
        self.refusals.refuse_identity(IdentityFailure::ApiKey, None).await;
        Err(AccessDenied::AgentRequired)
    }

    /// Gives `None` for an assertion that is forged or expired, or was made for another request.
    pub(crate) fn read_assertion(
        &self,
        text: &str,
        target: RequestTarget<'_>,
    ) -> Option<Assertion> {
        let (claims, rest) = text.strip_prefix("v2.")?.split_once('.')?;
        let (body, mac) = rest.split_once('.')?;
        let body = blake3::Hash::from_hex(body).ok()?;
        // Two hashes compare in constant time.
        if blake3::Hash::from_hex(mac).ok()? != self.assertion_mac(claims, target, body) {
            return None;
        }
        let claims = BASE64.decode(claims).ok()?;
        let (owner, sandbox, expires_at): AssertedClaims =
            ciborium::from_reader(&claims[..]).ok()?;
        if now() >= expires_at {
            return None;
        }
        let acting = Acting { owner, sandbox: Some(sandbox), key: None };
        Some(Assertion { caller: VerifiedCaller::checked(Principal::Agent(acting)), body })
    }

    fn assertion_mac(
        &self,
        claims: &str,
        RequestTarget { method, path, query }: RequestTarget<'_>,
        body: blake3::Hash,
    ) -> blake3::Hash {
        let covered = (claims, (method, path, query), body.as_bytes());
        self.keyring.assertion_mac(&to_cbor(&covered))
    }
}
