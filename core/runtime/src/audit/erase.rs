//! Destroys the sealed content of operations and runs before its time.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;
use talon_domain::{
    AgentName, Key, Operation, OperationRef, Run, RunId, SessionId, Step, TenantId,
};
use talon_engine::State;

use crate::sealed::Shelf;
use crate::{Contents, Fault, Talon, blocking, joined};

pub enum Erasable {
    Operation(OperationRef),
    Session(SessionId),
    /// In an argument or a reason, whatever its letter case.
    Containing {
        text: String,
        tenant: Option<TenantId>,
        agent: Option<AgentName>,
    },
}

fn holds(value: &Value, text: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|it| holds(it, text)),
        Value::Object(members) => {
            members.iter().any(|(key, it)| key.to_lowercase().contains(text) || holds(it, text))
        }
        Value::String(it) => it.to_lowercase().contains(text),
        other => other.to_string().contains(text),
    }
}

impl Shelf {
    fn any_file(&self, holds: impl Fn(&[u8]) -> bool) -> Result<bool, Fault> {
        for file in self.files() {
            if self.find(file?.1)?.is_some_and(|it| holds(&it)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Erasable {
    /// A run's checkpoints repeat its operations' arguments and reasons, so they go with them.
    fn covers_run(
        &self,
        (id, run): (RunId, Option<Run>),
        of_operations: bool,
        contents: &Contents,
    ) -> Result<bool, Fault> {
        let owner = run.as_ref().map(|it| &it.task.owner);
        match self {
            _ if of_operations => Ok(true),
            Self::Operation(_) => Ok(false),
            Self::Session(session) => Ok(run.is_some_and(|Run { task, .. }| {
                SessionId::of(&task.owner.tenant, &task.owner.agent, &task.session) == *session
            })),
            Self::Containing { tenant, agent, .. }
                if owner.is_some_and(|it| {
                    tenant.iter().any(|wanted| *wanted != it.tenant)
                        || agent.iter().any(|wanted| *wanted != it.agent)
                }) =>
            {
                Ok(false)
            }
            Self::Containing { text, .. } => {
                // A model's arguments and a destination's reply hold it as JSON writes it.
                let (text, quoted) =
                    (text.to_lowercase(), Value::from(text.to_lowercase()).to_string());
                contents.shelf_of_run(id).any_file(|it| {
                    let held = String::from_utf8_lossy(it).to_lowercase();
                    held.contains(&text) || held.contains(&quoted[1..quoted.len() - 1])
                })
            }
        }
    }

    fn covers(&self, operation: &Operation, contents: &Contents) -> Result<bool, Fault> {
        let intent = &operation.intent;
        let (text, tenant, agent) = match self {
            Self::Operation(reference) => return Ok(intent.reference == *reference),
            Self::Session(id) => return Ok(intent.session_id() == Some(*id)),
            Self::Containing { text, tenant, agent } => (text.to_lowercase(), tenant, agent),
        };
        if tenant.iter().any(|it| *it != intent.owner.tenant)
            || agent.iter().any(|it| *it != intent.owner.agent)
        {
            return Ok(false);
        }
        // An operation keeps no note of the reasons of its earlier attempts. Only a reason is plain text.
        if contents
            .shelf_of(intent.reference)
            .any_file(|it| str::from_utf8(it).is_ok_and(|it| it.to_lowercase().contains(&text)))?
        {
            return Ok(true);
        }
        Ok(contents.arguments(intent)?.is_some_and(|(it, _)| {
            it.value().as_object().into_iter().flatten().any(|(_, it)| holds(it, &text))
        }))
    }
}

impl Talon {
    /// The operations and runs that still have content, and that `what` covers.
    pub async fn erasable(&self, what: Erasable) -> Result<(Vec<OperationRef>, Vec<RunId>), Fault> {
        let (reader, contents) = (self.engine.read().await?, self.contents.clone());
        blocking(move || {
            let prefix =
                if let Erasable::Operation(it) = what { Operation::key(it) } else { Key::all() };
            let (mut found, mut theirs) = (Vec::new(), BTreeSet::new());
            for operation in reader.fold::<State>().under(prefix) {
                let operation = operation?;
                if operation.erase_at.is_some() && what.covers(&operation, &contents)? {
                    found.push(operation.intent.reference);
                    theirs.extend(operation.intent.run);
                }
            }
            // An accepted loss leaves content whose operation the log no longer has.
            if let Erasable::Containing { text, .. } = &what {
                let has_it = |it: &[u8]| {
                    String::from_utf8_lossy(it).to_lowercase().contains(&text.to_lowercase())
                };
                for directory in contents.directories() {
                    let (reference, _) = directory?;
                    let is_lost = reader.fold::<State>().get(&Operation::key(reference))?.is_none();
                    found.extend(
                        (is_lost && contents.shelf_of(reference).any_file(has_it)?)
                            .then_some(reference),
                    );
                }
            }
            let mut runs = Vec::new();
            for directory in contents.directories() {
                let (id, _) = directory?;
                let run = reader.fold::<State>().get(&Run::key(id))?;
                runs.extend(
                    what.covers_run((id, run), theirs.contains(&id), &contents)?.then_some(id),
                );
            }
            Ok((found, runs))
        })
        .await
    }

    /// The files go first, so that the log never says that something is gone which is not.
    pub async fn erase(
        self: &Arc<Self>,
        (operations, runs): (Vec<OperationRef>, Vec<RunId>),
    ) -> Result<(), Fault> {
        let (talon, contents) = (self.clone(), self.contents.clone());
        joined(tokio::spawn(async move {
            talon.erase_runs(runs).await?;
            let reader = talon.engine.read().await?;
            let steps = blocking(move || {
                let mut steps = Vec::new();
                for reference in operations {
                    contents.shelf_of(reference).erase()?;
                    steps.extend(
                        reader
                            .fold::<State>()
                            .get(&Operation::key(reference))?
                            .map(|_| (reference, Step::Erased)),
                    );
                }
                Ok::<_, Fault>(steps)
            })
            .await?;
            talon.take_steps(steps).await
        }))
        .await
    }
}
