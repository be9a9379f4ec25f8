//! An agent's many keys, and the warnings about the one in the vault.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::*;
use crate::actions::{FINANCE, KEY};

#[tokio::test(flavor = "multi_thread")]
async fn keys_overlap_are_named_in_evidence_and_end_one_by_one() {
    let mut company = Company::open(FINANCE, "").await;
    let over_url = format!("--url {}", company.server().rest);
    let site = &company.site;
    let old = site.json(&format!("agents keys add a --holder Ana@Example.com {over_url}")).unwrap();
    let new = site.json("agents keys add a --holder ana@example.com --expires 90D").unwrap();
    assert_eq!(old["holder"], new["holder"]);
    let [old_id, old_key, new_key] =
        [&old["id"], &old["key"], &new["key"]].map(|text| text.as_str().unwrap());

    for key in [KEY, old_key] {
        assert_eq!(call_with(&company, key).await, ALLOWED);
    }
    let record = company.last_record().await;
    assert_eq!(record["key"], json!({ "id": old_id, "holder": old["holder"] }));
    let shown = site.run(&format!("audit show {}", record["id"].as_str().unwrap())).unwrap();
    assert_says(shown, &format!("{old_id}, held by Ana@Example.com"));
    let listed = site.json("agents keys list a").unwrap();
    let was_used: Vec<_> =
        listed.as_array().unwrap().iter().map(|key| key["last_used_at"].is_string()).collect();
    assert_eq!(was_used, [true, true, false]);
    assert_eq!(listed[0]["secret_name"], "a-talon-key");
    site.write("leaked", format!("{old_key}\r\n")).unwrap();
    let mut find = site.command("agents keys find");
    let found =
        talon_standins::Output::of(find.stdin(std::fs::File::open(site.path("leaked")).unwrap()));
    assert_says(found.unwrap().stdout, old_id);
    assert!(!failure(site, &format!("agents keys revoke a {old_key}")).contains(old_key));
    // One key does not learn who holds the others.
    for route in ["costs?group_by=holder", "evidence", "agents/a"] {
        let (_, seen) = answer(company.rest(&format!("GET /v1/{route}"), KEY)).await;
        assert!(!seen.to_string().contains("Example.com"), "{route}");
    }
    let in_the_vault = listed[0]["id"].as_str().unwrap();
    assert_says(
        failure(site, &format!("agents keys revoke a {in_the_vault}")),
        "talon secrets delete a-talon-key",
    );

    assert_says(
        site.run(&format!("agents keys revoke a {old_id} {over_url}")).unwrap(),
        "is now revoked",
    );
    assert_says(call_with(&company, old_key).await, "key has been revoked");
    assert_eq!(company.last_record().await["key"]["id"], old_id);
    assert_eq!(status_of(&company, "GET /v1/sessions", old_key).await, 401);
    assert_says(
        failure(site, &format!("secrets set a-talon-key {old_key}")),
        "already a key of agent a",
    );
    company.restart().await;
    assert_says(call_with(&company, old_key).await, "key has been revoked");
    assert_eq!(call_with(&company, new_key).await, ALLOWED);
    company.assert_holds_none_of(&[old_key, new_key, "Ana@Example.com", "ana@example.com"]);

    // A key must not follow its agent's name into another tenant.
    company.site.agent("a", "  tenant_id: elsewhere").unwrap();
    company.reload().await;
    assert_says(call_with(&company, new_key).await, "key is suspended");
    company.site.run("replay check").unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_and_credentials_expire() {
    let company = Company::open(FINANCE, "").await;
    let site = &company.site;
    let lasting = company.approver("bo", "finance --expires 2999-01-01");
    let approver = company.approver("lead", "finance --expires 2s");
    let key = site.run("agents keys add a --expires 2s").unwrap();
    let approval = company.request("op-1").await;
    eventually(async || call_with(&company, key.trim()).await.contains("key has expired")).await;
    assert_eq!(
        company.decide(&approver, &approval, "approve").await,
        "401 approval_not_authorized"
    );
    assert_eq!(company.decide(&lasting, &approval, "approve").await, "200 authorized");
    assert_says(site.run("approver list").unwrap(), "expired");
    // The name of a credential that has expired is free again.
    company.approver("lead", "finance");

    assert_says(failure(site, "agents keys add a --expires 2020-01-01"), "has passed already");
    assert_says(failure(site, "agents keys add a --expires 03/04/2999"), "YYYY-MM-DD");
    assert_says(failure(site, "agents keys add nobody"), "no agent named nobody");
}

/// Sends the head of a request, and returns once the server has admitted it and waits for its body.
async fn begin_request(rig: &Rig, path: &str, key: &str, body: &str) -> BufReader<TcpStream> {
    let address = rig.server().rest.trim_start_matches("http://");
    let mut stream = BufReader::new(TcpStream::connect(address).await.unwrap());
    let length = body.len();
    let head = format!(
        "POST {path} HTTP/1.1\r\nhost: talon\r\nauthorization: Bearer {key}\r\n\
         expect: 100-continue\r\ncontent-length: {length}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    assert_says(next_status(&mut stream).await, "100");
    stream
}

async fn next_status(stream: &mut BufReader<TcpStream>) -> String {
    let mut line = String::new();
    while !line.starts_with("HTTP/") {
        line.clear();
        assert_ne!(stream.read_line(&mut line).await.unwrap(), 0);
    }
    line
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_is_under_way_gains_nothing_once_its_key_is_revoked() {
    let company = Company::open(FINANCE, "").await;
    let (id, key) = issue_key(&company, json!({})).await;
    let approval = request_with(&company, &key, "op-1").await;
    let poll = tokio::spawn(answer(company.rest("GET /v1/action-operations/op-1?wait=1m", &key)));
    let operation = format!(r#"{{"operation_id":"op-2","action":"refund","arguments":{FORTY}}}"#);
    let run = r#"{"prompt":"Say hello","model":"gpt-4o-mini"}"#;
    let mut begun = Vec::new();
    for (path, body) in [("/v1/action-operations", &*operation), ("/v1/runs", run)] {
        begun.push((begin_request(&company, path, &key, body).await, body));
    }
    company.admin(&format!("DELETE /v1/agents/a/keys/{id}")).await;
    for (mut stream, body) in begun {
        stream.write_all(body.as_bytes()).await.unwrap();
        assert_says(next_status(&mut stream).await, "401");
    }
    company.decide(&company.approver("lead", "finance"), &approval, "approve").await;
    assert_eq!(poll.await.unwrap().0, 401);
}

#[tokio::test]
async fn the_vault_says_what_a_key_in_it_is_worth() {
    let site = site("{}", "");
    site.agent("b", "").unwrap();
    assert_says(site.try_run("secrets set a-talon-key x").unwrap().stderr, "easy to guess");
    assert_says(site.try_run("doctor").unwrap().stdout, "easy to guess");
    let strong = "Vh3kq9Zx1LmT7sWc5RbN0dYe";
    assert_eq!(site.try_run(&format!("secrets set a-talon-key {strong}")).unwrap().stderr, "");

    let rotated = site.run("secrets rotate a-talon-key").unwrap();
    assert_says(site.run("secrets audit --limit 1").unwrap(), "the same value");
    assert_says(&rotated, "still works");
    assert_says(&rotated, "talon agents keys add a");

    assert_says(
        failure(&site, &format!("secrets set b-talon-key {strong}")),
        "already a key of agent a",
    );
    assert_eq!(site.json("secrets list").unwrap().as_array().unwrap().len(), 1);
    // The value can also come first, and the file that makes it a key second.
    site.run(&format!("secrets set c-talon-key {strong}")).unwrap();
    let rig = Rig::on(site).await;
    rig.site.agent("c", "").unwrap();
    assert_says(
        rig.admin("POST /v1/config/reload").await,
        "agents a and c would have the same key",
    );
    assert_eq!(status_of(&rig, "GET /v1/agents/a", strong).await, 200);
}
