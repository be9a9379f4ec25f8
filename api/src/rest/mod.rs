//! The REST API. The command line is one of its clients.
//!
//! `routes` lists every route with the permit that it needs. The other modules hold the handlers, one
//! module for each kind of object, with the types of their requests and answers.
//!
//! The doc comments of those types are published in the OpenAPI document, so they are part of the API.

mod action_gateway;
mod actions;
mod agent_keys;
mod agents;
mod answers;
mod compliance;
mod config;
mod costs;
mod credentials;
mod erasures;
mod events;
mod evidence;
mod imports;
mod json;
mod log;
mod maintenance;
mod me;
mod metrics;
mod new_operation;
mod ocsf;
mod openapi;
mod operations;
mod paging;
mod people;
mod probes;
mod reviews;
pub(crate) mod routes;
mod runs;
mod search;
mod secrets;
mod sessions;
mod tool_changes;
mod verification;
mod wait;
mod webhooks;

pub use actions::{Rehearsed, Trial};
pub use agent_keys::{IssuedKey, KeyLookup, NewAgentKey};
pub use agents::{AgentList, NewBinding};
pub use answers::{Changed, WithOperation};
pub use config::ConfigStatus;
pub use credentials::{CredentialView, Issued, NewCredential};
pub use erasures::{Erased, ErasedName, Erasure};
pub use evidence::RECORDS_AT_MOST_HEADER;
pub use imports::{ExternalEvents, LineOutcome};
pub use maintenance::NewRotation;
pub use me::{Me, NewOwnKey};
pub use ocsf::{LineResult, denial_in};
pub use people::{NewOffboarding, Offboarded, RevokedKey, SsoStatus};
pub use reviews::{Review, ReviewList};
pub use routes::document;
pub use runs::NewRun;
pub use secrets::{NewSecret, SecretView};
pub use tool_changes::{
    Acceptance, ChangeKind, ChangeToAccept, SourceProblemView, SourceReport, ToolChangeView,
};
pub use verification::{Verification, verification_router};
pub use webhooks::Skip;

// These are not REST's own, but this is the path by which other crates know them.
pub use crate::http::server::{serve, tls_acceptor};
pub use crate::queries::params::Day;
pub use crate::router::router;
