//! Tests the command line, as a new user meets it.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use talon_standins::Output;

use crate::rig;
use crate::rig::*;

#[tokio::test]
async fn the_steps_of_the_readme_lead_to_a_governed_call() {
    let site = empty_site();
    assert_says(failure(&site, "validate"), "talon init");
    site.run("init").unwrap();
    assert_says(failure(&site, "init"), "--force replaces it");
    site.run("openshell setup --host 127.0.0.1 --port 0").unwrap();
    assert_says(failure(&site, "openshell setup --host 127.0.0.1"), "--force replaces it");
    let config =
        site.read("talon.config.yaml").unwrap() + &site.read("openshell/talon.yaml").unwrap();
    site.write("talon.config.yaml", config).unwrap();
    site.run("validate --strict").unwrap();
    assert_says(site.run("doctor").unwrap(), "every request is denied until it can");
    assert!(!site.path(".talon").exists(), "nothing so far needs the data directory");

    let rig = Rig::on(site).await;
    rig.site.write("openshell/jwks.json", rig.site.gateway.jwks()).unwrap();
    let key =
        rig.site.json("agents add billing --tenant acme --owner ops@example.com").unwrap()["key"]
            .take();
    assert_says(failure(&rig.site, "agents add billing"), "already an agent");
    rig.site.run("agents bind billing sb-1").unwrap();
    assert_eq!(rig.send(&hello_from("sb-1").header("x-talon-session-id", "s")).await, ALLOWED);
    assert_eq!(
        answer(rig.rest("GET /v1/sessions/s", key.as_str().unwrap())).await.1["tenant_id"],
        "acme"
    );
    for route in ["GET /health", "GET /ready"] {
        assert_eq!(answer(rig.rest(route, "")).await.0, 200);
    }
    assert_says(failure(&rig.site, "serve --port 0"), "already running");
    for secret in [
        ".talon/keys/signing.key",
        ".talon/keys/secrets.key",
        ".talon/keys/admin.key",
        "openshell/server-key.pem",
    ] {
        assert_eq!(rig.site.path(secret).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn the_vault_keeps_one_sealed_copy_and_erases_it() {
    let site = site("{}", "");
    site.write("value", "\u{feff}from-a-file\r\n").unwrap();
    let stdin = std::fs::File::open(site.path("value")).unwrap();
    assert!(
        Output::of(site.command("secrets set team/key --agent a").stdin(stdin)).unwrap().success
    );
    assert_says(failure(&site, "secrets set empty"), "a secret has 1 to");
    let sealed = rig::sealed(&site, "secrets");
    // The value is stored with a version byte, a nonce and a tag around it.
    assert_eq!(
        sealed.iter().map(|bytes| bytes.len()).collect::<Vec<_>>(),
        [29 + "from-a-file".len()]
    );

    site.run("secrets rotate team/key").unwrap();
    let resealed = rig::sealed(&site, "secrets");
    assert!(resealed.len() == 1 && resealed != sealed);
    assert_eq!(site.json("secrets list").unwrap()[0]["agents"], json!(["a"]));
    site.run("secrets delete team/key").unwrap();
    assert_says(failure(&site, "secrets delete team/key"), "no secret named team/key");
    assert_eq!(rig::sealed(&site, "secrets").len(), 0);
    assert_eq!(site.json("secrets audit").unwrap().as_array().unwrap().len(), 3);
}

#[test]
fn the_effective_policy_names_each_source_and_text_stays_text() {
    let baseline =
        "{defaults: {pii_action: redact, daily_cost: 7}, constraints: {max_monthly_cost: 50}}";
    let site = site(
        baseline,
        "  description: \"red \\e[31m\"\npolicies: {cost_limits: {monthly: 80}, data_classification: {block_on_pii: true}}",
    );
    let settings = site.json("agents show a --effective").unwrap()["effective"].take();
    let expected = [
        json!({"key": "daily_cost", "value": 7.0, "source": "organization_default"}),
        json!({"key": "monthly_cost", "value": 50.0, "source": "organization_ceiling"}),
        json!({"key": "run_cost", "value": 5.0, "source": "built in"}),
        json!({"key": "pii_action", "value": "block", "source": "agent"}),
    ];
    assert_eq!(settings.as_array().unwrap()[..4], expected);
    assert_says(site.run("agents show a").unwrap(), "red \\u001b[31m");
}

#[tokio::test]
async fn exports_are_whole_filtered_and_safe_in_a_spreadsheet() {
    let site = site("{}", "metadata: {team: '=cmd()'}");
    site.agent("b", "  tenant_id: acme").unwrap();
    let rig = Rig::on(site).await;
    for n in 0..1100 {
        let request = hello_from(["a", "a", "b", "unbound"][n % 4]);
        rig.evaluate(&request.header("x-talon-session-id", &format!("s{n}"))).await;
    }
    let all = evidence(&rig.site, "--type gateway");
    let first = all[0]["timestamp"].as_str().unwrap();
    let last = all[1099]["timestamp"].as_str().unwrap();
    let days =
        format!("--type gateway --from {} --to {}", first[..10].replace('-', "/"), &last[..10]);
    let counts = [
        ("", 1101),
        ("--sandbox unbound", 275),
        ("--agent a", 550),
        ("--tenant acme --violations-only", 0),
        ("--violations-only --limit 7", 7),
        ("--to 2020-01-01", 0),
        (&days, 1100),
    ];
    for (filter, count) in counts {
        assert_eq!(evidence(&rig.site, filter).len(), count, "{filter}");
    }
    let newest_first: Vec<_> = all.iter().rev().cloned().collect();
    assert_eq!(rig.site.json("audit list --type gateway --limit 0").unwrap(), json!(newest_first));
    rig.site.run("audit export --format json --type gateway --output all.json").unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&rig.site.read("all.json").unwrap()).unwrap(),
        json!(all)
    );
    assert_says(rig.site.run("costs export --agent a --limit 1").unwrap(), ",'=cmd(),s0,");
    assert_eq!(rig.site.json("costs --by-team").unwrap()["groups"][1]["requests"], 550);

    let first_page =
        rig.rest("GET /v1/sessions?agent_id=b&limit=200", &rig.admin_key()).send().await.unwrap();
    let link = first_page.headers()["link"].to_str().unwrap();
    let rest = rig.admin(&format!("GET {}", &link[1..link.find('>').unwrap()])).await;
    assert_eq!(
        (rest.as_array().unwrap().len(), &rest[74]["external_session_id"]),
        (75, &json!("s2"))
    );
}

#[tokio::test]
async fn keys_from_the_environment_are_not_written_and_a_long_path_still_works() {
    let site = site("{}", "");
    let data = "d".repeat(120);
    let command = |words: &str| {
        let mut command = site.command(words);
        command
            .envs([("TALON_SIGNING_KEY", "s".repeat(40)), ("TALON_SECRETS_KEY", "k".repeat(32))]);
        command.envs([("TALON_ADMIN_KEY", "the-admin-key"), ("TALON_DATA_DIR", &data)]);
        command
    };
    let server = site.serve_with(&mut command("serve --port 0")).unwrap();
    assert_says(Output::of(&mut command("agents disable a")).unwrap().stdout, "is now disabled");
    assert_says(
        Output::of(&mut command(&format!("agents --url {}", server.rest))).unwrap().stdout,
        "disabled",
    );
    assert_says(
        Output::of(command("agents").env("TALON_ADMIN_KEY", "guess")).unwrap().stderr,
        "send the admin key",
    );
    server.stop().await.unwrap();
    assert!(!site.path(&data).join("keys").exists());

    let mut elsewhere = command("agents enable a");
    elsewhere.current_dir(site.path("openshell")).env("TALON_DATA_DIR", site.path(&data));
    assert_says(Output::of(&mut elsewhere).unwrap().stdout, "is now enabled");
}

#[tokio::test]
async fn the_fleet_pages_by_name() {
    let site = site("{}", "");
    site.agent("b", "").unwrap();
    let rig = Rig::on(site).await;
    let first = rig.rest("GET /v1/agents?limit=1", &rig.admin_key()).send().await.unwrap();
    assert_says(first.headers()["link"].to_str().unwrap(), "</v1/agents?limit=1&cursor=b>");
    assert_eq!(rig.admin("GET /v1/agents?limit=1&cursor=b").await["agents"][0]["name"], "b");
}

#[test]
fn completions_name_the_commands_of_each_program() {
    let site = rig::empty_site();
    assert_says(site.run("completions BASH").unwrap(), "verifier-key");
    assert_says(site.run("completions zsh --replay").unwrap(), "#compdef talon-replay");
}

#[tokio::test]
async fn an_agent_that_the_server_would_never_read_is_not_added() {
    rig::stay_embedded();
    let rig = Rig::start("{}", "").await;
    let elsewhere = rig::empty_site();
    let added =
        Output::of(elsewhere.command("agents add b").env("TALON_DATA_DIR", rig.site.path("data")))
            .unwrap();
    assert_says(added.stderr, "give --config");
    assert!(
        elsewhere.files("").unwrap().is_empty()
            && rig.site.json("secrets list").unwrap() == json!([])
    );
}
