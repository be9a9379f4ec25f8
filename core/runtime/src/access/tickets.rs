//! The text of a sign-in. It holds no key, any node can check it, and it is checked against the log on
//! every use.
//!
//! A ticket is `who.until.nonce.mac`, and the console's cookie is one. `who` is `admin`, a credential's id,
//! or a person's id with their epoch.
//!
//! The command line's token is `talon_user_`, a ticket, a dot and a secret. Only `talon login` knows the
//! secret, whose hash is the ticket's nonce. The ticket can therefore pass through a browser's address bar.

use std::fmt;
use std::str::FromStr;

use secrecy::SecretString;
use talon_domain::access::SignedInAs;
use talon_domain::ids::{CredentialId, Digest, PersonId};
use talon_domain::time::Timestamp;

use crate::support::random;

const TOKEN_PREFIX: &str = "talon_user_";
const ADMIN: &str = "admin";

/// Whom a ticket names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bearer {
    Admin,
    Credential(CredentialId),
    Person { id: PersonId, epoch: u32 },
}

impl fmt::Display for Bearer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Admin => f.write_str(ADMIN),
            Self::Credential(id) => id.fmt(f),
            Self::Person { id, epoch } => write!(f, "{id}-{epoch}"),
        }
    }
}

impl FromStr for Bearer {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == ADMIN {
            return Ok(Self::Admin);
        }
        let Some((id, epoch)) = text.split_once('-') else {
            return text.parse().map(Self::Credential);
        };
        Ok(Self::Person { id: id.parse()?, epoch: epoch.parse().or(Err("expected an epoch"))? })
    }
}

impl From<Bearer> for SignedInAs {
    fn from(bearer: Bearer) -> Self {
        match bearer {
            Bearer::Admin => Self::AdminKey,
            Bearer::Credential(id) => Self::Credential(id),
            Bearer::Person { id, .. } => Self::Person(id),
        }
    }
}

/// The parts of a ticket, none of which is believed yet.
pub(super) struct Ticket<'a> {
    /// All that the MAC covers.
    pub(super) claims: &'a str,
    pub(super) bearer: Bearer,
    pub(super) until: Timestamp,
    nonce: &'a str,
    pub(super) mac: &'a str,
}

impl<'a> Ticket<'a> {
    /// The part of a new ticket that its MAC is to cover.
    pub(super) fn claims(bearer: Bearer, until: Timestamp, nonce: Digest) -> String {
        format!("{bearer}.{}.{nonce}", until.micros())
    }

    pub(super) fn parse(ticket: &'a str) -> Option<Self> {
        let (claims, mac) = ticket.rsplit_once('.')?;
        let (bearer, rest) = claims.split_once('.')?;
        let (until, nonce) = rest.split_once('.')?;
        let until = Timestamp::from_micros(until.parse().ok()?);
        Some(Self { claims, bearer: bearer.parse().ok()?, until, nonce, mac })
    }

    /// The ticket in a token of the command line's, if the token has the secret that belongs to it.
    pub(super) fn in_token(token: &'a str) -> Option<Self> {
        let (ticket, secret) = token.strip_prefix(TOKEN_PREFIX)?.rsplit_once('.')?;
        Self::parse(ticket).filter(|ticket| ticket.nonce == challenge_of(secret).to_string())
    }
}

fn challenge_of(secret: &str) -> Digest {
    Digest::truncated(blake3::hash(secret.as_bytes()))
}

/// The secret that `talon login` keeps while its person signs in with a browser.
#[derive(Clone)]
pub struct LoginSecret(String);

impl LoginSecret {
    /// Draws a new one.
    pub fn random() -> Self {
        Self(hex::encode(random::<32>()))
    }

    /// What the browser is to take to the server.
    pub fn challenge(&self) -> Digest {
        challenge_of(&self.0)
    }

    /// The token for a ticket that the browser has brought back, or `None` if the ticket is not for this
    /// secret.
    pub fn token_for(&self, ticket: &str) -> Option<SecretString> {
        let token = format!("{TOKEN_PREFIX}{ticket}.{}", self.0);
        Ticket::in_token(&token).is_some().then(|| token.into())
    }

    /// Whether a key has the form of a token of `talon login`'s. It may well be no valid one.
    pub fn is_in_token(key: &str) -> bool {
        key.starts_with(TOKEN_PREFIX)
    }
}
