//! Exact actions: establishing an operation, reviewing it, attempting it, and what time does to it.

mod attempt;
mod content;
mod dispatch;
mod establish;
mod pins;
mod review;
mod source;
mod timer;
mod tools;

pub use attempt::Attempted;
pub use content::{Contents, Disclosure};
pub use dispatch::Reply;
pub use establish::{NewOperation, Origin, Rehearsal};
pub(crate) use pins::Pins;
use talon_domain::{
    Command, Operation, OperationId, OperationRef, OperationRefusal, Owner, RuntimeRef, Step,
};
use talon_engine::State;
pub use tools::ToolResult;

use crate::{Fault, Talon};

/// An agent, known by its key or by one of its sandboxes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Acting {
    pub owner: Owner,
    pub sandbox: Option<RuntimeRef>,
}

impl Talon {
    /// Another agent's id leads to another reference, so it looks like none.
    pub fn operation_ref(&self, owner: &Owner, id: &OperationId) -> Result<OperationRef, Fault> {
        Ok(self.active()?.generation.operation_ref(owner, id))
    }

    pub async fn find_operation(
        &self,
        reference: OperationRef,
    ) -> Result<Option<Operation>, Fault> {
        Ok(self.engine.read().await?.fold::<State>().get(&Operation::key(reference))?)
    }

    pub async fn operation(&self, reference: OperationRef) -> Result<Operation, Fault> {
        Ok(self.find_operation(reference).await?.ok_or(OperationRefusal::NotFound)?)
    }

    /// Takes a step, and gives the operation as it is afterwards.
    pub async fn operate(&self, reference: OperationRef, step: Step) -> Result<Operation, Fault> {
        self.engine.submit(Command::Operate(reference, step)).await?;
        self.operation(reference).await
    }
}
