//! Decides each recorded call and operation again under the draft.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use talon_config::InputSchema;
use talon_domain::action::{
    ArgumentFacts, Arguments, Change, Checked, Establish, ExecutionProfile, Intent, OperationEvent,
    Requirement, Ruling,
};
use talon_domain::audit::{Doubt, Effects, FlowComparison};
use talon_domain::call::{CallDecided, CallSettled, Ending, ReplyFacts};
use talon_domain::command::{Command, Refusal, decide};
use talon_domain::denial::Denial;
use talon_domain::event::{Entry, Event};
use talon_domain::ids::{AgentName, Digest, Group, ModelName, Seq};
use talon_domain::limits::{BudgetPool, TokenLimit};
use talon_domain::policy::{Generation, Policy};
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Replay, RowCache};

use super::report::{Differences, Report};
use crate::Since;

/// A trial of a draft policy. Give it every entry of a log in order, and then take its report.
pub struct WhatIf<'a> {
    replay: Replay,
    policy: Policy,
    /// The draft as a generation, and the id of the recorded generation that it was made for.
    draft: Option<(Digest, Arc<Generation>)>,
    arguments: &'a dyn Fn(&Intent) -> Option<Arguments>,
    /// Calls that count as unchanged, unless their reply is judged otherwise, and whether each is a run's.
    awaiting_reply: BTreeMap<Seq, bool>,
    /// Agents with a call whose verdict could not be determined, so that their spend is unsure.
    in_doubt: BTreeSet<AgentName>,
    /// The pools that such calls count in.
    pools_in_doubt: BTreeSet<BudgetPool>,
    differences: Differences,
    since: Option<Since>,
    /// The first entry that was tried under the draft.
    first_tried: Option<Seq>,
}

impl<'a> WhatIf<'a> {
    /// Begins a trial of `policy` on an empty replay. `arguments` unseals an operation's arguments,
    /// and is called only where the recorded results do not answer the draft's conditions.
    pub fn new(
        replay: Replay,
        policy: Policy,
        arguments: &'a dyn Fn(&Intent) -> Option<Arguments>,
    ) -> Self {
        Self {
            replay,
            policy,
            draft: None,
            arguments,
            awaiting_reply: BTreeMap::new(),
            in_doubt: BTreeSet::new(),
            pools_in_doubt: BTreeSet::new(),
            differences: Differences::default(),
            since: None,
            first_tried: None,
        }
    }

    /// Tries the draft only from this moment on. What came before stands as it was recorded, so it
    /// counts against the budgets and is left out of the report.
    pub fn since(self, since: Option<Since>) -> Self {
        Self { since, ..self }
    }

    /// Whether any entry has been late enough to be tried.
    pub fn has_begun(&self) -> bool {
        self.first_tried.is_some()
    }

    /// Whether the entry is late enough. A call that was decided too early is also settled as recorded.
    fn is_tried(&self, entry: &Entry) -> bool {
        let Some(first_tried) = self.first_tried else { return false };
        let Event::CallSettled(settled) = &entry.event else { return true };
        self.since.is_none() || settled.reservation.call >= first_tried
    }

    /// Takes the log's next entry.
    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    pub fn apply(&mut self, entry: &Entry) -> Result<(), EngineError> {
        if self.since.is_none_or(|since| since.includes(entry)) {
            self.first_tried.get_or_insert(entry.seq);
        }
        if !self.is_tried(entry) {
            return self.replay.apply(entry);
        }
        let Some(original) = self.generation().cloned() else { return self.replay.apply(entry) };
        let draft = self.draft_for(&original);
        match &entry.event {
            Event::CallDecided(recorded) => self.try_call(entry, recorded, &original, &draft),
            Event::CallSettled(recorded) => self.try_settlement(entry, recorded, &original, &draft),
            Event::Operation(event) => {
                // A call that was held in a reply counts with that reply.
                if event.ordinal == 1 && event.intent.profile != ExecutionProfile::HeldInReply {
                    let intent = &event.intent;
                    let was = describe_ruling(&intent.ruling);
                    let verdict = self.rule_again(event, entry.time, &original, &draft);
                    self.differences.count(entry, 1, intent.action.as_str(), was, verdict);
                }
                self.replay.apply(entry)
            }
            Event::AgentRefusalsCounted(counted) => {
                for (reason, calls) in &counted.counts.calls {
                    let verdict = Err(Doubt::BodyNotInspected);
                    self.differences.count(entry, *calls, "", reason.to_string(), verdict);
                }
                self.replay.apply(entry)
            }
            Event::LogCreated { .. }
            | Event::LogContinued(_)
            | Event::KeysRotated(_)
            | Event::CheckpointPublished { .. }
            | Event::GenerationPart { .. }
            | Event::GenerationActivated { .. }
            | Event::GenerationRejected(_)
            | Event::AgentDisabled { .. }
            | Event::AgentEnabled { .. }
            | Event::SubjectBound { .. }
            | Event::SubjectUnbound { .. }
            | Event::FileBindingEnded { .. }
            | Event::ExternalDenied { .. }
            | Event::SecretSet(_)
            | Event::SecretDeleted { .. }
            | Event::CallFailed(_)
            | Event::StrayReply(_)
            | Event::IdentityRefused { .. }
            | Event::IdentityRefusalsCounted { .. }
            | Event::SessionCompleted { .. }
            | Event::BudgetThresholdCrossed(_)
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
            | Event::WebhookDelivered { .. } => self.replay.apply(entry),
        }
    }

    /// Ends the trial, and adds up what it found.
    pub fn into_report(mut self) -> Report {
        let currency = self.policy.currency.to_string();
        let recorded_currency = match self.generation() {
            Some(latest) => latest.policy().currency.to_string(),
            None => currency.clone(),
        };
        self.differences.into_report(currency, recorded_currency)
    }

    /// The recorded generation that is in force at this point of the log.
    fn generation(&mut self) -> Option<&Arc<Generation>> {
        let (generation, _) = self.replay.state();
        generation
    }

    fn rows(&mut self) -> &mut RowCache {
        let (_, rows) = self.replay.state();
        rows
    }

    /// The draft is made anew for each recorded generation, to take the MCP schemas pinned then.
    fn draft_for(&mut self, original: &Generation) -> Arc<Generation> {
        if let Some((made_for, draft)) = &self.draft
            && *made_for == original.id()
        {
            return draft.clone();
        }
        let draft = Arc::new(original.drafted(self.policy.clone()));
        self.draft = Some((original.id(), draft.clone()));
        draft
    }

    /// Applies one of the draft's events in the place of a recorded entry.
    fn apply_instead(&mut self, recorded: &Entry, event: Event) -> Result<(), EngineError> {
        self.differences.add_draft_spend(&event);
        let Entry { log, seq, time, mac, .. } = *recorded;
        self.replay.apply(&Entry { log, seq, time, mac, event, by: None })
    }

    fn try_call(
        &mut self,
        entry: &Entry,
        recorded: &CallDecided,
        original: &Generation,
        draft: &Generation,
    ) -> Result<(), EngineError> {
        self.differences.add_recorded_spend(&entry.event);
        let instead = self.decide_again(recorded, entry.time, original, draft);
        let model = recorded.model().map_or("", ModelName::as_str);
        let was = Effects::of_call(recorded).to_string();
        let verdict = match &instead {
            Ok(decided) => Ok(Effects::of_call(decided).to_string()),
            Err(doubt) => Err(*doubt),
        };
        let has_reply = recorded.verdict.allowed() && recorded.verdict.reserved_price().is_some();
        if has_reply && verdict.as_ref() == Ok(&was) {
            self.awaiting_reply.insert(entry.seq, recorded.call.claims.run().is_some());
        }
        self.differences.count(entry, 1, model, was, verdict);
        if instead.is_err()
            && let Some(caller) = &recorded.caller
        {
            self.in_doubt.insert(caller.agent.clone());
            self.pools_in_doubt.extend(caller.spender().pools());
        }

        // A call whose verdict cannot be determined counts as it was recorded.
        let decided = instead.unwrap_or_else(|_| recorded.clone());
        self.apply_instead(entry, Event::CallDecided(Box::new(decided)))?;
        if has_reply {
            return Ok(());
        }
        // It never had a reply, so it costs what a call costs whose reply is not seen.
        self.settle(entry, entry.seq, ReplyFacts::ended(Ending::ConnectionLost), draft)
    }

    fn decide_again(
        &mut self,
        recorded: &CallDecided,
        at: Timestamp,
        original: &Generation,
        draft: &Generation,
    ) -> Result<CallDecided, Doubt> {
        let decided = draft.decide_as_draft(original, recorded, at, self.rows())?;
        if self.rests_on_calls_in_doubt(&decided, recorded) {
            return Err(Doubt::EarlierCalls);
        }
        Ok(decided)
    }

    /// Whether the draft denies a call by a limit that undeterminable calls have counted against.
    fn rests_on_calls_in_doubt(&self, decided: &CallDecided, recorded: &CallDecided) -> bool {
        let caller = recorded.caller.as_ref();
        let is_agent_in_doubt = caller.is_some_and(|caller| self.in_doubt.contains(&caller.agent));
        match decided.verdict.denials.first() {
            Some(Denial::Budget(_) | Denial::RateLimited { .. }) => is_agent_in_doubt,
            Some(Denial::SharedBudget(overrun)) => self.pools_in_doubt.contains(&overrun.cap.pool),
            Some(Denial::Tokens(overrun)) if overrun.retry_at.is_some() => match &overrun.limit {
                TokenLimit::Agent { .. } => is_agent_in_doubt,
                TokenLimit::Shared(limit) => self.pools_in_doubt.contains(&limit.pool),
            },
            _ => false,
        }
    }

    fn try_settlement(
        &mut self,
        entry: &Entry,
        recorded: &CallSettled,
        original: &Generation,
        draft: &Generation,
    ) -> Result<(), EngineError> {
        self.differences.add_recorded_spend(&entry.event);
        let call = recorded.reservation.call;
        if let Some(is_of_a_run) = self.awaiting_reply.remove(&call) {
            self.compare_reply(entry, recorded, is_of_a_run, original, draft);
        }
        self.settle(entry, call, recorded.reply.clone(), draft)
    }

    /// Settles the draft's reservation for a call, if the draft made one.
    fn settle(
        &mut self,
        entry: &Entry,
        call: Seq,
        reply: ReplyFacts,
        draft: &Generation,
    ) -> Result<(), EngineError> {
        let command = Command::Settle { call, reply: Box::new(reply) };
        let mut events = Vec::new();
        // A settlement is refused only while no policy is in force, and here the draft is.
        decide(command, Some(draft), entry.time, self.rows(), &mut events).ok();
        for event in events {
            self.apply_instead(entry, event)?;
        }
        Ok(())
    }

    /// Counts an unchanged call as changed after all, if the draft treats its reply differently.
    fn compare_reply(
        &mut self,
        entry: &Entry,
        recorded: &CallSettled,
        is_of_a_run: bool,
        original: &Generation,
        draft: &Generation,
    ) {
        let CallSettled { reservation, reply, .. } = recorded;
        if reply.denial.as_ref().is_some_and(Denial::rests_on_the_transport) {
            return;
        }
        let was = Effects::of_recorded_reply(reply);
        let mut settled = draft.settlement_as_draft(original, recorded);
        // A run's calls are judged as its operations.
        if !is_of_a_run
            && let Ok(under_draft) = &mut settled
            && let Err(doubt) = FlowComparison::new(original, draft, &reservation.owner.agent)
                .apply_to_reply(&mut under_draft.reply)
        {
            settled = Err(doubt);
        }
        let instead = settled.map(|settled| Effects::of_reply(&settled, draft));
        if instead.as_ref() != Ok(&was) {
            let model = reservation.model.as_ref().map_or("", ModelName::as_str);
            let verdict = instead.map(|instead| format!("reply {instead}"));
            self.differences.take_back_unchanged(&reservation.owner.agent);
            self.differences.count(entry, 1, model, format!("reply {was}"), verdict);
        }
    }

    /// The draft's ruling on a new operation, or the code of its refusal, in words.
    fn rule_again(
        &mut self,
        event: &OperationEvent,
        at: Timestamp,
        original: &Generation,
        draft: &Generation,
    ) -> Result<String, Doubt> {
        let intent = &event.intent;
        let Change::Established { judged, claims, .. } = &event.change else {
            return Ok(describe_ruling(&intent.ruling));
        };
        let mut results = None;
        if let Some((_, in_draft)) = draft.governed_operation(&intent.owner, &intent.action) {
            FlowComparison::new(original, draft, &intent.owner.agent)
                .check_operation(intent, in_draft)?;
            if let Some((_, in_original)) =
                original.governed_operation(&intent.owner, &intent.action)
            {
                results = in_draft.results_from(in_original, &judged.results);
            }
            if results.is_none() {
                let arguments = (self.arguments)(intent).ok_or(Doubt::ArgumentsUnavailable)?;
                let schema = InputSchema::of_action(in_draft.action);
                if schema.and_then(|schema| schema.check(&arguments)).is_err() {
                    return Ok("action_schema_invalid".into());
                }
                results = Some(in_draft.results(&arguments));
            }
        }
        let Intent { owner, key, id, action, digest, flow, .. } = intent.clone();
        let checked = Checked { generation: draft.id(), results, sandbox: judged.sandbox.clone() };
        // Without these facts it joins no other operation, and so gets a ruling of its own.
        let facts = ArgumentFacts::default();
        let request = Establish {
            owner,
            key,
            id,
            action,
            digest,
            claims: claims.clone(),
            checked,
            facts,
            flow,
        };
        Ok(self.answer_to(request, at, draft))
    }

    /// What the draft would answer. Nothing is applied, since the operation went on as recorded.
    fn answer_to(&mut self, request: Establish, at: Timestamp, draft: &Generation) -> String {
        let command = Command::Establish(Box::new(request));
        let mut events = Vec::new();
        let answer = decide(command, Some(draft), at, self.rows(), &mut events);
        match (answer, events.first().and_then(Event::operation)) {
            (Ok(()), Some(established)) => describe_ruling(&established.intent.ruling),
            (Err(Refusal::Operation(refusal)), _) => refusal.code().into(),
            _ => "refused".into(),
        }
    }
}

/// Words such as `require_approval, 2 of finance or legal`. They leave the rules' ids and order
/// out, so that renaming a rule is no change.
fn describe_ruling(ruling: &Ruling) -> String {
    let mut quorums = BTreeSet::new();
    for Requirement { quorum, .. } in ruling.requirements() {
        let groups: Vec<_> = quorum.groups.iter().map(Group::as_str).collect();
        quorums.insert(format!(", {} of {}", quorum.approvers, groups.join(" or ")));
    }
    let mut words = ruling.verdict().to_string().to_lowercase();
    words.extend(quorums);
    words
}
