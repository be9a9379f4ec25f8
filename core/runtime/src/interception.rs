//! Rules on the calls that OpenShell's gateway shows its interceptor.

use std::sync::Arc;

use talon_config::{Interceptor, OpenShell};
use talon_domain::command::{Command, Refusal};
use talon_domain::event::Entry;
use talon_domain::ids::AgentName;
use talon_domain::interception::{
    AgentClaim, GatewayAction, GatewayCall, GatewayPrincipal, InterceptionStage, PolicyGaps,
    PrincipalKind,
};
use talon_engine::SubmitError;

use crate::access::service::Access;
use crate::admission::service::Admission;
use crate::admission::share::{Party, Share};
use crate::foundation::Foundation;
use crate::ledger::service::Ledger;
use crate::policy::active::Active;
use crate::policy::live::{LivePolicy, TRIES_MAX};
use crate::refusals::undecided::Undecided;
use crate::storage::keyring::{DigestOf, Keyring};

/// A call to the gateway, as an adapter has read it. Its texts are the caller's, and are not checked.
pub struct GatewayRequest {
    /// The value of the call's `authorization`, which holds the gateway's token.
    pub authorization: Option<String>,
    /// The name under which the gateway knows the interceptor.
    pub registration: String,
    pub caller: GatewayCaller,
    pub action: GatewayAction,
    pub stage: InterceptionStage,
    /// These two are empty if the call does not give them.
    pub sandbox: String,
    pub sandbox_name: String,
    /// The value of a new sandbox's label that names an agent.
    pub claimed_agent: Option<String>,
}

/// Who has called the gateway, by the gateway's word.
pub struct GatewayCaller {
    pub kind: PrincipalKind,
    pub subject: String,
    pub roles: Vec<String>,
}

/// The service for the gateway's calls. Like a model call, each has a token in place of a permit.
pub struct Interceptions {
    ledger: Arc<Ledger>,
    policy: Arc<LivePolicy>,
    access: Arc<Access>,
    admission: Arc<Admission>,
    keyring: Arc<Keyring>,
}

impl Interceptions {
    pub(crate) fn new(foundation: &Foundation, access: Arc<Access>) -> Self {
        Self {
            ledger: foundation.ledger.clone(),
            policy: foundation.policy.clone(),
            access,
            admission: foundation.admission.clone(),
            keyring: foundation.keyring.clone(),
        }
    }

    fn active(&self) -> Result<Arc<Active>, Undecided> {
        self.policy.active().or(Err(Undecided::LogUnavailable))
    }

    /// Gives the gateway's share if the token is its own, so that an adapter can count a message before
    /// it reads it. A refusal is recorded.
    pub async fn admit(&self, authorization: Option<&str>) -> Result<Share, Undecided> {
        let active = self.active()?;
        self.access.check_gateway(&active, authorization, audience_in(&active)).await?;
        Ok(self.admission.share_of(Party::Gateway))
    }

    /// Checks the token with which a starting gateway asks for the manifest, as far as Talon has its key.
    pub async fn check_at_start(&self, authorization: &str) -> Result<(), Undecided> {
        let active = self.active()?;
        self.access.check_starting_gateway(&active, authorization, audience_in(&active)).await
    }

    /// Decides a call, and gives its durable record. There is none if the call is still to be validated
    /// and needs no amendment.
    ///
    /// `find_gaps` reads the call's policy against the hosts of one generation. It is called again if
    /// that generation is replaced meanwhile.
    pub async fn judge(
        &self,
        request: &GatewayRequest,
        mut find_gaps: impl FnMut(&Active) -> PolicyGaps,
    ) -> Result<Option<Arc<Entry>>, Undecided> {
        let share = self.admit(request.authorization.as_deref()).await?;
        for _ in 0..TRIES_MAX {
            let active = self.active()?;
            let openshell = active.settings.openshell.as_ref().ok_or(Undecided::LogUnavailable)?;
            let call = Box::new(self.facts(request, find_gaps(&active), &active, openshell));
            let command = Command::Intercept { generation: active.generation.id(), call };
            match self.ledger.first_entry_of(&share, command).await {
                Err(SubmitError::Refused(Refusal::InspectAgain { .. })) => {
                    self.policy.follow_log().await;
                }
                decided => return Ok(decided?),
            }
        }
        Err(Undecided::Overloaded)
    }

    fn facts(
        &self,
        request: &GatewayRequest,
        gaps: PolicyGaps,
        active: &Active,
        openshell: &OpenShell,
    ) -> GatewayCall {
        let GatewayCaller { kind, subject, .. } = &request.caller;
        let digest = self.keyring.digest(DigestOf::GatewayPrincipal, subject.as_bytes());
        GatewayCall {
            issuer: openshell.identity.issuer.clone(),
            registration: request.registration.parse().ok(),
            principal: GatewayPrincipal {
                kind: *kind,
                id: (!subject.is_empty()).then_some(digest),
            },
            action: request.action,
            stage: request.stage,
            sandbox: request.sandbox.parse().ok(),
            sandbox_name: active.name_for_the_log(&request.sandbox_name),
            claim: request
                .claimed_agent
                .as_ref()
                .map(|name| claim_of(name, &request.caller, active)),
            gaps,
        }
    }
}

/// The interceptor keeps serving until a restart, even if the files have turned it off.
fn audience_in(active: &Active) -> &str {
    let openshell = active.settings.openshell.as_ref();
    let interceptor = openshell.and_then(|openshell| openshell.interceptor.as_ref());
    interceptor.map_or(Interceptor::DEFAULT_AUDIENCE, |interceptor| &interceptor.audience)
}

fn claim_of(label: &str, caller: &GatewayCaller, active: &Active) -> AgentClaim {
    let is_an_agent = |name: &AgentName| active.generation.agent(name).is_some();
    let agent = label.parse().ok().filter(is_an_agent);
    let listed = agent.as_ref().and_then(|agent| active.settings.claimable_by.get(agent));
    let right = listed.and_then(|listed| listed.right_of(&caller.subject, &caller.roles));
    AgentClaim { agent, right }
}
