//! Every public path of the first release. This file stops compiling if one of them is lost.
//!
//! The root paths of `talon_domain` are listed in its own `compat.rs`.
#![allow(deprecated, unused_imports)]

mod api_openshell {
    use talon_api::openshell::{TlsError, connections, serve, transport};
}

mod api_proxy {
    use talon_api::proxy::router;
}

mod api_rest {
    use talon_api::rest::{
        AgentList, Changed, ConfigStatus, CredentialView, Day, Erased, Erasure, ExternalEvents,
        Issued, LineOutcome, LineResult, NewBinding, NewCredential, NewRotation, NewRun, NewSecret,
        Rehearsed, Review, ReviewList, SecretView, Trial, Verification, WithOperation, denial_in,
        document, router, serve, tls_acceptor, verification_router,
    };
}

mod config {
    use talon_config::{
        AGENT_FILE, AgentSource, CONFIG_FILE, Config, Criticality, Identity, InputSchema,
        Installation, KeySource, Loaded, OfNode, OpenShell, PiiAllow, Problem, Profile, Proxy,
        Settings, Sources, Tls, Watched, Webhook, schemas,
    };
}

mod engine {
    use talon_engine::{
        Committed, Engine, EngineError, Fold, FoldView, Hosted, Reader, Replay, RowCache, Setup,
        Shared, State, SubmitError, decode_in_order, entry_of, verifier_key_in,
    };
}

mod inspect {
    use talon_inspect::{
        Changes, Detectors, Exemptions, Inspection, InvalidRecognizer, Pseudonyms, REPLY_BYTES_MAX,
        ReplyReader, Request, Setting, Stream, built_in_rules, error_body, inspect, inspect_text,
        socket_route, with_model,
    };
}

mod log {
    use talon_log::{
        Appender, Archive, ArchiveWriter, Checkpoint, CheckpointSigner, Damage, DamageKind,
        Database, Depth, EVENT_BYTES_MAX, Hash, Head, Item, LogError, Part, PrivateCopy, Prover,
        Reading, Record, Replication, RowWrite, SharedHead, SigningKey, Store, Table, Trust, Turn,
        Verification, Verified, VerifierKey, VerifierKeyIn, View, create_private_dir, root_over,
        write_durably,
    };
}

mod projections {
    use talon_projections::{
        Cursor, FOLDS, Order, Page, Scope, Selection, Until, is_hidden, visible,
    };
}

mod projections_catalog {
    use talon_projections::catalog::of;
}

mod projections_cost {
    use talon_projections::cost::{CostQuery, Costs, Grouping};
}

mod projections_effective {
    use talon_projections::effective::of;
}

mod projections_evidence {
    use talon_projections::evidence::{ActionLifecycle, Filter, Index, RunLifecycle, id_of};
}

mod projections_export {
    use talon_projections::export::{
        Content, Export, Followed, Format, Invalid, Proven, Sealed, verify,
    };
}

mod projections_fleet {
    use talon_projections::fleet::Fleet;
}

mod projections_operation {
    use talon_projections::operation::{Exact, Operations};
}

mod projections_session {
    use talon_projections::session::{Retold, Sessions, Status};
}

mod projections_trend {
    use talon_projections::trend::{Step, Window, of};
}

mod projections_what_if {
    use talon_projections::what_if::WhatIf;
}

mod runtime {
    use talon_runtime::{
        ASSERTION_HEADER, Acting, Active, AdminKey, Answer, Asked, Asserted, Attempted, BodyMode,
        Contents, Continued, DataDir, DelegatedRequest, Disclosure, Erasable, Fault, FileStatus,
        HeadAnswer, History, HttpRequest, KeyHolder, Lock, Metrics, Migration, Mode, NewKeys,
        NewOperation, NewRun, Origin, Principal, ProxyAnswer, ProxyRequest, Rehearsal, Relayed,
        Reply, ReplyBody, Reported, ResponseExchange, ResponseHead, Rotated, SECRET_BYTES_MAX,
        SignIn, Socket, Succeeding, Talon, ToolResult, Undecided, UnitAnswer, Verifier,
        WebhookStatus, blocking, fetch_keys, http_client, new_credential, now,
    };
}
