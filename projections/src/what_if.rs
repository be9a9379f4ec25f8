//! History under a draft policy. The state that decisions read follows the draft's verdicts, so
//! budgets and rate limits run forward under it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use talon_config::InputSchema;
use talon_domain::{
    AgentName, Arguments, CallDecided, CallSettled, Change, Checked, Command, Digest, Doubt,
    Effects, Ending, Entry, Establish, Event, Generation, Intent, Money, OperationEvent, PiiAction,
    Policy, Refusal, ReplyFacts, Ruling, Seq, Tally, Timestamp, decide,
};
use talon_engine::{EngineError, Replay};

use crate::{evidence, views};

/// For each reason.
const EXAMPLES_MAX: usize = 3;

views! {
    #[derive(Default)]
    struct Report {
        unchanged: u64,
        changed: u64,
        undeterminable: u64,
        spend: Spend,
        /// Of the draft's prices, and of the latest that were recorded.
currency: String,
recorded_currency: String,
agents: BTreeMap<String, OfAgent>,
    }
    #[derive(Default)]
    struct OfAgent {
        unchanged: u64,
        changed: u64,
        undeterminable: u64,
        spend: Spend,
        reasons: Vec<Reason>,
    }
    #[derive(Default)]
    struct Spend {
        recorded: Money,
        /// An undeterminable call counts as it was recorded.
        draft: Money,
        /// The part of `draft` that no provider reported.
        estimated: Money,
    }
    struct Reason {
        /// `changed` or `undeterminable`.
        result: String,
        was: String,
        /// The draft's verdict, or why there is none.
        reason: String,
        count: u64,
        examples: Vec<Example>,
    }
    struct Example {
        evidence_id: String,
        time: Timestamp,
        /// The model, or the action.
        subject: String,
    }
}

pub struct WhatIf<'a> {
    replay: Replay,
    policy: Policy,
    draft: Option<(Digest, Arc<Generation>)>,
    arguments: &'a dyn Fn(&Intent) -> Option<Arguments>,
    /// What was spent, and what the draft would have spent.
    tallies: BTreeMap<AgentName, [Tally; 2]>,
    /// Calls that count as unchanged, unless their reply is judged otherwise.
    awaiting_reply: BTreeSet<Seq>,
    in_doubt: BTreeSet<AgentName>,
    agents: BTreeMap<String, OfAgent>,
}

fn described(ruling: &Ruling) -> String {
    let quorums = ruling.requirements().iter().map(|it| {
        let groups: Vec<_> = it.quorum.groups.iter().map(|it| it.as_str()).collect();
        format!(", {} of {}", it.quorum.approvers, groups.join(" or "))
    });
    ruling.verdict().to_string().to_lowercase()
        + &quorums.collect::<BTreeSet<_>>().into_iter().collect::<String>()
}

impl<'a> WhatIf<'a> {
    pub fn new(
        replay: Replay,
        policy: Policy,
        arguments: &'a dyn Fn(&Intent) -> Option<Arguments>,
    ) -> Self {
        let (tallies, awaiting_reply, in_doubt, agents) = Default::default();
        Self { replay, policy, draft: None, arguments, tallies, awaiting_reply, in_doubt, agents }
    }

    pub fn apply(&mut self, entry: &Entry) -> Result<(), EngineError> {
        let Some(then) = self.replay.state().0.cloned() else { return self.replay.apply(entry) };
        // A draft has the MCP schemas that were pinned at the time.
        self.draft.take_if(|(of, _)| *of != then.id());
        let draft = self
            .draft
            .get_or_insert_with(|| (then.id(), then.drafted(self.policy.clone()).into()))
            .1
            .clone();
        self.add_up(&entry.event, 0);
        match &entry.event {
            Event::CallDecided(call) => self.call(entry, call, (&then, &draft)),
            Event::CallSettled(settled) => {
                if self.awaiting_reply.remove(&settled.reservation.call) {
                    self.reply(entry, settled, &draft);
                }
                self.settle(entry, (settled.reservation.call, settled.reply.clone()), &draft)
            }
            Event::Operation(event) if event.ordinal == 1 => {
                let verdict = self.operation(event, entry.time, (&then, &draft));
                self.count(
                    entry,
                    event.intent.action.as_str(),
                    described(&event.intent.ruling),
                    verdict,
                );
                self.replay.apply(entry)
            }
            Event::AgentRefusalsCounted(counted) => {
                for (reason, calls) in &counted.counts.calls {
                    let unknown = Err(Doubt::BodyNotInspected);
                    self.count_many((entry, *calls), "", reason.to_string(), unknown);
                }
                self.replay.apply(entry)
            }
            _ => self.replay.apply(entry),
        }
    }

    fn add_up(&mut self, event: &Event, side: usize) {
        let Some((_, agent)) = event.about().owner else { return };
        match event {
            Event::CallDecided(it) => {
                self.tallies.entry(agent.clone()).or_default()[side].book(&it.verdict)
            }
            Event::CallSettled(it) => {
                self.tallies.entry(agent.clone()).or_default()[side].settle(it)
            }
            _ => {}
        }
    }

    fn happen(&mut self, instead_of: &Entry, event: Event) -> Result<(), EngineError> {
        self.add_up(&event, 1);
        let Entry { log, seq, time, mac, .. } = *instead_of;
        self.replay.apply(&Entry { log, seq, time, mac, event })
    }

    fn call(
        &mut self,
        entry: &Entry,
        recorded: &CallDecided,
        (then, draft): (&Generation, &Generation),
    ) -> Result<(), EngineError> {
        let agent = recorded.caller.as_ref().map(|it| &it.agent);
        let is_in_doubt = agent.is_some_and(|it| self.in_doubt.contains(it));
        let meets_a_limit = |it: &CallDecided| {
            it.verdict.denials.first().is_some_and(|it| {
                it.code().ends_with("budget_exceeded") || it.code() == "rate_limited"
            })
        };
        let instead = draft.decide_instead(then, (recorded, entry.time), self.replay.state().1);
        let instead = instead.and_then(|it| {
            if is_in_doubt && meets_a_limit(&it) { Err(Doubt::EarlierCalls) } else { Ok(it) }
        });
        let (model, verdict) = (
            recorded.model().map_or("", |it| it.as_str()),
            instead.as_ref().map(|it| Effects::of_call(it).to_string()),
        );
        let is_unchanged = self.count(
            entry,
            model,
            Effects::of_call(recorded).to_string(),
            verdict.map_err(|it| *it),
        );
        self.in_doubt.extend(agent.filter(|_| instead.is_err()).cloned());
        let has_reply = recorded.verdict.allowed() && recorded.verdict.reserved_at.is_some();
        self.awaiting_reply.extend((is_unchanged && has_reply).then_some(entry.seq));
        self.happen(
            entry,
            Event::CallDecided(instead.unwrap_or_else(|_| recorded.clone()).into()),
        )?;
        if has_reply {
            return Ok(());
        }
        // It never had a reply, so it costs what a call costs whose reply is not seen.
        self.settle(
            entry,
            (entry.seq, ReplyFacts { ending: Ending::ConnectionLost, ..ReplyFacts::default() }),
            draft,
        )
    }

    fn settle(
        &mut self,
        entry: &Entry,
        (call, reply): (Seq, ReplyFacts),
        draft: &Generation,
    ) -> Result<(), EngineError> {
        let (command, mut events) = (Command::Settle { call, reply: reply.into() }, Vec::new());
        decide(command, Some(draft), entry.time, self.replay.state().1, &mut events).ok();
        events.into_iter().try_for_each(|event| self.happen(entry, event))
    }

    fn reply(&mut self, entry: &Entry, settled: &CallSettled, draft: &Generation) {
        let (reply, instead) = (&settled.reply, Effects::of_reply(settled, draft));
        let denial = reply.denial.as_ref().map(|it| it.code());
        let redacted =
            reply.findings.iter().filter(|it| it.1 == PiiAction::Redact && denial.is_none());
        let was = Effects {
            denial,
            redacted: redacted.map(|it| it.0.entity.clone()).collect(),
            filtered: Vec::new(),
        };
        if was != instead && !reply.denial.as_ref().is_some_and(|it| it.rests_on_the_transport()) {
            self.agents
                .entry(settled.reservation.owner.agent.to_string())
                .or_default()
                .unchanged -= 1;
            let model = settled.reservation.model.as_ref().map_or("", |it| it.as_str());
            self.count(entry, model, format!("reply {was}"), Ok(format!("reply {instead}")));
        }
    }

    fn operation(
        &mut self,
        event: &OperationEvent,
        at: Timestamp,
        (then, draft): (&Generation, &Generation),
    ) -> Result<String, Doubt> {
        let (intent, Change::Established { judged, claims, .. }) = (&event.intent, &event.change)
        else {
            return Ok(described(&event.intent.ruling));
        };
        let [old, new] =
            [then, draft].map(|it| it.governed(&intent.owner, &intent.action).map(|it| it.1));
        let mut results =
            new.zip(old).and_then(|(new, old)| new.results_from(old, &judged.results));
        if let (Some(new), None) = (new, &results) {
            let arguments = (self.arguments)(intent).ok_or(Doubt::ArgumentsUnavailable)?;
            if InputSchema::compile(&new.action.definition.schema)
                .and_then(|it| it.check(&arguments))
                .is_err()
            {
                return Ok("action_schema_invalid".into());
            }
            results = Some(new.results(&arguments));
        }
        let Intent { owner, id, action, digest, .. } = intent.clone();
        let checked = Checked { generation: draft.id(), results, sandbox: judged.sandbox.clone() };
        let (request, mut events) =
            (Establish { owner, id, action, digest, claims: claims.clone(), checked }, Vec::new());
        Ok(
            match (
                decide(
                    Command::Establish(request.into()),
                    Some(draft),
                    at,
                    self.replay.state().1,
                    &mut events,
                ),
                events.first(),
            ) {
                (Ok(()), Some(Event::Operation(it))) => described(&it.intent.ruling),
                (Err(Refusal::Operation(refusal)), _) => refusal.code().into(),
                _ => "refused".into(),
            },
        )
    }

    /// Whether it is unchanged.
    fn count(
        &mut self,
        entry: &Entry,
        subject: &str,
        was: String,
        verdict: Result<String, Doubt>,
    ) -> bool {
        self.count_many((entry, 1), subject, was, verdict)
    }

    /// The same, for a record that stands for several calls.
    fn count_many(
        &mut self,
        (entry, calls): (&Entry, u64),
        subject: &str,
        was: String,
        verdict: Result<String, Doubt>,
    ) -> bool {
        let agent = self
            .agents
            .entry(entry.event.about().owner.map(|it| it.1.to_string()).unwrap_or_default())
            .or_default();
        let (total, result, reason) = match verdict {
            Ok(same) if same == was => {
                agent.unchanged += calls;
                return true;
            }
            Ok(other) => (&mut agent.changed, "changed", other),
            Err(doubt) => (&mut agent.undeterminable, "undeterminable", doubt.to_string()),
        };
        *total += calls;
        let at = agent.reasons.binary_search_by(|it| {
            (&*it.result, &it.was, &it.reason).cmp(&(result, &was, &reason))
        });
        if let Err(at) = at {
            agent.reasons.insert(
                at,
                Reason { result: result.into(), was, reason, count: 0, examples: Vec::new() },
            );
        }
        let group = &mut agent.reasons[at.unwrap_or_else(|at| at)];
        group.count += calls;
        if group.examples.len() < EXAMPLES_MAX {
            group.examples.push(Example {
                evidence_id: evidence::id_of(entry),
                time: entry.time,
                subject: subject.into(),
            });
        }
        false
    }

    pub fn into_report(mut self) -> Report {
        let recorded_currency =
            self.replay.state().0.map_or(&self.policy, |it| it.policy()).currency.to_string();
        let mut report = Report {
            currency: self.policy.currency.to_string(),
            recorded_currency,
            ..Report::default()
        };
        for (name, [recorded, draft]) in self.tallies {
            let spend =
                Spend { recorded: recorded.cost, draft: draft.cost, estimated: draft.estimated };
            self.agents.entry(name.to_string()).or_default().spend = spend;
        }
        for it in self.agents.values() {
            report.unchanged += it.unchanged;
            report.changed += it.changed;
            report.undeterminable += it.undeterminable;
            report.spend.recorded += it.spend.recorded;
            report.spend.draft += it.spend.draft;
            report.spend.estimated += it.spend.estimated;
        }
        Report { agents: self.agents, ..report }
    }
}
