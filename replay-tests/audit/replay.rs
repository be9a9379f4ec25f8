//! Tests `talon-replay`.

use talon_domain::denial::Denial;
use talon_domain::encoding::to_cbor;
use talon_domain::event::Event;
use talon_log::{
    Appender, Archive, ArchiveWriter, CheckpointSigner, Head, Item, SigningKey, Store,
};

use super::*;

#[tokio::test]
async fn a_replay_equals_the_live_views_at_the_head_and_at_any_earlier_record() {
    let desk = Desk::open(FINANCE).await;
    let lead = desk.approver("lead", "finance");
    let approval = desk.request("op-1").await;
    let views = async || {
        [
            desk.admin("GET /v1/sessions/flow").await,
            desk.admin("GET /v1/operations/op-1").await,
            desk.admin("GET /v1/agents").await["agents"].take(),
        ]
    };
    let replayed = |options: &str| {
        let view = |words| desk.site.json(&format!("replay {words} {options}")).unwrap();
        [view("session flow"), view("operation op-1"), view("fleet")["agents"].take()]
    };
    let waiting = views().await;
    let then = desk.last_record().await;
    desk.decide(&lead, &approval, "approve").await;
    desk.claim("op-1").await;
    desk.send(&in_session("flow", "hello")).await;
    assert_eq!(replayed(""), views().await);
    for until in [then["log"]["sequence"].to_string(), then["timestamp"].as_str().unwrap().into()] {
        assert_eq!(replayed(&format!("--until {until}")), waiting);
        assert_eq!(desk.admin(&format!("GET /v1/sessions/flow?as_of={until}")).await, waiting[0]);
    }
    assert_eq!(answer(desk.rest("GET /v1/sessions/flow?as_of=1", &desk.admin_key())).await.0, 404);
    assert_says(failure(&desk.site, "replay fleet --until 03/04/2026"), "YYYY-MM-DD");
    assert_says(failure(&desk.site, "replay fleet --until 999"), "there is no record 999");

    desk.site.run("log export --output log.talon").unwrap();
    let mut program = std::process::Command::new(env!("CARGO_BIN_EXE_talon-replay"));
    let shown = Output::of(
        program.args(["operation", "op-1", "--file"]).arg(desk.site.path("log.talon")).env_clear(),
    )
    .unwrap();
    assert_says(shown.stderr, "No key vouches for this archive");
    for part in ["Bytes: intact", "approval_requested", "succeeded"] {
        assert_says(&shown.stdout, part);
    }
}

/// Writes `forged.talon`, a changed archive such as someone with every key could make. Returns its
/// verifier key.
fn forge(site: &Site, change: impl Fn(&mut Event)) -> String {
    site.run("log export --output log.talon").unwrap();
    let mut archive = Archive::open(
        std::fs::File::open(site.path("log.talon")).unwrap(),
        talon_engine::verifier_key_in,
    )
    .unwrap();
    let id = talon_domain::ids::LogId([7; 16]);
    let key = SigningKey::new(b"any");
    let store = Store::open(&site.path("forged")).unwrap();
    let signer = CheckpointSigner::new(id, &[[7; 32]]);
    let mut log = Appender::new(store.clone(), key.clone(), Head::empty(id)).unwrap();
    while let Item::Record(record) = archive.next_item().unwrap() {
        let mut event = talon_engine::entry_of(&record).unwrap().event;
        match &mut event {
            Event::LogCreated { verifier_key } => *verifier_key = signer.verifier_key().to_string(),
            other => change(other),
        }
        log.stage(record.time, &to_cbor(&event));
    }
    let note = log.commit().unwrap().checkpoint(&signer);
    let file = std::fs::File::create(site.path("forged.talon")).unwrap();
    let mut forged = ArchiveWriter::start(file, &note, &[]).unwrap();
    for record in store.view().records(1, &key) {
        forged.record(&record.unwrap()).unwrap();
    }
    forged.end().unwrap();
    signer.verifier_key().to_string()
}

#[tokio::test]
async fn intact_bytes_with_a_wrong_verdict_fail_the_check() {
    let (desk, _) = lived_in().await;
    assert_eq!(desk.site.json("replay check").unwrap()["same"], 9);
    let key = forge(&desk.site, |event| {
        if let Event::CallDecided(decided) = event
            && decided.session.is_some_and(|session| session.ordinal == 2)
        {
            decided.verdict.denials.push(Denial::RouteUnknown);
        }
    });
    let report =
        failure(&desk.site, &format!("replay check --file forged.talon --verifier-key {key}"));
    for part in ["Bytes: intact", "8 the same, 1 different"] {
        assert_says(&report, part);
    }
}

/// Tries a draft policy. Returns a line with the three counts and the reasons, and the whole
/// report.
fn what_if(site: &Site, baseline: &str, agent: &str) -> (String, Value) {
    let draft = empty_site().configured(baseline).unwrap();
    draft.agent("a", agent).unwrap();
    let words = format!("replay what-if --config {}", draft.path("talon.config.yaml").display());
    let report = site.json(&words).unwrap();
    assert_eq!(
        site.try_run(&format!("{words} --fail-on-change")).unwrap().success,
        report["changed"] == 0 && report["undeterminable"] == 0
    );
    let reasons = report["agents"]["a"]["reasons"]
        .as_array()
        .unwrap()
        .iter()
        .map(|reason| format!("; {}", reason["reason"].as_str().unwrap()));
    (
        format!(
            "{} {} {}{}",
            report["unchanged"],
            report["changed"],
            report["undeterminable"],
            reasons.collect::<String>()
        ),
        report,
    )
}

#[tokio::test]
async fn a_draft_is_tried_on_the_past_and_nothing_is_guessed() {
    let (desk, _) = lived_in().await;
    let agent = |approvals| crate::actions::catalog(&crate::actions::to(&desk.payments), approvals);
    let over = |eur| {
        format!(
            "argument_rules: {{big: {{actions: [refund], argument: eur, type: decimal, operator: gt, value: '{eur}', effect: require_approval, approver_groups: [finance]}}}}"
        )
    };
    let over_30 = over(30);
    let over_50 = over(50);
    let recognizer = "{defaults: {pii_action: redact}, custom_recognizers: [{name: STAFF, supported_entity: staff, patterns: [{regex: 'E-[0-9]+'}]}]}";
    let cases = [
        (REDACT, FINANCE, "4 0 0"),
        ("{defaults: {pii_action: block}}", FINANCE, "3 1 0; pii_policy_violation"),
        ("{defaults: {pii_action: warn}}", "", "2 2 0; allowed; allow"),
        (REDACT, &over_30, "4 0 0"),
        (REDACT, &over_50, "3 1 0; allow"),
        (recognizer, FINANCE, "1 0 3; new_recognizer; new_recognizer"),
    ];
    for (baseline, approvals, expected) in cases {
        assert_eq!(
            what_if(&desk.site, baseline, &agent(approvals)).0,
            expected,
            "{baseline} {approvals}"
        );
    }
    let (counts, report) = what_if(
        &desk.site,
        "{defaults: {pii_action: redact, daily_cost: 0.0007}}",
        &agent(FINANCE),
    );
    assert_eq!(counts, "3 1 0; budget_exceeded");
    let [recorded, draft] =
        ["recorded", "draft"].map(|policy| report["spend"][policy].as_f64().unwrap());
    assert!(draft <= 0.0007 && recorded > 0.0009, "{report}");

    desk.site.run("audit erase --operation op-1").unwrap();
    assert_eq!(what_if(&desk.site, REDACT, &agent(&over_50)).0, "3 0 1; arguments_unavailable");
    assert_eq!(what_if(&desk.site, REDACT, &agent(FINANCE)).0, "4 0 0");
}
