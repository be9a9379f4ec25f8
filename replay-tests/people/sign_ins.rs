//! What a sign-in may do, and every way in which it ends.

use super::*;
use crate::actions::FINANCE;

#[tokio::test(flavor = "multi_thread")]
async fn groups_give_their_roles_and_no_others() {
    let company = Company::open(FINANCE, "").await;
    let routes = [
        "GET /v1/me",
        "GET /v1/agents",
        "GET /v1/log/checkpoint",
        "GET /v1/reviews",
        "GET /v1/secrets",
    ];
    for (groups, expected) in [
        (&["dev"][..], [200, 403, 403, 403, 403]),
        (&["finance", "unmapped"], [200, 200, 403, 200, 403]),
        (&["audit"], [200, 200, 200, 403, 403]),
        (&["platform"], [200, 200, 200, 403, 200]),
        (&["platform", "finance"], [200; 5]),
    ] {
        let token = company.token_of(&groups.join("-"), groups).await;
        for (route, status) in routes.into_iter().zip(expected) {
            assert_eq!(status_of(&company, route, &token).await, status, "{route} for {groups:?}");
        }
        assert_eq!(status_of(&company, "POST /v1/action-operations", &token).await, 401);
        assert_says(call_with(&company, &token).await, "401");
        // The ticket passes through the browser, and is no key without the command line's secret.
        let (ticket, _secret) = token.rsplit_once('.').unwrap();
        assert_eq!(status_of(&company, "GET /v1/me", &format!("{ticket}.guess")).await, 401);
        assert_eq!(Browser::of("", &company).sign_in_with_key(&token).await.status, 401);
    }

    for (claims, refusal) in [
        (
            json!({ "email": "x@example.com", "groups": ["<b>Platform"] }),
            "the identity provider named &lt;b&gt;Platform",
        ),
        (json!({ "email": "x@example.com" }), "named no group of yours"),
        (
            json!({ "email": "x@example.com", "_claim_names": { "groups": "link" } }),
            "too many groups",
        ),
        (json!({ "groups": ["platform"] }), "gave no `email` claim"),
        (
            json!({ "email": "x@example.com", "email_verified": false, "groups": "dev" }),
            "not verified",
        ),
        (json!({ "email": "PLATFORM@example.com", "groups": "dev" }), "as another account"),
    ] {
        company.directory.set_account("stranger", claims);
        let page = Browser::of("stranger", &company).sign_in().await;
        assert_eq!(page.status, 401);
        assert_says(page.text, refusal);
    }
    assert_eq!(company.last_record().await["invocation_type"], "authentication_failure");
    assert_eq!(company.admin("GET /v1/people").await.as_array().unwrap().len(), 5);
}

#[tokio::test(flavor = "multi_thread")]
async fn someone_with_two_tenants_sees_those_and_no_third() {
    let company = Company::open(FINANCE, "").await;
    let groups = "finance: {roles: [approver], approver_groups: [finance]}";
    let both = format!("{groups}, acme: {{roles: [reader], tenants: [acme]}}");
    company.site.edit_config(groups, &both).unwrap();
    company.site.agent("in-acme", "  tenant_id: acme").unwrap();
    company.site.agent("in-globex", "  tenant_id: globex").unwrap();
    company.reload().await;
    let token = company.token_of("ana", &["finance", "acme"]).await;
    for (tenant, expected) in [("acme", Some("in-acme")), ("default", Some("a")), ("globex", None)]
    {
        let (_, fleet) =
            answer(company.rest("GET /v1/agents", &token).header("x-talon-tenant", tenant)).await;
        assert_eq!(fleet["agents"][0]["name"].as_str(), expected);
        assert!(fleet["agents"][1].is_null());
    }
    for no_tenant in ["acme, default", "äcme", ""] {
        let request =
            company.rest("GET /v1/agents", &token).header("x-talon-tenant", no_tenant.as_bytes());
        let (status, refusal) = answer(request).await;
        assert_eq!(status, 400, "{no_tenant}");
        assert_says(refusal, "X-Talon-Tenant");
    }

    let mut browser = company.console_of("ana", &["finance", "acme"]).await;
    assert!(!browser.submit("/console/tenant", "tenant=globex").await.text.contains("in-globex"));
    assert_says(browser.open("/console").await.text, "in-acme");
    // What waits in the other tenant is found, by a link from a chat room or by its id.
    let approval = company.request("op-1").await;
    assert_says(browser.open("/console/reviews").await.text, "Reviews also wait in default");
    assert_says(
        browser.open(&format!("/console/reviews/{approval}")).await.text,
        "value=\"approve\"",
    );
    assert_says(
        answer(company.rest("GET /v1/reviews?tenant_id=default", &token)).await.1,
        &approval,
    );
    assert_eq!(status_of(&company, "GET /v1/reviews?tenant_id=globex", &token).await, 403);
    assert_eq!(company.decide(&token, &approval, "approve").await, "200 authorized");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_of_a_cookie_stays_signed_out_after_a_restart() {
    let mut company = Company::open(FINANCE, "").await;
    let mut browsers = vec![company.console_of("ana", &["dev"]).await];
    for key in [company.admin_key(), company.approver("lead", "finance")] {
        let mut browser = Browser::of("", &company);
        browser.sign_in_with_key(&key).await;
        browsers.push(browser);
    }
    let mut copies = browsers.clone();
    let mut other_device = company.console_of("ana", &["dev"]).await;
    for browser in &mut browsers {
        assert_eq!(browser.submit("/console/sign-out", "").await.url.path(), "/console/sign-in");
    }
    company.restart().await;
    for copy in &mut copies {
        copy.server = company.server().rest.clone();
        assert!(!copy.is_signed_in().await);
    }
    other_device.server = company.server().rest.clone();
    assert!(other_device.is_signed_in().await);
}

#[tokio::test(flavor = "multi_thread")]
async fn rights_and_own_keys_follow_the_identity_provider() {
    let company = Company::open(FINANCE, ", rights_lifetime: 3s").await;
    let mut browser = company.console_of("ana", &["dev"]).await;
    assert_eq!(browser.open("/console").await.url.path(), "/console/keys");
    assert_eq!(browser.submit("/console/keys/new", "agent=other").await.status, 403);
    let key =
        browser.submit("/console/keys/new", "agent=a").await.between("id=\"key\">", "<").to_owned();
    let (_, from_an_admin) = issue_key(&company, json!({ "holder": "ana@example.com" })).await;
    assert_eq!(call_with(&company, &key).await, ALLOWED);

    // An outage ends her sign-in soon, and her key only after its grace of a day.
    let token = Browser::of("ana", &company).token().await;
    company.directory.set_down(true);
    eventually(async || !browser.is_signed_in().await).await;
    assert_eq!(status_of(&company, "DELETE /v1/me/sign-in", &token).await, 204);
    assert_eq!(call_with(&company, &key).await, ALLOWED);
    company.directory.set_down(false);
    eventually(async || browser.is_signed_in().await).await;
    assert_eq!(status_of(&company, "GET /v1/me", &token).await, 401);

    hire(&company.directory, "ana", &["audit"]);
    eventually(async || call_with(&company, &key).await.contains("key is suspended")).await;
    eventually(async || browser.open("/console").await.url.path() == "/console").await;
    hire(&company.directory, "ana", &["dev"]);
    eventually(async || call_with(&company, &key).await == ALLOWED).await;

    company.directory.remove_account("ana");
    eventually(async || call_with(&company, &key).await != ALLOWED).await;
    assert!(!browser.is_signed_in().await);
    assert_eq!(call_with(&company, &from_an_admin).await, ALLOWED);
    let changes = evidence(&company.site, "--type person_change");
    let actions: Vec<_> =
        changes.iter().map(|record| &record["policy_decision"]["action"]).collect();
    assert_eq!(actions, ["rights_changed", "rights_changed", "rights_lapsed"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stricter_configuration_reaches_those_who_have_signed_in_already() {
    let company = Company::open(FINANCE, ", rights_lifetime: 12h").await;
    let ana = company.token_of("ana", &["audit"]).await;
    let bo = company.token_of("bo", &["dev"]).await;
    let (_, own) =
        answer(company.rest("POST /v1/me/keys", &bo).json(&json!({ "agent_id": "a" }))).await;
    company.directory.remove_account("ana");
    company.site.edit_config("12h", "1m").unwrap();
    company.reload().await;
    eventually(async || status_of(&company, "GET /v1/me", &ana).await == 401).await;

    let key = own["key"].as_str().unwrap();
    assert_eq!(call_with(&company, key).await, ALLOWED);
    company.site.edit_config("\nsso:", "\n# sso:").unwrap();
    company.reload().await;
    eventually(async || call_with(&company, key).await.contains("key is suspended")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_administrative_record_names_who_made_it() {
    let company = Company::open(FINANCE, "").await;
    let token = company.token_of("ana", &["platform"]).await;
    let ana = answer(company.rest("GET /v1/me", &token)).await.1["id"].take();
    company.request("op-1").await;
    let (key_id, _) = issue_key(&company, json!({ "holder": "bo@example.com" })).await;
    assert_eq!(company.last_record().await["changed_by"], "admin_key");
    // The interval is each node's own, so a shared setting must change with it for a record to be made.
    let changed = "agents_reload_interval: 0\nsso: {rights_lifetime: 10m, ";
    company.site.edit_config("sso: {", changed).unwrap();
    eventually(async || company.last_record().await["changed_by"] == "files").await;
    company.site.agent("b", "").unwrap();

    let revocation = format!("DELETE /v1/agents/a/keys/{key_id}");
    for (call, body) in [
        ("POST /v1/config/reload", json!({})),
        ("POST /v1/agents/b/disable", json!({})),
        ("POST /v1/agents/b/enable", json!({})),
        ("POST /v1/agents/b/bindings", json!({ "sandbox_id": "job" })),
        ("DELETE /v1/agents/b/bindings/job", json!({})),
        ("PUT /v1/secrets/spare", json!({ "value": "v" })),
        ("POST /v1/secrets/spare/rotate", json!({})),
        ("DELETE /v1/secrets/spare", json!({})),
        ("POST /v1/credentials", json!({ "role": "reader", "name": "board" })),
        ("POST /v1/offboardings", json!({ "person": "board" })),
        ("POST /v1/agents/b/keys", json!({})),
        (&revocation, json!({})),
        ("POST /v1/sessions/flow/complete", json!({})),
        ("POST /v1/erasures", json!({ "operation_id": "op-1" })),
        ("POST /v1/erasures", json!({ "person": "bo@example.com" })),
        ("POST /v1/keys/rotate", json!({})),
    ] {
        let before = company.last_record().await["id"].take();
        let (status, answered) = answer(company.rest(call, &token).json(&body)).await;
        assert!(status < 300, "{call}: {answered}");
        let record = company.last_record().await;
        assert_ne!(record["id"], before, "{call}");
        assert_eq!(record["changed_by"], ana, "{call}");
        assert_eq!(record["names"][ana.as_str().unwrap()], "ana@example.com", "{call}");
    }
    company.site.run("log verify").unwrap();
}
