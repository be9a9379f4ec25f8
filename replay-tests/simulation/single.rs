//! The simulation on one node with a log of its own. A seed always gives the same run.

use talon_domain::command::Command;
use talon_domain::time::Timestamp;
use talon_engine::{Committed, Engine};

use super::node::SimulatedNode;
use super::world::World;
use super::{Deployment, run_seeds};

/// Seeds that never reach one of these are too tame to prove much.
const HARD_CASES: [&str; 29] = [
    "crash",
    "budget_exceeded",
    "a denial by a holder's cap",
    "a denial by a team's cap",
    "a denial by a tenant's cap",
    "a denial by the organization's cap",
    "a wait for tokens",
    "a call with too many tokens",
    "a second attempt",
    "operation_reconciled",
    "approval_expired",
    "approval_invalidated",
    "a settlement",
    "a run's step",
    "a reply that is denied",
    "a reply that is warned of",
    "a held reply that is released",
    "a held reply that is refused",
    "a release of several calls",
    "a release across sessions",
    "a release after two approvals",
    "a release that names a call twice",
    "a call that is exposed by its session alone",
    "a run's call that is denied",
    "a run's call that needs approval",
    "an operation after untrusted text",
    "an operation after confidential data",
    "an operation before any such text",
    "an operation of a sandbox that has read such text",
];

struct SingleNode(SimulatedNode);

impl Deployment for SingleNode {
    fn set_clock(&mut self, now: Timestamp) {
        self.0.set_clock(now);
    }

    fn any_engine(&self, _: &mut World) -> &Engine {
        self.0.engine()
    }

    async fn submit(&mut self, commands: Vec<Command>, _: &mut World) -> Committed {
        self.0.queue(commands).entries().await
    }

    async fn submit_and_crash(&mut self, commands: Vec<Command>, world: &mut World) -> Committed {
        let safe = self.0.safe_point();
        let _never_answered = self.0.queue(commands).entries().await;
        self.0.crash(safe, &mut world.random);
        self.0.start();
        Committed::new()
    }

    fn all_engines(&mut self) -> Vec<&Engine> {
        vec![self.0.engine()]
    }
}

#[test]
fn no_run_loses_doubles_or_overspends_anything_and_each_replays_to_its_live_views() {
    run_seeds(0..12, &HARD_CASES, |_seed| SingleNode(SimulatedNode::with_own_log()));
}
