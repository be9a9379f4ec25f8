//! Tests `talon compliance report`.

use serde_json::{Value, json};
use talon_standins::samples::chat;
use talon_standins::{Destination, Reply, Site, Turn};

use crate::actions::{Desk, FINANCE, KEY, catalog, to};
use crate::proxy::proxy_on;
use crate::rig::*;

const CONTROLLER: &str = "compliance:
  controller: {name: Example GmbH, contact: privacy@example.com, dpo_contact: dpo@example.com}
  tenants: {globex: {controller: {name: Globex Holding}}}
agents_dir:";

const DECLARED: &str = "  use_case: {purpose: Refund orders, owners: {business: shop@example.com}}
compliance:
  frameworks: [gdpr, eu-ai-act]
  data_residency: eu-only
  ai_act_risk_level: limited
  human_oversight: on-demand
  declarations:
    processing:
      purposes: [Customer support]
      legal_basis: contract
      data_subject_categories: [customers]
      personal_data_categories: [contact details]
      recipient_categories: [model providers]
      safeguards: Access is reviewed each quarter
    system: {oversight_description: Finance approves each refund}
";

const OF_GLOBEX: &str = "  tenant_id: globex\n  use_case: {purpose: Plan the merger}";
const TWO_EMAILS: &str = "Write to first@example.org and second@example.org";

fn report(site: &Site, flags: &str) -> Value {
    serde_json::from_str(&site.run(&format!("compliance report --format json {flags}")).unwrap())
        .unwrap()
}

fn use_case(report: &Value, index: usize) -> &Value {
    &report["use_cases"]["items"][index]
}

/// Returns these fields of each item of a list, with a space between them.
fn rows(list: &Value, fields: &[&str]) -> Vec<String> {
    let items = list.as_array().or(list["items"].as_array()).unwrap();
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let row = |item: &Value| fields.iter().map(|field| word(&item[field])).collect::<Vec<_>>();
    items.iter().map(|item| row(item).join(" ")).collect()
}

fn declared_agent(payments: &Destination) -> String {
    format!("{DECLARED}{}", catalog(&to(payments), FINANCE))
}

/// Serves an agent with declarations, which has made calls and operations under three policies.
async fn lived_in() -> Desk {
    let payments = Destination::start().await.unwrap();
    let agent = declared_agent(&payments);
    let site = site(REDACT, &agent);
    site.edit_config("agents_dir:", CONTROLLER).unwrap();
    site.run(&format!("secrets set a-talon-key {KEY}")).unwrap();
    let desk = Desk { rig: Rig::on(site).await, payments };

    assert_eq!(desk.send(&ask(TWO_EMAILS)).await, ALLOWED);
    desk.set_policy("{defaults: {pii_action: block}}", &agent).await;
    assert_eq!(desk.send(&ask("Pay DE89370400440532013000")).await, "pii_policy_violation");
    desk.set_policy("{defaults: {pii_action: warn}}", &agent).await;
    assert_eq!(desk.send(&ask("Write to third@example.org")).await, ALLOWED);

    let approver = desk.approver("controlling", "finance");
    let first = desk.request("op-1").await;
    let second = desk.request("op-2").await;
    assert_eq!(desk.decide(&approver, &first, "approve").await, "200 authorized");
    desk.decide(&approver, &second, "reject").await;
    desk.attempt_with_unknown_outcome("op-1").await;
    assert_eq!(desk.reconcile(&approver, "op-1", "succeeded").await, "200 succeeded");
    desk.site.run("agents disable a").unwrap();
    desk.site.run("agents enable a").unwrap();
    desk
}

#[tokio::test]
async fn the_report_gives_the_declared_the_observed_and_the_missing() {
    let desk = lived_in().await;
    let report = report(&desk.site, "");
    assert_eq!(report["tenant_id"], "default");
    assert_eq!(report["controller"]["name"], "Example GmbH");
    assert_eq!(report["missing"], json!([]));
    assert_says(&report["notice"], "does not state or certify compliance");

    let Value::Object(agent) = use_case(&report, 0) else { panic!("{report}") };
    let declared = &agent["declared"];
    assert_eq!(
        declared["use_case"],
        json!({"purpose": "Refund orders", "owners": {"business": "shop@example.com"}})
    );
    assert_eq!(declared["compliance"]["declarations"]["processing"]["legal_basis"], "contract");

    let observed = &agent["observed"];
    assert_eq!(observed["records"]["model_calls"], 3);
    assert_eq!(observed["records"]["operations"], 2);
    let recipients = &observed["recipients"];
    assert_eq!(
        rows(recipients, &["kind", "region", "requests_allowed", "requests_denied"]),
        ["provider US 2 1", "action null 1 0"]
    );
    assert_eq!(recipients["items"][0]["name"], "openai");
    assert_eq!(
        recipients["items"][0]["data"]["items"],
        json!([
            {"kind": "email", "in_clear": 1, "redacted": 2, "blocked": 0},
            {"kind": "iban", "in_clear": 0, "redacted": 0, "blocked": 1},
        ])
    );

    let policy = &observed["policy"];
    assert!(rows(&policy["settings"], &["key", "value"]).contains(&"pii_action warn".into()));
    assert_eq!(rows(&policy["changes"], &["what"]), ["added", "changed", "changed"]);
    assert_eq!(
        policy["changes"]["items"][1]["differences"]["items"][0],
        json!({"key": "pii_action", "before": "redact (organization)", "after": "block (organization)"})
    );
    assert_eq!(
        policy["review_rules"]["items"],
        json!(["approval rule refunds: refund needs 1 approver from finance"])
    );

    let oversight = &observed["oversight"];
    let counts = ["approvals_requested", "approved", "rejected", "expired", "reconciled", "stops"];
    assert_eq!(rows(&json!([oversight]), &counts), ["2 1 1 0 1 1"]);
    assert_eq!(
        rows(&oversight["interventions"], &["what", "by"]),
        [
            "approved controlling",
            "rejected controlling",
            "reconciled controlling",
            "agent_disabled admin_key",
            "agent_enabled admin_key",
        ]
    );

    assert_eq!(
        rows(&observed["incidents"], &["kind", "code", "count"]),
        ["unknown_outcome operation_outcome_unknown 1", "denial pii_policy_violation 1"]
    );
    let denial = &evidence(&desk.site, "--reason pii_policy_violation")[0];
    assert_eq!(observed["incidents"]["items"][1]["records"]["items"], json!([denial["id"]]));

    assert_eq!(
        rows(&agent["missing"], &["kind", "code"]),
        [
            "not_declared retention_period",
            "not_declared third_country_transfers",
            "not_declared transfer_safeguards",
            "conflict data_residency",
            "not_observed reply_content",
            "not_observed action_arguments",
        ]
    );
    desk.assert_holds_none_of(&["Example GmbH", "dpo@example.com", "Customer support"]);
}

#[tokio::test]
async fn proxied_calls_show_their_region_their_replies_and_their_incidents() {
    let baseline = "{defaults: {pii_action: warn, response_pii_action: redact}, \
        constraints: {egress: {rules: [{tier: internal, allowed_regions: [EU]}]}}}";
    let rig = proxy_on(site(baseline, "compliance: {human_oversight: always}"), "region: EU").await;
    let send = async |provider: &str, text: &str| {
        let request = rig.rest(&format!("POST /v1/proxy/{provider}/v1/chat/completions"), KEY);
        answer(request.body(chat("gpt-4o-mini", text))).await.0
    };
    rig.provider.will(Turn::saying(&["Ask first@example.org or second@example.org"]));
    assert_eq!(send("openai", "Use ghp_0123456789abcdefghijklmnopqrstuvwxyzAB").await, 200);
    assert_eq!(send("backup", TWO_EMAILS).await, 403);
    rig.provider.will(Reply::json(404, &json!({"error": {"message": "no such model"}})));
    assert_eq!(send("backup", "hello").await, 404);

    let report = report(&rig.site, "");
    let observed = &use_case(&report, 0)["observed"];
    let recipients = &observed["recipients"];
    assert_eq!(
        rows(recipients, &["name", "region", "requests_allowed", "requests_denied"]),
        ["backup null 1 1", "openai EU 1 0"]
    );
    let counts = ["kind", "in_clear", "redacted", "blocked"];
    assert_eq!(rows(&recipients["items"][0]["data"], &counts), ["email 0 0 2"]);
    assert_eq!(rows(&recipients["items"][1]["data"], &counts), ["credential 1 0 0"]);
    assert_eq!(rows(&observed["returned_data"], &counts), ["email 0 1 0"]);
    assert_eq!(
        rows(&observed["incidents"], &["kind", "code", "count"]),
        [
            "exposure credential_in_clear 1",
            "failure provider_404 1",
            "denial egress_tier_destination_disallowed 1",
        ]
    );
    let egress = "egress internal data may go to region EU; for a tier with no rule: allow";
    assert!(rows(&observed["policy"]["settings"], &["key", "value"]).contains(&egress.into()));
    let missing = rows(&use_case(&report, 0)["missing"], &["kind", "code"]);
    assert_eq!(missing[missing.len() - 2..], ["conflict human_oversight", "not_declared region"]);
}

#[tokio::test]
async fn the_same_records_give_the_same_bytes_after_the_log_has_grown() {
    stay_embedded();
    let mut desk = lived_in().await;
    let checkpoint = report(&desk.site, "")["checkpoint"].take();
    let stated = rows(&json!([checkpoint]), &["origin", "size", "root"]);
    let signed = desk.site.run("log checkpoint").unwrap();
    assert_eq!(stated, [signed.lines().take(3).collect::<Vec<_>>().join(" ")]);

    let both_formats = |site: &Site, flags: &str| {
        ["html", "json"].map(|format| {
            site.run(&format!("compliance report --format {format} {flags}")).unwrap()
        })
    };
    let first = both_formats(&desk.site, "");
    let again = format!("--checkpoint-size {}", checkpoint["size"]);
    assert_says(&first[0], &format!("talon compliance report --tenant default {again}"));

    desk.set_policy(REDACT, &declared_agent(&desk.payments)).await;
    assert_eq!(desk.send(&ask(TWO_EMAILS)).await, ALLOWED);
    desk.site.run("keys rotate").unwrap();
    assert_ne!(both_formats(&desk.site, ""), first);
    assert_eq!(both_formats(&desk.site, &again), first);

    // An edit that has not been logged changes nothing.
    desk.stop().await;
    desk.site.edit_config("Example GmbH", "Example SE").unwrap();
    assert_eq!(both_formats(&desk.site, &again), first);

    // Once it is logged, the earlier declarations are erased, and the report says so.
    desk.site.run("reload").unwrap();
    assert_eq!(report(&desk.site, "")["controller"]["name"], "Example SE");
    let erased = report(&desk.site, &again);
    let original: Value = serde_json::from_str(&first[1]).unwrap();
    assert_eq!(erased["controller"], Value::Null);
    assert_eq!(rows(&erased["missing"], &["code"]), ["declarations_erased"]);
    assert_eq!(use_case(&erased, 0)["declared"], Value::Null);
    assert_eq!(use_case(&erased, 0)["observed"], use_case(&original, 0)["observed"]);
}

#[tokio::test]
async fn a_tenants_report_tells_nothing_of_another_tenant() {
    let site = site(REDACT, "");
    site.edit_config("agents_dir:", CONTROLLER).unwrap();
    site.agent("moved", "").unwrap();
    let rig = Rig::on(site).await;
    assert_eq!(rig.send(&hello_from("moved")).await, ALLOWED);
    rig.site.agent("moved", OF_GLOBEX).unwrap();
    rig.reload().await;
    let before = report(&rig.site, "--tenant default");
    assert_eq!(use_case(&before, 1)["declared"], Value::Null);
    assert_eq!(use_case(&before, 1)["missing"][0]["code"], "agent_removed");
    let changes = &use_case(&before, 1)["observed"]["policy"]["changes"];
    assert_eq!(rows(changes, &["what"]), ["added", "removed"]);

    rig.site.agent("b", OF_GLOBEX).unwrap();
    let with_a_cap = "{defaults: {pii_action: redact}, tenants: {globex: {daily_cost: 7}}}";
    rig.set_policy(with_a_cap, "").await;
    assert_eq!(rig.send(&hello_from("b")).await, ALLOWED);
    assert_eq!(rig.send(&hello_from("moved")).await, ALLOWED);
    assert_eq!(rig.send(&hello_from("unbound")).await, "workload_identity_unbound");
    rig.site.run("agents disable b").unwrap();
    let mut after = report(&rig.site, "--tenant default");
    after["checkpoint"] = before["checkpoint"].clone();
    assert_eq!(after, before);
    assert!(!after.to_string().to_lowercase().contains("globex"), "{after}");

    let key = rig.site.run("read-key add --name audit --tenant globex").unwrap();
    let (status, own) = answer(rig.rest("GET /v1/compliance/report", key.trim())).await;
    assert_eq!(status, 200, "{own}");
    assert_eq!(own["controller"], json!({"name": "Globex Holding"}));
    assert_says(&own["missing"][0]["detail"], "set compliance.tenants.globex.controller.contact.");
    assert_eq!(rows(&own["use_cases"], &["agent_id"]), ["b", "moved"]);
    assert_eq!(use_case(&own, 1)["observed"]["records"]["model_calls"], 1);
    let anothers = rig.rest("GET /v1/compliance/report?tenant_id=default", key.trim());
    assert_eq!(answer(anothers).await.0, 404);
    assert_says(failure(&rig.site, "compliance report"), "a report is of one tenant");
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[tokio::test]
async fn each_records_own_time_decides_whether_it_is_in_the_period() {
    stay_embedded();
    let mut rig = Rig::start(REDACT, "").await;
    assert_eq!(rig.send(&ask("hello")).await, ALLOWED);
    preload(&rig.site, include_str!("audit/moving_clock.rs"));
    crate::audit::move_clock(&rig.site, 401);
    rig.restart().await;
    rig.site.run("agents disable a").unwrap();
    rig.set_policy("{defaults: {pii_action: block}}", "").await;
    rig.stop().await;
    std::fs::remove_file(rig.site.path("shim.so")).unwrap();
    rig.resume();
    rig.site.run("agents enable a").unwrap();
    assert_eq!(rig.send(&ask("hello")).await, ALLOWED);

    let today = talon_runtime::now().date();
    let in_days = |days: i64| today + jiff::Span::new().days(days);
    let observed = |flags: String| use_case(&report(&rig.site, &flags), 0)["observed"].clone();

    let present = observed(format!("--to {}", in_days(1)));
    assert_eq!(present["records"]["model_calls"], 2);
    assert_eq!(rows(&present["oversight"]["interventions"], &["what"]), ["agent_enabled"]);
    let changes = rows(&present["policy"]["changes"], &["what", "outside_period"]);
    assert_eq!(changes, ["added null", "changed true"]);

    let future = observed(format!("--from {}", in_days(300)));
    assert_eq!(future["records"]["model_calls"], 0);
    assert_eq!(rows(&future["oversight"]["interventions"], &["what"]), ["agent_disabled"]);
    assert_eq!(rows(&future["policy"]["changes"], &["what", "outside_period"]), ["changed null"]);

    let between = observed(format!("--from {} --to {}", in_days(100), in_days(130)));
    assert_eq!(between["records"]["total"], 0);
    assert_eq!(between["policy"]["changes"]["items"], json!([]));
    let settings = rows(&between["policy"]["settings"], &["key", "value"]);
    assert!(settings.contains(&"pii_action redact".into()), "{settings:?}");
}

#[tokio::test]
async fn a_long_list_stops_at_its_limit_and_says_how_much_it_leaves_out() {
    let site = site("{defaults: {pii_action: block}}", "");
    for number in 0..202 {
        site.agent(&format!("z{number:03}"), "").unwrap();
    }
    let rig = Rig::on(site).await;
    for _ in 0..5 {
        assert_eq!(rig.send(&ask(TWO_EMAILS)).await, "pii_policy_violation");
    }
    let all = report(&rig.site, "");
    assert_eq!(rows(&json!([all["use_cases"]]), &["limit", "more"]), ["200 3"]);
    assert_eq!(use_case(&all, 199)["agent_id"], "z198");
    let denials = &use_case(&all, 0)["observed"]["incidents"]["items"][0];
    assert_eq!(denials["count"], 5);
    assert_eq!(rows(&json!([denials["records"]]), &["limit", "more"]), ["3 2"]);
    assert_says(rig.site.run("compliance report").unwrap(), "and 3 more. At most 200 are listed.");
    assert_eq!(rows(&report(&rig.site, "--agent z201")["use_cases"], &["agent_id"]), ["z201"]);
}

#[test]
fn the_page_keeps_declared_text_as_text_and_loads_nothing() {
    let purpose = r#"  use_case: {purpose: "<script>alert(1)</script>\n<img src=x> \u202e"}"#;
    let site = site(REDACT, purpose);
    site.run("reload").unwrap();
    assert_eq!(site.run("compliance report --from 2020-01-01 --output report.html").unwrap(), "");
    let page = site.read("report.html").unwrap();
    assert_says(&page, r"&lt;script&gt;alert(1)&lt;/script&gt;<br>&lt;img src=x&gt; \u{202e}");
    for active in ["<script", "<img", "<link", "url(", "@import", "href=\"http"] {
        assert!(!page.contains(active), "{active}");
    }
    assert_says(&page, "The controller's name: set compliance.controller.name.");
    assert_says(&page, "after the period does.");
}

#[test]
fn a_restore_is_an_incident_of_the_log_and_changes_no_earlier_report() {
    stay_embedded();
    let site = site(REDACT, "");
    site.run("reload").unwrap();
    let before = report(&site, "");
    assert_eq!(before["log_incidents"]["items"], json!([]));
    site.run("backup --output backup.talon").unwrap();
    site.run("restore backup.talon --replace").unwrap();

    let incidents = &report(&site, "")["log_incidents"];
    assert_eq!(rows(incidents, &["kind", "code", "count"]), ["log log_restored 1"]);
    assert_eq!(
        report(&site, &format!("--checkpoint-size {}", before["checkpoint"]["size"])),
        before
    );
}

#[test]
fn a_report_that_cannot_be_made_is_refused_with_the_reason() {
    let site = site(REDACT, "");
    site.run("reload").unwrap();
    for (flags, message) in [
        ("--from 2026-02-01 --to 2026-01-31", "from is later than to"),
        ("--from 03/04/2026", "expected a UTC day as YYYY-MM-DD"),
        ("--checkpoint-size 0", "the checkpoint's size must be from 1 to"),
        ("--checkpoint-size 18446744073709551615", "the checkpoint's size must be from 1 to"),
        ("--checkpoint-size 1", "no such tenant or agent"),
        ("--tenant mistyped", "no such tenant or agent"),
        ("--agent mistyped", "no such tenant or agent"),
        ("--format pdf", "possible values: html, json"),
    ] {
        assert_says(failure(&site, &format!("compliance report {flags} --output out")), message);
        assert!(!site.path("out").exists(), "{flags}");
    }
}
