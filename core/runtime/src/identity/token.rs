//! The checks on one token.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ed25519_dalek::{Signature, VerifyingKey};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use talon_config::Identity;
use talon_domain::denial::IdentityFailure as Failure;
use talon_domain::ids::{RuntimeRef, Subject};
use talon_domain::time::Timestamp;

const TOKEN_BYTES_MAX: usize = 8 * 1024;
const TOKEN_TYPE: &str = "openshell-ext+jwt";
const CLOCK_LEEWAY_SECONDS: f64 = 30.0;
const LIFETIME_SECONDS_MAX: f64 = 3600.0;

#[derive(Debug)]
pub(crate) struct RefusedToken {
    pub(crate) failure: Failure,
    /// The sandbox is known only if the gateway signed the token.
    pub(crate) sandbox: Option<RuntimeRef>,
}

impl From<Failure> for RefusedToken {
    fn from(failure: Failure) -> Self {
        Self { failure, sandbox: None }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenHeader {
    alg: String,
    typ: String,
    kid: String,
    /// Extensions that a verifier must understand. Talon understands none.
    crit: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct TokenClaims {
    #[serde(default)]
    iss: String,
    aud: Option<Audience>,
    sub: Option<String>,
    caller_kind: Option<String>,
    sandbox_id: Option<String>,
    iat: f64,
    exp: f64,
    nbf: Option<f64>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Audience {
    One(String),
    Many(Vec<String>),
}

fn decode<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&BASE64.decode(part).ok()?).ok()
}

/// A token of the right kind, whose claims nothing reads before its signature holds.
pub(super) struct ExtensionToken<'a> {
    kid: String,
    signed: &'a str,
    claims: &'a str,
    signature: Vec<u8>,
}

/// Whose token it must be. The gateway signs both kinds with one key.
#[derive(Clone, Copy)]
pub(crate) enum Bearer<'a> {
    Supervisor,
    /// The gateway itself, calling the interceptor that has this audience.
    Gateway {
        audience: &'a str,
    },
}

/// What a token with sound claims says.
#[derive(Debug, Clone)]
pub(super) struct Grant {
    /// The gateway's own token names none.
    sandbox: Option<RuntimeRef>,
    from_second: f64,
    until_second: f64,
}

impl<'a> ExtensionToken<'a> {
    pub(super) fn parse(authorization: &'a str) -> Result<Self, Failure> {
        let (scheme, token) = authorization.split_once(' ').ok_or(Failure::Malformed)?;
        if !scheme.eq_ignore_ascii_case("bearer") || token.len() > TOKEN_BYTES_MAX {
            return Err(Failure::Malformed);
        }
        let (signed, signature) = token.trim().rsplit_once('.').ok_or(Failure::Malformed)?;
        let (header, claims) = signed.split_once('.').ok_or(Failure::Malformed)?;
        let header: TokenHeader = decode(header).ok_or(Failure::Malformed)?;
        let signature = BASE64.decode(signature).or(Err(Failure::Malformed))?;
        if header.crit.is_some() {
            return Err(Failure::Malformed);
        }
        if header.alg != "EdDSA" {
            return Err(Failure::AlgUnsupported);
        }
        if header.typ != TOKEN_TYPE {
            return Err(Failure::TypeMismatch);
        }
        Ok(Self { kid: header.kid, signed, claims, signature })
    }

    pub(super) fn verify(
        &self,
        keys: &[(String, VerifyingKey)],
        expected: &Identity,
        bearer: Bearer<'_>,
    ) -> Result<Grant, RefusedToken> {
        let named = keys.iter().find(|(kid, _)| !kid.is_empty() && *kid == self.kid);
        let (_, key) = named.ok_or(Failure::KeyUnknown)?;
        Signature::from_slice(&self.signature)
            .and_then(|signature| key.verify_strict(self.signed.as_bytes(), &signature))
            .or(Err(Failure::SignatureInvalid))?;
        let claims: TokenClaims = decode(self.claims).ok_or(Failure::ClaimsInvalid)?;
        let sandbox = claims.sandbox_id.as_ref().and_then(|id| id.parse().ok());
        claims
            .grant(sandbox.clone(), expected, bearer)
            .map_err(|failure| RefusedToken { failure, sandbox })
    }
}

impl TokenClaims {
    fn grant(
        self,
        sandbox: Option<RuntimeRef>,
        expected: &Identity,
        bearer: Bearer<'_>,
    ) -> Result<Grant, Failure> {
        let require = |holds: bool, failure| if holds { Ok(()) } else { Err(failure) };
        let (audience, caller_kind, subject) = match bearer {
            Bearer::Supervisor => {
                let subject = sandbox.as_ref().map(|id| Subject::of_sandbox(id).to_string());
                (expected.audience.as_str(), "supervisor", subject)
            }
            Bearer::Gateway { audience } => (audience, "gateway", Some(self.iss.clone())),
        };
        let for_talon = match &self.aud {
            Some(Audience::One(one)) => one == audience,
            Some(Audience::Many(audiences)) => audiences.iter().any(|one| one == audience),
            None => false,
        };
        require(self.iss == expected.issuer, Failure::IssuerMismatch)?;
        let (other_audience, other_kind) = match bearer {
            Bearer::Supervisor => (Failure::AudienceMismatch, Failure::CallerKind),
            Bearer::Gateway { .. } => (Failure::InterceptorAudience, Failure::NotTheGateway),
        };
        require(for_talon, other_audience)?;
        require(self.caller_kind.as_deref() == Some(caller_kind), other_kind)?;
        require(subject.is_some() && self.sub == subject, Failure::ClaimsInvalid)?;
        require(self.exp - self.iat <= LIFETIME_SECONDS_MAX, Failure::LifetimeExceeded)?;
        let from_second = self.iat.max(self.nbf.unwrap_or(self.iat));
        Ok(Grant { sandbox, from_second, until_second: self.exp })
    }
}

impl Grant {
    pub(super) fn sandbox_at(&self, now: Timestamp) -> Result<Option<RuntimeRef>, RefusedToken> {
        let second = now.micros() as f64 / 1e6;
        let failure = if second >= self.until_second + CLOCK_LEEWAY_SECONDS {
            Failure::Expired
        } else if second < self.from_second - CLOCK_LEEWAY_SECONDS {
            Failure::NotYetValid
        } else {
            return Ok(self.sandbox.clone());
        };
        Err(RefusedToken { failure, sandbox: self.sandbox.clone() })
    }
}
