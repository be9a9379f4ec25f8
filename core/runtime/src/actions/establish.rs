//! Binds an id to one action and its exact arguments.

use serde_json::value::RawValue;
use talon_domain::{
    ActionName, Arguments, Checked, Claims, Command, ConditionResults, Establish, Event, Governed,
    InputDigest, Operation, OperationId, OperationRefusal, Owner, Ruling, RunId,
};
use talon_engine::Committed;
use talon_inspect::Detectors;

use super::Acting;
use crate::{Active, Fault, Talon, claims};

pub struct NewOperation {
    pub id: OperationId,
    pub action: ActionName,
    pub arguments: Arguments,
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// With its request's headers.
    Caller(&'a [(String, String)]),
    Run(RunId),
}

/// What establishing an operation would give.
pub struct Rehearsal {
    pub digest: InputDigest,
    pub review: Box<RawValue>,
    pub ruling: Ruling,
}

impl Active {
    /// Holds the arguments to the action's schema, and evaluates the rules' conditions on them.
    pub(super) fn check(
        &self,
        owner: &Owner,
        action: &ActionName,
        arguments: &Arguments,
    ) -> Result<(Governed<'_>, ConditionResults), Fault> {
        let (_, governed) =
            self.generation.governed(owner, action).ok_or(OperationRefusal::ActionNotFound)?;
        if governed.action.definition.schema.is_empty() {
            let message =
                "the action's MCP server has not given a usable schema; `talon doctor` says why"
                    .into();
            return Err(Fault::Unacceptable { code: "source_unavailable", message });
        }
        let checked = self
            .schema(&governed.action.definition.schema)
            .and_then(|schema| schema.check(arguments));
        checked
            .map_err(|message| Fault::Unacceptable { code: "action_schema_invalid", message })?;
        Ok((governed, governed.results(arguments)))
    }
}

fn check_callers_id(id: &OperationId, detectors: &Detectors) -> Result<(), Fault> {
    if detectors.finds_in(id.as_str()) {
        return Err(Fault::refused(
            "an id stays in the log for good, and this one reads as personal data; try a UUID",
        ));
    }
    if id.as_str().split_once('.').is_some_and(|(start, _)| start.parse::<RunId>().is_ok()) {
        return Err(Fault::refused("an id that starts with a run's id and a dot is that run's"));
    }
    Ok(())
}

impl Talon {
    /// Also says whether the operation is new. Only a new one is held to today's catalog.
    pub async fn establish(
        &self,
        acting: &Acting,
        new: &NewOperation,
        origin: Origin<'_>,
    ) -> Result<(bool, Operation), Fault> {
        let reference = self.operation_ref(&acting.owner, &new.id)?;
        let is_new = self.find_operation(reference).await?.is_none();
        let submitted = self.under_one_generation(|active| async move {
            self.submit_establish(&active, acting, new, origin, is_new).await
        });
        let is_first = |event: &_| matches!(event, Event::Operation(event) if event.ordinal == 1);
        let created = submitted.await?.iter().any(|entry| is_first(&entry.event));
        Ok((created, self.operation(reference).await?))
    }

    async fn submit_establish(
        &self,
        active: &Active,
        acting: &Acting,
        new: &NewOperation,
        origin: Origin<'_>,
        is_new: bool,
    ) -> Result<Committed, Fault> {
        let NewOperation { id, action, arguments } = new;
        let owner = &acting.owner;
        let reference = self.operation_ref(owner, id)?;
        let detectors = active.detectors(&owner.agent);
        let claims = match (origin, active.generation.agent(&owner.agent)) {
            (Origin::Run(run), _) => Claims::of_run(run),
            (Origin::Caller(headers), Some(agent)) => claims::read(headers, agent, detectors),
            (Origin::Caller(_), None) => Claims::default(),
        };
        let digest = self.input_digest(reference, action, arguments);
        let command = |results| {
            let generation = active.generation.id();
            let checked = Checked { generation, results, sandbox: acting.sandbox.clone() };
            let (owner, id, action) = (owner.clone(), id.clone(), action.clone());
            Command::Establish(Box::new(Establish { owner, id, action, digest, claims, checked }))
        };
        let share = self.share_of_agent(&owner.agent);
        if !is_new {
            return Ok(self.submit_for(&share, command(None)).await?);
        }

        if matches!(origin, Origin::Caller(_)) {
            check_callers_id(id, detectors)?;
        }
        let (governed, results) = active.check(owner, action, arguments)?;
        let non_material = &governed.action.definition.non_material;
        let to_seal = self.arguments_to_seal((reference, digest), arguments, non_material);
        self.submit_with_content(share, command(Some(results)), to_seal).await
    }

    /// Stores nothing.
    pub fn rehearse(&self, owner: &Owner, new: &NewOperation) -> Result<Rehearsal, Fault> {
        let active = self.active()?;
        let (governed, results) = active.check(owner, &new.action, &new.arguments)?;
        let hidden = &governed.action.definition.non_material;
        Ok(Rehearsal {
            digest: self.input_digest(
                self.operation_ref(owner, &new.id)?,
                &new.action,
                &new.arguments,
            ),
            review: new.arguments.only(|key| !hidden.iter().any(|it| it == key)),
            ruling: governed.ruling(&results),
        })
    }
}
