//! Stand-ins for the ids that callers choose and that the log may not hold as they are.
//!
//! A stand-in is a keyed digest of the id. Its key is the keyring's digest key, which all nodes share and
//! no rotation changes, so an id has one stand-in for the life of its log.

use talon_domain::ids::Token;
use talon_inspect::Detectors;

use crate::storage::keyring::{DigestOf, Keyring};

const PREFIX: &str = "id~";
/// Each half of each of a digest's 16 bytes is a letter.
const LETTERS: usize = 32;

/// The id itself, if it is an HTTP token in which the detectors find nothing. A stand-in that a client
/// was given and sends back is never replaced again.
pub(crate) fn as_it_is(id: &str, detectors: &Detectors) -> Option<Token> {
    let token = id.parse().ok()?;
    (is_stand_in(id) || !detectors.finds_in(id)).then_some(token)
}

/// It has no digit, so that nothing that reads the log takes it for someone's number.
pub(crate) fn stand_in(id: &str, keyring: &Keyring) -> Token {
    let digest = keyring.digest(DigestOf::CallersId, id.as_bytes());
    let mut text = String::from(PREFIX);
    for byte in digest.0 {
        text.push(char::from(b'a' + (byte >> 4)));
        text.push(char::from(b'a' + (byte & 0xf)));
    }
    text.parse().expect("these are a token's characters")
}

fn is_stand_in(id: &str) -> bool {
    id.strip_prefix(PREFIX).is_some_and(|letters| {
        letters.len() == LETTERS && letters.bytes().all(|letter| matches!(letter, b'a'..=b'p'))
    })
}
