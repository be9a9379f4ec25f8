//! Reads the headers by which a caller names its session and itself.

use talon_domain::call::{Claims, SessionSource};
use talon_domain::ids::Token;
use talon_domain::policy::Agent;
use talon_inspect::Detectors;

use super::http::header_values;
use super::stand_in::{as_it_is, stand_in};
use super::traceparent;
use crate::storage::keyring::Keyring;

/// A longer value is no id, but content in the wrong place.
const VALUE_BYTES_MAX: usize = 1024;

/// The headers that one kind of client sends.
struct ClientHeaders {
    /// The client that these headers imply.
    client: Option<&'static str>,
    session: &'static str,
    subagent: &'static str,
    parent: Option<&'static str>,
}

const TALONS_OWN: ClientHeaders = ClientHeaders {
    client: None,
    session: "x-talon-session-id",
    subagent: "x-talon-agent-id",
    parent: Some("x-talon-parent-agent-id"),
};

/// An earlier one wins over a later one.
const KNOWN_CLIENTS: [ClientHeaders; 3] = [
    TALONS_OWN,
    ClientHeaders {
        client: Some("claude-code"),
        session: "x-claude-code-session-id",
        subagent: "x-claude-code-agent-id",
        parent: Some("x-claude-code-parent-agent-id"),
    },
    ClientHeaders {
        client: Some("codex"),
        session: "session-id",
        subagent: "x-openai-subagent",
        parent: None,
    },
];

struct ClaimReader<'a> {
    headers: &'a [(String, String)],
    detectors: &'a Detectors,
    keyring: &'a Keyring,
    has_dropped_a_value: bool,
}

impl ClaimReader<'_> {
    /// These values stay in the log for good, so one that is no token or holds personal data gets a
    /// stand-in. One that is too long, or was not UTF-8, counts as absent.
    fn token(&mut self, header: &str) -> Option<Token> {
        let value = header_values(self.headers, header).find(|value| !value.is_empty())?;
        // Two ids that differ only in the bytes that were replaced would otherwise name one session.
        let has_replaced_bytes = value.contains(char::REPLACEMENT_CHARACTER);
        if value.len() > VALUE_BYTES_MAX || has_replaced_bytes {
            self.has_dropped_a_value = true;
            return None;
        }
        Some(as_it_is(value, self.detectors).unwrap_or_else(|| stand_in(value, self.keyring)))
    }

    /// Fills in what the claims lack from one kind of client's headers.
    fn add(&mut self, known: &ClientHeaders, claims: &mut Claims) {
        let session = self.token(known.session);
        let subagent = self.token(known.subagent);
        if claims.client.is_none() && (session.is_some() || subagent.is_some()) {
            claims.client = known.client.and_then(|name| name.parse().ok());
        }
        if claims.session.is_none() {
            let source = match known.client {
                Some(_) => SessionSource::VendorAsserted,
                None => SessionSource::ClientAsserted,
            };
            claims.session = session.map(|id| (id, source));
        }
        if claims.subagent.is_none() {
            claims.subagent = subagent;
        }
        if claims.parent.is_none() {
            claims.parent = known.parent.and_then(|header| self.token(header));
        }
    }
}

pub(crate) fn read(
    headers: &[(String, String)],
    agent: &Agent,
    detectors: &Detectors,
    keyring: &Keyring,
) -> Claims {
    let mut reader = ClaimReader { headers, detectors, keyring, has_dropped_a_value: false };
    let mut claims = Claims { correlation: reader.token("x-correlation-id"), ..Claims::default() };
    if agent.ignores_client_metadata {
        let session = reader.token(TALONS_OWN.session);
        claims.session = session.map(|id| (id, SessionSource::ClientAsserted));
    } else {
        claims.client = reader.token("x-talon-client");
        for known in &KNOWN_CLIENTS {
            reader.add(known, &mut claims);
        }
    }
    Claims { trace: traceparent::read(headers), dropped: reader.has_dropped_a_value, ..claims }
}
