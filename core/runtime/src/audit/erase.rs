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
        // Every file, since an operation keeps no note of the reasons of its earlier attempts.
        let shelf = contents.shelf_of(intent.reference);
        for file in shelf.files() {
            let content = shelf.find(file?.1)?.unwrap_or_default();
            if str::from_utf8(&content).is_ok_and(|it| it.to_lowercase().contains(&text)) {
                return Ok(true);
            }
        }
        Ok(contents.arguments(intent)?.is_some_and(|(it, _)| holds(it.value(), &text)))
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
            Ok(found)
        })
        .await
    }

    /// The files go first, so that the log never says that something is gone which is not.
    pub async fn erase(self: &Arc<Self>, operations: Vec<OperationRef>) -> Result<(), Fault> {
        let (talon, contents) = (self.clone(), self.contents.clone());
        let steps = operations.iter().map(|it| (*it, Step::Erased)).collect();
        joined(tokio::spawn(async move {
            blocking(move || {
                operations.into_iter().try_for_each(|it| contents.shelf_of(it).erase())
            })
            .await?;
            talon.take_steps(steps).await
        }))
        .await
    }
}
