//! The evidence of a native run's own steps, and of an MCP call that became no operation.

use talon_domain::{
    Actor, Digest, ModelName, ProviderName, RunChange, RunEvent, RunId, RunStatus, ToolCallRefused,
};

use super::call::text;
use super::{Change, Evidence};
use crate::views;

views! {
    /// It holds no prompt, reply or result.
    struct RunLifecycle {
        /// `run_started`, `run_replied`, `run_answered`, `run_ended` or `run_erased`.
        event: String,
        run_id: RunId,
        /// After this event.
        run_status: RunStatus,
        steps: u32,
        provider: ProviderName,
        model: ModelName,
        #[optional] started_by: Option<Actor>,
        /// Why the run ended, or the refusal that went back to the model.
        #[optional] code: String,
        /// Keyed.
        #[optional] checkpoint_digest: Option<Digest>,
    }
}

impl RunLifecycle {
    pub(super) fn summary(&self) -> String {
        let what = match &*self.event {
            "run_started" => format!("started with {} at {}", self.model, self.provider),
            "run_replied" => format!("step {}: the model replied", self.steps),
            "run_answered" => format!("step {}: a result went back", self.steps),
            "run_erased" => "checkpoints erased".into(),
            _ => self.run_status.to_string(),
        };
        let says_more = !self.code.is_empty() && self.code != what;
        format!("run {what}{}", if says_more { format!(" ({})", self.code) } else { String::new() })
    }
}

impl Evidence {
    pub(super) fn describe_run(&mut self, RunEvent { task, status, steps, change, .. }: &RunEvent) {
        let (event, code) = match change {
            RunChange::Started { .. } => ("run_started", None),
            RunChange::Replied { refusal, .. } => ("run_replied", refusal.as_ref()),
            RunChange::Answered { refusal, .. } => ("run_answered", refusal.as_ref()),
            RunChange::Ended { code, .. } => ("run_ended", Some(code)),
            RunChange::Erased => ("run_erased", None),
        };
        (self.policy_decision.allowed, self.policy_decision.action) = (true, event.into());
        self.status = match (change, status) {
            (RunChange::Ended { .. }, RunStatus::Failed | RunStatus::TimedOut) => "failed",
            (RunChange::Ended { .. }, RunStatus::Cancelled) => "cancelled",
            _ => "",
        }
        .into();
        (self.correlation_id, self.team) = (task.id.to_string(), task.team.to_string());
        self.run_lifecycle = Some(RunLifecycle {
            event: event.into(),
            run_id: task.id,
            run_status: *status,
            steps: *steps,
            provider: task.provider.clone(),
            model: task.model.clone(),
            started_by: if let RunChange::Started { by, .. } = change { Some(*by) } else { None },
            code: text(code),
            checkpoint_digest: change.checkpoint(),
        });
    }

    pub(super) fn describe_tool_refusal(&mut self, refused: &ToolCallRefused) {
        (self.policy_decision.action, self.status) = ("deny".into(), "denied".into());
        self.policy_decision.reason_code = refused.code.to_string();
        self.change = Some(Change { subject: text(refused.action.as_ref()), ..Change::default() });
    }
}
