//! Tests checkpoints kept elsewhere, archives, backups, recovery and rotation.

use std::fs;

use super::*;
use crate::rig;

fn views(site: &Site) -> [Value; 4] {
    ["session show flow", "operations show op-1", "costs", "secrets list"]
        .map(|words| site.json(words).unwrap())
}

#[tokio::test]
async fn a_kept_checkpoint_catches_a_rollback_and_a_rewrite_that_every_key_vouches_for() {
    crate::rig::stay_embedded();
    let mut rig = Rig::start("{}", "").await;
    rig.stop().await;
    let earlier = rig.site.files("data").unwrap();
    rig.site.run("agents disable a").unwrap();
    let note = rig.site.run("log checkpoint").unwrap();
    rig.site.write("kept", format!("\u{feff}\n{}", note.trim().replace('\n', " \r\n"))).unwrap();
    assert_says(rig.site.run("log verify --since kept").unwrap(), "It continues the checkpoint");

    for (path, bytes) in &earlier {
        fs::write(path, bytes).unwrap();
    }
    assert_says(failure(&rig.site, "log verify --since kept"), "a rollback");
    for sandbox in ["x", "y"] {
        rig.site.run(&format!("agents bind a {sandbox}")).unwrap();
    }
    rig.site.run("log verify").unwrap();
    assert_says(failure(&rig.site, "log verify --since kept"), "a rewrite");
    assert_says(failure(&empty_site(), "log verifier-key"), "there is no log");
}

#[tokio::test]
async fn a_damaged_archive_names_its_record_and_the_cause() {
    let (desk, _) = lived_in().await;
    let stranger = empty_site();
    desk.site.run("log export --output log.talon").unwrap();
    stranger.write("key", desk.site.run("log verifier-key").unwrap()).unwrap();
    let whole = fs::read(desk.site.path("log.talon")).unwrap();
    let at = memchr::memmem::find(&whole, b"other").unwrap();
    let record = &evidence(&desk.site, "--session other")[0]["log"]["sequence"];
    let with = |at: usize, byte: u8| [&whole[..at], &[byte], &whole[at + 1..]].concat();
    let cases = [
        (with(at, b'O'), format!("record {record} of the archive: changed")),
        (whole[..at].into(), format!("record {record} of the archive: cut short")),
        (with("talon archive ".len(), b'3'), "newer format".into()),
    ];
    for (bytes, message) in cases {
        stranger.write("log.talon", bytes).unwrap();
        for words in ["log verify", "replay check", "replay fleet --until 2"] {
            assert_says(
                failure(&stranger, &format!("{words} --file log.talon --verifier-key key")),
                &message,
            );
        }
    }
    hand_over("log.talon", &desk.site, &stranger);
    assert_says(
        stranger.run("log verify --file log.talon --verifier-key key").unwrap(),
        "cannot be restored",
    );
}

#[tokio::test]
async fn a_backup_is_compressed_and_any_damage_to_it_is_named() {
    let (desk, _) = lived_in().await;
    desk.site.run("log export --output plain").unwrap();
    desk.site.run("backup --output backup").unwrap();
    let backup = fs::read(desk.site.path("backup")).unwrap();
    assert!(backup.starts_with(b"talon archive 2\n\x1f\x8b"));
    assert!(backup.len() < fs::read(desk.site.path("plain")).unwrap().len());

    let changed_at = |at: usize| [&backup[..at], &[backup[at] ^ 1], &backup[at + 1..]].concat();
    let cases = [
        (changed_at(backup.len() / 2), "archive: "),
        (changed_at(backup.len() - 6), "the archive: changed"),
        (backup[..backup.len() / 2].into(), "archive: cut short"),
        (backup[..backup.len() - 1].into(), "the archive: cut short"),
        ([&backup[..], b"and then some more"].concat(), "the archive: changed"),
    ];
    for (bytes, message) in cases {
        desk.site.write("backup", bytes).unwrap();
        assert_says(failure(&desk.site, "log verify --file backup"), message);
    }
}

#[tokio::test]
async fn a_restore_gives_the_same_views_and_cannot_use_an_approval_twice() {
    crate::rig::stay_embedded();
    let (mut desk, lead) = lived_in().await;
    desk.decide(&lead, &desk.request("op-2").await, "approve").await;
    desk.site.run("keys rotate").unwrap();
    assert_says(desk.site.try_run("backup --output backup").unwrap().stderr, "TALON_SECRETS_KEY");
    let before = views(&desk.site);
    save(&desk.site, "kept", "log checkpoint");
    assert_eq!(desk.claim("op-2").await, "200 succeeded");
    assert_says(failure(&desk.site, "restore backup"), "stop it first");
    desk.stop().await;
    assert_says(failure(&desk.site, "restore backup"), "--replace");

    let elsewhere = site(REDACT, "");
    hand_over("backup", &desk.site, &elsewhere);
    assert_says(failure(&elsewhere, "restore backup"), "the signing key is missing");
    for key_file in ["data/keys/signing.key", "data/keys/secrets.key"] {
        hand_over(key_file, &desk.site, &elsewhere);
    }
    assert_says(elsewhere.run("restore backup").unwrap(), "erasures and revocations again");
    assert_eq!(views(&elsewhere), before);

    desk.site.run("restore backup --replace").unwrap();
    desk.resume();
    assert_eq!(
        (desk.claim("op-2").await.as_str(), desk.payments.count()),
        ("409 recovery_hold", 2)
    );
    assert_says(desk.site.run("operations list").unwrap(), "authorized, held");
    assert_says(desk.site.run("log verify --file backup").unwrap(), "The backup is intact");
    assert_eq!(desk.reconcile(&lead, "op-2", "succeeded").await, "200 succeeded");
    desk.site.run("log verify --since kept").unwrap();
    assert_ne!(
        desk.site.run("log checkpoint").unwrap().lines().next(),
        desk.site.read("kept").unwrap().lines().next()
    );
    desk.site.run("replay check").unwrap();
}

#[tokio::test]
async fn an_accepted_loss_keeps_the_damaged_files_and_names_the_range() {
    crate::rig::stay_embedded();
    let (mut desk, _) = lived_in().await;
    let first = evidence(&desk.site, "--session other")[0]["log"]["sequence"].take();
    let last = desk.last_record().await["log"]["sequence"].take();
    desk.stop().await;
    let recover = "log recover --accept-loss --reason disk";
    assert_says(failure(&desk.site, recover), "the log is intact");
    let (journal, _) = desk.site.change_a_byte("other").unwrap();
    let damaged = fs::read(desk.site.path("").join(journal)).unwrap();
    assert_says(failure(&desk.site, "serve --port 0"), "talon log recover --dry-run");
    assert_says(desk.site.run(recover).unwrap(), &format!("Records {first} to {last} are lost"));
    assert!(desk.site.files("data").unwrap().iter().any(|(_, bytes)| *bytes == damaged));
    assert_eq!(desk.site.json("audit erase --containing a-1").unwrap()["count"], 1);
    assert_eq!(rig::sealed(&desk.site, "operations").len(), 0);
    desk.resume();
    assert_eq!(desk.send(&in_session("flow", "hello")).await, ALLOWED);
    assert_eq!(desk.admin("GET /v1/sessions/flow").await["requests"], 2);
    assert_eq!(
        evidence(&desk.site, "--type log_continued")[0]["change"]["subject"],
        format!("records {first} to {last}")
    );
    desk.site.run("log verify").unwrap();
}

#[tokio::test]
async fn after_a_rotation_old_records_verify_and_old_secrets_open_nothing() {
    crate::rig::stay_embedded();
    let (mut desk, _) = lived_in().await;
    let before = views(&desk.site);
    let sealed = rig::sealed(&desk.site, "");
    let old = ["signing", "secrets"]
        .map(|name| desk.site.read(&format!("data/keys/{name}.key")).unwrap());
    let old_key = desk.site.run("log verifier-key").unwrap();
    save(&desk.site, "kept", "log checkpoint");
    desk.site.run("keys rotate").unwrap();
    assert_eq!(desk.last_record().await["change"]["subject"], "chain, checkpoint, vault");
    assert!(rig::sealed(&desk.site, "").iter().all(|file| !sealed.contains(file)));
    desk.site.run("log verify --since kept").unwrap();
    drop(desk.take_server());
    desk.site.run("keys rotate chain").unwrap();
    assert_eq!(views(&desk.site), before);
    for (variable, key) in ["TALON_SIGNING_KEY", "TALON_SECRETS_KEY"].into_iter().zip(old) {
        assert!(
            !Output::of(desk.site.command("secrets list").env(variable, key.trim()))
                .unwrap()
                .success
        );
    }
    save(&desk.site, "export", "audit export --format signed-json");
    let new_key = desk.site.run("log verifier-key").unwrap();
    assert_ne!(new_key, old_key);
    for key in [old_key, new_key] {
        desk.site.run(&format!("audit verify --file export --verifier-key {key}")).unwrap();
    }
}
