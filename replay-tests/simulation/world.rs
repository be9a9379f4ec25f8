//! Everything around the engine: callers, reviewers and operators, who ask at random, and the
//! destinations, which count their effects. Whoever reports an outcome tells the truth or does not know.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use fastrand::Rng;
use talon_domain::*;
use talon_engine::Engine;

use super::policies::EDITIONS;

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
    generation: Arc<Generation>,
    batches: usize,
    open_calls: Vec<Seq>,
    operations: Vec<OperationRef>,
    dispatched: Vec<Dispatched>,
    effects: BTreeMap<OperationRef, u32>,
    run: Option<RunId>,
}

fn name<T: FromStr<Err: std::fmt::Debug>>(text: impl ToString) -> T {
    text.to_string().parse().unwrap()
}

fn owner(agent: &str) -> Owner {
    Owner { tenant: TenantId::default(), agent: name(agent) }
}

/// Also the fingerprint of the agent's key.
fn secret(agent: &str) -> Secret {
    let id = Digest([agent.as_bytes()[0]; 16]);
    Secret {
        name: name(format!("{agent}-talon-key")),
        sealed: id,
        fingerprint: id,
        tenants: Vec::new(),
        agents: Vec::new(),
    }
}

fn approver(number: u8) -> Credential {
    let role = Role::Approver {
        tenant: TenantId::default(),
        groups: vec![name(if number < 3 { "finance" } else { "sales" })],
    };
    let (id, fingerprint) = (CredentialId([number; 8]), Digest([number; 16]));
    Credential {
        id,
        name: name(format!("approver-{number}")),
        role,
        fingerprint,
        issued_at: Timestamp::default(),
        revoked_at: None,
    }
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let (reached, open_calls, operations, dispatched, effects) = Default::default();
        Self {
            random: Rng::with_seed(seed),
            reached,
            generation: EDITIONS[0].clone(),
            batches: 0,
            open_calls,
            operations,
            dispatched,
            effects,
            run: None,
        }
    }

    fn note(&mut self, what: &'static str) {
        *self.reached.entry(what).or_default() += 1;
    }

    fn any<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())].clone()
    }

    fn digest(&mut self) -> Digest {
        Digest(self.random.u128(..).to_be_bytes())
    }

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

    /// What Talon saw of its own attempts goes with it.
    pub(super) fn lose_the_process(&mut self) {
        self.note("crash");
        self.dispatched.retain(|it| it.profile == ExecutionProfile::ExternallyExecuted);
    }

    /// Takes each entry that is answered.
    pub(super) fn observe(&mut self, entry: &Entry) {
        match &entry.event {
            Event::CallDecided(it) => {
                self.note(it.verdict.denials.first().map_or("an allowed call", Denial::code));
                self.open_calls.extend(it.verdict.reserved_at.map(|_| entry.seq));
            }
            Event::CallSettled(_) => self.note("a settlement"),
            Event::Run(it) => {
                self.note("a run's step");
                self.run = Some(it.task.id);
            }
            Event::Operation(it) => {
                let reference = it.intent.reference;
                self.note(it.change.name());
                self.operations.extend((it.ordinal == 1).then_some(reference));
                if let Change::AttemptClaimed { attempt, profile, .. } = it.change {
                    if attempt > 1 {
                        self.note("a second attempt");
                    }
                    let (has_acted, effects) =
                        (self.random.bool(), self.effects.entry(reference).or_default());
                    *effects += u32::from(has_acted);
                    assert!(*effects <= 1, "{reference} has had two effects");
                    self.dispatched.push(Dispatched { reference, attempt, profile, has_acted });
                }
            }
            _ => {}
        }
    }

    pub(super) async fn commands(&mut self, engine: &Engine) -> Vec<Command> {
        self.batches += 1;
        let Some(generation) = engine.generation() else {
            let (people, keys) = (
                (0..4).map(approver).map(Command::IssueCredential),
                ["a", "b"].map(secret).map(Command::SetSecret),
            );
            return [Command::Activate(self.any(&*EDITIONS))]
                .into_iter()
                .chain(people)
                .chain(keys)
                .collect();
        };
        self.generation = generation;
        let key = self.run.map(Run::key);
        let run = engine.peek(move |state| state.get(&key?)).await.unwrap();
        let mut commands = Vec::from_iter(self.random.bool().then(|| self.of_a_run(run)));
        for _ in 0..self.random.usize(1..8) {
            commands.push(match self.random.u8(..100) {
                0..25 => {
                    let claims = self.claims();
                    let agent = self.any(&["a", "a", "b", "job"]);
                    self.call(agent, claims)
                }
                25..40 if !self.open_calls.is_empty() => self.settlement(),
                40..52 => {
                    let (agent, claims, id) = (
                        self.any(&["a", "b"]),
                        self.claims(),
                        self.batches / 3 + self.random.usize(..2),
                    );
                    let action = self.any(&["refund", "ship"]);
                    self.establish(agent, (&format!("op-{id}"), action), claims)
                }
                52..94 if !self.operations.is_empty() => self.step(),
                _ => self.of_an_operator(),
            });
        }
        commands
    }

    fn session(&mut self) -> Token {
        name(format!("s-{}", self.batches / 40 + self.random.usize(..3)))
    }

    fn claims(&mut self) -> Claims {
        Claims {
            session: Some((self.session(), SessionSource::ClientAsserted))
                .filter(|_| self.random.u8(..4) > 0),
            ..Claims::default()
        }
    }

    fn delegation(&mut self, sandbox: &str) -> Delegation {
        let (hooks, request) = (
            Hooks { responses: self.random.bool(), websockets: false },
            Some(name(self.random.u16(..))),
        );
        Delegation {
            issuer: "".into(),
            audience: "".into(),
            sandbox: name(sandbox),
            registration: None,
            request,
            limit_bytes: 9,
            wrong_phase: false,
            hooks,
        }
    }

    /// The sandbox `job` is bound to `a` or to no one, and the guess at that may be wrong.
    fn call(&mut self, caller: &str, claims: Claims) -> Command {
        let is_proxied = caller != "job" && (claims.run().is_some() || self.random.bool());
        let channel = if is_proxied {
            Channel::Proxied(Proxying { provider: name("openai"), later: None })
        } else {
            Channel::Delegated(self.delegation(caller))
        };
        let content = Content {
            models: vec![name("m")],
            output_cap: Some(self.random.u64(1..400)),
            ..Content::default()
        };
        let (host, body) =
            (Some(name("api.openai.com")), Body::Read { digest: self.digest(), content });
        let call = Call {
            channel,
            host,
            method: Method::Post,
            route: Some(Route::ChatCompletions),
            claims,
            body_bytes: 1,
            body,
            rewrite: None,
        };
        let agent = if caller == "job" { self.any(&[Some("a"), None]) } else { Some(caller) };
        Command::DecideCall {
            generation: self.generation.id(),
            agent: agent.map(name),
            key: Some(secret(caller).fingerprint),
            call: call.into(),
        }
    }

    /// Some are settled twice.
    fn settlement(&mut self) -> Command {
        let at = self.random.usize(..self.open_calls.len());
        let call = if self.random.u8(..5) == 0 {
            self.open_calls[at]
        } else {
            self.open_calls.swap_remove(at)
        };
        let usage = self.random.bool().then_some(Usage { output: 1, ..Usage::default() });
        let reply = ReplyFacts {
            usage,
            status: self.any(&[Some(200), Some(503), None]),
            ..ReplyFacts::ended(self.any(Ending::ALL))
        };
        Command::Settle { call, reply: reply.into() }
    }

    fn checked(&self) -> Checked {
        Checked { generation: self.generation.id(), results: Some([].into()), sandbox: None }
    }

    fn establish(&mut self, agent: &str, (id, action): (&str, &str), claims: Claims) -> Command {
        let digest = InputDigest([action.as_bytes()[0]; 32]);
        Command::Establish(
            Establish {
                owner: owner(agent),
                id: name(id),
                action: name(action),
                digest,
                claims,
                checked: self.checked(),
            }
            .into(),
        )
    }

    fn step(&mut self) -> Command {
        let recent = self.operations.len().min(self.any(&[3, 3, 8, usize::MAX]));
        let (reference, approver) = (
            self.operations[self.operations.len() - 1 - self.random.usize(..recent)],
            approver(self.random.u8(..4)).id,
        );
        let step = match self.random.u8(..100) {
            0..25 if !self.dispatched.is_empty() => return self.outcome(),
            0..55 => Step::Claim(self.checked()),
            55..80 => Step::Decide { approver, approves: self.random.u8(..10) > 0, reason: None },
            80..94 => Step::Reconcile {
                approver,
                succeeded: self.effects.get(&reference) > Some(&0),
                reason: self.digest(),
            },
            _ => self.any(&[Step::Lapse, Step::Lapse, Step::Cancel, Step::Erased]),
        };
        Command::Operate(reference, step)
    }

    fn outcome(&mut self) -> Command {
        let Dispatched { reference, attempt, profile, has_acted } =
            self.dispatched.swap_remove(self.random.usize(..self.dispatched.len()));
        let status = self.any(&[
            if has_acted { AttemptStatus::Succeeded } else { AttemptStatus::Failed },
            AttemptStatus::Unknown,
        ]);
        Command::Operate(
            reference,
            match profile {
                ExecutionProfile::TalonForwarded => Step::Observe {
                    attempt,
                    outcome: Outcome { status, ..Outcome::unknown("seen") },
                },
                _ => Step::Report { attempt, status },
            },
        )
    }

    /// As a driver does, it leaves a run alone while that waits.
    fn of_a_run(&mut self, run: Option<Run>) -> Command {
        let checkpoint = self.digest();
        let Some(run) = run.filter(|it| !it.status.is_final()) else {
            let (id, owner) =
                (RunId(std::array::from_fn(|at| checkpoint.0[at])), owner(self.any(&["a", "b"])));
            return Command::StartRun(
                StartRun {
                    id,
                    owner,
                    provider: name("openai"),
                    model: name("m"),
                    by: Actor::Agent,
                    checkpoint,
                }
                .into(),
            );
        };
        let (id, agent) = (run.task.id, run.task.owner.agent.as_str());
        let advance = |change, status| {
            Command::Run(id, RunStep::Advance { after: run.checkpoint, change, status })
        };
        match (self.random.u8(..20), &run.awaited) {
            (0, _) => Command::Run(id, self.any(&[RunStep::Cancel, RunStep::Erased])),
            (_, Some(it)) if it.status.is_open() => Command::Run(id, RunStep::Lapse),
            (_, Some(it)) if it.status == OperationStatus::Authorized && self.random.bool() => {
                Command::Operate(it.reference, Step::Claim(self.checked()))
            }
            (_, Some(_)) => {
                advance(RunChange::Answered { checkpoint, refusal: None }, RunStatus::Running)
            }
            (1, _) => advance(
                RunChange::Ended { code: "completed".into(), checkpoint: None },
                RunStatus::Completed,
            ),
            (2..8, _) => self.call(agent, Claims::of_run(id)),
            (8..13, _) => {
                advance(RunChange::Replied { checkpoint, refusal: None }, RunStatus::Running)
            }
            _ => {
                let action = self.any(&["refund", PLAN_ACTION]);
                self.establish(
                    agent,
                    (&format!("{id}.{}", self.batches), action),
                    Claims::of_run(id),
                )
            }
        }
    }

    fn of_an_operator(&mut self) -> Command {
        let (agent, subject) = (self.any(&["a", "b"]), Subject::of_sandbox(&name("job")));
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
            17 => {
                let (id, receipt, sandbox, occurred_at) = (
                    Digest([self.random.u8(..3); 16]),
                    InputDigest([0; 32]),
                    name(agent),
                    Timestamp::default(),
                );
                Command::Import(vec![ExternalDenial {
                    id,
                    receipt,
                    runtime: None,
                    sandbox,
                    occurred_at,
                    host: None,
                    port: None,
                    process: None,
                    rule: None,
                }])
            }
            18 => Command::DeleteSecret(secret("b").name),
            _ => Command::SetSecret(secret("b")),
        }
    }
}
