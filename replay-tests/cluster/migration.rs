//! Moving a log into PostgreSQL and back.

use talon_standins::{Destination, Postgres, Site};

use super::unshared_site;
use crate::actions::{Desk, FINANCE, KEY};
use crate::rig::{Rig, ask, assert_says, failure};

/// The records with their checkpoint, and the views that need sealed content.
fn everything(site: &Site) -> (Vec<u8>, [String; 3]) {
    site.run("log export -o archive").unwrap();
    let views = ["log verify --json", "operations show op-1 --json", "replay session flow --json"]
        .map(|words| site.run(words).unwrap());
    (std::fs::read(site.path("archive")).unwrap(), views)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_log_moves_in_and_out_unchanged_and_never_lives_in_two_places() {
    let payments = Destination::start().await.unwrap();
    let site = unshared_site(&payments, FINANCE);
    let database = Postgres::start("", &[]).unwrap();
    site.run(&format!("secrets set a-talon-key {KEY}")).unwrap();
    let mut desk = Desk { rig: Rig::on(site).await, payments };
    let lead = desk.approver("lead", "finance");
    let approval = desk.request("op-1").await;
    desk.site.run("keys rotate").unwrap();
    for _ in 0..1100 {
        desk.evaluate(&ask("hello")).await;
    }
    desk.stop().await;
    let before = everything(&desk.site);

    desk.site.postgres_url = Some(database.url.clone());
    assert_says(failure(&desk.site, "serve --port 0"), "talon log migrate --to postgres");
    desk.site.run("log migrate --to postgres").unwrap();
    assert_says(failure(&desk.site, "log migrate --to postgres"), "already");
    let other = desk.site.another_node().unwrap();
    let mut third = desk.site.another_node().unwrap();
    assert!(everything(&desk.site) == before && everything(&other) == before);

    let mut other = Desk { rig: Rig::on(other).await, payments: desk.payments.clone() };
    assert_says(other.site.read("serve.log").unwrap(), "catching up with the database");
    other.decide(&lead, &approval, "approve").await;
    assert_eq!(other.claim("op-1").await, "200 succeeded");
    other.restart().await;
    let later = everything(&other.site);
    other.site.run("backup -o backup").unwrap();

    desk.site.postgres_url = None;
    assert_says(failure(&desk.site, "serve --port 0"), "holds a copy of a log in PostgreSQL");
    third.run("log migrate --to embedded").unwrap();
    assert!(!other.take_server().exited().await.unwrap().success());
    for words in ["serve --port 0", "log migrate --to embedded"] {
        assert!(failure(&other.site, words).contains("has moved the log"), "{words}");
    }
    third.postgres_url = None;
    assert!(everything(&third) == later);

    third.run("agents disable a").unwrap();
    third.postgres_url = Some(database.url.clone());
    third.run("log migrate --to postgres").unwrap();
    other.resume();
    assert_eq!(other.send(&ask("hello")).await, "agent_disabled");

    other.stop().await;
    assert_says(failure(&other.site, "restore backup --replace"), "an empty one");
    let empty = Postgres::start("", &[]).unwrap();
    other.site.postgres_url = Some(empty.url.clone());
    other.site.run("restore backup --replace").unwrap();
    assert_eq!(
        other.site.another_node().unwrap().json("operations show op-1").unwrap()["review"]["order"],
        "A-1"
    );
}
