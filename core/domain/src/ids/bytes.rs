//! Identifiers and digests: byte strings in the log, hexadecimal text everywhere else.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_bytes::ByteArray;

use super::{ActionName, AgentName, TenantId, Token};

/// A record's place in its log. The first is 1.
pub type Seq = u64;

macro_rules! byte_ids {
    ($($(#[$doc:meta])* $name:ident: $prefix:literal, $bytes:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $bytes]);

        impl $name {
            /// The first bytes of a BLAKE3 hash.
            pub fn truncated(hash: blake3::Hash) -> Self {
                Self(std::array::from_fn(|index| hash.as_bytes()[index]))
            }
        }

        impl AsRef<[u8]> for $name {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                // An export writes a dozen of these for each record, so this allocates nothing.
                let mut text = [0; $prefix.len() + 2 * $bytes];
                let (prefix, digits) = text.split_at_mut($prefix.len());
                prefix.copy_from_slice($prefix.as_bytes());
                hex::encode_to_slice(self.0, digits).map_err(|_| fmt::Error)?;
                f.pad(str::from_utf8(&text).map_err(|_| fmt::Error)?)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let digits = text.strip_prefix($prefix);
                let bytes = digits.and_then(|digits| hex::FromHex::from_hex(digits).ok());
                bytes.map(Self).ok_or(concat!("expected ", $prefix, "<", $bytes, " bytes in hex>"))
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                if to.is_human_readable() { to.collect_str(self) } else { to.serialize_bytes(&self.0) }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                if from.is_human_readable() {
                    return String::deserialize(from)?.parse().map_err(de::Error::custom);
                }
                ByteArray::deserialize(from).map(|bytes| Self(bytes.into_array()))
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                let pattern = format!("^{}[0-9a-f]{{{}}}$", $prefix, 2 * $bytes);
                schemars::json_schema!({ "type": "string", "pattern": pattern })
            }
        }
    )*};
}

byte_ids! {
    /// Names a log. It is random, and never shared by two histories.
    LogId: "", 16;
    /// A keyed or salted BLAKE3 digest, so that guessing the content does not confirm it.
    Digest: "", 16;
    /// Names a signing key without revealing it.
    KeyId: "", 4;
    /// A record's HMAC-SHA256.
    Mac: "", 32;
    /// Talon's id for a session. The caller's own id is unique only to its agent.
    SessionId: "sess_", 12;
    /// An operation's id within the installation. The caller's own id is unique only to its agent.
    OperationRef: "op_", 10;
    /// Names an approval. It has the bytes of its operation's [`OperationRef`].
    ApprovalId: "apr_", 10;
    /// Names a native run.
    RunId: "run_", 10;
    /// Names a person's or a dashboard's credential. It is not the secret.
    CredentialId: "", 8;
    /// Names one of an agent's keys. It is not the secret.
    AgentKeyId: "key_", 8;
    /// Stands for a person: someone who signs in, holds a key or uses an app. It is random, and only a
    /// sealed file links it to their name.
    PersonId: "per_", 12;
    /// Stands for a tag that an app has put on a call, in the same way.
    TagId: "tag_", 12;
    /// Names one request to erase sealed content.
    ErasureId: "era_", 10;
    /// Names a distributed trace.
    TraceId: "", 16;
    /// Names one span of a distributed trace.
    SpanId: "", 8;
    /// A salted digest, wide enough that not even its maker can find two inputs that share one.
    InputDigest: "", 32;
}

impl SessionId {
    /// Derives the id, so that every node and every replay gives a session the same one.
    pub fn of(tenant: &TenantId, agent: &AgentName, asserted: &Token) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in ["talon session", tenant.as_str(), agent.as_str(), asserted.as_str()] {
            hasher.update(part.as_bytes()).update(b"\n");
        }
        Self::truncated(hasher.finalize())
    }
}

impl InputDigest {
    /// The digest that binds an operation to its input. `arguments` must be in normal form.
    pub fn of(salt: Digest, action: &ActionName, arguments: &str) -> Self {
        let input = [&salt.0, action.as_str().as_bytes(), b"\n", arguments.as_bytes()].concat();
        Self::truncated(blake3::hash(&input))
    }
}

impl Digest {
    /// The digest that stands in the log for a reason that a person wrote.
    pub fn of_reason(salt: Self, reason: &str) -> Self {
        Self::truncated(blake3::hash(&[&salt.0[..], b"\n", reason.as_bytes()].concat()))
    }
}
