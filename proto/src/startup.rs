//! What keeps a gateway from starting, given its registration and a middleware's manifest.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::{
    MiddlewareManifest, PAYLOAD_BYTES_MAX, SupervisorMiddlewareOperation as Operation,
    SupervisorMiddlewarePhase as Phase, check_peer,
};

const TIMEOUTS: RangeInclusive<Duration> = Duration::from_millis(10)..=Duration::from_secs(30);

/// A `[[openshell.supervisor.middleware]]` table, with its defaults filled in.
#[derive(Debug, Clone)]
pub struct Registration {
    pub name: String,
    pub audience: String,
    pub max_payload_bytes: u64,
    pub timeout: Duration,
}

impl Registration {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_millis(500);

    pub fn default_audience(name: &str) -> String {
        format!("urn:openshell:extension:middleware:{name}")
    }

    pub fn faults(&self) -> Vec<String> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-/".contains(&byte);
        let name = &self.name;
        let named = (1..=128).contains(&name.len()) && name.bytes().all(allowed);
        failed([
            (
                named && !name.starts_with("openshell/"),
                "the registration's name is not valid".into(),
            ),
            (
                (1..=PAYLOAD_BYTES_MAX).contains(&self.max_payload_bytes),
                "the registration's max_payload_bytes is not 1 to 4194304".into(),
            ),
            (
                TIMEOUTS.contains(&self.timeout),
                "the registration's timeout is not 10ms to 30s".into(),
            ),
        ])
    }
}

fn failed(checks: impl IntoIterator<Item = (bool, String)>) -> Vec<String> {
    checks.into_iter().filter(|(holds, _)| !holds).map(|(_, fault)| fault).collect()
}

pub fn manifest_faults(manifest: &MiddlewareManifest, registration: &Registration) -> Vec<String> {
    let (expected, given) = (&manifest.expected_audience, &registration.audience);
    let mut checks = vec![
        (!manifest.bindings.is_empty(), "the manifest has no binding".into()),
        (
            expected.is_empty() || expected == given,
            format!("Talon expects the audience {expected}, and the registration has {given}"),
        ),
    ];
    checks.extend(check_peer(manifest.extension.as_ref()).err().map(|it| (false, it.to_string())));
    let mut seen = BTreeSet::new();
    for binding in &manifest.bindings {
        let pair = (binding.operation(), binding.phase());
        let legal = matches!(
            pair,
            (Operation::HttpRequest | Operation::WebsocketMessage, Phase::PreCredentials)
                | (Operation::HttpResponse, Phase::PreReturn)
        );
        let (offered, asked) = (binding.max_payload_bytes, registration.max_payload_bytes);
        let in_range =
            |it: prost_types::Duration| it.try_into().is_ok_and(|it| TIMEOUTS.contains(&it));
        checks.extend([
            (legal && seen.insert(pair), "a binding is illegal or repeated".into()),
            (
                (asked.max(1)..=PAYLOAD_BYTES_MAX).contains(&offered),
                format!("Talon takes {offered} bytes, and the registration's max_payload_bytes is {asked}"),
            ),
            (binding.request_timeout.is_none_or(in_range), "a binding's timeout is not 10ms to 30s".into()),
        ]);
    }
    failed(checks)
}
