//! Tests the import of OpenShell's own denials.

use std::io::Write;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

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

/// A denial as OpenShell writes it from 0.1.8.
fn newer_denial(sandbox: &str, id: u64) -> Value {
    let mut event = denial(sandbox, id);
    let container = event.as_object_mut().unwrap().remove("container");
    event["device"] = json!({ "container": container });
    event
}

#[test]
fn both_shapes_are_read_and_an_import_that_can_use_no_line_fails() {
    let site = site("{}", "");
    let import = "audit import-external --file ocsf.jsonl";
    let write = |lines: &[String]| site.write("ocsf.jsonl", lines.join("\n")).unwrap();
    write(
        &[newer_denial("a", 1), denial("a", 1), newer_denial("a", 2)].map(|line| line.to_string()),
    );
    assert_says(site.run(import).unwrap(), "Imported 2 denials. Repeats: 1.");

    let allowed = denial("a", 3).to_string().replace(r#""action_id":2"#, r#""action_id":1"#);
    let useless = [
        (
            newer_denial("stranger", 4).to_string(),
            "no agent was ever bound to the sandbox of 1 denial",
        ),
        (newer_denial("", 5).to_string(), "no sandbox is named in 1 denial"),
    ];
    for (line, why) in useless {
        write(&[allowed.clone(), line]);
        assert_says(failure(&site, import), &format!("no line could be used: {why}"));
    }
    write(&["NET:OPEN DENIED curl -> example.net:443".into()]);
    assert_says(failure(&site, import), "no line could be used: none is an OCSF event");

    write(&["supervisor starting".into(), allowed]);
    assert_says(site.run(import).unwrap(), "Imported 0 denials. Repeats: 0. Not denials: 1.");
    write(&[]);
    assert_says(site.try_run(import).unwrap().stderr, "ocsf.jsonl has no lines");
}

#[tokio::test]
async fn a_followed_log_is_imported_across_half_lines_days_rotations_and_restarts() {
    let mut rig = Rig::start("{}", "").await;
    let line = |id| format!("{}\n", newer_denial("a", id));
    let [today, tomorrow] = ["02", "03"].map(|day| format!("openshell-ocsf.2027-01-{day}.jsonl"));
    let append = |rig: &Rig, file: &str, text: &str| {
        let file = std::fs::File::options().append(true).create(true).open(rig.site.path(file));
        file.unwrap().write_all(text.as_bytes()).unwrap();
    };
    let has_imported = async |rig: &Rig, denials: usize| {
        let imported = || evidence(&rig.site, "--type external_runtime_event").len();
        eventually(async || imported() == denials).await;
    };
    let second = line(2);
    let (start, end) = second.split_at(20);
    append(&rig, &today, &(line(1) + start));
    let mut command = rig.site.command(&format!("audit import-external --follow --file {today}"));
    let warnings = std::fs::File::create(rig.site.path("warnings")).unwrap();
    let follower = command.stdout(Stdio::piped()).stderr(warnings).spawn().unwrap();
    has_imported(&rig, 1).await;

    // A line that comes while the server is down must not keep the server from starting.
    rig.stop().await;
    append(&rig, &today, end);
    eventually(async || rig.site.read("warnings").unwrap().contains("trying again")).await;
    let without_a_server = format!("audit import-external --follow --file {today}");
    assert_says(failure(&rig.site, &without_a_server), "needs a running `talon serve`");
    rig.resume();
    append(&rig, &tomorrow, &line(3));
    has_imported(&rig, 3).await;
    std::fs::rename(rig.site.path(&tomorrow), rig.site.path("rotated")).unwrap();
    append(&rig, &tomorrow, &line(4));
    has_imported(&rig, 4).await;

    kill_process(Pid::from_child(&follower), Signal::TERM).unwrap();
    let output = follower.wait_with_output().unwrap();
    assert!(output.status.success());
    let report = String::from_utf8(output.stdout).unwrap();
    assert_eq!(report, "Imported 4 denials. Repeats: 0. Not denials: 0. Skipped: 0.\n");
}
