//! Offboarding someone, and forgetting them.

use super::*;
use crate::actions::FINANCE;

#[tokio::test(flavor = "multi_thread")]
async fn offboarding_ends_everything_of_one_persons_at_once() {
    let company = Company::open(FINANCE, "").await;
    let token = company.token_of("ana", &["dev", "finance"]).await;
    let own =
        answer(company.rest("POST /v1/me/keys", &token).json(&json!({ "agent_id": "a" }))).await.1;
    let (_, issued) = issue_key(&company, json!({ "holder": "ana@example.com" })).await;
    let credential = company.approver("ana@example.com", "finance");
    let (bos_id, bos_key) = issue_key(&company, json!({ "holder": "bo@example.com" })).await;
    assert_eq!(status_of(&company, &format!("DELETE /v1/me/keys/a/{bos_id}"), &token).await, 404);

    let ended = company.site.json("people offboard ANA@example.com").unwrap();
    assert_eq!(ended["revoked_keys"].as_array().unwrap().len(), 2);
    // Signing in again brings none of it back.
    let again = company.token_of("ana", &["dev", "finance"]).await;
    for key in [&token, own["key"].as_str().unwrap(), &issued, &credential] {
        assert_eq!(status_of(&company, "GET /v1/agents", key).await, 401);
    }
    for key in [&again, &bos_key] {
        assert_eq!(status_of(&company, "GET /v1/agents", key).await, 200);
    }
    assert_says(failure(&company.site, "people offboard anna@example.com"), "no one has that name");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_erased_person_is_only_an_id_and_the_chain_still_verifies() {
    let mut company = Company::open(FINANCE, "").await;
    let token = company.token_of("ana", &["finance"]).await;
    let approval = company.request("op-1").await;
    company.decide(&token, &approval, "approve").await;
    let (_, key) = issue_key(&company, json!({ "holder": "ana@example.com" })).await;
    call_with(&company, &key).await;
    let id = company.site.json("people").unwrap()[0]["id"].as_str().unwrap().to_owned();

    // Names outlast a rotation of the vault's key and a restore.
    company.site.run("keys rotate").unwrap();
    if company.site.postgres_url.is_none() {
        company.stop().await;
        company.site.run("backup --output backup").unwrap();
        company.site.run("restore backup --replace").unwrap();
        company.resume();
    }
    let site = &company.site;
    site.run("audit export --format signed-json --output before.json").unwrap();
    assert!(!site.read("before.json").unwrap().contains("ana@"));
    let views =
        ["people", "agents keys list a --all", "operations show op-1", "audit list --limit 100"];
    assert_says(
        site.run("audit erase --person Ana@Example.com --dry-run").unwrap(),
        "Would revoke key",
    );
    for words in views {
        assert_says(site.run(words).unwrap(), "ana@example.com");
    }

    assert_says(
        site.run("audit erase --person Ana@Example.com").unwrap(),
        &format!("Erased the name behind {id}"),
    );
    for words in views {
        let shown = site.run(words).unwrap();
        assert!(shown.contains(&id) && !shown.contains("ana@"), "{words}: {shown}");
    }
    assert_eq!(sealed(site, "people"), [[0; 0]; 0]);
    assert_eq!(status_of(&company, "GET /v1/me", &token).await, 401);
    assert_says(call_with(&company, &key).await, "revoked");
    for words in ["log verify", "replay check", "audit verify --file before.json"] {
        site.run(words).unwrap();
    }
    assert_says(
        site.run("audit erase --person ana@example.com").unwrap(),
        "No sealed name matches",
    );

    let back = company.token_of("ana", &["finance"]).await;
    assert_ne!(answer(company.rest("GET /v1/me", &back)).await.1["id"], id);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_name_is_one_person_whether_its_accent_is_a_letter_or_a_mark() {
    let (with_letter, with_mark) = ("zoë@example.com", "ZOE\u{308}@example.com");
    let two =
        "rules: {refunds: {actions: [refund], approver_groups: [finance], required_approvals: 2}}";
    let company = Company::open(two, "").await;
    let (_, key) = issue_key(&company, json!({ "holder": with_letter })).await;
    let credential = company.approver(with_letter, "finance");
    company.directory.set_account("zoe", json!({ "email": with_mark, "groups": ["finance"] }));
    let token = Browser::of("zoe", &company).token().await;

    let own = request_with(&company, &key, "op-1").await;
    assert_eq!(company.decide(&token, &own, "approve").await, "403 self_approval_refused");
    let approval = company.request("op-2").await;
    assert_eq!(company.decide(&credential, &approval, "approve").await, "200 awaiting_approval");
    assert_eq!(company.decide(&token, &approval, "approve").await, "409 approval_already_decided");

    company.site.run(&format!("people offboard {with_mark}")).unwrap();
    for ended in [&key, &credential, &token] {
        assert_eq!(status_of(&company, "GET /v1/agents", ended).await, 401);
    }
    company.site.run(&format!("audit erase --person {with_letter}")).unwrap();
    assert_eq!(sealed(&company.site, "people"), [[0; 0]; 0]);
}
