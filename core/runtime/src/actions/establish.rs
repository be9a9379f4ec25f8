//! Binds an id to one action and its exact arguments.

use serde_json::value::RawValue;
use talon_domain::action::{
    ArgumentFacts, Arguments, Checked, ConditionResults, Establish, Governed, Operation,
    OperationRefusal, Ruling,
};
use talon_domain::flow::OperationFlow;
use talon_domain::ids::{ActionName, InputDigest, OperationId, Owner, RunId};
use talon_inspect::Detectors;

use super::arguments::{PlaceholdersLeft, PreparedCall};
use super::service::Actions;
use crate::error::Fault;
use crate::permits::caller::Acting;
use crate::permits::rules::{AdminPermit, AgentPermit};
use crate::policy::active::Active;
use crate::storage::contents::shown_to_reviewers;

/// What an agent wants to do.
pub struct NewOperation {
    /// The agent's own id for it. The same id, action and arguments are always the same operation.
    pub id: OperationId,
    pub action: ActionName,
    pub arguments: Arguments,
}

/// Where an operation comes from, which decides its session.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// A request with these headers.
    Caller(&'a [(String, String)]),
    /// A tool call in a native run.
    Run(RunId),
}

/// What becomes of a new operation whose arguments hold a placeholder such as `[EMAIL]`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnPlaceholder {
    /// A model wrote them, and a destination must never get one in the place of an address.
    Refuse,
    /// A program sent them, and may mean them. Reviewers are told.
    Flag,
}

/// An operation whose id is bound.
pub struct EstablishedOperation {
    /// It is false if this was a replay of an earlier request, or has joined an open operation.
    pub is_new: bool,
    pub operation: Operation,
}

/// What establishing an operation would give.
pub struct Rehearsal {
    /// The digest that the log would hold of its input.
    pub digest: InputDigest,
    /// The arguments that a reviewer would be shown.
    pub review: Box<RawValue>,
    pub ruling: Ruling,
}

/// Arguments that fit their action's schema.
pub(super) struct CheckedArguments<'a> {
    governed: Governed<'a>,
    /// The writer never sees arguments, only what the rules' conditions say of them.
    pub(super) results: ConditionResults,
}

pub(super) fn check_arguments<'a>(
    active: &'a Active,
    owner: &Owner,
    action: &ActionName,
    arguments: &Arguments,
) -> Result<CheckedArguments<'a>, Fault> {
    let (_, governed) =
        active.generation.governed(owner, action).ok_or(OperationRefusal::ActionNotFound)?;
    if let Some(unmatched) = active.generation.unmatched_pattern(&owner.agent)
        && unmatched.refuses(action, governed.action)
    {
        return Err(Fault::Unacceptable {
            code: "source_rule_unmatched",
            message: unmatched.to_string(),
        });
    }
    if governed.action.definition.schema.is_empty() {
        let message =
            "the action's MCP server has not given a usable schema; `talon doctor` says why";
        return Err(Fault::Unacceptable { code: "source_unavailable", message: message.into() });
    }
    if let Err(message) = active.schema(governed.action).and_then(|schema| schema.check(arguments))
    {
        return Err(Fault::Unacceptable { code: "action_schema_invalid", message });
    }
    Ok(CheckedArguments { governed, results: governed.results(arguments) })
}

fn check_callers_id(id: &OperationId, detectors: &Detectors) -> Result<(), Fault> {
    if detectors.finds_in(id.as_str()) {
        return Err(Fault::invalid_request(
            "an id stays in the log for good, and this one reads as personal data; try a UUID",
        ));
    }
    if id.as_str().split_once('.').is_some_and(|(start, _)| start.parse::<RunId>().is_ok()) {
        return Err(Fault::invalid_request(
            "an id that starts with a run's id and a dot is that run's",
        ));
    }
    Ok(())
}

fn placeholder_refusal(active: &Active, owner: &Owner) -> Fault {
    let message = if active.uses_pseudonyms(&owner.agent) {
        "an argument holds a placeholder whose value this session does not have; read the value again, \
         and copy its placeholder exactly"
    } else {
        "an argument holds a placeholder for a value that policy redacts; only \
         policies.data_classification.pseudonyms restores those"
    };
    Fault::Unacceptable { code: "argument_redacted", message: message.into() }
}

impl Actions {
    /// Binds the id, seals the arguments and has policy rule on them. It dispatches nothing. Only a new
    /// operation is held to today's catalog, so a replay always gives the first one.
    pub async fn establish(
        &self,
        permit: &AgentPermit,
        new: &NewOperation,
        headers: &[(String, String)],
    ) -> Result<EstablishedOperation, Fault> {
        let established = self.establish_as(permit.acting(), new, Origin::Caller(headers)).await;
        established.inspect_err(|fault| self.refusals.count_fault(permit.owner(), fault))
    }

    pub(crate) async fn establish_as(
        &self,
        acting: &Acting,
        new: &NewOperation,
        origin: Origin<'_>,
    ) -> Result<EstablishedOperation, Fault> {
        let call = self.prepare(&acting.owner, new, origin).await?;
        self.establish_prepared(acting, &call, OnPlaceholder::Flag).await
    }

    pub(super) async fn establish_prepared(
        &self,
        acting: &Acting,
        call: &PreparedCall<'_>,
        on_placeholder: OnPlaceholder,
    ) -> Result<EstablishedOperation, Fault> {
        let reference = self.reference_for(&acting.owner, &call.new.id)?;
        let is_known = self.ledger.find_operation(reference).await?.is_some();
        if !is_known
            && call.placeholders == PlaceholdersLeft::Unknown
            && on_placeholder == OnPlaceholder::Refuse
        {
            return Err(placeholder_refusal(&*self.policy.active()?, &acting.owner));
        }
        let submitted = self.policy.under_one_generation(|active| async move {
            self.submit_establish(&active, acting, call, is_known).await
        });
        let is_new = submitted.await?;
        Ok(EstablishedOperation { is_new, operation: self.ledger.operation(reference).await? })
    }

    /// Says whether the writer has found the operation to be new.
    async fn submit_establish(
        &self,
        active: &Active,
        Acting { owner, sandbox, key }: &Acting,
        call: &PreparedCall<'_>,
        is_known: bool,
    ) -> Result<bool, Fault> {
        let NewOperation { id, action, .. } = call.new;
        let reference = active.generation.operation_ref(owner, id);
        let digest_of = |arguments| self.contents.input_digest(reference, action, arguments);
        let digest = digest_of(call.arguments());
        let mut results = None;
        let mut to_seal = None;
        if !is_known {
            if matches!(call.origin, Origin::Caller(_)) {
                check_callers_id(id, active.detectors(&owner.agent))?;
            }
            let checked = check_arguments(active, owner, action, call.arguments());
            let checked = checked.map_err(|fault| call.without_restored_keys(fault))?;
            let non_material = &checked.governed.action.definition.non_material;
            to_seal = Some(self.contents.new_arguments(
                reference,
                digest,
                call.arguments(),
                non_material,
                call.as_written(),
            ));
            results = Some(checked.results);
        }
        let request = Establish {
            owner: owner.clone(),
            key: *key,
            id: id.clone(),
            action: action.clone(),
            digest,
            claims: call.claims.clone(),
            checked: Checked {
                generation: active.generation.id(),
                results,
                sandbox: sandbox.clone(),
            },
            facts: ArgumentFacts {
                call: Some(call.digest),
                as_written: call.as_written().map(digest_of),
                has_placeholder: call.placeholders != PlaceholdersLeft::None,
                exposure: None,
            },
            flow: call.traced.clone().map(|call| Box::new(OperationFlow { call, round: None })),
        };
        let share = self.admission.share_of_agent(&owner.agent);
        self.sealer.establish(share, reference, request, to_seal).await
    }

    /// Judges an agent's operation as [`establish`](Self::establish) would, and stores nothing.
    pub fn rehearse(
        &self,
        _: &AdminPermit,
        owner: &Owner,
        new: &NewOperation,
    ) -> Result<Rehearsal, Fault> {
        self.rehearse_for(owner, new)
    }

    pub(crate) fn rehearse_for(
        &self,
        owner: &Owner,
        new: &NewOperation,
    ) -> Result<Rehearsal, Fault> {
        let active = self.policy.active()?;
        let CheckedArguments { governed, results } =
            check_arguments(&active, owner, &new.action, &new.arguments)?;
        let reference = active.generation.operation_ref(owner, &new.id);
        Ok(Rehearsal {
            digest: self.contents.input_digest(reference, &new.action, &new.arguments),
            review: shown_to_reviewers(&new.arguments, &governed.action.definition.non_material),
            ruling: governed.ruling(&results),
        })
    }
}
