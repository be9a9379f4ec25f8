//! Tests with a real model and with Presidio's own analyzer, which `.ci/install-detectors` provides.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::json;

use super::*;

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} must be set; see docs/testing.md"))
}

#[tokio::test]
#[ignore = "needs a real model"]
async fn ner_lane_redacts_names_places_and_addresses_and_the_record_has_the_version() {
    let folder = variable("LANE_NER_MODEL");
    let block = format!("detection: {{model: '{folder}', timeout: 5m}}");
    let rig = proxy_with(&block, REDACT, "").await;
    assert_eq!(
        forwarded_as(
            &rig,
            "Please tell Maria Schneider (maria@example.org) that I will be in Hamburg on Monday."
        )
        .await,
        "Please tell [PERSON] ([EMAIL]) that I will be in [LOCATION] on Monday."
    );
    assert_eq!(
        forwarded_as(&rig, "Send it to 221B Baker Street today.").await,
        "Send it to [STREET_ADDRESS] today."
    );
    assert_eq!(
        forwarded_as(&rig, "Maria Schneider lives in Hamburg.").await,
        "[PERSON] lives in [LOCATION]."
    );
    let code = "fn total(items: &[Item]) -> u64 { items.iter().map(|item| item.price).sum() }";
    assert_eq!(forwarded_as(&rig, code).await, code);

    let model = last_classification(&rig)["model"].take();
    let version = talon_ner::Model::load(folder.as_ref()).unwrap().version().to_owned();
    assert_eq!(model, json!({"engine": folder, "type": "model", "version": version}));
    assert_says(rig.site.try_run("doctor").unwrap().stdout, &format!("is version {version}"));
    rig.assert_holds_none_of(&["Schneider", "Hamburg"]);
    assert_replays(&rig);
}

/// Dropping this kills the analyzer.
struct RealAnalyzer {
    process: Child,
    port: String,
}

impl RealAnalyzer {
    /// Returns once it listens.
    fn start() -> Self {
        let script =
            concat!(env!("CARGO_MANIFEST_DIR"), "/../../replay-tests/python/serve_analyzer.py");
        let mut command = Command::new(variable("LANE_PYTHON"));
        command.args(["-B", script, &variable("LANE_SPACY_MODEL")]).stdout(Stdio::piped());
        let mut analyzer = Self { process: command.spawn().unwrap(), port: String::new() };
        let mut lines = BufReader::new(analyzer.process.stdout.take().unwrap()).lines();
        analyzer.port = lines.next().expect("the analyzer prints its port").unwrap();
        analyzer
    }
}

impl Drop for RealAnalyzer {
    fn drop(&mut self) {
        // It may have ended already.
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

#[tokio::test]
#[ignore = "needs Presidio's analyzer"]
async fn ner_lane_presidios_own_analyzer_finds_the_right_bytes() {
    let analyzer = RealAnalyzer::start();
    let block = format!(
        "scanner: {{type: presidio, endpoint: 'http://127.0.0.1:{}', timeout: 2m, language: en, entities: [PERSON, EMAIL_ADDRESS, CRYPTO]}}",
        analyzer.port
    );
    let rig = proxy_with(&block, REDACT, "").await;
    let text = "😀😀 Café: my name is John Smith, my mail is john@example.org, and my wallet is 16Yeky6GMjeNkAiNcBY7ZhrLoMSgg1BoyZ.";
    assert_eq!(
        forwarded_as(&rig, text).await,
        "😀😀 Café: my name is [PERSON], my mail is [EMAIL], and my wallet is [CRYPTO]."
    );
    let classification = last_classification(&rig);
    assert_eq!(classification["input_tier"], 2);
    assert_eq!(classification["findings"].as_array().unwrap().len(), 3);

    assert_says(rig.site.try_run("doctor").unwrap().stdout, "presidio answers");
    rig.site.edit_config("CRYPTO", "CRYPTOS").unwrap();
    assert_says(failure(&rig.site, "doctor"), "has no type CRYPTOS");

    rig.site.edit_config("language: en", "language: de").unwrap();
    rig.reload().await;
    assert_eq!(denial_of(&rig, chat(&rig, text, false)).await.0, "502 scanner_unavailable");
    assert_says(failure(&rig.site, "doctor"), "scanner.language");
}
