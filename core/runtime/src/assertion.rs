//! Lets a sandbox call Talon's own routes with no key. The middleware, which has verified the
//! sandbox, writes a short-lived assertion into the request, and the REST side believes it for that
//! method, path and body alone.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use talon_domain::{
    AgentRoute, Command, Delegation, Event, Host, Method, Owner, Refusal, RuntimeRef, Timestamp,
    to_cbor,
};
use talon_engine::SubmitError;

use crate::{Acting, Active, Answer, DelegatedRequest, HttpRequest, Share, Talon, Undecided, now};

pub const ASSERTION_HEADER: &str = "x-talon-workload-assertion";

/// The agent, its sandbox, and when the assertion expires.
type AssertedClaims = (Owner, RuntimeRef, Timestamp);

/// What an assertion is good for.
pub struct Asserted<'a> {
    pub method: Method,
    pub path: &'a str,
    pub query: &'a str,
    pub body: &'a [u8],
}

/// An assertion that holds for a request's head. The body has yet to be compared with it.
pub struct Assertion {
    pub acting: Acting,
    body: blake3::Hash,
}

impl Assertion {
    pub fn covers(&self, body: &[u8]) -> bool {
        self.body == blake3::hash(body)
    }
}

impl Active {
    pub(crate) fn is_own_address(&self, request: &DelegatedRequest) -> bool {
        let own = self.settings.openshell.iter().flat_map(|it| &it.own_hosts);
        let mut on_port =
            own.filter(|(_, port)| port.is_none_or(|port| u32::from(port) == request.port));
        on_port.any(|(host, _)| Some(host) == Host::normalized(&request.host).as_ref())
    }
}

impl Talon {
    /// `target` is the method, the path and the query.
    fn seal_of(
        &self,
        claims: &str,
        target: (Method, &str, &str),
        body: blake3::Hash,
    ) -> blake3::Hash {
        let bound = (claims, target, body.as_bytes());
        blake3::keyed_hash(&self.keyring.assertion, &to_cbor(&bound))
    }

    pub(crate) async fn admit_self_call(
        &self,
        active: &Active,
        share: &Share,
        delegation: Delegation,
        request: &HttpRequest,
    ) -> Answer {
        let route = AgentRoute::at(request.method, &request.path);
        let sandbox = delegation.sandbox.clone();
        let assertion_for = |owner: Owner, at: Timestamp| {
            let expires_at = at + active.settings.openshell.as_ref()?.assertion_lifetime;
            Some(self.write_assertion(&(owner, sandbox.clone(), expires_at), request))
        };
        let submitted = self.submit_for(share, Command::AdmitSelfCall { delegation, route }).await;
        let entry = match submitted.map(|mut entries| entries.pop()) {
            Ok(Some(entry)) => entry,
            Err(SubmitError::Refused(Refusal::SelfCallUnrecorded(owner)))
                if let Some(assertion) = assertion_for(owner.clone(), now()) =>
            {
                return Answer::UnrecordedSelfCall { assertion };
            }
            Ok(None) => return Answer::Undecided(Undecided::LogUnavailable),
            Err(error) => return Answer::Undecided(error.into()),
        };
        let Event::SelfCallDecided(call) = &entry.event else {
            return Answer::Undecided(Undecided::LogUnavailable);
        };
        let admitted = call.caller.as_ref().filter(|_| call.denial.is_none());
        let assertion = admitted.and_then(|caller| assertion_for(caller.owner(), entry.time));
        Answer::SelfCall { entry, assertion }
    }

    fn write_assertion(&self, claims: &AssertedClaims, request: &HttpRequest) -> String {
        let claims = BASE64.encode(to_cbor(claims));
        // The body's digest is spelled out, so that the caller is known before the body is read.
        let body = blake3::hash(&request.body);
        let seal = self.seal_of(&claims, (request.method, &request.path, &request.query), body);
        format!("v2.{claims}.{body}.{seal}")
    }

    pub fn verify_assertion(&self, assertion: &str, to: &Asserted<'_>) -> Option<Acting> {
        let assertion = self.verify_assertion_head(assertion, (to.method, to.path, to.query))?;
        assertion.covers(to.body).then_some(assertion.acting)
    }

    /// `target` is the request's method, path and query.
    pub fn verify_assertion_head(
        &self,
        assertion: &str,
        target: (Method, &str, &str),
    ) -> Option<Assertion> {
        let (claims, rest) = assertion.strip_prefix("v2.")?.split_once('.')?;
        let (body, seal) = rest.split_once('.')?;
        let body = blake3::Hash::from_hex(body).ok()?;
        // Two hashes compare in constant time.
        let sound = blake3::Hash::from_hex(seal).ok()? == self.seal_of(claims, target, body);
        let claims = BASE64.decode(claims).ok().filter(|_| sound)?;
        let (owner, sandbox, expires_at): AssertedClaims =
            ciborium::from_reader(&claims[..]).ok()?;
        let acting = Acting { owner, sandbox: Some(sandbox) };
        (now() < expires_at).then_some(Assertion { acting, body })
    }
}
