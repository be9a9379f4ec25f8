//! The evidence of what is not one call: operators' changes, reloads and counted refusals.

use talon_domain::{CountedRefusals, Event, Loss, Money};

use super::{BudgetDenial, Change, Evidence};

impl Evidence {
    pub(super) fn describe_administration(&mut self, event: &Event) {
        let about =
            |subject: &dyn ToString| Change { subject: subject.to_string(), ..Change::default() };
        self.policy_decision.allowed = true;
        let (action, change) = match event {
            Event::GenerationActivated { generation, .. } => {
                self.policy_decision.policy_version = generation.to_string();
                ("config_activated", about(generation))
            }
            Event::GenerationRejected(rejection) => {
                let place = |place: &talon_domain::Place| {
                    format!(
                        "{}{}",
                        place.file,
                        place.line.map(|it| format!(":{it}")).unwrap_or_default()
                    )
                };
                let places: Vec<_> = rejection.places.iter().map(place).collect();
                let reason = |place| format!("config_invalid: {place}; `talon validate` says why");
                self.policy_decision.reasons = places.iter().map(reason).collect();
                (self.policy_decision.allowed, self.status) = (false, "failed".into());
                (
                    "config_rejected",
                    Change { places: rejection.places.clone(), ..about(&places.join(" ")) },
                )
            }
            Event::IdentityRefusalsCounted { since, counts } => {
                (self.policy_decision.allowed, self.status) = (false, "denied".into());
                self.policy_decision.reason_code = "workload_identity_required".into();
                let total = about(&format!("{} calls", counts.values().sum::<u64>()));
                let counts =
                    counts.iter().map(|(failure, count)| (failure.code(), *count)).collect();
                ("deny", Change { counts, since: Some(*since), ..total })
            }
            Event::AgentRefusalsCounted(counted) => ("deny", self.describe_counts(counted)),
            Event::SessionCompleted { asserted, .. } => ("session_completed", about(asserted)),
            Event::BudgetThresholdCrossed(it) => {
                let (period, threshold_pct) = (it.period, it.percent);
                let (limit, spent, estimate) = (it.cap, it.spent, Money::ZERO);
                self.cost_budget = Some(BudgetDenial {
                    period,
                    limit,
                    spent,
                    estimate,
                    threshold_pct,
                    denied: it.denied,
                    source: None,
                    resets_at: None,
                });
                let subject = match it.denied {
                    true => format!("first denial by the {period} cap"),
                    false => format!("{threshold_pct}% of the {period} cap"),
                };
                ("budget_threshold", about(&subject))
            }
            Event::CredentialIssued(it) => {
                ("credential_issued", about(&format!("{} ({})", it.name, it.id)))
            }
            Event::CredentialRevoked { id, name } => {
                ("credential_revoked", about(&format!("{name} ({id})")))
            }
            Event::AgentDisabled { .. } => ("agent_disabled", Change::default()),
            Event::AgentEnabled { .. } => ("agent_enabled", Change::default()),
            Event::SubjectBound { subject, .. } => ("subject_bound", about(subject)),
            Event::SubjectUnbound { subject, .. } => ("subject_unbound", about(subject)),
            Event::SecretSet(secret) => ("secret_set", about(&secret.name)),
            Event::SecretDeleted { name } => ("secret_deleted", about(name)),
            Event::KeysRotated(it) => (
                "keys_rotated",
                about(&it.rotated.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")),
            ),
            Event::LogContinued(it) => match it.loss {
                None => ("log_restored", Change::default()),
                Some(Loss { first, last, .. }) if last >= first => {
                    ("loss_accepted", about(&format!("records {first} to {last}")))
                }
                Some(Loss { first, .. }) => {
                    ("loss_accepted", about(&format!("any record from {first} on")))
                }
            },
            Event::LogCreated { .. }
            | Event::CheckpointPublished { .. }
            | Event::FileBindingEnded { .. }
            | Event::ExternalDenied { .. }
            | Event::GenerationPart { .. }
            | Event::WebhookAdded { .. }
            | Event::WebhookDelivered { .. }
            | Event::Operation(_)
            | Event::Run(_)
            | Event::ToolCallRefused(_)
            | Event::SelfCallDecided(_)
            | Event::CallDecided(_)
            | Event::CallSettled(_)
            | Event::CallFailed(_)
            | Event::StrayReply(_)
            | Event::IdentityRefused { .. } => return,
        };
        self.policy_decision.action = action.into();
        self.change = Some(change);
    }

    fn describe_counts(&mut self, counted: &CountedRefusals) -> Change {
        let (calls, actions) = (&counted.counts.calls, &counted.counts.actions);
        let commonest = calls.iter().chain(actions).max_by_key(|(_, count)| **count);
        self.status = "denied".into();
        self.policy_decision.allowed = false;
        self.policy_decision.reason_code =
            commonest.map(|(reason, _)| reason.to_string()).unwrap_or_default();

        let of_calls = calls.iter().map(|(reason, count)| (reason.to_string(), *count));
        let of_actions = actions.iter().map(|(reason, count)| (format!("action_{reason}"), *count));
        let total: u64 = calls.values().chain(actions.values()).sum();
        Change {
            subject: format!("{total} requests"),
            counts: of_calls.chain(of_actions).collect(),
            since: Some(counted.since),
            ..Change::default()
        }
    }
}
