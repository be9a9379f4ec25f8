//! The simulation on three nodes that share a log through a real PostgreSQL.
//!
//! Half of the batches are split between the nodes, which then race for the head. The seed does not
//! say who wins, so a failure may take several tries to repeat.

use std::time::Duration;

use fastrand::Rng;
use talon_domain::call::OpenCall;
use talon_domain::command::Command;
use talon_domain::ids::Seq;
use talon_domain::state::Rows;
use talon_domain::time::Timestamp;
use talon_engine::{Committed, Engine, SubmitError};
use talon_log::Database;
use talon_standins::{Postgres, sql};

use super::node::SimulatedNode;
use super::world::World;
use super::{Deployment, START_MICROS, run_seeds};
use crate::rig::eventually;

const NODES: usize = 3;

/// These are common enough for the usual seeds to reach them, whichever node wins each race.
const HARD_CASES: [&str; 6] = [
    "crash",
    "budget_exceeded",
    "attempt_claimed",
    "call_released",
    "a race between nodes",
    "a settlement that was owed",
];

// The simulation steers the database through two rows among the shared files, because it can write
// those without starting a program for each.
const CLOCK_FILE: &str = "clock";
const DATABASE_CLOCK: &str =
    "(SELECT timestamptz 'epoch' + convert_from(bytes, 'UTF8')::int8 * interval '1 microsecond'
    FROM talon_files WHERE path = 'clock')";
const FAIL_FILE: &str = "fail";
const FAIL_APPENDS_ON_DEMAND: &str = "
    CREATE FUNCTION fail_on_demand() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF EXISTS (SELECT FROM talon_files WHERE path = 'fail') THEN RAISE 'a simulated fault'; END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER fail AFTER INSERT ON talon_records EXECUTE FUNCTION fail_on_demand()";

struct ThreeNodes {
    /// Their own clocks stand still, so a decision by any clock but the database's shows.
    nodes: Vec<SimulatedNode>,
    database: Database,
    now: Timestamp,
}

impl ThreeNodes {
    fn start(postgres: &Postgres, seed: u64) -> Self {
        let url = postgres.url_with_clock(&format!("seed_{seed}"), DATABASE_CLOCK).unwrap();
        let mut cluster = Self {
            nodes: Vec::new(),
            database: Database::open(&url, "simulation".into()).unwrap(),
            now: Timestamp::default(),
        };
        cluster.set_clock(Timestamp::from_micros(START_MICROS));
        sql(&url, FAIL_APPENDS_ON_DEMAND).unwrap();
        // They start together, and race to write the log's first record.
        cluster.nodes = std::thread::scope(|scope| {
            let starts = [(); NODES].map(|()| scope.spawn(|| SimulatedNode::joining(&url)));
            starts.map(|start| start.join().unwrap()).into()
        });
        cluster
    }

    fn running(&self) -> Vec<usize> {
        (0..NODES).filter(|index| self.nodes[*index].is_up()).collect()
    }

    fn any_running(&self, random: &mut Rng) -> usize {
        random.choice(self.running()).unwrap()
    }

    fn start_all(&mut self) {
        for node in &mut self.nodes {
            if !node.is_up() {
                node.start();
            }
        }
    }

    /// Deals the commands out to the running nodes, and lets all their writers go at once. Gives
    /// the entries that each node answered.
    async fn race(&self, commands: Vec<Command>, world: &mut World) -> [Committed; NODES] {
        let mut shares: [Vec<Command>; NODES] = Default::default();
        for command in commands {
            shares[self.any_running(&mut world.random)].push(command);
        }
        let mut batches = Vec::new();
        for (index, share) in shares.into_iter().enumerate() {
            if !share.is_empty() {
                batches.push((index, self.nodes[index].queue(share)));
            }
        }
        if batches.len() > 1 {
            world.note("a race between nodes");
        }
        for (_index, batch) in &mut batches {
            batch.release();
        }
        let mut answered: [Committed; NODES] = Default::default();
        for (index, batch) in batches {
            answered[index] = batch.entries().await;
        }
        answered
    }

    /// One node decides the commands, and the database then refuses their records. The node must
    /// forget those decisions, and record the settlements among them all the same.
    async fn fail_append(&self, commands: Vec<Command>, world: &mut World) {
        let node = &self.nodes[self.any_running(&mut world.random)];
        let settled_calls: Vec<Seq> = commands.iter().filter_map(call_settled_by).collect();
        self.database.write_file(FAIL_FILE.into(), Vec::new()).unwrap();
        let answers = node.queue(commands).answers().await;
        self.database.remove_files(FAIL_FILE.into(), Duration::ZERO).unwrap();
        for answer in answers {
            match answer {
                Ok(entries) => assert!(entries.is_empty(), "{entries:?} are in no log"),
                Err(SubmitError::Refused(_)) => {}
                Err(SubmitError::Stopped(_)) => world.note("a failed append"),
                Err(error) => panic!("{error}"),
            }
        }
        eventually(async || node.engine().peek(|_state| ()).await.is_ok()).await;
        for call in settled_calls {
            let open = node.engine().peek(move |state| state.get(&OpenCall::key(call)));
            assert!(open.await.unwrap().is_none(), "the settlement of call {call} is lost");
            world.note("a settlement that was owed");
        }
    }

    /// Also checks that each entry was decided by the database's clock.
    fn in_log_order(&self, answered: &[Committed]) -> Committed {
        let mut entries = answered.concat();
        entries.sort_by_key(|entry| entry.seq);
        let during_the_batch = self.now..self.now + Duration::from_secs(60);
        for entry in &entries {
            assert!(during_the_batch.contains(&entry.time), "another clock decided {entry:?}");
        }
        entries
    }
}

fn call_settled_by(command: &Command) -> Option<Seq> {
    if let Command::Settle { call, .. } = command { Some(*call) } else { None }
}

impl Deployment for ThreeNodes {
    fn set_clock(&mut self, now: Timestamp) {
        self.now = now;
        self.database.write_file(CLOCK_FILE.into(), now.micros().to_string().into()).unwrap();
    }

    fn any_engine(&self, world: &mut World) -> &Engine {
        self.nodes[self.any_running(&mut world.random)].engine()
    }

    async fn submit(&mut self, commands: Vec<Command>, world: &mut World) -> Committed {
        // A node that has crashed misses about ten batches.
        if world.random.u8(..10) == 0 {
            self.start_all();
        }
        // An append fails more often if it has a settlement, which the node must then keep.
        let has_settlement = commands.iter().any(|command| call_settled_by(command).is_some());
        let one_failure_in = if has_settlement { 20 } else { 100 };
        if world.random.u8(..one_failure_in) == 0 {
            self.fail_append(commands, world).await;
            return Committed::new();
        }
        if world.random.bool() {
            return self.in_log_order(&self.race(commands, world).await);
        }
        let node = &self.nodes[self.any_running(&mut world.random)];
        self.in_log_order(&[node.queue(commands).entries().await])
    }

    async fn submit_and_crash(&mut self, commands: Vec<Command>, world: &mut World) -> Committed {
        if self.running().len() == 1 {
            self.start_all();
        }
        let victim = self.any_running(&mut world.random);
        let safe = self.nodes[victim].safe_point();
        let mut answered = self.race(commands, world).await;
        // The victim dies after the database's commit, and before its answers.
        answered[victim].clear();
        self.nodes[victim].crash(safe, &mut world.random);
        if world.random.u8(..3) == 0 {
            self.nodes[victim].lose_disk();
            world.note("a lost disk");
        }
        self.in_log_order(&answered)
    }

    fn all_engines(&mut self) -> Vec<&Engine> {
        self.start_all();
        self.nodes.iter().map(SimulatedNode::engine).collect()
    }
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn three_nodes_lose_double_and_overspend_nothing_and_each_replays_to_its_live_views() {
    let postgres = Postgres::start("fsync = off", &[]).unwrap();
    run_seeds(0..4, &HARD_CASES, |seed| ThreeNodes::start(&postgres, seed));
}
