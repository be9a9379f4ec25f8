//! The decision on an intercepted call.

use super::{
    GatewayAction, GatewayCall, Interception, InterceptionDenial, InterceptionStage,
    InterceptionVerdict, OnBypass, PrincipalKind,
};
use crate::command::Refusal;
use crate::denial::FormerOwner;
use crate::event::Event;
use crate::ids::{Digest, Owner, Subject};
use crate::policy::Generation;
use crate::state::{Binding, Rows};

/// The version of these rules. Raise it when the same facts and policy could get another verdict, and
/// keep the old rule for replay.
pub(crate) const INTERCEPTION_RULES_VERSION: u16 = 1;

/// Records the verdict on a call, and then the change of binding that it brings. `read_under` is the
/// generation by whose settings the facts were gathered.
///
/// A call that needs no amendment gets no record at that stage, since its verdict is still to come.
pub(crate) fn intercept(
    generation: &Generation,
    read_under: Digest,
    call: GatewayCall,
    state: &mut impl Rows,
) -> Result<Vec<Event>, Refusal> {
    if read_under != generation.id() {
        return Err(Refusal::InspectAgain { agent: None });
    }
    let interception = decide_interception(generation, call, state);
    let Interception { call, owner, verdict, .. } = &interception;
    if call.stage == InterceptionStage::Amend && *verdict != InterceptionVerdict::Amended {
        return Ok(Vec::new());
    }
    let subject = call.sandbox.as_ref().map(Subject::of_sandbox);
    let change = match (verdict, owner.clone().zip(subject)) {
        (InterceptionVerdict::Bound, Some((owner, subject))) => {
            Some(Event::SubjectBound { owner, subject, by_label: true })
        }
        (InterceptionVerdict::Unbound, Some((owner, subject))) => {
            Some(Event::SubjectUnbound { owner, subject })
        }
        _ => None,
    };
    let mut events = vec![Event::Intercepted(Box::new(interception))];
    events.extend(change);
    Ok(events)
}

/// Decides a call. A replay starts here.
pub(crate) fn decide_interception(
    generation: &Generation,
    call: GatewayCall,
    state: &mut impl Rows,
) -> Interception {
    let claimed = call.claim.as_ref().and_then(|claim| generation.owner(claim.agent.as_ref()?));
    let (verdict, owner) = match (call.stage, call.action) {
        (InterceptionStage::Amend, _) => (amend(generation, &call), claimed),
        (InterceptionStage::Validate, _) => (validate(generation, &call), claimed),
        (InterceptionStage::Committed, GatewayAction::DeleteSandbox) => unbind(&call, state),
        (InterceptionStage::Committed, _) => (bind(generation, &call, state), claimed),
    };
    let rules = INTERCEPTION_RULES_VERSION;
    Interception { rules, generation: generation.id(), call, owner, verdict }
}

fn amend(generation: &Generation, call: &GatewayCall) -> InterceptionVerdict {
    let on_bypass = generation.policy().organization.interception.on_bypass;
    if on_bypass == OnBypass::Amend && call.gaps.can_be_amended {
        return InterceptionVerdict::Amended;
    }
    InterceptionVerdict::Allowed
}

fn validate(generation: &Generation, call: &GatewayCall) -> InterceptionVerdict {
    let rules = generation.policy().organization.interception;
    let denial = if call.claim.is_some() && !may_claim(call) {
        InterceptionDenial::ClaimNotAllowed
    } else if !call.gaps.kinds.is_empty() {
        InterceptionDenial::PolicyBypass
    } else if call.action == GatewayAction::RemoveGlobalPolicy
        && !rules.allows_global_policy_removal
    {
        InterceptionDenial::GlobalPolicyRemoval
    } else {
        return InterceptionVerdict::Allowed;
    };
    InterceptionVerdict::Denied(denial)
}

/// Whoever the agent's file lists, a caller that the gateway has not authenticated may not.
fn may_claim(call: &GatewayCall) -> bool {
    call.principal.kind == PrincipalKind::User
        && call.claim.as_ref().is_some_and(|claim| claim.agent.is_some() && claim.right.is_some())
}

/// The principal is checked again, since nothing ties this notice to the call that was validated.
fn bind(generation: &Generation, call: &GatewayCall, state: &mut impl Rows) -> InterceptionVerdict {
    let (Some(sandbox), Some(_)) = (&call.sandbox, &call.claim) else {
        return InterceptionVerdict::Allowed;
    };
    if !may_claim(call) {
        return InterceptionVerdict::Denied(InterceptionDenial::ClaimNotAllowed);
    }
    let subject = Subject::of_sandbox(sandbox);
    let is_known = generation.bound_in_file(&subject).is_some()
        || state.get(&Binding::key(&subject)).is_some()
        || state.get(&FormerOwner::key(&subject)).is_some();
    if is_known {
        return InterceptionVerdict::Denied(InterceptionDenial::AlreadyBound);
    }
    InterceptionVerdict::Bound
}

/// A binding in an agent's file stays until the file changes.
fn unbind(call: &GatewayCall, state: &mut impl Rows) -> (InterceptionVerdict, Option<Owner>) {
    let subject = call.sandbox.as_ref().map(Subject::of_sandbox);
    match subject.and_then(|subject| state.get(&Binding::key(&subject))) {
        Some(binding) => (InterceptionVerdict::Unbound, Some(binding.owner)),
        None => (InterceptionVerdict::Allowed, None),
    }
}
