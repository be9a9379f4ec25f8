//! Tests commands that change the data directory in several steps, by killing them before each
//! step.

use std::fs;

use serde_json::Value;
use talon_standins::Site;

use super::server_after_calls;
use crate::audit::integrity_events;
use crate::rig::{assert_says, embedded_site, failure, preload};

/// The exit status that faulty_files.rs gives.
const KILLED: i32 = 99;

const RESTORE: &str = "restore backup --replace";
const RECOVER: &str = "log recover --accept-loss --reason disk";

/// Builds the library that kills, and saves the data directory for [`run_killed`].
pub(crate) fn prepare(site: &Site) {
    preload(site, include_str!("faulty_files.rs"));
    fs::create_dir_all(site.path("data")).unwrap();
    site.copy_dir("data", "data-before").unwrap();
}

/// Runs a command on the saved data directory. Returns false if it ended before that step.
pub(crate) fn run_killed(site: &Site, words: &str, step: usize) -> bool {
    site.copy_dir("data-before", "data").unwrap();
    let mut command = site.command(words);
    command.env("LD_PRELOAD", site.path("shim.so")).env("KILL_AT_STEP", step.to_string());
    let output = command.output().unwrap();
    let was_killed = output.status.code() == Some(KILLED);
    assert!(was_killed || output.status.success(), "step {step}: {output:?}");
    was_killed
}

/// Lists the directories in which a command keeps what it replaces.
fn kept_directories(site: &Site, prefix: &str) -> Vec<String> {
    let entries = fs::read_dir(site.path("data")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with(prefix)).map(|name| format!("data/{name}")).collect()
}

/// Returns the contents of the files below a directory, in the order of their names.
fn contents(site: &Site, dir: &str) -> Vec<Vec<u8>> {
    site.files(dir).unwrap().into_iter().map(|(_, bytes)| bytes).collect()
}

fn records(site: &Site) -> Value {
    site.json("log verify").unwrap()["records"].take()
}

/// Whether the directory is marked as unfinished. If so, it must not serve or take a write either.
pub(crate) fn is_unfinished(site: &Site, remedy: &str) -> bool {
    if !site.try_run("log verify").unwrap().stderr.contains("has not finished; run") {
        return false;
    }
    for words in ["serve --port 0", "agents disable a"] {
        assert_says(failure(site, words), remedy);
    }
    true
}

/// Makes a site with a backup of 4 records, and a log that went on to replace its secret and rotate
/// a key.
fn site_with_backup() -> Site {
    let site = embedded_site("{}", "");
    site.run("secrets set key earlier").unwrap();
    site.run("backup --output backup").unwrap();
    site.copy_dir("data/sealed", "sealed-at-backup").unwrap();
    site.run("secrets set key later").unwrap();
    site.run("keys rotate checkpoint").unwrap();
    site
}

#[test]
fn a_restore_that_is_killed_at_any_step_refuses_to_serve_and_can_be_finished() {
    let site = site_with_backup();
    let old_records = records(&site);
    prepare(&site);
    let old_sealed = contents(&site, "data-before/sealed");
    let restored_sealed = contents(&site, "sealed-at-backup");
    let mut resumed = 0;
    for step in (0..).take_while(|step| run_killed(&site, RESTORE, *step)) {
        if is_unfinished(&site, "run `talon restore` again") {
            assert_says(site.run(RESTORE).unwrap(), "carries on 4 records");
            resumed += 1;
        }
        let kept = kept_directories(&site, "replaced-");
        let expected = match &kept[..] {
            [] => (old_records.clone(), &old_sealed),
            [kept] => {
                assert!(contents(&site, &format!("{kept}/sealed")) == old_sealed, "step {step}");
                let old_store = contents(&site, "data-before/store");
                assert!(contents(&site, &format!("{kept}/store")) == old_store, "step {step}");
                (5.into(), &restored_sealed)
            }
            _ => panic!("step {step} left {kept:?}"),
        };
        assert!((records(&site), &contents(&site, "data/sealed")) == expected, "step {step}");
    }
    site.run("secrets set another value").unwrap();
    assert!(resumed >= 8, "four parts go out and come in, and only {resumed} kills fell there");
}

#[test]
fn an_unfinished_restore_gives_way_to_another_backup_and_not_to_a_recovery() {
    let site = site_with_backup();
    site.run("backup --output later-backup").unwrap();
    prepare(&site);
    let lacks_its_store = |step: &usize| {
        assert!(run_killed(&site, RESTORE, *step), "no step leaves the directory without a store");
        !site.path("data/store").exists()
    };
    (0..).find(lacks_its_store);

    for words in [RECOVER, "replay check", "log tail", "doctor"] {
        assert_says(failure(&site, words), "run `talon restore` again");
    }
    assert_says(failure(&site, "restore later-backup"), "--replace");
    assert_says(site.run("restore later-backup --replace").unwrap(), "carries on 6 records");
    assert_eq!(records(&site), 7);
}

#[tokio::test]
async fn a_recovery_that_is_killed_at_any_step_keeps_every_good_record() {
    let mut rig = server_after_calls(10).await;
    // Opening the store again trims the journal's preallocated end, which keeps this test quick.
    rig.restart().await;
    rig.stop().await;
    let site = &rig.site;
    site.change_a_byte("call-8.").unwrap();
    prepare(site);
    let damaged_store = contents(site, "data/store");
    let mut resumed = 0;
    for step in (0..).take_while(|step| run_killed(site, RECOVER, *step)) {
        resumed += usize::from(is_unfinished(site, "run `talon log recover` again"));
        let again = site.try_run(RECOVER).unwrap();
        if !again.stderr.contains("the log is intact") {
            assert_says(again.stdout + &again.stderr, "Records 11 to 13 are lost");
        }
        assert_eq!(records(site), 11, "step {step}");
        let kept = kept_directories(site, "damaged-");
        assert_eq!(kept.len(), 1, "step {step}");
        assert!(contents(site, &format!("{}/store", kept[0])) == damaged_store, "step {step}");
        assert!(site.read(&format!("{}/REASON", kept[0])).unwrap().ends_with("disk"));
    }
    assert!(resumed >= 4, "two parts go out and come in, and only {resumed} kills fell there");
}

#[test]
fn a_repair_that_is_killed_can_be_finished_and_is_logged_once() {
    let site = embedded_site("{}", "");
    site.run("agents bind a marked").unwrap();
    site.run("backup --output backup").unwrap();
    site.change_a_byte("marked").unwrap();
    prepare(&site);
    let repair = "log repair --from backup";
    let mut resumed = 0;
    // Most steps only make the new store's empty files, as a recovery's do.
    for step in (0..).step_by(7).take_while(|step| run_killed(&site, repair, *step)) {
        resumed += usize::from(is_unfinished(&site, "run `talon log repair` again"));
        let again = site.try_run(repair).unwrap();
        assert!(again.success || again.stderr.contains("the log is intact"), "{again:?}");
        site.run("agents bind a other").unwrap();
        assert_eq!(integrity_events(&site), ["log_repaired"], "step {step}");
    }
    assert!(resumed >= 1, "no kill fell between the renames");
}

#[test]
fn a_new_log_that_is_killed_at_any_of_its_first_steps_starts_the_next_time() {
    let site = embedded_site("{}", "");
    prepare(&site);
    let mut steps = 0;
    while run_killed(&site, "secrets set key value", steps) {
        // From here on the store exists, and fjall itself recovers from a kill.
        if site.path("data/store/version").exists() && !site.path("data/store/creating").exists() {
            break;
        }
        let again = site.try_run("secrets set key value").unwrap();
        assert!(again.success, "step {steps}: {}", again.stderr);
        steps += 1;
    }
    assert!(steps > 10);
}

#[test]
fn a_rotation_that_is_killed_at_any_step_leaves_keys_that_open_everything() {
    let site = site_with_backup();
    prepare(&site);
    let mut steps = 0;
    while run_killed(&site, "keys rotate", steps) {
        // A rotation opens the log, the keyring and every sealed file.
        let again = site.try_run("keys rotate").unwrap();
        assert!(again.success, "step {steps}: {}", again.stderr);
        steps += 1;
    }
    assert!(steps > 10);
}
