//! The part of the world around the agent `c`, whose model reads untrusted text and calls ruled tools.
//!
//! It plays the workers that hold a reply for approval. Unlike them, it also asks for releases that must be
//! refused.

use std::sync::Arc;

use talon_domain::action::{
    ApprovalRound, ArgumentFacts, Establish, ExecutionProfile, OperationRefusal, Step,
};
use talon_domain::call::{Body, Call, CallDecided, Claims, ReplyFacts};
use talon_domain::command::Command;
use talon_domain::content::{Finding, Tier, Zone};
use talon_domain::flow::{
    FlowEffect, Hold, OperationFlow, Origin, ReplyFlow, RequestFlow, Trace, TraceKey, TracedCall,
};
use talon_domain::ids::{ApprovalId, Digest, InputDigest, OperationRef, RuntimeRef, Seq};
use talon_domain::policy::Generation;
use talon_domain::time::Timestamp;
use talon_engine::Engine;

use super::policies::READER;
use super::world::{World, approver, name, owner};

const PROFILE: ExecutionProfile = ExecutionProfile::HeldInReply;
/// The model chooses among so many payments at a time, so that different replies ask for the same one.
const PAYMENTS: usize = 4;

#[derive(Default)]
pub(super) struct FlowWorld {
    unanswered: Vec<AllowedRequest>,
    held: Vec<HeldReply>,
    /// The current round of each payment that the model may make in this batch.
    rounds: Vec<ApprovalRound>,
    /// The operations whose release has been answered, and which no reply has delivered yet.
    released: Vec<OperationRef>,
    /// The operations of each `ReleaseCalls` that was submitted.
    pub(super) release_requests: Vec<Vec<OperationRef>>,
}

struct AllowedRequest {
    call: Seq,
    claims: Claims,
    sandbox: Option<RuntimeRef>,
    is_exposed: bool,
}

/// A reply that waits for approvals.
struct HeldReply {
    call: Seq,
    /// The reply is judged under this to its end, whatever is activated meanwhile.
    generation: Arc<Generation>,
    facts: ReplyFacts,
    flow: ReplyFlow,
    operations: Vec<OperationRef>,
}

impl FlowWorld {
    pub(super) fn await_reply(&mut self, call: Seq, decided: &CallDecided) {
        self.unanswered.push(AllowedRequest {
            call,
            claims: decided.call.claims.clone(),
            sandbox: decided.call.delegation().map(|delegation| delegation.sandbox.clone()),
            is_exposed: decided.verdict.is_exposed,
        });
    }

    pub(super) fn note_release(&mut self, operation: OperationRef) {
        self.released.push(operation);
    }
}

fn card_number() -> Finding {
    Finding {
        rule: name("CREDIT_CARD"),
        entity: name("credit_card"),
        tier: Tier::Confidential,
        zone: Zone::Text,
        count: 1,
        path: "".into(),
        detector: None,
    }
}

impl World {
    /// Makes up what `c` and those around it do in one batch.
    pub(super) async fn flow_commands(&mut self, engine: &Engine, now: Timestamp) -> Vec<Command> {
        self.flow.rounds = self.current_rounds(engine, now).await;
        let mut commands = Vec::new();
        for _ in 0..self.random.usize(1..4) {
            match self.random.u8(..100) {
                0..55 if !self.flow.held.is_empty() => commands.extend(self.step_of_held_reply()),
                0..70 if !self.flow.unanswered.is_empty() => commands.extend(self.reply()),
                0..85 => {
                    let claims = self.claims();
                    commands.push(self.call(READER, claims));
                }
                _ => commands.extend(self.operation_of_reader()),
            }
        }
        commands
    }

    async fn current_rounds(&self, engine: &Engine, now: Timestamp) -> Vec<ApprovalRound> {
        let generation = self.generation.clone();
        let first = self.batches / 10;
        let rounds = engine.peek(move |state| {
            let round_of = |payment: usize| {
                let digest = Digest((payment as u128).to_le_bytes());
                let owner = owner(READER);
                ApprovalRound::current_under(PROFILE, digest, &owner, &generation, now, state).0
            };
            (first..first + PAYMENTS).map(round_of).collect()
        });
        rounds.await.unwrap()
    }

    /// Gives one of `c`'s requests a conversation. The calls are cheap, so that few meet a budget.
    pub(super) fn add_conversation(&mut self, call: &mut Call) {
        let shows_untrusted = self.random.u8(..3) == 0;
        let has_flow_policy = self.generation.flow_rules(&name(READER)).is_some();
        let flow = RequestFlow { shows_untrusted, ..RequestFlow::default() };
        call.flow = has_flow_policy.then(|| flow.into());
        let Body::Read { content, .. } = &mut call.body else { return };
        content.output_cap = Some(5);
        content.tools = vec![name("pay")];
        if self.random.u8(..20) == 0 {
            content.findings.push(card_number());
        }
    }

    /// Traces a call as a worker does, with an origin that is drawn at random.
    fn traced_call(&mut self, tool: &str, is_exposed: bool) -> TracedCall {
        let key = TraceKey { argument: Some("to".into()), allow: None };
        let trace = Trace { key, origin: self.any(Origin::ALL), source: None };
        let mut call = TracedCall {
            tool: name(tool),
            is_exposed,
            traces: if is_exposed { vec![trace] } else { Vec::new() },
            violations: Vec::new(),
            approval: None,
        };
        if let Some(rules) = self.generation.flow_rules(&name(READER)) {
            call.violations = rules.violations(&call);
        }
        call
    }

    /// The flow facts of a call in one of `c`'s runs, if a rule covers its tool.
    pub(super) fn flow_in_run(&mut self, tool: &str) -> Option<Box<OperationFlow>> {
        self.generation.flow_rules(&name(READER)).filter(|rules| rules.is_ruled(tool))?;
        let is_exposed = self.random.u8(..4) > 0;
        Some(OperationFlow { call: self.traced_call(tool, is_exposed), round: None }.into())
    }

    /// The provider answers the latest request. The reply is settled at once, unless a call needs approval.
    fn reply(&mut self) -> Vec<Command> {
        let request = self.flow.unanswered.pop().unwrap();
        let generation = self.generation.clone();
        let rules = generation.reply_rules(&name(READER), Some(&name("openai"))).unwrap();
        let mut facts = rules.begin(200);
        if self.random.u8(..20) == 0 {
            facts.findings.push((card_number(), rules.action(&card_number())));
        }
        if rules.flow().is_none() {
            return vec![Command::Settle { call: request.call, reply: facts.into() }];
        }

        let shows_untrusted = self.random.u8(..10) == 0;
        let mut flow = ReplyFlow { shows_untrusted, ..ReplyFlow::default() };
        for _ in 0..self.random.usize(1..5) {
            let tool = self.any(&["pay", "pay", "pay", "pay", "pay", "pay", "note", "wipe"]);
            flow.calls.push(self.traced_call(tool, request.is_exposed || shows_untrusted));
        }
        let operations = Vec::new();
        let reply = HeldReply { call: request.call, generation, facts, flow, operations };
        if reply.flow.effect() == Some(FlowEffect::RequireApproval) {
            self.hold(reply, &request)
        } else {
            vec![reply.into_settlement()]
        }
    }

    /// A payment that has an operation already keeps it, even if that is in another session.
    fn hold(&mut self, mut reply: HeldReply, request: &AllowedRequest) -> Vec<Command> {
        let mut rounds = self.flow.rounds.clone();
        self.random.shuffle(&mut rounds);
        let needs_approval =
            |call: &&mut TracedCall| call.effect() == Some(FlowEffect::RequireApproval);
        let mut commands = Vec::new();
        for (call, round) in reply.flow.calls.iter_mut().filter(needs_approval).zip(rounds) {
            let id = round.id_under(PROFILE);
            let reference = self.generation.operation_ref(&owner(READER), &id);
            let mut checked = self.checked();
            checked.sandbox = request.sandbox.clone();
            let establish = Establish {
                key: None,
                owner: owner(READER),
                id,
                action: name("pay"),
                digest: InputDigest([round.digest.0[0]; 32]),
                claims: request.claims.clone(),
                checked,
                facts: ArgumentFacts { call: Some(round.digest), ..ArgumentFacts::default() },
                flow: Some(OperationFlow { call: call.clone(), round: Some(round) }.into()),
            };
            commands.push(Command::Establish(establish.into()));
            call.approval = Some(ApprovalId(reference.0));
            reply.operations.push(reference);
        }
        self.flow.held.push(reply);
        commands
    }

    fn step_of_held_reply(&mut self) -> Vec<Command> {
        // Recent replies are chosen more often, since the approvals of most old ones have ended.
        let waiting = self.flow.held.len();
        let among = waiting.min(self.any(&[1, 2, usize::MAX]));
        let index = self.random.usize(waiting - among..waiting);
        let mut operations = self.flow.held[index].operations.clone();
        let is_released = operations.iter().all(|held| self.flow.released.contains(held));
        let luck = self.random.u8(..20);
        if is_released || luck < 2 {
            return vec![self.end_the_wait(index, is_released)];
        }
        if luck < 12 {
            return operations.into_iter().map(|held| self.decision_on(held)).collect();
        }
        if luck == 12 {
            self.note("a release that names a call twice");
            operations.push(operations[0]);
        } else if luck == 13 && !self.operations.is_empty() {
            operations.push(self.any_operation());
        }
        self.flow.release_requests.push(operations.clone());
        // Two replies may have the same calls, and ask at the same moment.
        let times = self.any(&[1, 1, 2]);
        (0..times).map(|_| Command::ReleaseCalls(operations.clone())).collect()
    }

    fn decision_on(&mut self, operation: OperationRef) -> Command {
        let approver = approver(self.any(&[0, 0, 1, 1, 2, 3])).id;
        let approves = self.random.u8(..20) > 0;
        Command::Operate(
            operation,
            Step::Decide { approver, also_known_as: None, approves, reason: None },
        )
    }

    fn end_the_wait(&mut self, index: usize, is_released: bool) -> Command {
        let mut reply = self.flow.held.remove(index);
        if is_released {
            self.flow.released.retain(|released| !reply.operations.contains(released));
        }
        let refused = Hold::Refused { call: 0, refusal: OperationRefusal::ApprovalPending };
        reply.flow.hold = Some(if is_released { Hold::Released } else { refused });
        reply.into_settlement()
    }

    /// `fetch` is untrusted and is claimed at once. The two others are under `after_reading` rules.
    fn operation_of_reader(&mut self) -> Vec<Command> {
        let action = self.any(&["fetch", "post", "share"]);
        let id = format!("op-{}", self.random.u32(..));
        let claims = self.claims();
        let mut establish = self.establishing(READER, &id, action, claims);
        // Some come from a sandbox. The names vary, so that there is often one that has read nothing.
        let sandbox = format!("box-{}", self.batches / 40);
        establish.checked.sandbox = self.random.bool().then(|| name(sandbox));
        let reference = self.generation.operation_ref(&establish.owner, &establish.id);
        let claim = Command::Operate(reference, Step::Claim(establish.checked.clone()));
        let mut commands = vec![Command::Establish(establish.into())];
        commands.extend((action == "fetch").then_some(claim));
        commands
    }
}

impl HeldReply {
    fn into_settlement(self) -> Command {
        let Self { call, generation, mut facts, flow, .. } = self;
        let rules = generation.reply_rules(&name(READER), Some(&name("openai"))).unwrap();
        rules.note_flow(&mut facts, Some(flow.into()), true);
        Command::Settle { call, reply: facts.into() }
    }
}
