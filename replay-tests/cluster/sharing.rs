//! What holds on one node holds across nodes.

use serde_json::json;
use talon_standins::samples::chat;
use talon_standins::{Act, Destination, Output, Postgres, Provider, Reply, Site, Turn};
use tokio::task::JoinSet;

use super::{Cluster, is_ready};
use crate::actions::{FINANCE, FORTY, KEY, said};
use crate::rig::{
    self, ALLOWED, Rig, answer, ask, assert_says, embedded_site, eventually, failure, hello_from,
};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_write_on_one_node_is_in_the_next_read_on_another() {
    let cluster = Cluster::start(3, FINANCE, |site| {
        site.govern_responses("").unwrap();
        site.agent("paced", "policies: {rate_limits: {requests_per_minute: 2}}").unwrap();
    })
    .await;
    let [one, two, three] = &cluster.nodes[..] else { unreachable!() };
    assert_eq!(one.admin_key(), three.admin_key());

    let lead = one.approver("lead", "finance");
    let approval = two.request("op-1").await;
    assert_eq!(three.decide(&lead, &approval, "approve").await, "200 authorized");
    let claims = (0..60).map(|at| {
        answer(cluster.nodes[at % 3].rest("POST /v1/action-operations/op-1/attempts", KEY))
    });
    let claims = claims.collect::<JoinSet<_>>().join_all().await;
    assert_eq!(
        (
            claims.iter().filter(|claim| said(claim) == "200 succeeded").count(),
            one.payments.count()
        ),
        (1, 1)
    );
    assert_eq!(one.payments.received()[0].body, r#"{"eur":40,"order":"A-1"}"#);

    let paced = hello_from("paced");
    assert_eq!(
        [one.send(&paced).await, two.send(&paced).await, three.send(&paced).await],
        [ALLOWED, ALLOWED, "rate_limited"]
    );

    let asked = ask("hello").header("x-talon-session-id", "split").evaluation();
    let token = one.site.gateway.token("a");
    one.supervisor.evaluate(asked.clone(), Some(&token)).await.unwrap();
    let mut stage = two
        .supervisor
        .begin_response((&asked, Some(&token)), 200, [("content-type", "application/json")])
        .await
        .unwrap();
    stage
        .send(br#"{"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":4}}"#)
        .await
        .unwrap();
    stage.finish().await.unwrap();
    let session = three.admin("GET /v1/sessions/split").await;
    assert_eq!(
        (&session["total_tokens"], session["reserved_cost"].as_f64()),
        (&json!(11), Some(0.0))
    );

    two.site.run("audit erase --operation op-1").unwrap();
    assert!(
        three.admin("GET /v1/operations/op-1").await["review"].is_null()
            && rig::sealed(&one.site, "operations").is_empty()
    );
    one.site.run("approver revoke lead").unwrap();
    assert_eq!(answer(two.rest("GET /v1/reviews", &lead)).await.0, 401);

    two.request("op-2").await;
    three.site.run("keys rotate").unwrap();
    three.request("op-3").await;
    for (node, id) in [(one, "op-3"), (two, "op-2")] {
        assert_eq!(node.admin(&format!("GET /v1/operations/{id}")).await["review"]["order"], "A-1");
        assert_eq!(node.send(&ask("hello")).await, ALLOWED);
        node.site.run("log verify").unwrap();
    }
    one.assert_holds_none_of(&["A-1", KEY, &lead]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn nodes_whose_files_differ_keep_the_last_generation_logged() {
    let mut cluster = Cluster::start(2, "", |_| {}).await;
    let generations = |cluster: &Cluster| {
        rig::evidence(&cluster.nodes[0].site, "")
            .iter()
            .filter(|record| record["invocation_type"] == "config_reload")
            .count()
    };
    assert_eq!(generations(&cluster), 1, "the nodes' paths differ, and their policy does not");

    cluster.nodes[1]
        .site
        .edit_config("{defaults:", "{constraints: {blocked_models: ['gpt-4o*']}, defaults:")
        .unwrap();
    eventually(async || cluster.nodes[1].send(&ask("hello")).await != ALLOWED).await;
    assert_eq!(cluster.nodes[0].send(&ask("hello")).await, "model_not_allowed");
    cluster.nodes[0].restart().await;
    cluster.add_node().await;
    for node in &cluster.nodes {
        assert_eq!(node.send(&ask("hello")).await, "model_not_allowed");
    }
    assert_eq!(generations(&cluster), 2);
    let doctor = |at: usize| cluster.nodes[at].site.run("doctor").unwrap();
    assert_says(doctor(0), "in the baseline; `talon reload`");
    assert!(!doctor(1).contains("differ"));

    cluster.nodes[2].site.run("reload").unwrap();
    assert_eq!(cluster.nodes[1].send(&ask("hello")).await, ALLOWED);
    eventually(async || doctor(1).contains("differ") && !doctor(0).contains("differ")).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn timers_webhooks_and_runs_outlive_their_node_and_no_one_gives_up_on_a_live_attempt() {
    let receiver = Destination::start().await.unwrap();
    let provider = Provider::start().await.unwrap();
    let mut cluster = Cluster::start(2, FINANCE, |site| {
        site.edit_config(
            "gateway:\n",
            &format!(
                "webhooks: [{{url: '{}', secret_name: a-talon-key}}]\ngateway:\n",
                receiver.url
            ),
        )
        .unwrap();
        site.proxy_to("openai", provider.address, "").unwrap();
    })
    .await;
    let [one, two] = &mut cluster.nodes[..] else { unreachable!() };
    eventually(async || one.site.read("serve.log").unwrap().contains("runs the timers")).await;
    let lead = two.approver("lead", "finance");
    provider.will(Turn::calling("refund", &[FORTY]));
    let run = two.start_run("gpt-4o-mini").await;
    let approval = two.awaited(&run, "waiting_for_action_approval").await;

    two.decide(&lead, &two.request("op-1").await, "approve").await;
    two.payments.script().push_back(Act::Hang);
    tokio::spawn(two.rest("POST /v1/action-operations/op-1/attempts", KEY).send());
    two.payments.has_received(1).await;
    for (count, node) in [(2, &*one), (3, &*two)] {
        provider.will(Reply::Hang);
        let request = node
            .rest("POST /v1/proxy/openai/v1/chat/completions", KEY)
            .header("x-talon-session-id", &format!("hung-{count}"));
        tokio::spawn(request.body(chat("gpt-4o-mini", "hello")).send());
        eventually(async || provider.count() == count).await;
    }
    drop(one.take_server());

    two.decide(&lead, &approval, "approve").await;
    assert_eq!(
        (two.ended(&run).await["status"].as_str(), two.payments.count()),
        (Some("completed"), 2)
    );
    eventually(async || two.admin("GET /v1/webhooks").await[0]["backlog"] == 0).await;
    let told: std::collections::BTreeSet<_> =
        receiver.received().iter().map(|webhook| webhook.header("webhook-id").to_owned()).collect();
    assert_eq!(told.len(), 4);
    one.resume();
    assert_eq!(said(&one.agent("GET op-1").await), "200 executing");

    let is_reserved = async |session| {
        two.admin(&format!("GET /v1/sessions/{session}")).await["reserved_cost"].as_f64()
            > Some(0.0)
    };
    eventually(async || !is_reserved("hung-2").await).await;
    assert!(is_reserved("hung-3").await, "its node lives");
    one.set_rules(rig::REDACT, &format!("expires_after: 1s, {FINANCE}")).await;
    one.request("op-2").await;
    assert_eq!(
        one.agent("GET op-2?wait=30s").await.1["operation"]["approval"]["status"],
        "expired"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn with_the_database_away_nodes_deny_and_then_recover_with_what_they_owe() {
    let provider = Provider::start().await.unwrap();
    let cluster =
        Cluster::start(1, "", |site| site.proxy_to("openai", provider.address, "").unwrap()).await;
    let node = &cluster.nodes[0];
    let events = provider.will_stream();
    let (_, path, body) = talon_standins::Dialect::Chat.request("hello", true);
    let open =
        node.rest(&format!("POST /v1/proxy/openai{path}"), KEY).json(&body).send().await.unwrap();

    cluster.database.crash().unwrap();
    assert_eq!(node.send(&ask("hello")).await, "evidence_unavailable");
    assert_eq!(said(&node.establish("op-1", FORTY).await), "503 store_unavailable");
    assert_eq!(
        answer(node.rest("GET /ready", "")).await,
        (503, json!({ "status": "database_unavailable" }))
    );
    assert_says(
        node.rest("GET /metrics", &node.admin_key()).send().await.unwrap().text().await.unwrap(),
        "talon_ready 0",
    );
    assert_says(failure(&node.site, "session list"), "the database is not available");
    for event in talon_standins::Dialect::Chat.events(&Turn::default(), true) {
        events.send(event).unwrap();
    }
    // How the stream ends is another test's subject. This one only waits for that.
    open.text().await.ok();

    cluster.database.resume().unwrap();
    eventually(async || is_ready(node).await).await;
    assert_eq!(node.last_record().await["execution"]["cost_basis"], "reported");
    assert_eq!(said(&node.establish("op-1", FORTY).await), "201 authorized");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn tls_is_verified() {
    let mut site = embedded_site("{}", "");
    let files = [("server.crt", "server.pem"), ("server.key", "server-key.pem")]
        .map(|(to, from)| (to, site.read(&format!("openshell/{from}")).unwrap()));
    let database = Postgres::start("ssl = on", &files).unwrap();
    site.postgres_url = Some(format!("{}?sslmode=require", database.url));
    assert_says(failure(&site, "serve --port 0"), "certificate");
    site.postgres_url = None;
    let block = format!(
        "log:\n  postgres_url: {}?sslmode=verify-full&sslrootcert={}\ngateway:\n",
        database.url,
        site.path("openshell/ca.pem").display()
    );
    site.edit_config("gateway:\n", &block).unwrap();
    let rig = Rig::on(site).await;
    assert_eq!(rig.send(&ask("hello")).await, ALLOWED);
    let sessions = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'talon'";
    assert_eq!(talon_standins::sql(&database.url, sessions).unwrap(), "t");
    let elsewhere =
        Output::of(rig.site.command("serve --port 0").env("TALON_DATA_DIR", "other")).unwrap();
    assert_says(elsewhere.stderr, "the signing key is missing");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn an_exporters_cursor_and_pause_outlive_the_node_that_delivered() {
    let siem = Destination::start().await.unwrap();
    let exporters = format!("exporters: [{{name: siem, format: ndjson, url: '{}'}}]", siem.url);
    let prepare = |site: &mut Site| {
        site.edit_config("gateway:\n", &format!("{exporters}\ngateway:\n")).unwrap();
    };
    let mut cluster = Cluster::start(2, FINANCE, prepare).await;
    let [one, two] = &mut cluster.nodes[..] else { unreachable!() };
    let status = async || two.admin("GET /v1/webhooks").await[0].take();
    eventually(async || one.site.read("serve.log").unwrap().contains("runs the timers")).await;
    two.request("op-1").await;
    eventually(async || status().await["backlog"] == 0).await;

    let refused = siem.count();
    siem.script().push_back(Act::Reply(410, String::new()));
    two.request("op-2").await;
    eventually(async || status().await["paused"] == true).await;
    drop(one.take_server());
    eventually(async || two.site.read("serve.log").unwrap().contains("runs the timers")).await;
    assert_eq!(two.admin("POST /v1/webhooks/siem/resume").await["changed"], true);
    eventually(async || status().await["backlog"] == 0).await;

    let mut batches = siem.received();
    batches.remove(refused);
    let lines = batches.iter().flat_map(|batch| str::from_utf8(&batch.body).unwrap().lines());
    let records: Vec<serde_json::Value> =
        lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(records, rig::evidence(&two.site, ""));
}
