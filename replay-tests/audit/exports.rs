//! Tests exports, and a stranger's verification of them.

use super::*;

#[tokio::test]
async fn an_export_is_the_same_bytes_each_time_and_shows_no_other_session() {
    let (mut desk, _) = lived_in().await;
    desk.establish("op-2", r#"{"order":"<script>\u202e","eur":1}"#).await;
    let formats = ["csv", "json", "ndjson", "html --with-content", "signed-json", "signed-ndjson"];
    let exports = |site: &Site| {
        formats.map(|format| {
            site.run(&format!("audit export --session flow --format {format}")).unwrap()
        })
    };
    assert_says(failure(&desk.site, "audit export --session nope"), "session not found");
    let served = exports(&desk.site);
    desk.stop().await;
    assert_eq!(exports(&desk.site), served);
    assert!(served.iter().all(|export| export.contains("flow")
        && !export.contains("\"other\"")
        && !export.contains("<script")));
    assert_says(&served[3], "&lt;script&gt;\\u{202e}");
    assert!(!served[4].contains("A-1"), "content is disclosed only when asked for");
}

#[tokio::test]
async fn a_stranger_catches_every_change_to_a_signed_export() {
    let (desk, _) = lived_in().await;
    let stranger = empty_site();
    let key = desk.site.run("log verifier-key").unwrap();
    let export = |options| desk.site.run(&format!("audit export --format {options}")).unwrap();
    let verify = |text: &str, options: &str| {
        stranger.write("export", text).unwrap();
        let output = stranger
            .try_run(&format!("audit verify --file export --verifier-key {key} {options}"))
            .unwrap();
        assert_eq!(output.success, output.stdout.starts_with("VALID"));
        output.stdout + &output.stderr
    };
    let whole = export("signed-json --session flow --with-content");
    let lines = export("signed-ndjson");
    let parsed: Value = serde_json::from_str(&whole).unwrap();
    assert_says(verify(&whole, "--session flow"), "Lifecycle: VALID (7 records)");
    assert_says(verify(&lines, "--operation op-1"), "no gap within 2 sessions and 1 operation");
    assert_says(
        verify(&format!("\u{feff}{parsed:#}").replace('\n', "\r\n"), ""),
        "arguments and reasons (2) match",
    );
    assert_says(verify(&export("signed-json --type gateway --limit 1"), ""), "signed assertion");
    assert_says(
        verify(&export("signed-json --operation op-1"), "--session flow"),
        "step 1 is not in the export",
    );

    type Edit = fn(&mut Vec<Value>);
    let edits: [(Edit, &str); 10] = [
        (
            |records| records[0]["policy_decision"]["allowed"] = json!(false),
            "`policy_decision.allowed` does not follow",
        ),
        (|records| records[2]["approved_by"] = json!("nobody"), "`approved_by` does not follow"),
        (
            |records| records[1]["content"]["arguments"] = json!(r#"{"eur":4,"order":"A-1"}"#),
            "does not match the digest",
        ),
        (
            |records| records[3]["proof"]["bytes"] = records[2]["proof"]["bytes"].clone(),
            "one of the two was changed",
        ),
        (
            |records| records[0]["signature"] = records[1]["signature"].clone(),
            "a signature changed",
        ),
        (
            |records| drop(records[0].as_object_mut().unwrap().remove("classification")),
            "a field was taken out",
        ),
        (|records| drop(records.remove(3)), "the record before it in its session was dropped"),
        (|records| drop(records.pop()), "the manifest signs 7 records"),
        (|records| records.swap(2, 3), "out of order"),
        (|records| records.push(records[6].clone()), "there twice"),
    ];
    for (edit, message) in edits {
        let mut changed = parsed.clone();
        edit(changed["records"].as_array_mut().unwrap());
        assert_says(verify(&changed.to_string(), ""), message);
    }
    let files = [
        (
            whole.replacen(r#""allowed":true"#, r#""allowed":false,"allowed":true"#, 1),
            "a key is repeated",
        ),
        (whole.replace(r#"\"flow\"},"#, r#"\"wolf\"},"#), "did not sign the manifest"),
        (whole.replace(r#""version":1"#, r#""version":2"#), "newer format"),
        (whole[..whole.len() / 2].into(), "cut short after record"),
        (lines[..lines.rfind("{\"manifest").unwrap()].into(), "it has no manifest"),
        (export("json"), "not signed"),
        (export("csv"), "no signed export"),
        (
            json!({"export_metadata": {"algorithm": "HMAC-SHA256"}, "records": []}).to_string(),
            "the Go Talon",
        ),
        (json!({"id": "gw_1", "signature": "hmac-sha256:00"}).to_string(), "the Go Talon"),
    ];
    for (text, message) in &files {
        assert_says(verify(text, ""), message);
    }
    assert_eq!(stranger.files("").unwrap().len(), 1, "verifying makes no file");
}

#[tokio::test]
async fn content_and_the_logs_size_are_not_for_every_key() {
    let (desk, _) = lived_in().await;
    let reader = desk.site.run("read-key add --name board").unwrap();
    let cases = [
        ("evidence/export?format=json", [200, 200]),
        ("evidence/export?format=signed-json", [401, 200]),
        ("evidence/export?format=json&with_content=true", [401, 401]),
        ("log/checkpoint", [401, 200]),
        ("log/consistency?from=3", [401, 200]),
        ("log/consistency?from=0", [401, 400]),
        ("log/archive", [401, 401]),
        ("backup", [401, 401]),
    ];
    for (path, statuses) in cases {
        let status =
            async |key: &str| answer(desk.rest(&format!("GET /v1/{path}"), key.trim())).await.0;
        assert_eq!([status(crate::actions::KEY).await, status(&reader).await], statuses, "{path}");
    }
}
