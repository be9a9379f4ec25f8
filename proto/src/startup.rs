//! The checks that keep a gateway from starting, given its registration and a middleware's manifest.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::{
    MiddlewareBinding, MiddlewareManifest, PAYLOAD_BYTES_MAX, PeerMetadata,
    SupervisorMiddlewareOperation as Operation, SupervisorMiddlewarePhase as Phase, negotiate,
    peer,
};

const TIMEOUTS: RangeInclusive<Duration> = Duration::from_millis(10)..=Duration::from_secs(30);

/// A `[[openshell.supervisor.middleware]]` table, with its defaults filled in.
#[derive(Debug, Clone)]
pub struct Registration {
    /// The name by which a sandbox's policy refers to the middleware.
    pub name: String,
    /// The audience of the tokens that the gateway issues for the middleware.
    pub audience: String,
    /// The largest body that a supervisor sends to the middleware or accepts from it.
    pub max_payload_bytes: u64,
    /// How long a supervisor waits for each answer.
    pub timeout: Duration,
}

impl Registration {
    /// The timeout of a registration that names none.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_millis(500);

    /// Returns the audience of a registration that has this name and names no audience.
    pub fn default_audience(name: &str) -> String {
        format!("urn:openshell:extension:middleware:{name}")
    }

    /// Returns a message for each setting that a gateway would refuse. A sound one gives none.
    pub fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        if !is_valid_name(&self.name) {
            faults.push("the registration's name is not valid".into());
        }
        if !(1..=PAYLOAD_BYTES_MAX).contains(&self.max_payload_bytes) {
            faults.push("the registration's max_payload_bytes is not 1 to 4194304".into());
        }
        if !TIMEOUTS.contains(&self.timeout) {
            faults.push("the registration's timeout is not 10ms to 30s".into());
        }
        faults
    }
}

fn is_valid_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-/".contains(&byte);
    (1..=128).contains(&name.len()) && name.bytes().all(allowed) && !name.starts_with("openshell/")
}

/// Does what [`manifest_faults_for`] does, for a gateway that has only the first HTTP hooks.
pub fn manifest_faults(manifest: &MiddlewareManifest, registration: &Registration) -> Vec<String> {
    manifest_faults_for(&peer("", ""), manifest, registration)
}

/// Returns a message for each reason why a gateway with this metadata and registration would refuse
/// the manifest. The registration's own faults are left to [`Registration::faults`].
pub fn manifest_faults_for(
    gateway: &PeerMetadata,
    manifest: &MiddlewareManifest,
    registration: &Registration,
) -> Vec<String> {
    let mut faults = Vec::new();
    if manifest.bindings.is_empty() {
        faults.push("the manifest has no binding".into());
    }
    let expected = &manifest.expected_audience;
    let given = &registration.audience;
    if !expected.is_empty() && expected != given {
        faults.push(format!(
            "Talon expects the audience {expected}, and the registration has {given}"
        ));
    }
    if let Err(mismatch) = negotiate(gateway, manifest.extension.as_ref()) {
        faults.push(mismatch.to_string());
    }
    let mut seen = BTreeSet::new();
    for binding in &manifest.bindings {
        let is_first = seen.insert((binding.operation(), binding.phase()));
        if !is_legal(binding) || !is_first {
            faults.push("a binding is illegal or repeated".into());
        }
        let offered = binding.max_payload_bytes;
        let asked = registration.max_payload_bytes;
        if !(asked.max(1)..=PAYLOAD_BYTES_MAX).contains(&offered) {
            faults.push(format!(
                "Talon takes {offered} bytes, and the registration's max_payload_bytes is {asked}"
            ));
        }
        if !has_valid_timeout(binding) {
            faults.push("a binding's timeout is not 10ms to 30s".into());
        }
    }
    faults
}

/// Whether the contract offers the binding's operation in its phase.
fn is_legal(binding: &MiddlewareBinding) -> bool {
    matches!(
        (binding.operation(), binding.phase()),
        (Operation::HttpRequest | Operation::WebsocketMessage, Phase::PreCredentials)
            | (Operation::HttpResponse, Phase::PreReturn)
    )
}

fn has_valid_timeout(binding: &MiddlewareBinding) -> bool {
    let Some(timeout) = binding.request_timeout else { return true };
    Duration::try_from(timeout).is_ok_and(|timeout| TIMEOUTS.contains(&timeout))
}
