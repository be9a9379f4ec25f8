//! Several nodes on one PostgreSQL. Each test starts a database of its own; .ci/run runs them.

mod chaos;
mod commits;
mod damage;
mod hosts;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod kills;
mod migration;
mod sharing;
mod streams;

use talon_standins::{Destination, Postgres, Site, sql};

use crate::actions::{Desk, KEY, catalog, to};
use crate::rig::{REDACT, Rig, embedded_site};

struct Cluster {
    nodes: Vec<Desk>,
    database: Postgres,
}

/// The agent `a` with its refund, and no server yet.
async fn unshared_site(approvals: &str) -> (Site, Destination) {
    let payments = Destination::start().await.unwrap();
    (embedded_site(REDACT, &catalog(&to(&payments), approvals)), payments)
}

impl Cluster {
    async fn start(nodes: usize, approvals: &str, prepare: impl FnOnce(&Site)) -> Self {
        let ((mut site, payments), database) =
            (unshared_site(approvals).await, Postgres::start("", &[]).unwrap());
        site.postgres_url = Some(database.url.clone());
        prepare(&site);
        site.run(&format!("secrets set a-talon-key {KEY}")).unwrap();
        let mut cluster =
            Self { nodes: vec![Desk { rig: Rig::on(site).await, payments }], database };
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
