//! The keys under which answers about a text or a file are remembered.

use std::sync::LazyLock;

use talon_domain::ids::{Digest, TenantId};

use crate::support::random;

/// It lasts as long as the process, as the answers do.
static KEY: LazyLock<[u8; 32]> = LazyLock::new(random);

/// Each tenant has digests of its own, so that a quick answer tells none of them what another has sent.
pub(super) fn digest_of(tenant: &TenantId, content: &[u8]) -> Digest {
    let mut hasher = blake3::Hasher::new_keyed(&KEY);
    hasher.update(tenant.as_str().as_bytes()).update(&[0]).update(content);
    Digest::truncated(hasher.finalize())
}
