//! Tests what `talon openshell setup` writes for each version of OpenShell, and what `probe` finds in it.

use talon_standins::Site;

use crate::rig::*;

fn set_up(flags: &str) -> Site {
    let site = empty_site();
    site.run(&format!("openshell setup --host 127.0.0.1 --port 0 {flags}")).unwrap();
    site
}

/// Serves with the settings that the setup has written. `g.toml` is its registrations, with the real port.
async fn serving(flags: &str) -> Rig {
    let site = set_up(flags);
    site.write("openshell/jwks.json", site.gateway.jwks()).unwrap();
    let providers = "providers: {openai: {enabled: true}, anthropic: {enabled: true}}";
    let block = site.read("openshell/talon.yaml").unwrap();
    site.write("talon.config.yaml", format!("data_dir: data\ngateway:\n  {providers}\n{block}"))
        .unwrap();
    let rig = Rig::on(site).await;
    let registrations = rig.site.read("openshell/gateway.toml").unwrap();
    rig.site
        .write("g.toml", registrations.replace("https://127.0.0.1:0", &rig.server().middleware))
        .unwrap();
    rig
}

#[test]
fn each_version_gets_the_keys_that_it_needs_and_none_that_it_refuses() {
    let keys = [
        ("gateway.toml", "binding_policy = \"exact\""),
        ("sandbox-policy.yaml", "path: /v1/responses, protocol: websocket"),
        ("talon.yaml", "http_hooks: v2"),
    ];
    for (version, keys_needed) in
        [("0.1.5", 0), ("v0.1.6", 1), ("0.1.8", 2), ("0.1.10-dev.3", 3), ("0.2", 3)]
    {
        let site = set_up(&format!("--websockets --openshell-version {version}"));
        for (index, (file, key)) in keys.iter().enumerate() {
            let text = site.read(&format!("openshell/{file}")).unwrap();
            assert_eq!(text.contains(key), index < keys_needed, "{version}: {text}");
        }
        assert_says(
            site.read("openshell/talon-anthropic.profile.yaml").unwrap(),
            "header_name: x-api-key",
        );
    }
    for (version, message) in
        [("0.1", "such as 0.1.10"), ("latest", "such as 0.1.10"), ("0.0.116", "0.1.3 or later")]
    {
        assert_says(
            failure(
                &empty_site(),
                &format!("openshell setup --host h --openshell-version {version}"),
            ),
            message,
        );
    }
}

#[tokio::test]
async fn a_second_setup_can_keep_the_certificates_and_never_goes_back_to_the_first_hooks_unasked() {
    let site = &serving("--openshell-version 0.1.10").await.site;
    let certificates = || {
        ["ca.pem", "server-key.pem"].map(|file| site.read(&format!("openshell/{file}")).unwrap())
    };
    let before = certificates();
    assert_says(failure(site, "openshell setup --host h --force"), "--openshell-version");

    site.edit_config(
        "    http_hooks:",
        "    mcp_servers: {desk: {url: 'https://desk.example.com'}}\n    http_hooks:",
    )
    .unwrap();
    let again = "openshell setup --host h --openshell-version 0.1.10 --keep-certificates";
    site.run(again).unwrap();
    assert_says(site.read("openshell/sandbox-policy.yaml").unwrap(), "desk.example.com");
    assert_eq!(certificates(), before);
    assert_says(failure(&empty_site(), again), "no certificates to keep");
}

#[tokio::test]
async fn the_probe_passes_what_the_setup_writes_and_only_for_a_version_that_it_suits() {
    let cases = [
        ("0.1.3", "v1, for OpenShell before 0.2.0", "0.2.0", "has no v1 hooks"),
        ("0.1.6", "v1, for OpenShell before 0.2.0", "0.1.5", "does not start with binding_policy"),
        ("0.1.10", "redacted as they stream", "0.1.8", "http_hooks to be v1 or newest"),
    ];
    for (version, says, other_version, complaint) in cases {
        let rig =
            serving(&format!("--interceptor --websockets --openshell-version {version}")).await;
        let probe = "openshell probe --gateway-toml g.toml --policy openshell/sandbox-policy.yaml";
        let report = rig.site.run(&format!("{probe} --openshell-version {version}")).unwrap();
        for part in [says, "policy changes fail closed", "sends every governed host through Talon"]
        {
            assert_says(&report, part);
        }
        assert_says(
            failure(&rig.site, &format!("{probe} --openshell-version {other_version}")),
            complaint,
        );
    }
}

#[tokio::test]
async fn the_probe_finds_a_registration_or_a_policy_that_leaves_a_way_around() {
    let rig = serving("--interceptor --openshell-version 0.1.10").await;
    let registrations = rig.site.read("g.toml").unwrap();
    let cases = [
        (", \"http_response_pre_return\"", "", "must list exactly"),
        ("\"exact\"", "\"dynamic\"", "need a binding_policy"),
        ("\"fail_closed\"", "\"fail_open\"", "any policy passes while Talon is down"),
        ("\"fail_open\"", "\"fail_closed\"", "unless post_commit"),
        ("\"allowlist\"", "\"dynamic\"", "must be allowlist"),
        ("interceptor:talon", "interceptor:other", "Talon expects the audience"),
        (
            "/EditDraftChunk",
            "/UpdateConfig",
            "no registration has validate of openshell.v1.OpenShell/EditDraftChunk",
        ),
        ("/DeleteSandbox", "/StopSandbox", "Talon does not take post_commit"),
        ("gateway.interceptors", "gateway.others", "the file does not register it"),
    ];
    for (from, to, message) in cases {
        assert_says(&registrations, from);
        rig.site.write("changed.toml", registrations.replace(from, to)).unwrap();
        assert_says(failure(&rig.site, "openshell probe --gateway-toml changed.toml"), message);
    }
    let policy = rig.site.read("openshell/sandbox-policy.yaml").unwrap();
    let cases = [
        ("fail_closed", "fail_open", "no fail-closed entry of Talon's selects"),
        ("host: \"api.openai.com\"", "host: 203.0.113.9", "look at 203.0.113.9"),
    ];
    for (from, to, message) in cases {
        rig.site.write("p.yaml", policy.replace(from, to)).unwrap();
        assert_says(
            failure(&rig.site, "openshell probe --gateway-toml g.toml --policy p.yaml"),
            message,
        );
    }
}
