//! The checks that each peer makes on the other's metadata.

use std::collections::BTreeSet;
use std::fmt;

use crate::{PeerMetadata, ProtocolVersion};

const PROTOCOL_MAJOR: u32 = 1;
const CONTRACT: &str = "openshell.supervisor-middleware.contract";
const TEXT_BYTES_MAX: usize = 128;
const CAPABILITIES_MAX: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mismatch {
    MetadataMissing,
    Version,
    CapabilityMissing,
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

/// The metadata of a peer that supports and requires the contract, and nothing else.
pub fn peer(name: &str, version: &str) -> PeerMetadata {
    PeerMetadata {
        protocol_version: Some(ProtocolVersion { major: PROTOCOL_MAJOR, minor: 0 }),
        implementation_name: name.into(),
        implementation_version: version.into(),
        supported_capabilities: vec![CONTRACT.into()],
        required_capabilities: vec![CONTRACT.into()],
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

/// Whether a [`peer`] can work with the sender of this metadata.
pub fn check_peer(other: Option<&PeerMetadata>) -> Result<(), Mismatch> {
    let other = other.ok_or(Mismatch::MetadataMissing)?;
    let (supported, required) = (&other.supported_capabilities, &other.required_capabilities);
    let texts = [&other.implementation_name, &other.implementation_version];
    if other.protocol_version.ok_or(Mismatch::MetadataMissing)?.major != PROTOCOL_MAJOR {
        Err(Mismatch::Version)
    } else if !(texts.into_iter().all(|it| is_text(it))
        && is_capability_list(supported)
        && is_capability_list(required))
    {
        Err(Mismatch::MetadataInvalid)
    } else if !supported.iter().any(|it| it == CONTRACT) || required.iter().any(|it| it != CONTRACT)
    {
        Err(Mismatch::CapabilityMissing)
    } else {
        Ok(())
    }
}
