//! Verifies an ID token, and reads a person's name and groups from the provider's claims.

use openidconnect::core::{
    CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm,
};
use openidconnect::{AdditionalClaims, IdToken, Nonce, NonceVerifier, UserInfoClaims};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use talon_config::Sso;

use super::{Client, SignInFailure};
use crate::storage::names::person_name;

/// What the provider says of a person.
pub(crate) struct Statement {
    pub(crate) name: String,
    pub(crate) groups: Vec<String>,
}

/// Claims by their names, which the configuration chooses.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Claims {
    #[serde(flatten)]
    all: Map<String, Value>,
}

impl AdditionalClaims for Claims {}

type Token =
    IdToken<Claims, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm>;

/// Checks a token's signature, issuer, audience and expiry. A refreshed token answers no browser's request,
/// so it has no `nonce` to be checked against.
pub(super) fn verified_claims(
    client: &Client,
    id_token: &str,
    nonce: Option<&str>,
) -> Result<Claims, SignInFailure> {
    let token: Token = id_token.parse().or(Err(SignInFailure::InvalidToken("cannot be read")))?;
    let verifier = client.id_token_verifier().set_other_audience_verifier_fn(|_| true);
    let check_nonce = |found: Option<&Nonce>| match nonce {
        Some(expected) => Nonce::new(expected.into()).verify(found),
        None => Ok(()),
    };
    let claims = token.claims(&verifier, check_nonce)?;
    // A token may have other audiences too, but must then say that it was issued to Talon.
    let was_issued_to_us = match claims.authorized_party() {
        Some(party) => party == client.client_id(),
        None => claims.audiences().len() == 1,
    };
    if !was_issued_to_us {
        return Err(SignInFailure::InvalidToken("is meant for another client"));
    }
    Ok(Claims::of(claims))
}

impl Claims {
    fn of(claims: &impl Serialize) -> Self {
        match serde_json::to_value(claims) {
            Ok(Value::Object(all)) => Self { all },
            _ => Self::default(),
        }
    }

    pub(super) fn of_user_info(claims: &UserInfoClaims<Self, CoreGenderClaim>) -> Self {
        Self::of(claims)
    }

    /// Adds the claims that these lack.
    pub(super) fn fill_in(&mut self, more: Self) {
        for (name, value) in more.all {
            self.all.entry(name).or_insert(value);
        }
    }

    /// A claim's own name may have dots, as a URL does. Otherwise they lead to a claim within another.
    fn get(&self, name: &str) -> Option<&Value> {
        self.all.get(name).or_else(|| {
            let mut parts = name.split('.');
            let outermost = self.all.get(parts.next()?)?;
            parts.try_fold(outermost, |value, part| value.get(part))
        })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub(super) fn subject(&self) -> &str {
        self.all.get("sub").and_then(Value::as_str).unwrap_or_default()
    }

    pub(super) fn groups(&self, sso: &Sso) -> Result<Vec<String>, SignInFailure> {
        match self.get(&sso.groups_claim) {
            Some(Value::String(only)) => Ok(vec![only.clone()]),
            Some(Value::Array(groups)) => {
                Ok(groups.iter().filter_map(Value::as_str).map(String::from).collect())
            }
            // Entra ID puts a link in the place of more than 200 groups.
            _ if self.has(&format!("_claim_names.{}", sso.groups_claim)) => {
                Err(SignInFailure::GroupsLeftOut)
            }
            _ => Ok(Vec::new()),
        }
    }

    pub(super) fn statement(&self, sso: &Sso) -> Result<Statement, SignInFailure> {
        let name = self.get(&sso.name_claim).and_then(Value::as_str).and_then(person_name);
        let name = name.ok_or_else(|| SignInFailure::NoName(sso.name_claim.clone()))?;
        if sso.name_claim == "email" && self.get("email_verified") == Some(&Value::Bool(false)) {
            return Err(SignInFailure::NameNotVerified);
        }
        Ok(Statement { name: name.into(), groups: self.groups(sso)? })
    }
}
