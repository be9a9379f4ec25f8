//! Forwarders for the adapters that have yet to move to the services.

use prometheus_client::registry::Registry;
use talon_domain::{
    Credential, IdentityFailure, Method, Operation, OperationRef, Owner, ProviderName,
};

use crate::refusals::service::RefusedWork;
use crate::*;

impl From<&Principal> for Party {
    fn from(principal: &Principal) -> Self {
        Caller::checked(principal.clone()).party()
    }
}

impl Talon {
    pub fn share_of(&self, party: Party) -> Share {
        self.admission().share_of(party)
    }
    pub fn register_admission(&self, registry: &mut Registry) {
        self.admission().register_metrics(registry)
    }
    pub fn count_refused_action(&self, owner: &Owner, code: &str) {
        self.background.refusals.count(owner, RefusedWork::Action, code)
    }
    pub fn refuse_overloaded_call(&self) -> Undecided {
        self.calls().refuse_overloaded()
    }
    pub async fn refuse_credential(&self, failure: IdentityFailure) {
        self.background.refusals.refuse_identity(failure, None).await;
    }
    pub async fn admit_supervisor(&self, authorization: Option<&str>) -> Result<Share, Undecided> {
        self.calls().admit_supervisor(authorization).await
    }
    pub fn should_ask_before_reading(&self, caller: &KeyHolder, bytes: Option<u64>) -> bool {
        self.calls().should_ask_before_reading(caller, bytes)
    }
    pub async fn deny_before_reading(
        &self,
        caller: &KeyHolder,
        provider: &ProviderName,
        head: HttpRequest,
    ) -> Option<ProxyAnswer> {
        self.calls().deny_before_reading(caller, provider, head).await
    }
    pub fn verify_assertion_head(
        &self,
        text: &str,
        (method, path, query): (Method, &str, &str),
    ) -> Option<Assertion> {
        self.access().read_assertion(text, RequestTarget { method, path, query })
    }
    pub async fn refuse_tool_call(
        &self,
        owner: &Owner,
        code: &str,
        tool: &str,
    ) -> Result<(), Fault> {
        let caller =
            Caller::checked(Principal::Agent(Acting { owner: owner.clone(), sandbox: None }));
        self.actions().refuse_tool_call(&caller.permit().expect("an agent"), code, tool).await
    }
    pub async fn reconcile_attempt(
        &self,
        approver: &Credential,
        (reference, id): (OperationRef, &str),
        succeeded: bool,
        reason: &str,
    ) -> Result<Operation, Fault> {
        self.actions()
            .reconcile_as(
                approver,
                reference,
                CheckedOutcome { attempt_id: Some(id), succeeded, reason },
            )
            .await
    }
}
