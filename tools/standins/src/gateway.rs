//! The part of a gateway that issues tokens and publishes its key.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};

use crate::{random, random_id};

/// Signs supervisors' tokens with one Ed25519 key. Clones share the key.
#[derive(Clone)]
pub struct Gateway {
    kid: String,
    key: SigningKey,
}

impl Gateway {
    /// The `iss` claim of its tokens, which is that of a gateway with the default id.
    pub const ISSUER: &str = "openshell-gateway:openshell";
    /// The `aud` claim of its tokens, which is that of a middleware named `talon`.
    pub const AUDIENCE: &str = "urn:openshell:extension:middleware:talon";
    /// The `aud` claim of its own tokens, which is that of an interceptor named `talon`.
    pub const INTERCEPTOR_AUDIENCE: &str = "urn:openshell:extension:interceptor:talon";

    /// Makes a gateway with a new random key, which it publishes under the id `kid`.
    pub fn new(kid: &str) -> Self {
        Self { kid: kid.into(), key: SigningKey::from_bytes(&random()) }
    }

    /// Returns its public key as a JSON Web Key Set.
    pub fn jwks(&self) -> String {
        let kid = &self.kid;
        let x = BASE64.encode(self.key.verifying_key());
        let key = json!({"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "use": "sig", "kid": kid, "x": x});
        json!({ "keys": [key] }).to_string()
    }

    /// Issues a token for the sandbox's supervisor that is valid for 15 minutes.
    pub fn token(&self, sandbox: &str) -> String {
        self.token_with(sandbox, |_, _| {})
    }

    /// Issues the token with which the gateway itself calls an interceptor named `talon`.
    pub fn own_token(&self) -> String {
        self.own_token_with(|_| {})
    }

    /// Does the same, and lets `change` edit the claims before they are signed.
    pub fn own_token_with(&self, change: impl FnOnce(&mut Value)) -> String {
        self.token_with("", |_, claims| {
            claims["aud"] = Self::INTERCEPTOR_AUDIENCE.into();
            claims["sub"] = Self::ISSUER.into();
            claims["caller_kind"] = "gateway".into();
            if let Some(claims) = claims.as_object_mut() {
                claims.remove("sandbox_id");
            }
            change(claims);
        })
    }

    /// Issues a token as [`Gateway::token`] does. `change` may edit its header and its claims
    /// before they are signed.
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
