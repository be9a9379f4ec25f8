//! Tests the import of OpenShell's own denials.

use super::*;

#[tokio::test]
async fn an_import_takes_each_containment_denial_once_and_reports_the_rest_by_line() {
    let rig = Rig::start("{}", "").await;
    for verb in ["bind", "unbind"] {
        rig.site.run(&format!("agents {verb} a gone")).unwrap();
    }
    let with = |key: &str, value: Value| {
        let mut event = denial("a", 9);
        event[key] = value;
        event.to_string()
    };
    let lines = [
        format!("\u{feff}{}", denial("a", 1)),
        format!("2026-10-12T10:13:20Z OCSF-JSON {}", denial("a", 1)),
        denial("gone", 2)
            .to_string()
            .replace(r#""domain":"files.example.net""#, r#""ip":"8.8.4.4""#),
        String::new(),
        with("firewall_rule", json!({"type": "supervisor-middleware"})),
        denial("stranger", 3).to_string(),
        "x".repeat(200_000),
        with("action_id", json!(1)),
        with("dst_endpoint", json!({"domain": "4111111111111111.example.net"})),
    ];
    rig.site.write("ocsf.log", lines.join("\r\n")).unwrap();
    let import = |more| {
        rig.site
            .run(&format!("audit import-external --runtime openshell --file ocsf.log {more}"))
            .unwrap()
    };
    assert_says(
        import("--dry-run"),
        "Would import 3 denials. Repeats: 1. Not denials: 1. Skipped: 3.",
    );
    let report = import("");
    for part in [
        "line 5: skipped, a middleware's",
        "line 6: skipped, its sandbox is unbound",
        "line 7: skipped, unreadable",
        "Imported 3 denials",
    ] {
        assert_says(&report, part);
    }
    assert_says(import(""), "Imported 0 denials. Repeats: 4.");

    let records = evidence(&rig.site, "--type external_runtime_event");
    let told = |record: &Value| {
        json!([
            record["agent_id"],
            record["enforcement"]["provenance"],
            record["enforcement"]["runtime"]["reference"]
        ])
    };
    assert_eq!((records.len(), told(&records[1])), (3, json!(["a", "external_asserted", "gone"])));
    assert_eq!(
        [1, 2].map(|at| &records[at]["change"]["subject"]),
        [&json!("8.8.4.4:443"), &Value::Null]
    );
    assert_eq!(rig.admin("GET /v1/agents/a").await["activity"]["requests"], 0);
    rig.assert_holds_none_of(&["4111111111111111"]);
}
