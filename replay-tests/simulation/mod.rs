//! A seeded simulation of the real engine and store: random commands from every surface, reloads,
//! clock jumps, crashes and torn writes.
//!
//! `world` makes up the commands, and `checks` says what must hold afterwards. `flow_world` and
//! `flow_checks` do the same for flow rules, and `shared_limits` checks what agents share.
//! The same simulation runs on one node with a log of its own
//! (`single`), and on three that share one (`cluster`).
//!
//! `SIMULATION_SEEDS=7..8` repeats one run, and `0..1000` is a million commands.

mod checks;
mod cluster;
mod flow_checks;
mod flow_world;
mod index_checks;
pub(crate) mod node;
mod policies;
mod shared_limits;
mod single;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use talon_domain::command::Command;
use talon_domain::time::Timestamp;
use talon_engine::{Committed, Engine};
use tempfile::TempDir;

use self::world::World;

const COMMANDS: usize = 1000;
/// This is in the last days of a month, so that runs cross into the next.
const START_MICROS: i64 = 1_798_500_000_000_000;

/// The nodes that a simulation runs on. They draw what they need from the world's random numbers.
trait Deployment {
    fn set_clock(&mut self, now: Timestamp);

    /// Chooses a running engine.
    fn any_engine(&self, world: &mut World) -> &Engine;

    /// Gives the entries that were answered, in the order of the log.
    async fn submit(&mut self, commands: Vec<Command>, world: &mut World) -> Committed;

    /// Works as `submit`, but one node dies and answers nothing.
    async fn submit_and_crash(&mut self, commands: Vec<Command>, world: &mut World) -> Committed;

    /// Starts any node that is down, and gives the engines of all.
    fn all_engines(&mut self) -> Vec<&Engine>;
}

async fn simulate(mut deployment: impl Deployment, world: &mut World) {
    let mut now = Timestamp::from_micros(START_MICROS);
    let mut answered = Committed::new();
    let mut submitted = 0;
    while submitted < COMMANDS {
        now = Timestamp::from_micros(now.micros() + world.clock_step_micros());
        deployment.set_clock(now);
        let engine = deployment.any_engine(world);
        let commands = world.commands(engine, now).await;
        submitted += commands.len();

        let luck = world.random.u8(..60);
        let crashes = luck == 0;
        let entries = if crashes {
            deployment.submit_and_crash(commands, world).await
        } else {
            deployment.submit(commands, world).await
        };
        for entry in entries {
            world.observe(&entry);
            answered.push(entry);
        }
        if crashes {
            world.lose_the_process();
        } else if luck < 4 {
            // A read also flushes the folds' rows, so later crashes meet them in every state.
            let reader = deployment.any_engine(world).read().await.unwrap();
            checks::nothing_answered_is_lost(&reader, answered.last());
        }
    }
    let engines = deployment.all_engines();
    check_every_node(&engines, &answered, now).await;
    // Every node has been found to hold the same log.
    let log = engines[0].read().await.unwrap();
    flow_checks::flow_rules_hold(&log, world);
    shared_limits::shared_limits_hold(&log, now);
    index_checks::filters_find_what_a_scan_finds(&log);
    index_checks::the_inbox_lists_what_waits(&log);
}

async fn check_every_node(engines: &[&Engine], answered: &Committed, now: Timestamp) {
    for engine in engines {
        let reader = engine.read().await.unwrap();
        checks::nothing_answered_is_lost(&reader, answered);
        checks::no_budget_is_overspent(&reader);
        checks::a_replay_agrees(&reader, TempDir::new().unwrap().path(), now);
        assert_eq!(engine.durable_head().mac(), engines[0].durable_head().mac(), "the logs differ");
    }
}

fn chosen_seeds() -> Option<Range<u64>> {
    let chosen = std::env::var("SIMULATION_SEEDS").ok()?;
    let (from, to) = chosen.split_once("..").expect("SIMULATION_SEEDS is a range, such as 0..8");
    Some(from.parse().unwrap()..to.parse().unwrap())
}

/// Simulates each seed on a new deployment. Together they must reach every one of `hard_cases`,
/// unless fewer seeds were chosen than the usual ones.
fn run_seeds<D: Deployment>(usual: Range<u64>, hard_cases: &[&str], deploy: impl Fn(u64) -> D) {
    let seeds = chosen_seeds().unwrap_or(usual.clone());
    let mut reached = BTreeMap::<&str, usize>::new();
    for seed in seeds.clone() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let mut world = World::new(seed);
        let run = AssertUnwindSafe(|| runtime.block_on(simulate(deploy(seed), &mut world)));
        assert!(catch_unwind(run).is_ok(), "SIMULATION_SEEDS={seed}..{} repeats this", seed + 1);
        for (case, count) in world.reached {
            *reached.entry(case).or_default() += count;
        }
    }
    println!("{reached:?}");
    if seeds.count() >= usual.count() {
        for case in hard_cases {
            assert!(reached.contains_key(case), "the runs are too tame: none reached `{case}`");
        }
    }
}
