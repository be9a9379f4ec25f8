//! Tests that damage is noticed, repaired from a copy, or given up with its remains kept.

use std::fs;

use super::*;
use crate::rig;

const REPAIR: &str = "log repair --from backup";

async fn call(desk: &Desk, times: usize) {
    for number in 0..times {
        desk.send(&in_session(&format!("job-{number}."), "hello")).await;
    }
}

/// Makes a stopped log whose backup lacks its last 30 calls.
async fn log_with_an_older_backup() -> Desk {
    crate::rig::stay_embedded();
    let (mut desk, _) = lived_in().await;
    desk.site.run("log export --output early").unwrap();
    // A start halves its way back to the first record, so the marked one lies between those that it reads.
    call(&desk, 32).await;
    desk.send(&in_session("marked", "hello")).await;
    call(&desk, 60).await;
    desk.site.run("backup --output backup").unwrap();
    desk.site.run("audit erase --operation op-1").unwrap();
    call(&desk, 30).await;
    desk.stop().await;
    desk
}

/// Leaves the store as a long log has it: its records are in tables, and no longer in a journal.
fn move_into_tables(site: &Site) {
    let store = fjall::Database::builder(site.path("data/store")).open().unwrap();
    for name in store.list_keyspace_names() {
        store.keyspace(&name, Default::default).unwrap().rotate_memtable_and_wait().unwrap();
    }
    drop(store);
    for (path, _) in site.files("data/store").unwrap() {
        if path.extension().is_some_and(|extension| extension == "jnl") {
            fs::write(path, "").unwrap();
        }
    }
}

/// Changes one bit of the MAC of the call in the session `marked`, and returns that record's number.
fn damage(site: &Site) -> u64 {
    let record = evidence(site, "--session marked").remove(0);
    let mac = hex::decode(record["signature"].as_str().unwrap().trim_start_matches("hmac-sha256:"))
        .unwrap();
    let mut files = site.files("data/store").unwrap().into_iter();
    let with_the_mac = |(path, bytes): (_, Vec<u8>)| {
        Some((memchr::memmem::find(&bytes, &mac[8..24])?, path, bytes))
    };
    let (at, path, mut bytes) = files.find_map(with_the_mac).unwrap();
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
    record["log"]["sequence"].as_u64().unwrap()
}

fn damaged_dir(site: &Site) -> String {
    let names = fs::read_dir(site.path("data"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    format!("data/{}", names.filter(|name| name.starts_with("damaged-")).max().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_finds_damage_that_its_start_does_not() {
    let mut desk = log_with_an_older_backup().await;
    configure_log(&desk.site, "verify_interval: 1s");
    desk.site.run("reload").unwrap();
    move_into_tables(&desk.site);
    damage(&desk.site);
    assert_says(failure(&desk.site, "doctor"), "talon log repair");

    desk.resume();
    eventually(async || gauge_is_raised(&desk, "talon_log_damaged").await).await;
    assert_says(failure(&desk.site, "log status"), "the log is damaged: record");
    assert_eq!(desk.send(&ask("hello")).await, ALLOWED);
    assert_eq!(integrity_events(&desk.site), ["damage_found"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_finds_damage_in_a_journal_that_it_has_in_memory() {
    crate::rig::stay_embedded();
    let site = site("{}", "");
    configure_log(&site, "verify_interval: 1s");
    let mut rig = Rig::on(site).await;
    rig.send(&in_session("marked", "hello")).await;
    // Opening it again trims the journal's preallocated end, which keeps this test quick.
    rig.restart().await;
    eventually(async || {
        rig.admin("GET /v1/log/status").await["verification"]["intact_at"].is_string()
    })
    .await;
    rig.site.change_a_byte("marked").unwrap();
    eventually(async || gauge_is_raised(&rig, "talon_log_damaged").await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repair_loses_nothing_and_brings_back_nothing_that_was_erased() {
    let mut desk = log_with_an_older_backup().await;
    let site = &desk.site;
    let export = site.run("audit export --format ndjson").unwrap();
    let key = site.run("log verifier-key").unwrap();
    save(site, "kept", "log checkpoint");
    site.copy_dir("data", "whole").unwrap();
    assert_says(failure(site, REPAIR), "the log is intact");

    for (is_in_a_table, source) in [(false, "backup"), (true, "backup"), (true, "whole")] {
        site.copy_dir("whole", "data").unwrap();
        if is_in_a_table {
            move_into_tables(site);
        }
        damage(site);
        let damaged: Vec<_> =
            site.files("data/store").unwrap().into_iter().map(|(_, bytes)| bytes).collect();
        let before = site.files("data").unwrap();
        assert_says(failure(site, "log repair"), "give --from a backup");
        assert_says(failure(site, "log repair --from early"), "early ends at record");
        assert!(
            site.files("data").unwrap() == before,
            "a repair that failed changed the directory"
        );

        assert_says(
            site.run(&format!("log repair --from early --from {source}")).unwrap(),
            "came from the copy",
        );
        site.run("log verify --since kept").unwrap();
        assert!(site.run("audit export --format ndjson").unwrap().starts_with(&export));
        assert_eq!(site.run("log verifier-key").unwrap(), key);
        assert_eq!(integrity_events(site), ["log_repaired"]);
        assert_eq!(rig::sealed(site, "operations").len(), 0);
        let kept = site.files(&format!("{}/store", damaged_dir(site))).unwrap();
        assert!(kept.into_iter().map(|(_, bytes)| bytes).eq(damaged));
    }
    site.run("replay check").unwrap();
    desk.resume();
    assert_eq!(desk.send(&ask("hello")).await, ALLOWED);
    assert_says(failure(&desk.site, REPAIR), "stop it first");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repair_takes_no_other_history_even_under_the_same_keys() {
    crate::rig::stay_embedded();
    let site = site("{}", "");
    site.run("agents bind a first").unwrap();
    site.copy_dir("data", "earlier").unwrap();
    site.run("agents bind a forged").unwrap();
    site.run("backup --output backup").unwrap();
    site.copy_dir("earlier", "data").unwrap();
    site.run("agents bind a honest").unwrap();
    site.change_a_byte("honest").unwrap();
    assert_says(failure(&site, REPAIR), "do not give what this directory's checkpoint signs");
    site.write("backup", "no backup").unwrap();
    assert_says(failure(&site, REPAIR), "this is no archive");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repair_names_an_unreadable_last_record_that_no_checkpoint_signs() {
    crate::rig::stay_embedded();
    let site = site("{}", "");
    site.run("agents bind a first").unwrap();
    site.run("agents bind a second").unwrap();
    site.run("backup --output backup").unwrap();
    let checkpoint = site.read("data/checkpoint").unwrap();
    site.run("agents bind a unsigned").unwrap();
    site.write("data/checkpoint", checkpoint).unwrap();
    site.change_a_byte("second").unwrap();
    site.change_a_byte("unsigned").unwrap();
    assert_says(site.run(REPAIR).unwrap(), "is left out: it is unreadable");
    assert_says(site.run("audit export --format ndjson").unwrap(), "last one left out");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_recovery_says_first_what_it_gives_up_and_keeps_that_readable() {
    let desk = log_with_an_older_backup().await;
    let site = &desk.site;
    let records = evidence(site, "");
    site.write("old-key", site.run("log verifier-key").unwrap()).unwrap();
    site.copy_dir("data", "whole").unwrap();

    for is_in_a_table in [false, true] {
        site.copy_dir("whole", "data").unwrap();
        if is_in_a_table {
            move_into_tables(site);
        }
        let damaged = damage(site);
        let before = site.files("data").unwrap();
        assert_says(site.run("log recover --dry-run").unwrap(), "Nothing was changed");
        let forecast = site.json("log recover --dry-run").unwrap();
        assert!(site.files("data").unwrap() == before, "a dry run changed the directory");
        let [kept, last, intact, proven] = ["kept", "last", "intact_later", "proven_later"]
            .map(|name| forecast[name].as_u64().unwrap());
        assert_eq!(last, records.last().unwrap()["log"]["sequence"]);
        if is_in_a_table {
            // A block of a table holds a few records, and a stored node of the tree covers 16.
            assert!(
                kept < damaged
                    && intact + 12 >= last - kept
                    && (intact - 32..=intact).contains(&proven),
                "{forecast}"
            );
        } else {
            // The next record's MAC rests on the changed one, and the journal had the tree's nodes too.
            assert_eq!((kept, intact, proven), (damaged - 1, last - damaged - 1, 0));
        }

        let said = site.run("log recover --accept-loss --reason disk").unwrap();
        assert_says(&said, &format!("Records {} to {last} are lost", kept + 1));
        assert_says(&said, &format!("{intact} match their MACs"));
        let salvage = format!("log salvage {}", damaged_dir(site));
        let later = site.run(&salvage).unwrap();
        let later: Vec<Value> =
            later.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(later.len() as u64 == intact && records.ends_with(&later));
        site.run(&format!("{salvage} --format signed-json --output later.json")).unwrap();
        let verified = site.json("audit verify --file later.json --verifier-key old-key").unwrap();
        assert_eq!(verified["proven"]["records"], proven);
        let verified = site.run("audit verify --file later.json --verifier-key old-key").unwrap();
        assert_says(verified, "Any number of others may be missing");
    }
}
