//! Binds an id to one action and its exact arguments.

use serde_json::value::RawValue;
use talon_domain::{
    ActionName, Arguments, Checked, Claims, Command, ConditionResults, Establish, Governed,
    InputDigest, Operation, OperationId, OperationRefusal, Owner, Ruling, RunId,
};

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

impl Talon {
    /// Also says whether the operation is new. Only a new one is held to today's catalog.
    pub async fn establish(
        &self,
        acting: &Acting,
        new: &NewOperation,
        origin: Origin<'_>,
    ) -> Result<(bool, Operation), Fault> {
        let (Acting { owner, sandbox }, NewOperation { id, action, arguments }) = (acting, new);
        let reference = self.operation_ref(owner, id)?;
        let digest = self.input_digest(reference, action, arguments);
        let is_new = self.find_operation(reference).await?.is_none();
        let entries = self.under_one_generation(|active| async move {
            let (agent, detectors) = (active.generation.agent(&owner.agent), active.detectors(&owner.agent));
            let mut checked = Checked { generation: active.generation.id(), results: None, sandbox: sandbox.clone() };
            if is_new {
                if matches!(origin, Origin::Caller(_)) && detectors.finds_in(id.as_str()) {
                    let message = "an id stays in the log for good, and this one reads as personal data; try a UUID".into();
                    return Err(Fault::Unacceptable { code: "invalid_request", message });
                }
                if matches!(origin, Origin::Caller(_)) && id.as_str().split_once('.').is_some_and(|it| it.0.parse::<RunId>().is_ok()) {
                    return Err(Fault::refused("an id that starts with a run's id and a dot is that run's"));
                }
                self.engine.check_room()?;
                let (governed, results) = active.check(owner, action, arguments)?;
                self.seal_arguments((reference, digest), arguments, &governed.action.definition.non_material).await?;
                checked.results = Some(results);
            }
            let claims = match (origin, agent) {
                (Origin::Run(run), _) => Claims::of_run(run),
                (Origin::Caller(headers), Some(agent)) => claims::read(headers, agent, detectors),
                (Origin::Caller(_), None) => Claims::default(),
            };
            let (owner, id, action) = (owner.clone(), id.clone(), action.clone());
            let command = Command::Establish(Box::new(Establish { owner, id, action, digest, claims, checked }));
            Ok(self.engine.submit(command).await?)
        });
        let is_first = |event: &_| matches!(event, talon_domain::Event::Operation(event) if event.ordinal == 1);
        let created = entries.await?.iter().any(|entry| is_first(&entry.event));
        Ok((created, self.operation(reference).await?))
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
