//! The evidence of a native run's own steps, and of an MCP call that became no operation.

use talon_domain::event::ToolCallRefused;
use talon_domain::run::{RunChange, RunEvent, RunStatus};

use super::record::{Change, Evidence, RunLifecycle};
use crate::text::or_empty;

impl Evidence {
    pub(super) fn describe_run(&mut self, event: &RunEvent) {
        let step = RunLifecycle::of(event);
        self.allow(&step.event);
        if let RunChange::Ended { .. } = event.change {
            let status = match event.status {
                RunStatus::Failed | RunStatus::TimedOut => "failed",
                RunStatus::Cancelled => "cancelled",
                _ => "",
            };
            self.status = status.into();
        }
        self.correlation_id = event.task.id.to_string();
        self.team = event.task.team.to_string();
        self.key = event.task.key.map(Into::into);
        self.run_lifecycle = Some(step);
    }

    pub(super) fn describe_tool_refusal(&mut self, refused: &ToolCallRefused) {
        self.deny(&refused.code);
        self.change = Some(Change::about(or_empty(refused.action.as_ref())));
    }
}

impl RunLifecycle {
    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    fn of(event: &RunEvent) -> Self {
        let mut started_by = None;
        let (name, code) = match &event.change {
            RunChange::Started { by, .. } => {
                started_by = Some(*by);
                ("run_started", None)
            }
            RunChange::Replied { refusal, .. } => ("run_replied", refusal.as_ref()),
            RunChange::Answered { refusal, .. } => ("run_answered", refusal.as_ref()),
            RunChange::Ended { code, .. } => ("run_ended", Some(code)),
            RunChange::Erased => ("run_erased", None),
        };
        Self {
            event: name.into(),
            run_id: event.task.id,
            run_status: event.status,
            steps: event.steps,
            provider: event.task.provider.clone(),
            model: event.task.model.clone(),
            started_by,
            code: or_empty(code),
            checkpoint_digest: event.change.checkpoint(),
        }
    }
}
