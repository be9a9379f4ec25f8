//! Remembers what a sandbox said when it opened a WebSocket.

use serde::{Deserialize, Serialize};

use super::Claims;
use crate::ids::RuntimeRef;
use crate::state::{Key, Row};

/// What a sandbox said in its latest WebSocket upgrade. The messages carry no headers of their own.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SocketClaims(pub Claims);

impl Row for SocketClaims {
    const TABLE: u8 = b'u';
}

impl SocketClaims {
    /// The key of a sandbox's row. Each allowed upgrade replaces it.
    pub fn key(sandbox: &RuntimeRef) -> Key<Self> {
        Key::all().text(sandbox)
    }
}
