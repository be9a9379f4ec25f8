//! Tests that a damaged log is named, refused and left as it is.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use talon_standins::{Output, Site};

use crate::rig::*;

/// Makes a stopped log of 23 records, in which record `3 + n` is in the session `marker-<n>.`
async fn stopped_log() -> Rig {
    let mut rig = Rig::start("{}", "").await;
    for n in 1..=20 {
        rig.send(&ask("hello").header("x-talon-session-id", &format!("marker-{n}."))).await;
    }
    rig.stop().await;
    // Opening it again trims the journal's preallocated end, which keeps these tests quick.
    rig.resume();
    rig.stop().await;
    rig
}

fn with_records<T>(site: &Site, work: impl FnOnce(&fjall::Keyspace) -> T) -> T {
    let store = fjall::Database::builder(site.path("data/store")).open().unwrap();
    work(&store.keyspace("records", Default::default).unwrap())
}

#[track_caller]
fn assert_refused(site: &Site, message: &str) {
    let before = site.files("data").unwrap();
    for command in ["log verify", "audit verify", "serve --port 0", "agents disable a", "doctor"] {
        assert_says(failure(site, command), message);
    }
    assert!(site.files("data").unwrap() == before, "a command changed the damaged directory");
}

#[tokio::test]
async fn a_changed_byte_is_caught_with_the_server_running_or_stopped() {
    let mut rig = stopped_log().await;
    rig.resume();
    rig.site.run("log verify").unwrap();
    rig.site.change_a_byte("marker-7.").unwrap();
    let report: serde_json::Value =
        serde_json::from_str(&rig.site.try_run("log verify --json").unwrap().stdout).unwrap();
    assert_eq!((report["kind"].as_str(), report["record"].as_u64()), (Some("changed"), Some(10)));
    rig.stop().await;
    assert_refused(&rig.site, "record 10: changed");
}

#[tokio::test]
async fn a_journal_that_lost_its_end_is_cut_short() {
    let rig = stopped_log().await;
    let (journal, at) = rig.site.change_a_byte("marker-18.").unwrap();
    fs::File::options()
        .write(true)
        .open(rig.site.path("").join(journal))
        .unwrap()
        .set_len(at as u64)
        .unwrap();
    assert_refused(&rig.site, "record 21: cut short");
    fs::remove_dir_all(rig.site.path("data/store")).unwrap();
    assert_refused(&rig.site, "record 1: cut short");
}

#[tokio::test]
async fn records_swapped_or_removed_through_the_store_are_caught() {
    let rig = stopped_log().await;
    with_records(&rig.site, |records| {
        let [early, late] = [12u64, 15].map(|seq| records.get(seq.to_be_bytes()).unwrap().unwrap());
        records
            .insert(12u64.to_be_bytes(), late)
            .and_then(|()| records.insert(15u64.to_be_bytes(), early))
            .unwrap();
    });
    assert_refused(&rig.site, "record 12: reordered");
    with_records(&rig.site, |records| records.remove(5u64.to_be_bytes()).unwrap());
    assert_refused(&rig.site, "record 5: missing");
}

#[tokio::test]
async fn keys_and_the_checkpoint_are_never_made_anew() {
    let rig = stopped_log().await;
    let with_key =
        |name: &str, words| Output::of(rig.site.command(words).env(name, "ab".repeat(32))).unwrap();
    assert_says(with_key("TALON_SIGNING_KEY", "log verify").stderr, "record 1: wrong key");
    assert_says(with_key("TALON_SECRETS_KEY", "serve --port 0").stderr, "check TALON_SECRETS_KEY");
    assert!(with_key("TALON_SECRETS_KEY", "log verify").success, "it needs only the signing key");

    fs::remove_file(rig.site.path("data/checkpoint")).unwrap();
    assert_refused(&rig.site, "the checkpoint: missing");
    fs::remove_file(rig.site.path("data/keys/signing.key")).unwrap();
    assert_refused(&rig.site, "the signing key is missing");
}

#[tokio::test]
async fn commands_that_read_change_nothing() {
    let rig = stopped_log().await;
    rig.site.agent("newer", "").unwrap();
    let before = rig.site.files("data").unwrap();
    for command in [
        "log verify",
        "log tail",
        "audit list",
        "audit export",
        "session list",
        "costs",
        "secrets list",
        "doctor",
    ] {
        rig.site.run(command).unwrap();
    }
    assert_says(rig.site.run("agents").unwrap(), "newer");
    assert!(rig.site.files("data").unwrap() == before);
}

/// This test follows docs/log-format.md, and uses none of Talon's code.
#[tokio::test]
async fn a_stranger_can_verify_the_log_from_its_description() {
    fn root(leaves: &[Vec<u8>]) -> Vec<u8> {
        if let [leaf] = leaves {
            return Sha256::digest([&[0], &leaf[..]].concat()).to_vec();
        }
        let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
        Sha256::digest([vec![1], root(left), root(right)].concat()).to_vec()
    }
    let rig = stopped_log().await;
    let key = hex::decode(rig.site.read("data/keys/signing.key").unwrap().trim()).unwrap();
    let stored: Vec<_> = with_records(&rig.site, |records| {
        records.iter().map(|record| record.value().unwrap().to_vec()).collect()
    });
    let mut previous = &[0; 32][..];
    let mut leaves = Vec::new();
    for (seq, value) in (1u64..).zip(&stored) {
        let (mac, bytes) = value.split_at(32);
        Hmac::<Sha256>::new_from_slice(&key)
            .unwrap()
            .chain_update(previous)
            .chain_update(bytes)
            .verify_slice(mac)
            .unwrap();
        assert_eq!(bytes[20..28], seq.to_be_bytes());
        previous = mac;
        leaves.push(bytes.to_vec());
    }

    let first: serde_json::Value = ciborium::from_reader(&leaves[0][42..]).unwrap();
    let verifier =
        signed_note::StandardVerifier::new(first["log_created"]["verifier_key"].as_str().unwrap());
    let note = signed_note::Note::from_bytes(rig.site.read("data/checkpoint").unwrap().as_bytes())
        .unwrap();
    note.verify(&signed_note::VerifierList::new(vec![Box::new(verifier.unwrap())])).unwrap();
    let expected = format!(
        "talon/{}\n23\n{}\n",
        hex::encode(&leaves[0][3..19]),
        BASE64_STANDARD.encode(root(&leaves))
    );
    assert_eq!(note.text(), expected.as_bytes());
}
