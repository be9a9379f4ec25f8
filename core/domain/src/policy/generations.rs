//! Reads generations of policy back out of a log.

use std::sync::Arc;

use super::Generation;
use crate::event::Event;
use crate::ids::Digest;

/// Follows a log and knows the generation in force.
#[derive(Debug, Default)]
pub struct Generations {
    parts: Vec<u8>,
    current: Option<Arc<Generation>>,
}

/// A generation's parts are incomplete, or a newer Talon wrote them.
#[derive(Debug, thiserror::Error)]
#[error("the parts of generation {0} do not make a policy that this version of Talon can read")]
pub struct UnreadableGeneration(Digest);

impl Generations {
    /// The generation in force, or `None` before the log's first.
    pub fn current(&self) -> Option<&Arc<Generation>> {
        self.current.as_ref()
    }

    /// Takes each event of the log, in order. After an error the earlier generation stays current.
    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    pub fn observe(&mut self, event: &Event) -> Result<(), UnreadableGeneration> {
        match event {
            Event::GenerationPart { bytes } => self.parts.extend_from_slice(bytes),
            Event::GenerationActivated { generation: id, .. } => {
                let bytes = std::mem::take(&mut self.parts);
                let generation =
                    Generation::from_parts(*id, &bytes).ok_or(UnreadableGeneration(*id))?;
                self.current = Some(Arc::new(generation));
            }
            // An accepted loss can end a log between a generation's parts.
            Event::LogCreated { .. }
            | Event::LogContinued(_)
            | Event::KeysRotated(_)
            | Event::CheckpointPublished { .. }
            | Event::GenerationRejected(_)
            | Event::AgentDisabled { .. }
            | Event::AgentEnabled { .. }
            | Event::SubjectBound { .. }
            | Event::SubjectUnbound { .. }
            | Event::FileBindingEnded { .. }
            | Event::ExternalDenied { .. }
            | Event::SecretSet(_)
            | Event::SecretDeleted { .. }
            | Event::CallDecided(_)
            | Event::CallSettled(_)
            | Event::CallFailed(_)
            | Event::StrayReply(_)
            | Event::IdentityRefused { .. }
            | Event::IdentityRefusalsCounted { .. }
            | Event::AgentRefusalsCounted(_)
            | Event::SessionCompleted { .. }
            | Event::BudgetThresholdCrossed(_)
            | Event::Operation(_)
            | Event::Run(_)
            | Event::ToolCallRefused(_)
            | Event::SelfCallDecided(_)
            | Event::Intercepted(_)
            | Event::McpDecided(_)
            | Event::McpReplied(_)
            | Event::CredentialIssued(_)
            | Event::CredentialRevoked { .. }
            | Event::Access(_)
            | Event::Custody(_)
            | Event::WebhookSwitched { .. }
            | Event::WebhookSkipped { .. }
            | Event::WebhookAdded { .. }
            | Event::WebhookDelivered { .. } => self.parts.clear(),
        }
        Ok(())
    }
}
