//! Everything around the engine: callers, reviewers and operators, who ask at random, and the
//! destinations, which count their effects. Whoever reports an outcome tells the truth or does not know.
//!
//! Each seed's run follows from the order in which random numbers are drawn here.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use fastrand::Rng;
use talon_domain::access::{AccessCommand, Actor, AgentKey, Credential, Role, Secret};
use talon_domain::action::{
    ArgumentFacts, AttemptStatus, Change, Checked, Establish, ExecutionProfile, OperationEvent,
    OperationStatus, Outcome, PLAN_ACTION, Step,
};
use talon_domain::call::{
    AgentRoute, Body, Call, Channel, Claims, Delegation, Ending, Hooks, Method, Proxying,
    ReplyFacts, SessionSource,
};
use talon_domain::command::Command;
use talon_domain::content::Content;
use talon_domain::denial::{Denial, ExternalDenial, IdentityFailure};
use talon_domain::event::{Entry, Event, Rejection, ToolCallRefused};
use talon_domain::ids::{
    CredentialId, Digest, InputDigest, OperationRef, Owner, PersonId, RunId, Seq, SessionId,
    Subject, TagId, TenantId, Token,
};
use talon_domain::limits::BudgetPoolKind;
use talon_domain::money::Usage;
use talon_domain::policy::Generation;
use talon_domain::route::Route;
use talon_domain::run::{Run, RunChange, RunStatus, RunStep, StartRun};
use talon_domain::state::Rows;
use talon_domain::time::Timestamp;
use talon_engine::Engine;

use super::flow_world::FlowWorld;
use super::policies::{EDITIONS, READER};

/// An attempt whose outcome has not been reported yet.
struct Dispatched {
    reference: OperationRef,
    attempt: u32,
    profile: ExecutionProfile,
    has_acted: bool,
}

pub(super) struct World {
    pub(super) random: Rng,
    /// How often each thing of note has happened.
    pub(super) reached: BTreeMap<&'static str, usize>,
    pub(super) flow: FlowWorld,
    pub(super) generation: Arc<Generation>,
    pub(super) batches: usize,
    open_calls: Vec<Seq>,
    pub(super) operations: Vec<OperationRef>,
    dispatched: Vec<Dispatched>,
    /// How often each operation's destination has acted.
    effects: BTreeMap<OperationRef, u32>,
    latest_run: Option<RunId>,
}

pub(super) fn name<T: FromStr<Err: std::fmt::Debug>>(text: impl ToString) -> T {
    text.to_string().parse().unwrap()
}

pub(super) fn owner(agent: &str) -> Owner {
    Owner { tenant: TenantId::default(), agent: name(agent) }
}

/// The vault's entry for an agent's key.
fn key_of(agent: &str) -> Secret {
    let id = Digest([agent.as_bytes()[0]; 16]);
    Secret {
        resealed: false,
        name: name(format!("{agent}-talon-key")),
        sealed: id,
        fingerprint: id,
        tenants: Vec::new(),
        agents: Vec::new(),
    }
}

/// Two people each hold a key of `a` and one of `b`.
fn held_key(agent: &str, person: u8) -> AgentKey {
    AgentKey {
        fingerprint: Digest([agent.as_bytes()[0] + 10 + 10 * person; 16]),
        owner: owner(agent),
        holder: Some(PersonId([person; 12])),
        expires_at: None,
        self_issued: false,
        issued_at: Timestamp::default(),
        revoked_at: None,
    }
}

/// The case that a denial by a shared limit stands for.
fn shared_limit_in(denial: &Denial) -> Option<&'static str> {
    Some(match denial {
        Denial::SharedBudget(overrun) => match overrun.cap.pool.kind() {
            BudgetPoolKind::Holder => "a denial by a holder's cap",
            BudgetPoolKind::Team => "a denial by a team's cap",
            BudgetPoolKind::Tenant => "a denial by a tenant's cap",
            BudgetPoolKind::Organization => "a denial by the organization's cap",
        },
        Denial::Tokens(overrun) if overrun.retry_at.is_some() => "a wait for tokens",
        Denial::Tokens(_) => "a call with too many tokens",
        _ => return None,
    })
}

/// Approvers 0 to 2 are in the group that the policies ask for, and approver 3 is not.
pub(super) fn approver(number: u8) -> Credential {
    let group = if number < 3 { "finance" } else { "sales" };
    Credential {
        id: CredentialId([number; 8]),
        name: name(format!("approver-{number}")),
        role: Role::Approver { tenant: TenantId::default(), groups: vec![name(group)] },
        fingerprint: Digest([number; 16]),
        issued_at: Timestamp::default(),
        revoked_at: None,
        expires_at: None,
    }
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            reached: BTreeMap::new(),
            flow: FlowWorld::default(),
            generation: EDITIONS[0].clone(),
            batches: 0,
            open_calls: Vec::new(),
            operations: Vec::new(),
            dispatched: Vec::new(),
            effects: BTreeMap::new(),
            latest_run: None,
        }
    }

    pub(super) fn note(&mut self, what: &'static str) {
        *self.reached.entry(what).or_default() += 1;
    }

    pub(super) fn any<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())].clone()
    }

    fn digest(&mut self) -> Digest {
        Digest(self.random.u128(..).to_be_bytes())
    }

    /// The clock mostly moves a few seconds on. Sometimes it jumps by up to a day, either way.
    pub(super) fn clock_step_micros(&mut self) -> i64 {
        let seconds = match self.random.u8(..100) {
            0 => -90_000..0,
            1 => -600..0,
            2..5 => 0..90_000,
            5..10 => 0..4000,
            _ => 0..5,
        };
        self.random.i64(seconds) * 1_000_000 + 1
    }

    /// A process that dies takes with it what it saw of its own attempts.
    pub(super) fn lose_the_process(&mut self) {
        self.note("crash");
        self.dispatched.retain(|attempt| attempt.profile == ExecutionProfile::ExternallyExecuted);
    }

    /// Takes each entry that is answered. Callers act only on calls, runs and operations.
    pub(super) fn observe(&mut self, entry: &Entry) {
        match &entry.event {
            Event::CallDecided(call) => {
                self.note(call.verdict.denials.first().map_or("an allowed call", Denial::code));
                for case in call.verdict.denials.iter().filter_map(shared_limit_in) {
                    self.note(case);
                }
                if call.verdict.reserved_at.is_none() {
                    return;
                }
                if call.call.flow.is_some() && call.call.claims.run().is_none() {
                    self.flow.await_reply(entry.seq, call);
                } else {
                    self.open_calls.push(entry.seq);
                }
            }
            Event::CallSettled(_) => self.note("a settlement"),
            Event::Run(step) => {
                self.note("a run's step");
                self.latest_run = Some(step.task.id);
            }
            Event::Operation(step) => self.observe_operation(step),
            _ => {}
        }
    }

    fn observe_operation(&mut self, step: &OperationEvent) {
        let reference = step.intent.reference;
        self.note(step.change.name());
        if step.ordinal == 1 {
            self.operations.push(reference);
        }
        if step.change == Change::Released {
            self.flow.note_release(reference);
        }
        let Change::AttemptClaimed { attempt, profile, .. } = step.change else { return };
        if attempt > 1 {
            self.note("a second attempt");
        }
        let has_acted = self.random.bool();
        let effects = self.effects.entry(reference).or_default();
        *effects += u32::from(has_acted);
        assert!(*effects <= 1, "{reference} has had two effects");
        self.dispatched.push(Dispatched { reference, attempt, profile, has_acted });
    }

    /// Makes up the next batch, from what `engine` knows of the policy and of the latest run.
    pub(super) async fn commands(&mut self, engine: &Engine, now: Timestamp) -> Vec<Command> {
        self.batches += 1;
        let Some(generation) = engine.generation() else { return self.installation() };
        self.generation = generation;
        let run_key = self.latest_run.map(Run::key);
        let run = engine.peek(move |state| state.get(&run_key?)).await.unwrap();
        let mut commands = Vec::new();
        if self.random.bool() {
            commands.push(self.run_command(run));
        }
        for _ in 0..self.random.usize(1..8) {
            commands.push(self.any_command());
        }
        commands.extend(self.flow_commands(engine, now).await);
        commands
    }

    fn installation(&mut self) -> Vec<Command> {
        let mut commands = vec![Command::Activate(self.any(&*EDITIONS))];
        commands.extend((0..4).map(approver).map(Command::IssueCredential));
        commands.extend(["a", "b", READER].map(key_of).map(Command::SetSecret));
        for (agent, person) in [("a", 0), ("a", 1), ("b", 0), ("b", 1)] {
            commands.push(Command::Access(AccessCommand::IssueKey(held_key(agent, person))));
        }
        commands
    }

    fn any_command(&mut self) -> Command {
        match self.random.u8(..100) {
            0..25 => {
                let claims = self.claims();
                let caller = self.any(&["a", "a", "b", "job"]);
                self.call(caller, claims)
            }
            25..40 if !self.open_calls.is_empty() => self.settlement(),
            40..52 => {
                let agent = self.any(&["a", "b"]);
                let claims = self.claims();
                // Ids come up several times, so that some operations are repeats or conflicts.
                let id = self.batches / 3 + self.random.usize(..2);
                let action = self.any(&["refund", "ship"]);
                let establish = self.establishing(agent, &format!("op-{id}"), action, claims);
                Command::Establish(establish.into())
            }
            52..94 if !self.operations.is_empty() => self.operation_step(),
            _ => self.operator_command(),
        }
    }

    fn session(&mut self) -> Token {
        name(format!("s-{}", self.batches / 40 + self.random.usize(..3)))
    }

    pub(super) fn claims(&mut self) -> Claims {
        let session = self.session();
        let names_a_session = self.random.u8(..4) > 0;
        let session = names_a_session.then_some((session, SessionSource::ClientAsserted));
        Claims { session, ..Claims::default() }
    }

    fn delegation(&mut self, sandbox: &str) -> Delegation {
        let hooks = Hooks { responses: self.random.bool(), ..Hooks::default() };
        Delegation {
            issuer: "".into(),
            audience: "".into(),
            sandbox: name(sandbox),
            registration: None,
            request: Some(name(self.random.u16(..))),
            limit_bytes: 9,
            wrong_phase: false,
            hooks,
        }
    }

    /// The sandbox `job` is bound to `a` or to no one, and the guess at that may be wrong.
    pub(super) fn call(&mut self, caller: &str, mut claims: Claims) -> Command {
        self.add_labels(&mut claims);
        let is_proxied = caller != "job" && (claims.run().is_some() || self.random.bool());
        let channel = if is_proxied {
            Channel::Proxied(Proxying::to(name("openai")))
        } else {
            Channel::Delegated(self.delegation(caller))
        };
        let content = Content {
            models: vec![name("m")],
            output_cap: Some(self.random.u64(1..400)),
            ..Content::default()
        };
        let mut call = Call {
            flow: None,
            stored: Default::default(),
            channel,
            host: Some(name("api.openai.com")),
            method: Method::Post,
            route: Some(Route::ChatCompletions),
            claims,
            body_bytes: 1,
            body: Body::Read { digest: self.digest(), content },
            rewrite: None,
        };
        if caller == READER {
            self.add_conversation(&mut call);
        }
        let agent = if caller == "job" { self.any(&[Some("a"), None]) } else { Some(caller) };
        let key = match self.random.u8(..3) {
            person @ 0..2 if matches!(caller, "a" | "b") => held_key(caller, person).fingerprint,
            _ => key_of(caller).fingerprint,
        };
        Command::DecideCall {
            generation: self.generation.id(),
            agent: agent.map(name),
            key: Some(key),
            call: call.into(),
        }
    }

    fn add_labels(&mut self, claims: &mut Claims) {
        if self.random.bool() {
            claims.labels.add(PersonId([self.random.u8(5..8); 12]).into());
        }
        for _ in 0..self.random.u8(..3) {
            claims.labels.add(TagId([self.random.u8(..3); 12]).into());
        }
    }

    fn settlement(&mut self) -> Command {
        let index = self.random.usize(..self.open_calls.len());
        let call = self.open_calls[index];
        let will_be_settled_again = self.random.u8(..5) == 0;
        if !will_be_settled_again {
            self.open_calls.swap_remove(index);
        }
        let usage = self.random.bool().then_some(Usage { output: 1, ..Usage::default() });
        let status = self.any(&[Some(200), Some(503), None]);
        let reply = ReplyFacts { usage, status, ..ReplyFacts::ended(self.any(Ending::ALL)) };
        Command::Settle { call, reply: reply.into() }
    }

    pub(super) fn checked(&self) -> Checked {
        Checked { generation: self.generation.id(), results: Some([].into()), sandbox: None }
    }

    pub(super) fn establishing(
        &self,
        agent: &str,
        id: &str,
        action: &str,
        claims: Claims,
    ) -> Establish {
        // Each action has one set of arguments here, so a repeat of it may join.
        let call = self.generation.stored_id(&format!("{agent} {action}"));
        Establish {
            key: None,
            flow: None,
            owner: owner(agent),
            id: name(id),
            action: name(action),
            digest: InputDigest([action.as_bytes()[0]; 32]),
            claims,
            checked: self.checked(),
            facts: ArgumentFacts { call: Some(call), ..ArgumentFacts::default() },
        }
    }

    /// Recent operations are chosen more often, since most old ones have ended.
    pub(super) fn any_operation(&mut self) -> OperationRef {
        let recent = self.operations.len().min(self.any(&[3, 3, 8, usize::MAX]));
        let age = self.random.usize(..recent);
        self.operations[self.operations.len() - 1 - age]
    }

    fn operation_step(&mut self) -> Command {
        let reference = self.any_operation();
        let approver = approver(self.random.u8(..4)).id;
        let step = match self.random.u8(..100) {
            0..25 if !self.dispatched.is_empty() => return self.outcome(),
            0..55 => Step::Claim(self.checked()),
            55..80 => Step::Decide {
                approver,
                also_known_as: None,
                approves: self.random.u8(..10) > 0,
                reason: None,
            },
            80..94 => Step::Reconcile {
                approver,
                succeeded: self.effects.get(&reference).is_some_and(|effects| *effects > 0),
                reason: self.digest(),
            },
            _ => self.any(&[Step::Lapse, Step::Lapse, Step::Cancel, Step::Erased]),
        };
        Command::Operate(reference, step)
    }

    fn outcome(&mut self) -> Command {
        let index = self.random.usize(..self.dispatched.len());
        let Dispatched { reference, attempt, profile, has_acted } =
            self.dispatched.swap_remove(index);
        let truth = if has_acted { AttemptStatus::Succeeded } else { AttemptStatus::Failed };
        let status = self.any(&[truth, AttemptStatus::Unknown]);
        let step = if profile == ExecutionProfile::TalonForwarded {
            let is_confidential = self.random.bool();
            let outcome = Outcome { status, is_confidential, ..Outcome::unknown("seen") };
            Step::Observe { attempt, outcome }
        } else {
            Step::Report { attempt, status }
        };
        Command::Operate(reference, step)
    }

    fn run_command(&mut self, latest: Option<Run>) -> Command {
        let checkpoint = self.digest();
        match latest {
            Some(run) if !run.status.is_final() => self.run_step(&run, checkpoint),
            _ => self.start_run(checkpoint),
        }
    }

    fn start_run(&mut self, checkpoint: Digest) -> Command {
        let start = StartRun {
            key: None,
            id: RunId(std::array::from_fn(|at| checkpoint.0[at])),
            owner: owner(self.any(&["a", "b", READER])),
            provider: name("openai"),
            model: name("m"),
            by: Actor::Agent,
            checkpoint,
        };
        Command::StartRun(start.into())
    }

    /// As a driver does, this leaves a run alone while the run waits for an approval.
    fn run_step(&mut self, run: &Run, checkpoint: Digest) -> Command {
        let id = run.task.id;
        let agent = run.task.owner.agent.as_str();
        let advance = |change, status| {
            Command::Run(id, RunStep::Advance { after: run.checkpoint, change, status })
        };
        let luck = self.random.u8(..20);
        if luck == 0 {
            return Command::Run(id, self.any(&[RunStep::Cancel, RunStep::Erased]));
        }
        if let Some(awaited) = &run.awaited {
            if awaited.status.is_open() {
                return Command::Run(id, RunStep::Lapse);
            }
            if awaited.status == OperationStatus::Authorized && self.random.bool() {
                return Command::Operate(awaited.reference, Step::Claim(self.checked()));
            }
            return advance(RunChange::Answered { checkpoint, refusal: None }, RunStatus::Running);
        }
        match luck {
            1 => {
                let ended = RunChange::Ended { code: "completed".into(), checkpoint: None };
                advance(ended, RunStatus::Completed)
            }
            2..8 => self.call(agent, Claims::of_run(id)),
            8..13 => advance(RunChange::Replied { checkpoint, refusal: None }, RunStatus::Running),
            _ => self.call_in_run(agent, id),
        }
    }

    fn call_in_run(&mut self, agent: &str, run: RunId) -> Command {
        let actions: &[&str] = if agent == READER {
            &["pay", "pay", "wipe", "post"]
        } else {
            &["refund", PLAN_ACTION]
        };
        let action = self.any(actions);
        let id = format!("{run}.{}", self.batches);
        let mut establish = self.establishing(agent, &id, action, Claims::of_run(run));
        if agent == READER {
            establish.flow = self.flow_in_run(action);
        }
        Command::Establish(establish.into())
    }

    fn operator_command(&mut self) -> Command {
        let agent = self.any(&["a", "b", READER]);
        let subject = Subject::of_sandbox(&name("job"));
        match self.random.u8(..20) {
            0..4 => Command::Activate(self.any(&*EDITIONS)),
            4..9 => Command::Switch { agent: name(agent), enabled: self.random.u8(..8) > 0 },
            9 => Command::Bind { agent: name("a"), subject },
            10 => Command::Unbind { agent: name("a"), subject },
            11 => Command::CompleteSession {
                id: SessionId::of(&TenantId::default(), &name(agent), &self.session()),
                by: Actor::Admin,
            },
            12 => Command::RevokeCredential(approver(2).id),
            13 => Command::Reject(Rejection { digest: self.digest(), places: Vec::new() }),
            14 => Command::RefuseIdentity { failure: IdentityFailure::Expired, sandbox: None },
            15 => Command::RefuseToolCall(ToolCallRefused {
                owner: owner(agent),
                code: "action_not_found".into(),
                action: None,
            }),
            16 => Command::AdmitSelfCall {
                delegation: self.delegation("job"),
                route: Some(self.any(AgentRoute::ALL)),
            },
            17 => Command::Import(vec![self.external_denial(agent)]),
            18 => Command::DeleteSecret(key_of("b").name),
            _ => Command::SetSecret(key_of("b")),
        }
    }

    /// There are only three ids, so that most imports are repeats.
    fn external_denial(&mut self, sandbox: &str) -> ExternalDenial {
        ExternalDenial {
            id: Digest([self.random.u8(..3); 16]),
            receipt: InputDigest([0; 32]),
            runtime: None,
            sandbox: name(sandbox),
            occurred_at: Timestamp::default(),
            host: None,
            port: None,
            process: None,
            rule: None,
        }
    }
}
