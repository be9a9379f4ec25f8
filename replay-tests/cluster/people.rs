//! Sign-ins, keys and names across nodes.

use serde_json::json;
use talon_standins::IdentityProvider;

use super::Cluster;
use crate::actions::FINANCE;
use crate::people::{Browser, GROUPS, hire, issue_key, status_of, use_single_sign_on};
use crate::rig::{assert_says, eventually};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn what_one_node_grants_or_ends_holds_on_the_other() {
    let directory = IdentityProvider::start().await.unwrap();
    hire(&directory, "ana", &["audit"]);
    let prepare =
        |site: &mut _| use_single_sign_on(site, &directory.issuer, GROUPS, ", rights_lifetime: 5s");
    let cluster = Cluster::start(2, FINANCE, prepare).await;
    let [first, second] = &cluster.nodes[..] else { panic!() };

    let mut browser = Browser::of("ana", first);
    let callback = browser.begin_sign_in().await;
    browser.server = second.server().rest.clone();
    assert_says(browser.open(&callback).await.text, "ana@example.com");
    let mut copy = browser.clone();
    copy.server = first.server().rest.clone();
    assert!(copy.is_signed_in().await);
    browser.submit("/console/sign-out", "").await;
    assert!(!copy.is_signed_in().await);

    // The provider takes each refresh token once, so these changes arrive only if one node asks for both.
    let token = Browser::of("ana", second).token().await;
    for (group, route) in [("finance", "GET /v1/reviews"), ("platform", "GET /v1/secrets")] {
        hire(&directory, "ana", &[group]);
        eventually(async || status_of(first, route, &token).await == 200).await;
        assert_eq!(status_of(second, route, &token).await, 200);
    }

    let (_, key) = issue_key(first, json!({ "holder": "ana@example.com" })).await;
    assert_eq!(status_of(second, "GET /v1/sessions", &key).await, 200);
    first.site.run("audit erase --person ana@example.com").unwrap();
    for ended in [&key, &token] {
        assert_eq!(status_of(second, "GET /v1/sessions", ended).await, 401);
    }
    assert!(!second.site.run("people").unwrap().contains("ana@"));
}
