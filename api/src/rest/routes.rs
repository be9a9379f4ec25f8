//! Every route of the REST API, with the permit that it needs and its description.

use std::sync::LazyLock;

use axum::http::header;
use axum::response::IntoResponse;
use serde_json::Value;
use talon_projections::catalog::ActionView;
use talon_projections::compliance::ComplianceReport;
use talon_projections::cost::CostReport;
use talon_projections::evidence::{Evidence, WholeCall};
use talon_projections::fleet::AgentView;
use talon_projections::keys::{KeyView, PersonView};
use talon_projections::operation::{ApprovalView, OperationView};
use talon_projections::run::RunView;
use talon_projections::search::SearchResults;
use talon_projections::session::Session;
use talon_projections::tail::Line;
use talon_runtime::{
    AdminPermit, AgentOrAdminPermit, AgentOrApproverPermit, AgentPermit, ApproverPermit,
    AuditPermit, LogStatus, PersonPermit, ReadPermit, Rotated, SignedExportPermit, WebhookStatus,
};

use super::action_gateway::{Attempt, Established, Report};
use super::actions::{Rehearsed, Trial};
use super::agent_keys::{IssuedKey, KeyLookup, NewAgentKey};
use super::agents::{AgentList, NewBinding};
use super::answers::{Changed, WithOperation};
use super::config::ConfigStatus;
use super::credentials::{CredentialView, Issued, NewCredential};
use super::erasures::{Erased, Erasure};
use super::imports::{ExternalEvents, LineOutcome};
use super::maintenance::NewRotation;
use super::me::{Me, NewOwnKey};
use super::new_operation::NewOperation;
use super::openapi::{DocumentedRoutes, summary};
use super::paging::ListParams;
use super::people::{NewOffboarding, Offboarded, SsoStatus};
use super::reviews::{Review, ReviewList};
use super::runs::NewRun;
use super::secrets::{NewSecret, SecretView};
use super::tool_changes::{Acceptance, SourceReport, ToolChangeView};
use super::wait::WaitParams;
use super::{
    Skip, action_gateway, actions, agent_keys, agents, compliance, config, costs, credentials,
    erasures, events, evidence, imports, log, maintenance, me, metrics, operations, people, probes,
    reviews, runs, search, secrets, sessions, tool_changes, verification, webhooks,
};
use crate::decisions::{Decision, Reconciliation};
use crate::http::routing::{Anyone, delete, get, post, put};
use crate::queries::compliance::ComplianceParams;
use crate::queries::costs::CostParams;
use crate::queries::evidence::{EvidenceParams, ExportParams};
use crate::queries::params::OwnerParams;

/// The routes, in the order in which the document lists them.
pub(crate) fn all() -> DocumentedRoutes {
    let mut routes = DocumentedRoutes::default();
    add_probes(&mut routes);
    add_action_gateway(&mut routes);
    add_runs(&mut routes);
    add_reviews(&mut routes);
    add_views(&mut routes);
    add_administration(&mut routes);
    add_keys_and_people(&mut routes);
    add_audit(&mut routes);
    routes
}

/// The OpenAPI document of the REST API. It comes from the same table as the routes themselves.
pub fn document() -> Value {
    all().into_document()
}

fn add_probes(routes: &mut DocumentedRoutes) {
    routes.add(
        get::<AuditPermit>("/metrics"),
        metrics::scrape,
        summary("Metrics for Prometheus").sends("application/openmetrics-text"),
    );
    routes.add(
        get::<Anyone>("/health"),
        probes::health,
        summary("The process answers").gives::<Value>(),
    );
    routes.add(
        get::<Anyone>("/v1/health"),
        probes::health,
        summary("The process answers").gives::<Value>(),
    );
    routes.add(
        get::<Anyone>("/ready"),
        probes::ready,
        summary("Whether the log takes records").gives::<Value>().with_statuses(&[200, 503]),
    );
    routes.add(
        get::<Anyone>("/openapi.json"),
        serve_document,
        summary("This document").gives::<Value>(),
    );
    routes.add(
        get::<Anyone>("/v1/openapi.json"),
        serve_document,
        summary("This document").gives::<Value>(),
    );
}

fn add_action_gateway(routes: &mut DocumentedRoutes) {
    routes.add(
        post::<AgentPermit>("/v1/action-operations"),
        action_gateway::establish,
        summary("Bind an id to an action and its exact arguments")
            .body::<NewOperation>()
            .gives::<Established>()
            .with_statuses(&[200, 201, 202, 403]),
    );
    routes.add(
        get::<AgentPermit>("/v1/action-operations/{id}"),
        action_gateway::operation,
        summary("An operation").query::<WaitParams>().gives::<WithOperation>(),
    );
    routes.add(
        post::<AgentPermit>("/v1/action-operations/{id}/attempts"),
        action_gateway::attempt,
        summary("Make one attempt, whatever its outcome").gives::<Attempt>(),
    );
    routes.add(
        post::<AgentPermit>("/v1/action-operations/{id}/attempts/{attempt}/outcome"),
        action_gateway::report,
        summary("Report the outcome of an external attempt").body::<Report>().gives::<Attempt>(),
    );
    routes.add(
        post::<AgentPermit>("/v1/action-operations/{id}/cancel"),
        action_gateway::cancel,
        summary("Withdraw an operation").gives::<WithOperation>(),
    );
    routes.add(
        get::<AgentOrApproverPermit>("/v1/approvals/{id}"),
        action_gateway::approval,
        summary("An approval").query::<WaitParams>().gives::<WithOperation>(),
    );
}

fn add_runs(routes: &mut DocumentedRoutes) {
    routes.add(
        post::<AgentPermit>("/v1/runs"),
        runs::start,
        summary("Start a run. An Idempotency-Key header makes it repeatable")
            .body::<NewRun>()
            .gives::<RunView>()
            .with_statuses(&[200, 202]),
    );
    routes.add(
        post::<AdminPermit>("/v1/agents/{name}/runs"),
        runs::start_for,
        summary("Start a run of an agent's")
            .body::<NewRun>()
            .gives::<RunView>()
            .with_statuses(&[200, 202]),
    );
    routes.add(
        get::<ReadPermit>("/v1/runs"),
        runs::list,
        summary("Runs").query::<ListParams>().gives::<Vec<RunView>>(),
    );
    routes.add(
        get::<ReadPermit>("/v1/runs/{id}"),
        runs::show,
        summary("A run").query::<WaitParams>().gives::<RunView>(),
    );
    routes.add(
        post::<AgentOrAdminPermit>("/v1/runs/{id}/cancel"),
        runs::cancel,
        summary("Cancel a run").gives::<RunView>(),
    );
}

fn add_reviews(routes: &mut DocumentedRoutes) {
    routes.add(
        get::<ApproverPermit>("/v1/reviews"),
        reviews::list,
        summary("What this approver may decide, the oldest first")
            .query::<ListParams>()
            .gives::<ReviewList>(),
    );
    routes.add(
        get::<ApproverPermit>("/v1/reviews/{id}"),
        reviews::show,
        summary("One approval with its exact values").gives::<Review>(),
    );
    routes.add(
        post::<ApproverPermit>("/v1/approvals/{id}/decisions"),
        reviews::decide,
        summary("Approve or reject").body::<Decision>().gives::<WithOperation>(),
    );
    routes.add(
        post::<ApproverPermit>("/v1/action-operations/{id}/reconciliation"),
        reviews::reconcile,
        summary("Settle an unknown outcome")
            .query::<OwnerParams>()
            .body::<Reconciliation>()
            .gives::<WithOperation>(),
    );
}

fn add_views(routes: &mut DocumentedRoutes) {
    routes.add(
        get::<ReadPermit>("/v1/sessions"),
        sessions::list,
        summary("Sessions").query::<ListParams>().gives::<Vec<Session>>(),
    );
    routes.add(
        get::<ReadPermit>("/v1/sessions/{id}"),
        sessions::show,
        summary("A session with its timeline")
            .query::<sessions::SessionParams>()
            .gives::<Session>(),
    );
    routes.add(
        post::<AgentOrAdminPermit>("/v1/sessions/{id}/complete"),
        sessions::complete,
        summary("Complete a session").query::<OwnerParams>().gives::<sessions::Completed>(),
    );
    routes.add(
        get::<ReadPermit>("/v1/operations"),
        operations::list,
        summary("Operations").query::<ListParams>().gives::<Vec<OperationView>>(),
    );
    routes.add(
        get::<ReadPermit>("/v1/operations/{id}"),
        operations::show,
        summary("An operation, by any of its ids").query::<OwnerParams>().gives::<OperationView>(),
    );
    routes.add(
        get::<ReadPermit>("/v1/approvals"),
        operations::approvals,
        summary("Approvals").query::<ListParams>().gives::<Vec<ApprovalView>>(),
    );
    routes.add(
        get::<ReadPermit>("/v1/actions"),
        actions::list,
        summary("The action catalogs").query::<OwnerParams>().gives::<Vec<ActionView>>(),
    );
    routes.add(
        get::<ReadPermit>("/v1/agents"),
        agents::list,
        summary("The fleet").query::<agents::AgentsParams>().gives::<AgentList>(),
    );
    routes.add(
        get::<ReadPermit>("/v1/agents/{name}"),
        agents::show,
        summary("An agent with its effective policy").gives::<AgentView>(),
    );
    routes.add(
        get::<ReadPermit>("/v1/costs"),
        costs::report,
        summary("Costs").query::<CostParams>().gives::<CostReport>().sends("text/csv"),
    );
    routes.add(
        get::<ReadPermit>("/v1/evidence"),
        evidence::list,
        summary("Evidence records").query::<EvidenceParams>().gives::<Vec<Evidence>>(),
    );
    routes.add(
        get::<ReadPermit>("/v1/evidence/{id}"),
        evidence::show,
        summary("An evidence record").gives::<Evidence>(),
    );
    routes.add(
        get::<ReadPermit>("/v1/evidence/{id}/call"),
        evidence::whole_call,
        summary("The whole model call that a record belongs to").gives::<WholeCall>(),
    );
    routes.add(
        get::<ReadPermit>("/v1/search"),
        search::all,
        summary("Whatever a piece of text names")
            .query::<search::SearchParams>()
            .gives::<SearchResults>(),
    );
    routes.add(
        get::<ReadPermit>("/v1/events"),
        events::feed,
        summary("Evidence records as they are written")
            .query::<events::FeedParams>()
            .sends("text/event-stream"),
    );
}

fn add_administration(routes: &mut DocumentedRoutes) {
    routes.add(
        post::<AdminPermit>("/v1/agents/{name}/enable"),
        agents::switch::<true>,
        summary("Enable an agent").gives::<Changed>(),
    );
    routes.add(
        post::<AdminPermit>("/v1/agents/{name}/disable"),
        agents::switch::<false>,
        summary("Disable an agent").gives::<Changed>(),
    );
    routes.add(
        post::<AdminPermit>("/v1/agents/{name}/bindings"),
        agents::bind,
        summary("Bind a sandbox").body::<NewBinding>().gives::<Changed>(),
    );
    routes.add(
        delete::<AdminPermit>("/v1/agents/{name}/bindings/{sandbox}"),
        agents::unbind,
        summary("End a binding").gives::<Changed>(),
    );
    routes.add(
        post::<AdminPermit>("/v1/agents/{name}/rehearsals"),
        actions::rehearse,
        summary("Judge an operation and store nothing").body::<Trial>().gives::<Rehearsed>(),
    );
    routes.add(
        get::<AdminPermit>("/v1/sources"),
        tool_changes::report,
        summary("The MCP servers' changes that await accepting, and their problems")
            .gives::<SourceReport>(),
    );
    routes.add(
        post::<AdminPermit>("/v1/agents/{name}/tool-acceptances"),
        tool_changes::accept,
        summary("Accept new or reworded MCP tools")
            .body::<Acceptance>()
            .gives::<Vec<ToolChangeView>>(),
    );
    routes.add(
        get::<AdminPermit>("/v1/config"),
        config::status,
        summary("The generation in force").gives::<ConfigStatus>(),
    );
    routes.add(
        post::<AdminPermit>("/v1/config/reload"),
        config::reload,
        summary("Read the files now").gives::<ConfigStatus>(),
    );
    routes.add(
        get::<AdminPermit>("/v1/webhooks"),
        webhooks::list,
        summary("How far each webhook and exporter has got").gives::<Vec<WebhookStatus>>(),
    );
    routes.add(
        post::<AdminPermit>("/v1/webhooks/{name}/pause"),
        webhooks::switch::<true>,
        summary("Send it nothing, and keep its place in the log").gives::<Changed>(),
    );
    routes.add(
        post::<AdminPermit>("/v1/webhooks/{name}/resume"),
        webhooks::switch::<false>,
        summary("Go on from where it was paused").gives::<Changed>(),
    );
    routes.add(
        post::<AdminPermit>("/v1/webhooks/{name}/skip"),
        webhooks::skip,
        summary("Give up records that it has not taken").body::<Skip>().gives::<Changed>(),
    );
    routes.add(
        get::<AdminPermit>("/v1/credentials"),
        credentials::list,
        summary("Approvers and read-only keys").gives::<Vec<CredentialView>>(),
    );
    routes.add(
        post::<AdminPermit>("/v1/credentials"),
        credentials::issue,
        summary("Issue a credential").body::<NewCredential>().gives::<Issued>(),
    );
    routes.add(
        delete::<AdminPermit>("/v1/credentials/{id}"),
        credentials::revoke,
        summary("Revoke a credential").gives::<Changed>(),
    );
    routes.add(
        get::<AdminPermit>("/v1/secrets"),
        secrets::list,
        summary("The vault's names").gives::<Vec<SecretView>>(),
    );
    routes.add(
        put::<AdminPermit>("/v1/secrets/{name}"),
        secrets::set,
        summary("Store a secret").body::<NewSecret>(),
    );
    routes.add(
        delete::<AdminPermit>("/v1/secrets/{name}"),
        secrets::delete,
        summary("Erase a secret"),
    );
    routes.add(
        post::<AdminPermit>("/v1/secrets/{name}/rotate"),
        secrets::rotate,
        summary("Encrypt a secret again"),
    );
}

fn add_keys_and_people(routes: &mut DocumentedRoutes) {
    routes.add(
        get::<AdminPermit>("/v1/agents/{name}/keys"),
        agent_keys::list,
        summary("An agent's keys").gives::<Vec<KeyView>>(),
    );
    routes.add(
        post::<AdminPermit>("/v1/agents/{name}/keys"),
        agent_keys::issue,
        summary("Issue one more key").body::<NewAgentKey>().gives::<IssuedKey>(),
    );
    routes.add(
        delete::<AdminPermit>("/v1/agents/{name}/keys/{id}"),
        agent_keys::revoke,
        summary("Revoke a key").gives::<Changed>(),
    );
    routes.add(
        post::<AdminPermit>("/v1/key-lookups"),
        agent_keys::look_up,
        summary("Find out whose a key is").body::<KeyLookup>().gives::<KeyView>(),
    );
    routes.add(
        get::<AdminPermit>("/v1/people"),
        people::list,
        summary("Those who have signed in or been issued a key").gives::<Vec<PersonView>>(),
    );
    routes.add(
        post::<AdminPermit>("/v1/offboardings"),
        people::offboard,
        summary("End a person's sign-ins, keys and credentials")
            .body::<NewOffboarding>()
            .gives::<Offboarded>(),
    );
    routes.add(
        get::<AdminPermit>("/v1/sso"),
        people::check_single_sign_on,
        summary("Ask the identity provider whether it can be used").gives::<SsoStatus>(),
    );
    routes.add(
        get::<PersonPermit>("/v1/me"),
        me::show,
        summary("The person who has signed in").gives::<Me>(),
    );
    routes.add(
        post::<PersonPermit>("/v1/me/keys"),
        me::issue_key,
        summary("Make a key of one's own").body::<NewOwnKey>().gives::<IssuedKey>(),
    );
    routes.add(
        delete::<PersonPermit>("/v1/me/keys/{name}/{id}"),
        me::revoke_key,
        summary("Revoke a key of one's own").gives::<Changed>(),
    );
    routes.add(
        delete::<Anyone>("/v1/me/sign-in"),
        me::sign_out,
        summary("End the token of `talon login` that is sent as a bearer token"),
    );
}

fn add_audit(routes: &mut DocumentedRoutes) {
    routes.add(
        get::<AdminPermit>("/v1/log/records"),
        log::records,
        summary("The log's own records").query::<log::RecordsParams>().gives::<Vec<Line>>(),
    );
    routes.add(
        get::<AdminPermit>("/v1/log/verification"),
        verification::verify,
        summary("Verify the log on disk")
            .query::<verification::VerifyParams>()
            .gives::<verification::Verification>(),
    );
    routes.add(
        get::<SignedExportPermit>("/v1/log/verifier-key"),
        log::verifier_key,
        summary("The key that verifies checkpoints").sends("text/plain"),
    );
    routes.add(
        get::<AuditPermit>("/v1/log/checkpoint"),
        log::checkpoint,
        summary("A checkpoint of the head").query::<log::CheckpointParams>().sends("text/plain"),
    );
    routes.add(
        get::<AuditPermit>("/v1/log/status"),
        log::status,
        summary("The log's verification, witnesses and clock").gives::<LogStatus>(),
    );
    routes.add(
        get::<AuditPermit>("/v1/log/consistency"),
        log::consistency,
        summary("Proof that one tree begins another")
            .query::<log::ConsistencyParams>()
            .gives::<log::Consistency>(),
    );
    routes.add(
        get::<ReadPermit>("/v1/evidence/export"),
        evidence::export,
        summary("Evidence as a file").query::<ExportParams>().sends("*/*"),
    );
    routes.add(
        get::<SignedExportPermit>("/v1/compliance/report"),
        compliance::report,
        summary("A tenant's use cases over a period, for an auditor")
            .query::<ComplianceParams>()
            .gives::<ComplianceReport>()
            .sends("text/html"),
    );
    routes.add(
        get::<AdminPermit>("/v1/log/archive"),
        maintenance::log_archive,
        summary("The log").sends("application/octet-stream"),
    );
    routes.add(
        get::<AdminPermit>("/v1/backup"),
        maintenance::backup,
        summary("The log and its sealed data").sends("application/octet-stream"),
    );
    routes.add(
        post::<AdminPermit>("/v1/keys/rotate"),
        maintenance::rotate_keys,
        summary("Rotate keys").body::<NewRotation>().gives::<Rotated>(),
    );
    routes.add(
        post::<AdminPermit>("/v1/erasures"),
        erasures::erase,
        summary("Destroy sealed content").body::<Erasure>().gives::<Erased>(),
    );
    routes.add(
        get::<AuditPermit>("/v1/erasures/{id}/receipt"),
        erasures::receipt,
        summary("A signed export of an erasure's records").sends("application/json"),
    );
    routes.add(
        post::<AdminPermit>("/v1/external-events"),
        imports::import,
        summary("Import a runtime's own denials")
            .body::<ExternalEvents>()
            .gives::<Vec<LineOutcome>>(),
    );
}

/// Anyone may ask for the document, so all get the same bytes and none costs memory of its own.
async fn serve_document() -> impl IntoResponse {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| document().to_string());
    ([(header::CONTENT_TYPE, "application/json")], DOCUMENT.as_str())
}
