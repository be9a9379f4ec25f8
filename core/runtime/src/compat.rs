//! Public items of earlier releases that have been replaced.
//!
//! These methods take no permit, as they never did. Whoever calls them has checked the caller itself.
#![allow(deprecated)]

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;

use secrecy::SecretString;
use talon_config::{Installation, Problem, Sources};
use talon_domain::access::{Actor, Administrator, Credential, Role};
use talon_domain::action::{Operation, Step};
use talon_domain::call::Method;
use talon_domain::command::Command;
use talon_domain::denial::Attribution;
use talon_domain::event::KeyKind;
use talon_domain::ids::{
    ActionName, AgentName, CredentialId, Digest, OperationId, OperationRef, Owner, PersonName,
    RunId, RuntimeRef, SecretName, TenantId,
};
use talon_domain::run::{Run, RunStep, Transcript};
use talon_engine::{Committed, Engine, Hosted, Reader};
use talon_log::{CheckpointSigner, Replication};

use crate::access::service::Access;
use crate::policy::rollout::ReloadCause;
use crate::runs::service::Starter;
use crate::secrets::VaultChange;
use crate::{
    Acting, Active, AdminKey, Answer, ApprovalDecision, ArchiveKind, Attempted, CheckedOutcome,
    Contents, DelegatedRequest, Disclosure, Erasable, Fault, FileStatus, FoundContent, Import,
    KeyHolder, Lock, Metrics, Mode, NewKeys, NewOperation, NewRun, Origin, Party, Principal,
    ProxyAnswer, ProxyRequest, Rehearsal, Reported, RequestTarget, ResponseExchange, ResponseHead,
    Rotated, SecretToStore, SignIn, Socket, Startup, Talon, ToolInvocation, ToolResult, Undecided,
    Verifier, WebhookStatus,
};

/// Whether an operator asked for a reload.
#[deprecated(note = "`Policies::reload` is always an operator's")]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Asked {
    Yes,
    No,
}

/// What an assertion is good for.
#[deprecated(note = "use `RequestTarget` and `Assertion::covers`")]
pub struct Asserted<'a> {
    pub method: Method,
    pub path: &'a str,
    pub query: &'a str,
    pub body: &'a [u8],
}

/// Opening, and the state of the process.
impl Talon {
    #[deprecated(note = "use `Talon::start`")]
    pub async fn open(
        sources: Sources,
        installation: Installation,
        admin_key: AdminKey,
        (mode, lock): (Mode, Lock),
        projections: &'static [Hosted],
    ) -> Result<Arc<Self>, Fault> {
        Self::start(Startup { sources, installation, admin_key, mode, lock, projections }).await
    }

    #[deprecated(note = "use `views()` to read, and a service's method to change anything")]
    pub fn engine(&self) -> &Engine {
        self.ledger.engine()
    }

    #[deprecated(note = "use `health().register_metrics`")]
    pub fn metrics(&self) -> &Metrics {
        self.health().metrics()
    }

    #[deprecated(note = "use `health().attention`")]
    pub fn attention(&self) -> Vec<String> {
        self.health().attention_messages()
    }

    #[deprecated(note = "use `health().register_metrics`")]
    pub fn disk_free_bytes(&self) -> u64 {
        self.health().disk().free_bytes()
    }

    #[deprecated(note = "use `health().status`")]
    pub fn disk_warning(&self) -> Option<Problem> {
        self.health().disk().warning()
    }

    #[deprecated(note = "use `health().storage_warnings`")]
    pub async fn replication(&self) -> Result<Option<Replication>, Fault> {
        self.health().replication().await
    }

    #[deprecated(note = "use `webhooks().status`")]
    pub async fn webhook_status(&self) -> Result<Vec<WebhookStatus>, Fault> {
        self.webhooks().status_of_all().await
    }
}

/// Policy.
impl Talon {
    #[deprecated(note = "use `policy().active`")]
    pub fn active(&self) -> Result<Arc<Active>, Fault> {
        self.policy().active()
    }

    #[deprecated(note = "use `policy().file_status`")]
    pub fn file_status(&self) -> FileStatus {
        self.policy().file_status()
    }

    #[deprecated(note = "the services catch up by themselves")]
    pub async fn catch_up(&self) {
        self.policy().catch_up().await;
    }

    #[deprecated(note = "use `policy().reload`")]
    pub async fn reload(self: &Arc<Self>, asked: Asked) -> Result<(), Fault> {
        let cause = match asked {
            Asked::Yes => ReloadCause::Operator(Administrator::AdminKey),
            Asked::No => ReloadCause::Routine,
        };
        self.policy().reload_for(cause).await
    }

    #[deprecated(note = "use `switch_agent`, `bind` or `unbind` of `policy()`")]
    pub async fn command_agent(self: &Arc<Self>, command: Command) -> Result<Committed, Fault> {
        self.policy().retry_after_reload(|| self.engine().submit(command.clone())).await
    }

    #[deprecated(note = "use `policy().source_problem`")]
    pub fn source_problem(&self, agent: &AgentName, action: &ActionName) -> Option<String> {
        self.policy().source_problem(agent, action)
    }
}

/// Access.
impl Talon {
    #[deprecated(note = "use `access().identify`")]
    pub fn admin_key(&self) -> &AdminKey {
        self.access().admin_key()
    }

    #[deprecated(note = "use `access().identify`")]
    pub async fn authenticate(&self, presented: &str) -> Result<Option<Principal>, Fault> {
        let caller = self.access().holder_of(presented).await?;
        Ok(caller.map(|caller| caller.principal().clone()))
    }

    #[deprecated(note = "use `access().issue_credential`")]
    pub async fn issue_credential(
        &self,
        name: PersonName,
        role: Role,
    ) -> Result<(CredentialId, SecretString), Fault> {
        let issued = self.access().issue(Administrator::AdminKey, name, role, None).await?;
        Ok((issued.id, issued.key))
    }

    #[deprecated(note = "use `access().identify_sandbox`")]
    pub fn verify_assertion(&self, assertion: &str, to: &Asserted<'_>) -> Option<Acting> {
        let target = RequestTarget { method: to.method, path: to.path, query: to.query };
        let assertion = self.access().read_assertion(assertion, target)?;
        match assertion.caller().principal() {
            Principal::Agent(acting) if assertion.covers(to.body) => Some(acting.clone()),
            _ => None,
        }
    }

    #[deprecated(note = "use `access().sign_in`")]
    pub async fn sign_in(&self, key: &str) -> Result<Option<String>, Fault> {
        self.access().cookie_for(key).await
    }

    #[deprecated(note = "use `access().signed_in`")]
    pub async fn signed_in(&self, cookie: &str) -> Result<Option<SignIn>, Fault> {
        self.access().signed_in(cookie).await
    }

    #[deprecated(note = "use `access().end_cookie`, which holds on every node")]
    pub fn sign_out(&self, sign_in: &SignIn) {
        self.access().forget_cookie(sign_in);
    }
}

/// Secrets.
impl Talon {
    #[deprecated(note = "use `secrets().set`")]
    pub async fn set_secret(
        self: &Arc<Self>,
        name: SecretName,
        value: SecretString,
        (tenants, agents): (Vec<TenantId>, Vec<AgentName>),
    ) -> Result<(), Fault> {
        self.secrets()
            .change(
                Administrator::AdminKey,
                name,
                VaultChange::Set(SecretToStore { value, tenants, agents }),
            )
            .await
    }

    #[deprecated(note = "use `secrets().reseal`")]
    pub async fn reseal_secret(self: &Arc<Self>, name: SecretName) -> Result<(), Fault> {
        self.secrets().change(Administrator::AdminKey, name, VaultChange::Reseal).await
    }

    #[deprecated(note = "use `secrets().delete`")]
    pub async fn delete_secret(self: &Arc<Self>, name: SecretName) -> Result<(), Fault> {
        self.secrets().change(Administrator::AdminKey, name, VaultChange::Delete).await
    }

    #[deprecated(note = "use `health().missing_secrets`")]
    pub async fn missing_secrets(&self) -> Result<Vec<SecretName>, Fault> {
        self.health().missing_secrets().await
    }

    #[deprecated(note = "use `health().storage_warnings`")]
    pub async fn lost_secrets(&self) -> Result<Vec<SecretName>, Fault> {
        self.secrets().lost().await
    }
}

/// Model calls.
impl Talon {
    #[deprecated(note = "use `calls().key_holder`")]
    pub async fn key_holder(&self, presented: &str) -> Result<KeyHolder, Undecided> {
        self.calls().key_holder(presented).await
    }

    #[deprecated(note = "use `calls().proxy`")]
    pub async fn proxy(self: &Arc<Self>, request: ProxyRequest) -> ProxyAnswer {
        self.calls().proxy(request).await
    }

    #[deprecated(note = "use `calls().judge_delegated`")]
    pub async fn judge_delegated(self: &Arc<Self>, request: DelegatedRequest) -> Answer {
        self.calls().judge_delegated(request).await
    }

    #[deprecated(note = "use `calls().open_socket`")]
    pub async fn open_socket(
        self: &Arc<Self>,
        request: DelegatedRequest,
    ) -> Result<Socket, Undecided> {
        self.calls().open_socket(request).await
    }

    #[deprecated(note = "use `calls().judge_response`")]
    pub async fn judge_response(&self, head: ResponseHead, exchange: &mut impl ResponseExchange) {
        self.calls().judge_response(head, exchange).await;
    }
}

/// Operations.
impl Talon {
    #[deprecated(note = "use `actions().reference_of`")]
    pub fn operation_ref(&self, owner: &Owner, id: &OperationId) -> Result<OperationRef, Fault> {
        self.actions().reference_for(owner, id)
    }

    #[deprecated(note = "use `actions().operation`")]
    pub async fn find_operation(
        &self,
        reference: OperationRef,
    ) -> Result<Option<Operation>, Fault> {
        self.ledger.find_operation(reference).await
    }

    #[deprecated(note = "use `actions().operation`")]
    pub async fn operation(&self, reference: OperationRef) -> Result<Operation, Fault> {
        self.ledger.operation(reference).await
    }

    #[deprecated(note = "use `cancel` or `report_outcome` of `actions()`")]
    pub async fn operate(&self, reference: OperationRef, step: Step) -> Result<Operation, Fault> {
        self.ledger.take_step(reference, step).await
    }

    #[deprecated(note = "use `actions().establish`")]
    pub async fn establish(
        &self,
        acting: &Acting,
        new: &NewOperation,
        origin: Origin<'_>,
    ) -> Result<(bool, Operation), Fault> {
        let established = self.actions().establish_as(acting, new, origin).await?;
        Ok((established.is_new, established.operation))
    }

    #[deprecated(note = "use `actions().rehearse`")]
    pub fn rehearse(&self, owner: &Owner, new: &NewOperation) -> Result<Rehearsal, Fault> {
        self.actions().rehearse_for(owner, new)
    }

    #[deprecated(note = "use `actions().attempt`")]
    pub async fn attempt(
        self: &Arc<Self>,
        acting: Acting,
        reference: OperationRef,
    ) -> Result<Attempted, Fault> {
        self.actions().attempt_as(acting, reference).await
    }

    #[deprecated(note = "use `actions().disclose`")]
    pub async fn disclose(&self, operation: &Operation) -> Result<Disclosure, Fault> {
        self.actions().disclose_to_owner(operation).await
    }

    #[deprecated(note = "use `actions().decide_approval`")]
    pub async fn decide_approval(
        &self,
        approver: &Credential,
        reference: OperationRef,
        approves: bool,
        reason: &str,
    ) -> Result<Operation, Fault> {
        self.actions().decide_as(approver, reference, ApprovalDecision { approves, reason }).await
    }

    #[deprecated(note = "use `actions().reconcile`")]
    pub async fn reconcile(
        &self,
        approver: &Credential,
        reference: OperationRef,
        succeeded: bool,
        reason: &str,
    ) -> Result<Operation, Fault> {
        let outcome = CheckedOutcome { attempt_id: None, succeeded, reason };
        self.actions().reconcile_as(approver, reference, outcome).await
    }

    #[deprecated(note = "use `actions().new_operation_id`")]
    pub fn new_operation_id(&self, owner: &Owner) -> Result<OperationId, Fault> {
        self.actions().new_id_for(owner)
    }

    #[deprecated(note = "use `actions().call_tool`")]
    pub async fn call_tool(
        self: &Arc<Self>,
        acting: &Acting,
        (id, name, arguments): (OperationId, &str, &str),
        origin: Origin<'_>,
    ) -> Result<ToolResult, Fault> {
        self.actions()
            .call_tool_as(acting, ToolInvocation { id, name, arguments }, origin, None)
            .await
    }

    #[deprecated(note = "use `actions().finish_tool_call`")]
    pub async fn carry_out(
        self: &Arc<Self>,
        acting: &Acting,
        operation: Operation,
    ) -> Result<ToolResult, Fault> {
        self.actions().carry_out(acting, operation).await
    }
}

/// Runs.
impl Talon {
    #[deprecated(note = "use `start` or `start_for` of `runs()`")]
    pub async fn start_run(
        &self,
        (owner, by): (Owner, Actor),
        new: NewRun,
    ) -> Result<(bool, RunId), Fault> {
        let starter = match by {
            Actor::Agent => Starter::Agent(None),
            Actor::Admin => Starter::Administrator(Administrator::AdminKey),
        };
        let started = self.runs().start_as(owner, starter, new).await?;
        Ok((started.is_new, started.id))
    }

    #[deprecated(note = "read it through `views()`")]
    pub async fn run(&self, id: RunId) -> Result<Run, Fault> {
        self.ledger.run(id).await
    }

    #[deprecated(note = "use `runs().cancel`")]
    pub async fn cancel_run(self: &Arc<Self>, id: RunId) -> Result<(), Fault> {
        self.ledger.submit(Command::Run(id, RunStep::Cancel)).await?;
        Ok(())
    }

    #[deprecated(note = "use `runs().transcript`")]
    pub async fn transcript(&self, run: &Run) -> Result<Option<Transcript>, Fault> {
        self.runs().transcript_for(Party::Agent(run.task.owner.agent.clone()), run).await
    }
}

/// The log as evidence.
impl Talon {
    #[deprecated(note = "use `audit().contents`")]
    pub fn contents(&self) -> &Contents {
        self.audit().all_contents()
    }

    #[deprecated(note = "use `audit().verifier`")]
    pub fn verifier(&self) -> Verifier {
        self.audit().new_verifier()
    }

    #[deprecated(note = "use `audit().signed_view`")]
    pub async fn signed_view(&self) -> Result<(Reader, CheckpointSigner), Fault> {
        let view = self.audit().view_to_sign().await?;
        Ok((view.reader, view.signer))
    }

    #[deprecated(note = "use `audit().archive`")]
    pub async fn archive<W: Write>(
        &self,
        is_backup: bool,
    ) -> Result<impl FnOnce(W) -> Result<(), Fault> + Send + use<W>, Fault> {
        let kind = if is_backup { ArchiveKind::Backup } else { ArchiveKind::LogOnly };
        let archive = self.audit().begin_archive(kind).await?;
        Ok(move |output: W| archive.write_to(output))
    }

    #[deprecated(note = "use `audit().find_erasable`")]
    pub async fn erasable(&self, what: Erasable) -> Result<(Vec<OperationRef>, Vec<RunId>), Fault> {
        let found = self.audit().search(what).await?;
        Ok((found.operations, found.runs))
    }

    #[deprecated(note = "use `audit().erase`")]
    pub async fn erase(
        self: &Arc<Self>,
        (operations, runs): (Vec<OperationRef>, Vec<RunId>),
    ) -> Result<(), Fault> {
        let found = FoundContent { operations, runs, ..FoundContent::default() };
        self.audit().destroy(Administrator::AdminKey, found, None).await?;
        Ok(())
    }

    #[deprecated(note = "use `audit().import`")]
    pub async fn import(
        &self,
        reported: Vec<Reported<'_>>,
        runtime: Option<RuntimeRef>,
        dry_run: bool,
    ) -> Result<Vec<(Digest, Attribution)>, Fault> {
        let import = Import { denials: reported, runtime, dry_run };
        let results = self.audit().import_denials(Administrator::AdminKey, import).await?;
        Ok(results.into_iter().map(|result| (result.id, result.attribution)).collect())
    }

    #[deprecated(note = "use `audit().rotate_keys`")]
    pub async fn rotate_keys(
        self: &Arc<Self>,
        kinds: BTreeSet<KeyKind>,
        new: NewKeys,
    ) -> Result<Rotated, Fault> {
        self.audit().rotate(Administrator::AdminKey, kinds, new).await
    }
}

impl Access {
    /// Ends a cookie. Only this process remembers that.
    #[deprecated(note = "use `end_cookie`, which holds on every node and after a restart")]
    pub fn sign_out(&self, sign_in: &SignIn) {
        self.forget_cookie(sign_in);
    }
}
