//! Tests of arguments, of conditions, and of the order in which an operation's steps can come.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use smol_str::SmolStr;

use super::{
    Action, ActionRule, ApprovalStatus, ArgumentKind, Arguments, ArgumentsFault, AttemptStatus,
    Change, Checked, Condition, ConditionResult, Definition, Effect, Establish, HttpTarget,
    OperationEvent, OperationStatus, Operator, Outcome, Quorum, Step, Target,
};
use crate::access::{Credential, Role};
use crate::call::{Claims, SessionSource};
use crate::command::{Command, decide};
use crate::event::{Entry, Event};
use crate::ids::{CredentialId, Digest, InputDigest, LogId, Mac, OperationId, Owner, TenantId};
use crate::money::DEFAULT_CURRENCY;
use crate::policy::{Agent, Generation, Glob, Organization, Policy, Rules};
use crate::state::apply;
use crate::tests::Memory;
use crate::time::Timestamp;

fn normal(json: &str) -> Result<String, ArgumentsFault> {
    Arguments::parse(json).map(|arguments| arguments.as_str().into())
}

#[test]
fn arguments_have_one_spelling_in_which_numbers_keep_theirs() {
    let written = r#" { "b": [1E5, -0, 0.10, 123456789012345678901234567890], "a": "\u003c\u00e9\/", "B": null } "#;
    assert_eq!(
        normal(written).unwrap(),
        r#"{"B":null,"a":"<é/","b":[1E5,-0,0.10,123456789012345678901234567890]}"#
    );
    assert_eq!(normal("[]"), Err(ArgumentsFault::NotAnObject));
    assert_eq!(
        normal(&format!("{{\"a\":{}{}}}", "[".repeat(32), "]".repeat(32))),
        Err(ArgumentsFault::TooDeep)
    );
    assert_eq!(
        normal(&format!("{{\"a\":\"{}\"}}", "x".repeat(256 * 1024))),
        Err(ArgumentsFault::TooLarge)
    );
    for malformed in [r#"{"a":{"k":1,"\u006b":2}}"#, r#"{"a":"\ud800"}"#, r#"{"a":1e999999}"#, "{"]
    {
        assert!(matches!(normal(malformed), Err(ArgumentsFault::Malformed(_))), "{malformed}");
    }
    let disguised = Arguments::parse(r#"{"a":{"$serde_json::private::Number":"5"}}"#).unwrap();
    assert!(disguised.value()["a"].is_object());
}

#[test]
fn a_condition_compares_exactly() {
    use ConditionResult::{Matched, Unmatched, Unusable};
    let cases = [
        (ArgumentKind::Decimal, "100", "100.00000000000000000001", Matched),
        (ArgumentKind::Decimal, "100", "1e2", Unmatched),
        (ArgumentKind::Decimal, "100", "\"100.01\"", Matched),
        (ArgumentKind::Decimal, "-5", "-4.9", Matched),
        (ArgumentKind::Decimal, "0", "-0.0", Unmatched),
        (ArgumentKind::Decimal, "100", "\"1,000\"", Unusable),
        (ArgumentKind::Integer, "9007199254740992", "9007199254740993", Matched),
        (ArgumentKind::Integer, "1", "2.0", Matched),
        (ArgumentKind::Integer, "1", "2.5", Unusable),
        (ArgumentKind::Integer, "1", "\"2\"", Unusable),
        (ArgumentKind::Boolean, "false", "null", Unusable),
    ];
    for (kind, value, argument, expected) in cases {
        let condition = Condition {
            argument: "n".into(),
            kind,
            operator: Operator::Greater,
            value: value.into(),
        };
        assert_eq!(
            condition.result(&Arguments::parse(&format!("{{\"n\":{argument}}}")).unwrap()),
            expected,
            "{argument}"
        );
    }
}

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy)]
enum Edition {
    TwoApprovers,
    NoRule,
    Forbidden,
    OtherSchema,
}

#[derive(Debug, Clone)]
enum Move {
    Establish(u8),
    Step(Step),
    Claim,
    Wait(u32),
    Reload(Edition),
}

fn owner() -> Owner {
    Owner { tenant: TenantId::default(), agent: "a".parse().unwrap() }
}

fn generation(edition: Edition, external: bool) -> Arc<Generation> {
    let http = HttpTarget {
        method: "POST".into(),
        url: "https://a.example".into(),
        query_digest: None,
        success: vec![200],
        auth: None,
        timeout: MINUTE,
    };
    let target =
        if external { Target::External { report_within: MINUTE } } else { Target::Http(http) };
    let schema = matches!(edition, Edition::OtherSchema).to_string();
    let action = Action::new(Definition { schema, non_material: Vec::new(), target });
    let mut rules = Rules::default();
    let any = vec![Glob::try_from(SmolStr::from("*")).unwrap()];
    let effect = Effect::Approval(Quorum {
        groups: vec!["g".parse().unwrap()],
        approvers: 2,
        allow_self_approval: false,
    });
    match edition {
        Edition::NoRule => {}
        Edition::Forbidden => rules.tools.blocked = any,
        _ => {
            rules.approvals.rules = [(
                "r".parse().unwrap(),
                ActionRule {
                    actions: any,
                    condition: None,
                    effect,
                    after_reading: Default::default(),
                },
            )]
            .into()
        }
    }
    let agent =
        Agent { rules, actions: [("refund".parse().unwrap(), action)].into(), ..Agent::default() };
    let policy = Policy {
        models: Default::default(),
        organization: Organization { retention: 10_000 * MINUTE, ..Organization::default() },
        providers: [].into(),
        agents: [(owner().agent, agent)].into(),
        currency: DEFAULT_CURRENCY.into(),
        webhooks: [].into(),
        evidence_exporters: Default::default(),
    };
    Arc::new(Generation::new(policy, Digest([1; 16]), Digest([2; 16])))
}

/// Approvers 0 and 1 may decide; 2 is in another group, and 3 in another tenant.
fn approver(number: u8) -> Credential {
    let (tenant, group) =
        [("default", "g"), ("default", "g"), ("default", "h"), ("other", "g")][usize::from(number)];
    Credential {
        id: CredentialId([number; 8]),
        name: format!("p{number}").parse().unwrap(),
        role: Role::Approver {
            tenant: tenant.parse().unwrap(),
            groups: vec![group.parse().unwrap()],
        },
        fingerprint: Digest([0; 16]),
        issued_at: Timestamp::default(),
        revoked_at: None,
        expires_at: None,
    }
}

fn moves() -> impl Strategy<Value = Move> {
    let status = || prop::sample::select(&AttemptStatus::ALL[1..]);
    let who = || (0u8..4).prop_map(|number| approver(number).id);
    let edition = prop::sample::select(
        &[Edition::TwoApprovers, Edition::NoRule, Edition::Forbidden, Edition::OtherSchema][..],
    );
    prop_oneof![
        2 => (0u8..2).prop_map(Move::Establish),
        10 => (who(), prop::bool::weighted(0.95)).prop_map(|(approver, approves)| Move::Step(Step::Decide { approver, also_known_as: None, approves, reason: None })),
        8 => Just(Move::Claim),
        4 => (1u32..3, status()).prop_map(|(attempt, status)| Move::Step(Step::Report { attempt, status })),
        4 => status().prop_map(|status| Move::Step(Step::Observe { attempt: 0, outcome: Outcome { status, ..Outcome::unknown("seen") } })),
        4 => (who(), prop::bool::weighted(0.3)).prop_map(|(approver, succeeded)| Move::Step(Step::Reconcile { approver, succeeded, reason: Digest([0; 16]) })),
        1 => prop_oneof![Just(Move::Step(Step::Cancel)), Just(Move::Step(Step::Lapse))],
        2 => (1u32..70).prop_map(Move::Wait),
        1 => edition.prop_map(Move::Reload),
    ]
}

/// An event, with the time and the edition of policy that it was decided under.
struct Played {
    event: OperationEvent,
    now: Timestamp,
    edition: Edition,
}

/// Plays the moves on one operation, and returns its events.
fn play(first: Edition, external: bool, moves: Vec<Move>) -> Vec<Played> {
    let mut state = Memory::default();
    for number in 0..4 {
        approver(number).store(&mut state);
    }
    let id: OperationId = "op-1".parse().unwrap();
    let mut edition = first;
    let mut now = Timestamp::default();
    let mut history = Vec::new();
    let mut unobserved = None;
    for next in [Move::Establish(0)].into_iter().chain(moves) {
        let generation = generation(edition, external);
        let checked =
            Checked { generation: generation.id(), results: Some([].into()), sandbox: None };
        let operate = |step| Command::Operate(generation.operation_ref(&owner(), &id), step);
        let command = match next {
            Move::Wait(minutes) => {
                now = now + minutes * MINUTE;
                continue;
            }
            Move::Reload(next) => {
                edition = next;
                continue;
            }
            Move::Claim => operate(Step::Claim(checked)),
            // Talon observes each of its own attempts once, however late.
            Move::Step(Step::Observe { outcome, .. }) => match unobserved.take() {
                Some(attempt) => operate(Step::Observe { attempt, outcome }),
                None => continue,
            },
            Move::Step(step) => operate(step),
            Move::Establish(input) => {
                let action = "refund".parse().unwrap();
                let digest = InputDigest([input; 32]);
                let claims = Claims {
                    session: Some(("s".parse().unwrap(), SessionSource::ClientAsserted)),
                    ..Claims::default()
                };
                Command::Establish(Box::new(Establish {
                    key: None,
                    owner: owner(),
                    id: id.clone(),
                    action,
                    digest,
                    claims,
                    checked,
                    facts: Default::default(),
                    flow: None,
                }))
            }
        };
        let input = match &command {
            Command::Establish(request) => Some(request.digest),
            _ => None,
        };
        let mut events = Vec::new();
        let answer = decide(command, Some(&generation), now, &mut state, &mut events);
        if let Some(input) = input {
            assert_eq!(
                answer.is_ok(),
                input == InputDigest([0; 32]),
                "the same input replays, and no other"
            );
        }
        for event in events {
            let entry = Entry {
                log: LogId([0; 16]),
                seq: 1,
                time: now,
                mac: Mac([0; 32]),
                event,
                by: None,
            };
            apply(&mut state, &entry);
            let Event::Operation(event) = entry.event else { panic!("not an operation's event") };
            if let Change::AttemptArmed { attempt } = event.change {
                unobserved.get_or_insert(attempt);
            }
            history.push(Played { event: *event, now, edition });
        }
    }
    history
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_order_of_commands_breaks_the_object_model(
        first in prop::sample::select(&[Edition::TwoApprovers, Edition::TwoApprovers, Edition::NoRule, Edition::Forbidden][..]),
        external: bool,
        moves in prop::collection::vec(moves(), 0..50),
    ) {
        use OperationStatus::*;
        let mut status = None;
        let mut approval = None;
        let mut agreed = BTreeSet::new();
        let mut may_have_acted = false;
        let mut attempts = 0;
        for (ordinal, Played { event, now, edition }) in (1..).zip(play(first, external, moves)) {
            prop_assert_eq!((event.ordinal, event.session.unwrap().ordinal, event.was), (ordinal, ordinal, status));
            prop_assert_eq!(event.intent.digest, InputDigest([0; 32]));
            let late_success = event.status == Succeeded && attempts > 0;
            match status {
                Some(closed @ (Succeeded | Denied)) => prop_assert_eq!(event.status, closed),
                Some(Cancelled) => prop_assert!(event.status == Cancelled || late_success),
                Some(Unknown) => prop_assert!(matches!(event.status, Unknown | Succeeded | Failed)),
                _ => {}
            }
            match &event.change {
                Change::ApprovalRequested { .. } => prop_assert_eq!(approval.replace(ApprovalStatus::Pending), None),
                Change::ApprovalDecided { by, approves, status, .. } => {
                    prop_assert_eq!(approval.replace(*status), Some(ApprovalStatus::Pending));
                    prop_assert!(by.credential.0[0] < 2 && now < Timestamp::default() + 60 * MINUTE);
                    prop_assert!(agreed.insert(by.credential) || !approves);
                    prop_assert_eq!(*status == ApprovalStatus::Approved, *approves && agreed.len() == 2);
                }
                Change::ApprovalEnded { status } => {
                    let unused = approval == Some(ApprovalStatus::Approved) && *status == ApprovalStatus::Expired && attempts == 0;
                    prop_assert!(approval == Some(ApprovalStatus::Pending) || unused);
                    approval = Some(*status);
                }
                Change::AttemptClaimed { attempt, .. } => {
                    prop_assert!(!may_have_acted, "a second attempt while the first may have acted");
                    match edition {
                        Edition::NoRule => prop_assert_eq!(approval, None),
                        Edition::TwoApprovers => prop_assert_eq!(approval, Some(ApprovalStatus::Approved)),
                        Edition::Forbidden | Edition::OtherSchema => prop_assert!(false, "claimed under {edition:?}"),
                    }
                    prop_assert!(attempts > 0 || approval.is_none() || now < Timestamp::default() + 60 * MINUTE);
                    prop_assert_eq!(*attempt, attempts + 1);
                    may_have_acted = true;
                    attempts = *attempt;
                }
                Change::AttemptCompleted { attempt, outcome } => {
                    may_have_acted &= !(*attempt == attempts && outcome.status == AttemptStatus::Failed);
                    may_have_acted |= outcome.status == AttemptStatus::Succeeded;
                }
                Change::Reconciled { by, succeeded, .. } => {
                    let eligible = if approval.is_some() { 2 } else { 3 };
                    prop_assert!(status == Some(Unknown) && by.credential.0[0] < eligible);
                    may_have_acted = *succeeded;
                }
                _ => {}
            }
            status = Some(event.status);
        }
    }
}

/// An approval is bound to a digest of these bytes, so a new field must not show in an old definition.
#[test]
fn an_mcp_target_of_the_first_release_keeps_its_bytes() {
    let released = serde_json::json!({
        "url": "https://desk.example.com/mcp",
        "query_digest": null,
        "tool": "close",
        "read_only": false,
        "auth": null,
        "timeout": { "secs": 15, "nanos": 0 },
    });
    let target: super::McpTarget = serde_json::from_str(&released.to_string()).unwrap();
    assert_eq!(serde_json::to_string(&target).unwrap(), released.to_string());
}
