//! Reads the headers by which a caller names its session and itself.

use talon_domain::{Agent, Claims, SessionSource, Token};
use talon_inspect::Detectors;

struct Family {
    /// The client that these headers imply.
    client: Option<&'static str>,
    session: &'static str,
    subagent: &'static str,
    parent: Option<&'static str>,
}

/// The neutral headers come first, and win.
const FAMILIES: [Family; 3] = [
    Family {
        client: None,
        session: "x-talon-session-id",
        subagent: "x-talon-agent-id",
        parent: Some("x-talon-parent-agent-id"),
    },
    Family {
        client: Some("claude-code"),
        session: "x-claude-code-session-id",
        subagent: "x-claude-code-agent-id",
        parent: Some("x-claude-code-parent-agent-id"),
    },
    Family {
        client: Some("codex"),
        session: "session-id",
        subagent: "x-openai-subagent",
        parent: None,
    },
];

/// These values stay in the log for good, so one that is malformed or holds personal data counts
/// as absent.
pub(crate) fn read(headers: &[(String, String)], agent: &Agent, detectors: &Detectors) -> Claims {
    let mut dropped = false;
    let mut value = |wanted: &str| {
        let named = |(name, value): &&(String, String)| {
            name.eq_ignore_ascii_case(wanted) && !value.is_empty()
        };
        let (_, value) = headers.iter().find(named)?;
        let token = value.parse::<Token>().ok().filter(|_| !detectors.finds_in(value));
        dropped |= token.is_none();
        token
    };
    let mut claims = Claims { correlation: value("x-correlation-id"), ..Claims::default() };
    if agent.ignores_client_metadata {
        claims.session = value(FAMILIES[0].session).map(|id| (id, SessionSource::ClientAsserted));
        return Claims { dropped, ..claims };
    }
    claims.client = value("x-talon-client");
    for family in &FAMILIES {
        let (session, subagent) = (value(family.session), value(family.subagent));
        let implied = family.client.filter(|_| session.is_some() || subagent.is_some());
        let source =
            family.client.map_or(SessionSource::ClientAsserted, |_| SessionSource::VendorAsserted);
        claims.client = claims.client.or_else(|| implied?.parse().ok());
        claims.session = claims.session.or(session.map(|id| (id, source)));
        claims.subagent = claims.subagent.or(subagent);
        claims.parent = claims.parent.or_else(|| value(family.parent?));
    }
    Claims { dropped, ..claims }
}
