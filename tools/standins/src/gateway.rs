//! The part of a gateway that issues tokens and publishes its key.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};

use crate::{random, random_id};

#[derive(Clone)]
pub struct Gateway {
    kid: String,
    key: SigningKey,
}

impl Gateway {
    pub const ISSUER: &str = "openshell-gateway:openshell";
    pub const AUDIENCE: &str = "urn:openshell:extension:middleware:talon";

    /// With a new random key.
    pub fn new(kid: &str) -> Self {
        Self { kid: kid.into(), key: SigningKey::from_bytes(&random()) }
    }

    pub fn jwks(&self) -> String {
        let (kid, x) = (&self.kid, BASE64.encode(self.key.verifying_key()));
        let key = json!({"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "use": "sig", "kid": kid, "x": x});
        json!({ "keys": [key] }).to_string()
    }

    pub fn token(&self, sandbox: &str) -> String {
        self.token_with(sandbox, |_, _| {})
    }

    /// A supervisor's token, signed after `change` has had its header and claims.
    pub fn token_with(&self, sandbox: &str, change: impl FnOnce(&mut Value, &mut Value)) -> String {
        let now = jiff::Timestamp::now().as_second();
        let mut header = json!({"alg": "EdDSA", "typ": "openshell-ext+jwt", "kid": self.kid});
        let mut claims = json!({
            "iss": Self::ISSUER,
            "aud": Self::AUDIENCE,
            "sub": format!("spiffe://openshell/sandbox/{sandbox}"),
            "caller_kind": "supervisor",
            "sandbox_id": sandbox,
            "jti": random_id(),
            "iat": now,
            "exp": now + 900,
        });
        change(&mut header, &mut claims);
        let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        format!("{signed}.{}", BASE64.encode(self.key.sign(signed.as_bytes()).to_bytes()))
    }
}
