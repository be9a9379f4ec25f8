//! Talon's use cases and their effects, as services. Rules live in the domain, not here.
//!
//! [`Talon::start`] opens an installation and builds the services. Each owns its state, and is handed the
//! others that it needs. An adapter gets a [`VerifiedCaller`] from [`Access`], a [`Permit`] from that, and hands the
//! permit to the service that it calls. Only a command changes the state, and only the writer decides one.
//!
//! The modules import one way. In this list, each uses only those before it:
//!
//! | Modules | Job |
//! |---|---|
//! | `support`, `error`, `requests` | Plumbing, faults, and requests as adapters hand them over |
//! | `storage`, `offline` | Keys and sealed files; work on a log that is not open |
//! | `cluster`, `admission`, `identity` | Other nodes; shares; a supervisor's token, and the identity provider |
//! | `detection` | The model, the external scanner and the reading of PDFs |
//! | `ledger` | Typed commands to the writer, and reads of its state |
//! | `permits`, `refusals`, `people` | Who may do what; the record of those who are turned away; opaque ids |
//! | `secrets`, `destinations`, `policy` | The vault; where actions go; the generation in force |
//! | `foundation` | Those parts together, for the services' constructors |
//! | `telemetry` | Records as evidence and traces for exporters |
//! | `access`, `views`, `health`, `upkeep`, `webhooks`, `witnesses` | Who is calling; reading; readiness; deadlines and the clock; notices; cosignatures |
//! | `calls`, `actions`, `runs`, `audit` | Model calls; operations; native runs; the log as evidence |
//! | `interception` | The calls that OpenShell's gateway asks about |
//! | `talon` | Opening and wiring |

mod access;
mod actions;
mod admission;
mod audit;
mod calls;
mod cluster;
mod compat;
mod destinations;
mod detection;
mod error;
mod foundation;
mod health;
mod identity;
mod interception;
mod ledger;
mod offline;
mod people;
mod permits;
mod policy;
mod refusals;
mod requests;
mod runs;
mod secrets;
mod storage;
mod support;
mod talon;
mod telemetry;
mod upkeep;
mod views;
mod webhooks;
mod witnesses;

pub use access::agent_keys::IssuedAgentKey;
pub use access::assertion::{ASSERTION_HEADER, Assertion, RequestTarget};
pub use access::people::{FoundName, Offboarding};
pub use access::service::{Access, IssuedCredential};
pub use access::sign_in::SignIn;
pub use access::single_sign_on::{BegunSignIn, FinishedSignIn, ProviderAnswer, SignInPurpose};
pub use access::tickets::LoginSecret;
pub use actions::attempt::Attempted;
pub use actions::establish::{EstablishedOperation, NewOperation, Origin, Rehearsal};
pub use actions::reply::Reply;
pub use actions::review::{ApprovalDecision, CheckedOutcome};
pub use actions::service::Actions;
pub use actions::tool_result::ToolResult;
pub use actions::tools::ToolInvocation;
pub use admission::descriptors::Descriptors;
pub use admission::lease::Lease;
pub use admission::pool::Resource;
pub use admission::service::Admission;
pub use admission::share::{Overloaded, Party, Share};
pub use admission::turns::Work;
pub use audit::backup::{ArchiveKind, PendingArchive};
pub use audit::erasable::{Erasable, FoundContent, NotErased, PermanentId};
pub use audit::erasure::ErasureReceipt;
pub use audit::import::{Import, ImportedDenial, Reported};
pub use audit::rotation::{NewKeys, Rotated};
pub use audit::service::Audit;
pub use audit::status::LogStatus;
pub use audit::verification::BackgroundVerification;
pub use calls::proxy::answer::{ExplainedAnswer, ProxyAnswer, Relayed, ReplyBody};
pub use calls::proxy::request::{FallbackRequest, KeyHolder, ProxyRequest};
pub use calls::sandbox::exchange::{
    BROKEN_STREAM, BodyMode, HeadAnswer, ResponseExchange, ResponseHead, UnitAnswer,
};
pub use calls::sandbox::request::{Answer, Socket};
pub use calls::service::Calls;
#[allow(deprecated)]
pub use compat::{Asked, Asserted};
pub use detection::pdfs::read_pdfs_with;
pub use detection::slow_detectors::DetectorCheck;
pub use error::Fault;
pub use health::service::{Health, Unready};
pub use identity::key_set::fetch_keys;
pub use identity::oidc::SignInFailure;
pub use interception::{GatewayCaller, GatewayRequest, Interceptions};
pub use ledger::service::CommandEffect;
pub use offline::history::History;
pub use offline::migration::Migration;
pub use offline::remains::{LossForecast, Remains};
pub use offline::repair::Repaired;
pub use offline::successor::Succeeding;
pub use offline::verifier::Verifier;
pub use people::names::NameBook;
pub use permits::caller::{Acting, CallerKind, Principal, SignedInPerson, VerifiedCaller};
pub use permits::rules::{
    AccessDenied, AccessRule, AdminPermit, AgentOrAdminPermit, AgentOrApproverPermit, AgentPermit,
    ApproverPermit, AuditPermit, Permit, PersonPermit, ReadPermit, SignedExportPermit,
};
pub use policy::active::Active;
pub use policy::pins::findings::{SourceProblem, ToolChange};
pub use policy::publisher::FileStatus;
pub use policy::service::Policies;
pub use refusals::undecided::Undecided;
pub use requests::http::{DelegatedRequest, HttpRequest};
pub use runs::service::{NewRun, Runs, StartedRun};
pub use secrets::{SECRET_BYTES_MAX, SecretToStore, Secrets};
pub use storage::admin_key::AdminKey;
pub use storage::contents::{Contents, Disclosure};
pub use storage::data_dir::{DataDir, Lock};
pub use storage::keys::new_credential;
pub use storage::mode::Mode;
pub use storage::replacement::Continued;
pub use support::egress::Egress;
pub use support::http::http_client;
pub use support::metrics::Metrics;
pub use support::{blocking, now};
pub use talon::open::Startup;
pub use talon::services::Talon;
pub use telemetry::batch::DescribeEvidence;
pub use views::{ChangeWatch, SignedView, StateRows, Views};
pub use webhooks::service::Webhooks;
pub use webhooks::status::WebhookStatus;
pub use witnesses::status::WitnessStatus;
