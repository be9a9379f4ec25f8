//! The checks that each peer makes on the other's metadata.

use std::collections::BTreeSet;
use std::fmt;

use crate::{PeerMetadata, ProtocolVersion};

const PROTOCOL_MAJOR: u32 = 1;
const MIDDLEWARE_CONTRACT: &str = "openshell.supervisor-middleware.contract";
const INTERCEPTOR_CONTRACT: &str = "openshell.gateway-interceptor.contract";
/// A middleware that requires this capability is called through `HttpHooks` alone.
pub const HTTP_HOOKS_V2: &str = "openshell.supervisor-middleware.http-hooks";
const TEXT_BYTES_MAX: usize = 128;
const CAPABILITIES_MAX: usize = 128;

/// Why two peers cannot work together. Its text starts with a stable code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mismatch {
    /// The other peer sent no metadata, or no protocol version in it.
    MetadataMissing,
    /// The major versions of the protocol differ.
    Version,
    /// One peer does not support a capability that the other requires.
    CapabilityMissing,
    /// A name, a version or a list of capabilities is malformed.
    MetadataInvalid,
}

impl fmt::Display for Mismatch {
    /// OpenShell shows 160 characters of this, without dots or slashes.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MetadataMissing => {
                "peer_metadata_missing: no peer metadata or protocol version was sent"
            }
            Self::Version => {
                "peer_protocol_version_incompatible: only major version 1 is supported"
            }
            Self::CapabilityMissing => {
                "peer_capability_missing: one peer lacks what the other requires"
            }
            Self::MetadataInvalid => {
                "peer_metadata_invalid: a name or version or capability is malformed"
            }
        })
    }
}

/// Returns the metadata of a peer that supports and requires the middleware's contract, and nothing else.
pub fn peer(name: &str, version: &str) -> PeerMetadata {
    bare_peer(name, version).requiring(MIDDLEWARE_CONTRACT)
}

/// Returns the metadata of a peer that supports and requires the interceptor's contract.
pub fn interceptor_peer(name: &str, version: &str) -> PeerMetadata {
    bare_peer(name, version).requiring(INTERCEPTOR_CONTRACT)
}

fn bare_peer(name: &str, version: &str) -> PeerMetadata {
    PeerMetadata {
        protocol_version: Some(ProtocolVersion { major: PROTOCOL_MAJOR, minor: 0 }),
        implementation_name: name.into(),
        implementation_version: version.into(),
        ..PeerMetadata::default()
    }
}

impl PeerMetadata {
    /// Adds a capability that the peer can use, if the other peer wants it.
    pub fn supporting(mut self, capability: &str) -> Self {
        self.supported_capabilities.push(capability.into());
        self
    }

    /// Adds a capability that the peer supports, and that the other peer must support too.
    pub fn requiring(mut self, capability: &str) -> Self {
        self.required_capabilities.push(capability.into());
        self.supporting(capability)
    }

    /// Whether the peer can use this capability.
    pub fn supports(&self, capability: &str) -> bool {
        self.supported_capabilities.iter().any(|name| name == capability)
    }

    /// Whether the peer demands this capability of the other.
    pub fn requires(&self, capability: &str) -> bool {
        self.required_capabilities.iter().any(|name| name == capability)
    }

    fn satisfies(&self, other: &Self) -> bool {
        other.required_capabilities.iter().all(|name| self.supports(name))
    }
}

fn is_text(text: &str) -> bool {
    !text.trim().is_empty() && text.len() <= TEXT_BYTES_MAX && !text.contains(char::is_control)
}

fn is_capability(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    let mut parts = name.split('.');
    name.len() <= TEXT_BYTES_MAX
        && parts.next() == Some("openshell")
        && parts.clone().count() >= 2
        && parts.all(|part| !part.is_empty() && part.bytes().all(allowed))
}

fn is_capability_list(list: &[String]) -> bool {
    list.len() <= CAPABILITIES_MAX
        && list.iter().all(|name| is_capability(name))
        && list.iter().collect::<BTreeSet<_>>().len() == list.len()
}

fn is_well_formed(metadata: &PeerMetadata) -> bool {
    is_text(&metadata.implementation_name)
        && is_text(&metadata.implementation_version)
        && is_capability_list(&metadata.supported_capabilities)
        && is_capability_list(&metadata.required_capabilities)
}

/// Checks that a [`peer`] can work with the sender of this metadata.
pub fn check_peer(other: Option<&PeerMetadata>) -> Result<(), Mismatch> {
    negotiate(&peer("", ""), other)
}

/// Checks that the peer with the metadata `own` can work with the sender of `other`. The error is the
/// first mismatch, in the order of version, form and capabilities.
pub fn negotiate(own: &PeerMetadata, other: Option<&PeerMetadata>) -> Result<(), Mismatch> {
    let other = other.ok_or(Mismatch::MetadataMissing)?;
    let version = other.protocol_version.ok_or(Mismatch::MetadataMissing)?;
    if version.major != PROTOCOL_MAJOR {
        return Err(Mismatch::Version);
    }
    if !is_well_formed(other) {
        return Err(Mismatch::MetadataInvalid);
    }
    if !own.satisfies(other) || !other.satisfies(own) {
        return Err(Mismatch::CapabilityMissing);
    }
    Ok(())
}
