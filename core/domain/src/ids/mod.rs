//! Identifiers, digests and validated names.
//!
//! Ids that Talon makes, such as [`SessionId`] and [`Digest`], are byte strings of a fixed length.
//! Names that people choose, such as [`AgentName`], are checked when they are parsed, so a value of
//! such a type is always safe to log. An [`Owner`] names an agent together with its tenant.

mod bytes;
mod names;
mod opaque;

pub use bytes::{
    AgentKeyId, ApprovalId, CredentialId, Digest, ErasureId, InputDigest, KeyId, LogId, Mac,
    OperationRef, PersonId, RunId, Seq, SessionId, SpanId, TagId, TraceId,
};
pub use names::{
    ActionName, AgentName, Group, Host, InvalidName, Label, ModelName, OperationId, Owner,
    PersonName, ProviderName, RuleId, RuntimeRef, SecretName, Subject, TenantId, Token, ToolName,
};
pub use opaque::OpaqueId;
