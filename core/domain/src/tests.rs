//! The rules that depend on the time or on their own version, which a test of the whole program cannot move.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::call::{Body, Call, Channel, Claims, Delegation, Hooks, Method};
use crate::command::{Command, decide};
use crate::content::Content;
use crate::denial::Denial;
use crate::encoding::to_cbor;
use crate::event::{Entry, Event};
use crate::family::Family;
use crate::ids::{Digest, InvalidName, LogId, Mac, Subject};
use crate::money::{DEFAULT_CURRENCY, Money, Price, PriceDetails, PriceList, Rates};
use crate::policy::{
    Agent, Caps, Generation, Lists, Organization, Policy, Provider, Rules, StoreMode,
};
use crate::route::Route;
use crate::state::{Key, Row, Rows, apply};
use crate::time::Timestamp;

#[derive(Default)]
pub(crate) struct Memory(BTreeMap<Vec<u8>, Vec<u8>>);

impl Rows for Memory {
    fn get<R: Row>(&mut self, key: &Key<R>) -> Option<R> {
        self.0.get(key.as_bytes()).map(|bytes| ciborium::from_reader(&bytes[..]).unwrap())
    }

    fn put<R: Row>(&mut self, key: Key<R>, row: R) {
        self.0.insert(key.into_bytes(), to_cbor(&row));
    }

    fn remove<R: Row>(&mut self, key: Key<R>) {
        self.0.remove(key.as_bytes());
    }
}

/// One agent, at a provider where an output token costs 1.
struct World {
    generation: Arc<Generation>,
    state: Memory,
}

fn name<T: std::str::FromStr<Err = InvalidName>>() -> T {
    "a".parse().unwrap()
}

fn at(time: &str) -> Timestamp {
    format!("{time}Z").parse::<jiff::Timestamp>().unwrap().into()
}

impl World {
    fn new(caps: Caps, requests_per_min: Option<u32>) -> Self {
        let rates = Rates { output: Money::whole(1_000_000), ..Rates::default() };
        let provider = Provider {
            vertex_place: None,
            host: name(),
            base_path: "".into(),
            url: "".into(),
            fallbacks: Vec::new(),
            asks_for_usage: true,
            run_api: Default::default(),
            store: StoreMode::Preserve,
            family: Family::OpenAi,
            region: None,
            secret: None,
            models: Lists::default(),
            aliases: BTreeMap::new(),
            tools: Lists::default(),
            tool_action: None,
            prices: PriceList::Models([(name(), Price { rates, long_context: None })].into()),
            price_details: PriceDetails::default(),
        };
        let rules = Rules { requests_per_min, ..Rules::default() };
        let agent =
            Agent { subjects: vec![Subject::of_sandbox(&name())], caps, rules, ..Agent::default() };
        let policy = Policy {
            models: Default::default(),
            organization: Organization { assumed_output_tokens: 500, ..Organization::default() },
            providers: [(name(), provider)].into(),
            agents: [(name(), agent)].into(),
            currency: DEFAULT_CURRENCY.into(),
            webhooks: [].into(),
            evidence_exporters: Default::default(),
        };
        let generation = Arc::new(Generation::new(policy, Digest([1; 16]), Digest([2; 16])));
        Self { generation, state: Memory::default() }
    }

    /// The first denial of a call that costs `cost`.
    fn call(&mut self, cost: u32, time: Timestamp) -> Option<Denial> {
        let content =
            Content { models: vec![name()], output_cap: Some(cost.into()), ..Content::default() };
        let call = Box::new(sandbox_call(content, Hooks::default()));
        let command = Command::DecideCall {
            generation: self.generation.id(),
            agent: Some(name()),
            key: None,
            call,
        };
        let mut events = Vec::new();
        decide(command, Some(&self.generation), time, &mut self.state, &mut events).unwrap();
        let event = events.pop().unwrap();
        assert_eq!(ciborium::from_reader::<Event, _>(&to_cbor(&event)[..]).unwrap(), event);
        let entry = Entry { log: LogId([0; 16]), seq: 1, time, mac: Mac([0; 32]), event, by: None };
        apply(&mut self.state, &entry);
        let Event::CallDecided(decided) = entry.event else { panic!("not a decision") };
        decided.verdict.denials.into_iter().next()
    }

    fn resets_at(&mut self, cost: u32, time: &str) -> Option<Timestamp> {
        let Denial::Budget(overrun) = self.call(cost, at(time))? else { panic!("not a budget") };
        overrun.resets_at
    }
}

fn sandbox_call(content: Content, hooks: Hooks) -> Call {
    Call {
        stored: Default::default(),
        flow: None,
        channel: Channel::Delegated(Delegation {
            issuer: "".into(),
            audience: "".into(),
            sandbox: name(),
            registration: None,
            request: None,
            limit_bytes: 1,
            wrong_phase: false,
            hooks,
        }),
        host: Some(name()),
        method: Method::Post,
        route: Some(Route::Messages),
        claims: Claims::default(),
        body_bytes: 1,
        body: Body::Read { digest: Digest([3; 16]), content },
        rewrite: None,
    }
}

fn caps(daily: u32, monthly: u32) -> Caps {
    Caps {
        daily: Some(Money::whole(daily)),
        monthly: Some(Money::whole(monthly)),
        ..Caps::default()
    }
}

#[test]
fn budgets_reset_with_the_utc_day_and_month() {
    let mut world = World::new(caps(10, 15), None);
    assert_eq!(world.resets_at(10, "2026-12-29T00:00:00"), None);
    assert_eq!(world.resets_at(1, "2026-12-29T23:59:59"), Some(at("2026-12-30T00:00:00")));
    assert_eq!(world.resets_at(5, "2026-12-30T00:00:00"), None);
    assert_eq!(world.resets_at(1, "2026-12-31T12:00:00"), Some(at("2027-01-01T00:00:00")));
    assert_eq!(world.resets_at(10, "2027-01-01T00:00:00"), None);
}

#[test]
fn a_rate_limit_refills_evenly_and_outlives_a_clock_step() {
    let mut world = World::new(Caps::default(), Some(2));
    let steps = [
        ("12:00:00", true),
        ("12:00:00", true),
        ("12:00:29", false),
        ("12:00:30", true),
        ("12:00:31", false),
        ("09:00:00", true),
        ("09:00:00", true),
        ("09:00:01", false),
        ("09:00:30", true),
    ];
    for (time, allowed) in steps {
        assert_eq!(world.call(1, at(&format!("2026-12-29T{time}"))).is_none(), allowed, "{time}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Against a plain tally.
    #[test]
    fn a_call_is_allowed_exactly_if_it_fits(mut calls in prop::collection::vec((0i64..96, 1u32..9), 0..60)) {
        let mut world = World::new(caps(20, 30), None);
        let mut days = [0; 4];
        let mut months = [0; 2];
        calls.sort();
        for (hour, cost) in calls {
            let day = &mut days[hour as usize / 24];
            let month = &mut months[hour as usize / 48];
            let fits = *day + cost <= 20 && *month + cost <= 30;
            let time = at("2026-12-30T00:00:00").plus_micros(hour * 3_600_000_000);
            prop_assert_eq!(world.call(cost, time).is_none(), fits);
            if fits {
                *day += cost;
                *month += cost;
            }
        }
    }

    /// All calls are made on one true day, and after the first the clock is often some days behind.
    #[test]
    fn a_clock_that_goes_back_never_gives_more_than_the_days_cap(
        days_behind in 1i64..400,
        calls in prop::collection::vec((1u32..9, any::<bool>()), 0..40),
    ) {
        let mut world = World::new(caps(20, 1000), None);
        let mut spent = 0;
        for (minute, (cost, is_behind)) in (0i64..).zip(calls) {
            let behind = if is_behind && minute > 0 { days_behind * 1440 } else { 0 };
            let time = at("2026-12-30T12:00:00").plus_micros((minute - behind) * 60_000_000);
            let fits = spent + cost <= 20;
            prop_assert_eq!(world.call(cost, time).is_none(), fits);
            if fits {
                spent += cost;
            }
        }
    }
}

#[test]
fn an_old_decision_on_several_models_gains_no_price_on_replay() {
    let mut world = World::new(Caps::default(), None);
    let content = Content { models: vec![name(), "other".parse().unwrap()], ..Content::default() };
    let call = sandbox_call(content, Hooks { responses: true, ..Hooks::default() });
    let now = at("2026-12-29T00:00:00");
    for (rules, has_asked_price) in [(1, false), (2, false), (3, true)] {
        let (generation, state) = (&world.generation, &mut world.state);
        let agent = generation.bound_agent(&name(), state);
        let decided =
            crate::call::decide_call_for(generation, rules, agent, call.clone(), now, state);
        assert!(decided.verdict.allowed());
        assert_eq!(decided.verdict.asked_price.is_some(), has_asked_price, "rules {rules}");
    }
}
