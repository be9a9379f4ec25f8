//! Moves and restores that involve the database, killed before each step in turn.

use serde_json::Value;
use talon_standins::{Postgres, Site, sql};

use crate::rig::{assert_says, embedded_site, failure, sealed};
use crate::stores::kills::{is_unfinished, prepare, run_killed};

const MOVE_IN: &str = "log migrate --to postgres";
const MOVE_OUT: &str = "log migrate --to embedded";
const TABLES: [&str; 3] = ["talon_head", "talon_records", "talon_files"];

/// A log of its own with a secret and rotated keys, and a database that has Talon's empty tables.
fn site_and_database() -> (Site, Postgres) {
    let database = Postgres::start("fsync = off", &[]).unwrap();
    let mut empty = embedded_site("{}", "");
    empty.postgres_url = Some(database.url.clone());
    assert_says(failure(&empty, "log verify"), "there is no log");
    let site = embedded_site("{}", "");
    site.run("secrets set key value").unwrap();
    site.run("keys rotate").unwrap();
    (site, database)
}

/// Calls `check` after a kill at each step, each time from the same directory and the same rows.
fn kill_at_each_step(site: &mut Site, words: &str, mut check: impl FnMut(&mut Site, usize)) {
    let url = site.postgres_url.clone().unwrap();
    prepare(site);
    let save = TABLES.map(|table| format!("CREATE TABLE saved_{table} AS TABLE {table};"));
    sql(&url, &save.concat()).unwrap();
    let reset = TABLES
        .map(|table| format!("DELETE FROM {table}; INSERT INTO {table} TABLE saved_{table};"));
    let mut step = 0;
    while run_killed(site, words, step) {
        check(site, step);
        site.postgres_url = Some(url.clone());
        sql(&url, &reset.concat()).unwrap();
        step += 1;
    }
}

/// The log's verification and its sealed secrets, from wherever the site says that they are.
fn state(site: &Site) -> (Value, Vec<Vec<u8>>) {
    (site.json("log verify").unwrap(), sealed(site, "secrets"))
}

/// A kill can also come after the last step that matters.
fn run_again(site: &Site, words: &str, step: usize) {
    let again = site.try_run(words).unwrap();
    assert!(again.success || again.stderr.contains("already"), "step {step}: {}", again.stderr);
}

fn check_move_in(site: &mut Site, expected: &(Value, Vec<Vec<u8>>)) {
    let mut resumed = 0;
    kill_at_each_step(site, MOVE_IN, |site, step| {
        if is_unfinished(site, "run `talon log migrate --to postgres` again") {
            assert_says(failure(site, MOVE_OUT), "has not finished");
            resumed += 1;
        }
        run_again(site, MOVE_IN, step);
        assert_eq!(&state(site), expected, "step {step}");
        assert!(!site.path("data/sealed/secrets").exists(), "step {step}");
    });
    assert!(resumed > 10);
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn a_move_into_the_database_can_be_finished_after_a_kill_at_any_step() {
    let (mut site, database) = site_and_database();
    let expected = state(&site);
    site.postgres_url = Some(database.url.clone());
    check_move_in(&mut site, &expected);
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn a_move_back_into_the_database_that_the_log_came_from_can_be_finished_too() {
    let (mut site, database) = site_and_database();
    site.postgres_url = Some(database.url.clone());
    site.run(MOVE_IN).unwrap();
    site.run(MOVE_OUT).unwrap();
    site.postgres_url = None;
    site.run("agents disable a").unwrap();
    let expected = state(&site);
    site.postgres_url = Some(database.url.clone());
    check_move_in(&mut site, &expected);
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn a_move_out_of_the_database_can_be_finished_after_a_kill_at_any_step() {
    let (mut first, database) = site_and_database();
    let expected = state(&first);
    first.postgres_url = Some(database.url.clone());
    first.run(MOVE_IN).unwrap();
    let mut resumed = 0;
    kill_at_each_step(&mut first.another_node().unwrap(), MOVE_OUT, |site, step| {
        resumed += usize::from(is_unfinished(site, "run `talon log migrate --to embedded` again"));
        run_again(site, MOVE_OUT, step);
        assert_eq!(sealed(site, ""), Vec::<Vec<u8>>::new(), "step {step}");
        assert!(!site.path("data/spare").exists(), "step {step}");
        site.postgres_url = None;
        assert_eq!(state(site), expected, "step {step}");
    });
    assert!(resumed > 10);
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn a_restore_into_the_database_can_be_finished_after_a_kill_at_any_step() {
    const RESTORE: &str = "restore backup --replace";
    let (mut site, database) = site_and_database();
    site.run("backup --output backup").unwrap();
    let (verification, secrets) = state(&site);
    let records = verification["records"].as_u64().unwrap();
    site.postgres_url = Some(database.url.clone());
    let mut resumed = 0;
    kill_at_each_step(&mut site, RESTORE, |site, step| {
        if is_unfinished(site, "run `talon restore` again") {
            resumed += 1;
        }
        let again = site.try_run(RESTORE).unwrap();
        let was_over = again.stderr.contains("the database has a log");
        assert!(again.success || was_over, "step {step}: {}", again.stderr);
        let (verification, restored_secrets) = state(site);
        assert_eq!(verification["records"], records + 1, "step {step}");
        assert_eq!(restored_secrets, secrets, "step {step}");
    });
    assert!(resumed > 10);
}
