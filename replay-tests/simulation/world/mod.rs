//! Everything around the engine: callers, reviewers and operators, who ask at random, and the
//! destinations, which count their effects. Whoever reports an outcome tells the truth or does not know.
//!
//! Each seed's run follows from the order in which random numbers are drawn here.

mod calls;
mod operations;
mod operator;
mod runs;

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use fastrand::Rng;
use talon_domain::access::{AccessCommand, AgentKey, Credential, Role, Secret};
use talon_domain::action::{Change, ExecutionProfile, OperationEvent};
use talon_domain::command::Command;
use talon_domain::denial::Denial;
use talon_domain::event::{Entry, Event};
use talon_domain::ids::{
    CredentialId, Digest, OperationRef, Owner, PersonId, RunId, Seq, TenantId,
};
use talon_domain::limits::BudgetPoolKind;
use talon_domain::policy::Generation;
use talon_domain::run::Run;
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
}
