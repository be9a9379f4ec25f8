//! Destroys operations' sealed content before its time.

use std::sync::Arc;

use serde_json::Value;
use talon_domain::{AgentName, Key, Operation, OperationRef, SessionId, Step, TenantId};
use talon_engine::State;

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

impl Contents {
    fn any_file(
        &self,
        reference: OperationRef,
        holds: impl Fn(&[u8]) -> bool,
    ) -> Result<bool, Fault> {
        let shelf = self.shelf_of(reference);
        for file in shelf.files() {
            if shelf.find(file?.1)?.is_some_and(|it| holds(&it)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Erasable {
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
        if contents.any_file(intent.reference, |it| {
            str::from_utf8(it).is_ok_and(|it| it.to_lowercase().contains(&text))
        })? {
            return Ok(true);
        }
        Ok(contents.arguments(intent)?.is_some_and(|(it, _)| {
            it.value().as_object().into_iter().flatten().any(|(_, it)| holds(it, &text))
        }))
    }
}

impl Talon {
    /// The operations that still have content, and that `what` covers.
    pub async fn erasable(&self, what: Erasable) -> Result<Vec<OperationRef>, Fault> {
        let (reader, contents) = (self.engine.read().await?, self.contents.clone());
        blocking(move || {
            let prefix =
                if let Erasable::Operation(it) = what { Operation::key(it) } else { Key::all() };
            let mut found = Vec::new();
            for operation in reader.fold::<State>().under(prefix) {
                let operation = operation?;
                if operation.erase_at.is_some() && what.covers(&operation, &contents)? {
                    found.push(operation.intent.reference);
                }
            }
            // An accepted loss leaves content whose operation the log no longer has.
            if let Erasable::Containing { text, .. } = &what {
                let has_it = |it: &[u8]| {
                    String::from_utf8_lossy(it).to_lowercase().contains(&text.to_lowercase())
                };
                for (reference, _) in contents.shelves() {
                    let is_lost = reader.fold::<State>().get(&Operation::key(reference))?.is_none();
                    found.extend(
                        (is_lost && contents.any_file(reference, has_it)?).then_some(reference),
                    );
                }
            }
            Ok(found)
        })
        .await
    }

    /// The files go first, so that the log never says that something is gone which is not.
    pub async fn erase(self: &Arc<Self>, operations: Vec<OperationRef>) -> Result<(), Fault> {
        let (talon, contents) = (self.clone(), self.contents.clone());
        joined(tokio::spawn(async move {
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
