//! Tests the `log` block.

use talon_domain::note_key::{KeyUse, NoteKey, WitnessKey};

use super::*;

fn with_log(keys: &str) -> Files {
    Files::new().with(CONFIG_FILE, format!("log: {{{keys}}}{CONFIG}"))
}

fn witnesses(urls: &[&str], key: &str) -> String {
    let items: Vec<_> = urls.iter().map(|url| format!("{{url: '{url}', key: '{key}'}}")).collect();
    format!("witnesses: [{}]", items.join(", "))
}

fn witness_key() -> String {
    WitnessKey::new("witness.example".into(), [7; 32]).to_string()
}

#[test]
fn a_witness_may_be_named_by_any_usual_form_of_its_address() {
    for end in ["", "/", "/add-checkpoint"] {
        let url = format!("https://witness.example/talon{end}");
        let settings = with_log(&witnesses(&[&url], &witness_key())).config().settings;
        assert_eq!(settings.log.witnesses[0].url, "https://witness.example/talon");
    }
}

#[test]
fn a_block_that_would_not_protect_the_log_fails_the_load() {
    let url = "https://witness.example";
    let key = witness_key();
    let log_key = NoteKey { name: "talon/1".into(), used_by: KeyUse::Log, public_key: [7; 32] };
    for (keys, message) in [
        (witnesses(&["http://witness.example"], &key), "https"),
        (witnesses(&[url], &log_key.to_string()), "this is a log's verifier key"),
        (witnesses(&[url], &key.replace("witness", "other")), "name+id+base64"),
        (witnesses(&[url; 2], &key), "the same name"),
        (witnesses(&[url; 9], &key), "at most 8"),
        ("witness_interval: 0".into(), "1s to 720h"),
        ("verify_interval: 10ms".into(), "1s or more"),
        ("clock_grace: 25h".into(), "at most 24h"),
    ] {
        let errors = with_log(&keys).errors();
        assert_says(errors.clone(), "talon.config.yaml:1");
        assert_says(errors, message);
    }
}
