//! Several nodes on one PostgreSQL. Each test starts a database of its own; .ci/run runs them.

mod budgets;
mod chaos;
mod clocks;
mod commits;
mod damage;
mod hosts;
mod keys;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod kills;
mod migration;
mod people;
mod races;
mod replicas;
mod sharing;
mod streams;
mod urls;

use talon_standins::{Destination, Postgres, Site, sql};

use crate::actions::{Desk, KEY, catalog, to};
use crate::rig::{REDACT, Rig, embedded_site};

struct Cluster {
    nodes: Vec<Desk>,
    database: Postgres,
}

/// Makes a site with a log of its own and no server yet, whose agent `a` can refund through `payments`.
fn unshared_site(payments: &Destination, approvals: &str) -> Site {
    embedded_site(REDACT, &catalog(&to(payments), approvals))
}

impl Cluster {
    /// `prepare` can change the first node's site before it starts. The other nodes copy that site.
    async fn start(nodes: usize, approvals: &str, prepare: impl FnOnce(&mut Site)) -> Self {
        Self::on(Postgres::start("", &[]).unwrap(), nodes, approvals, prepare).await
    }

    async fn on(
        database: Postgres,
        nodes: usize,
        approvals: &str,
        prepare: impl FnOnce(&mut Site),
    ) -> Self {
        let payments = Destination::start().await.unwrap();
        let mut site = unshared_site(&payments, approvals);
        site.postgres_url = Some(database.url.clone());
        prepare(&mut site);
        site.run(&format!("secrets set a-talon-key {KEY}")).unwrap();
        let first = Desk { rig: Rig::on(site).await, payments };
        let mut cluster = Self { nodes: vec![first], database };
        for _ in 1..nodes {
            cluster.add_node().await;
        }
        cluster
    }

    async fn add_node(&mut self) {
        let first = &self.nodes[0];
        let mut node = Desk {
            rig: Rig::on(first.site.another_node().unwrap()).await,
            payments: first.payments.clone(),
        };
        node.provider = first.provider.clone();
        self.nodes.push(node);
    }

    fn sql(&self, statement: &str) -> String {
        sql(&self.database.url, statement).unwrap()
    }
}

async fn is_ready(rig: &Rig) -> bool {
    rig.rest("GET /ready", "").send().await.unwrap().status() == 200
}
