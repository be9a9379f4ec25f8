//! Checks policies against an installation with OpenAI, a model server on this machine and an MCP server.

use std::sync::LazyLock;

use serde_json::{Value, json};
use talon_config::{CONFIG_FILE, Config, Sources};
use talon_domain::interception::PolicyGap::{self, *};

use super::host_pattern::HostPattern;
use super::{PolicyCheck, PolicyFindings};

const GOVERNED: [&str; 3] = ["api.openai.com", "host.openshell.internal", "mcp.example.com"];

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let text = "gateway:
  providers:
    openai: {enabled: true}
    local: {enabled: true, base_url: 'https://host.openshell.internal:8000'}
  openshell:
    enabled: true
    listen: 127.0.0.1:0
    allow_insecure_transport: true
    identity: {issuer: i, audience: a, jwks_file: keys.json}
    mcp_servers: {desk: {url: 'https://mcp.example.com/mcp'}}
    interceptor: {enabled: true, allowed_addresses: [10.2.0.0/16, 'fd00::1'], aliases: [Relay.example.org]}";
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join(CONFIG_FILE);
    std::fs::write(&file, text).unwrap();
    Sources::discover(Some(&file), None, [("HOME".into(), "/home/op".into())])
        .load()
        .config
        .unwrap()
});

fn check() -> PolicyCheck<'static> {
    PolicyCheck::new(&CONFIG.policy, CONFIG.settings.openshell.as_ref().unwrap())
}

fn gaps(findings: &PolicyFindings) -> Vec<PolicyGap> {
    findings.gaps.kinds.iter().copied().collect()
}

fn talon(include: &[&str], exclude: &[&str]) -> Value {
    json!({ "middleware": "talon", "order": 10, "endpoints": { "include": include, "exclude": exclude } })
}

fn with(mut entry: Value, key: &str, value: impl Into<Value>) -> Value {
    entry[key] = value.into();
    entry
}

fn other(order: i32, host: &str) -> Value {
    json!({ "middleware": "regex", "order": order, "config": { "mode": "x" }, "endpoints": { "include": [host] } })
}

fn admitting(entry: Value, endpoint: &Value) -> Value {
    json!({ "networkMiddlewares": { "t": entry }, "networkPolicies": { "rule": { "endpoints": [endpoint] } } })
}

#[test]
fn a_pattern_selects_hosts_label_by_label() {
    let cases = [
        ("API.openai.com", "api.openai.com", true),
        ("*.openai.com", "api.openai.com", true),
        ("*.com", "api.openai.com", false),
        ("*", "api.openai.com", false),
        ("**", "203.0.113.9", true),
        ("**.com", "api.openai.com", true),
        ("**.api.openai.com", "api.openai.com", false),
        ("api.**.com", "api.eu.openai.com", true),
        ("ap?.open[a-c]i.co[!x]", "api.openai.com", true),
        ("api.openai.com", "api.openai.com.example.net", false),
    ];
    for (pattern, host, selects) in cases {
        assert_eq!(HostPattern::parse(pattern).unwrap().matches(host), selects, "{pattern} {host}");
    }
    for pattern in ["", "api.openai.com.", "a**.com", "api.[openai.com"] {
        assert!(HostPattern::parse(pattern).is_none(), "{pattern}");
    }
}

#[test]
fn every_governed_host_needs_a_fail_closed_entry_that_runs_last_and_amending_gives_one() {
    let good = || talon(&GOVERNED, &[]);
    let cases: [(Value, &[PolicyGap]); 12] = [
        (json!({ "t": good() }), &[]),
        (json!({ "t": with(good(), "onError", "fail_closed") }), &[]),
        (json!({ "t": talon(&["**"], &["pypi.org"]) }), &[]),
        (
            json!({ "t": good(), "earlier": other(5, "**"), "elsewhere": other(20, "pypi.org") }),
            &[],
        ),
        (json!({}), &[HostUncovered]),
        (json!({ "t": talon(&GOVERNED[..2], &[]) }), &[HostUncovered]),
        (json!({ "t": with(good(), "onError", "fail_open") }), &[HostUncovered]),
        (json!({ "t": with(good(), "on_error", "FAIL_OPEN") }), &[HostUncovered]),
        (json!({ "t": with(good(), "middleware", "talon2") }), &[HostUncovered]),
        (json!({ "t": talon(&["**"], &["*.OPENAI.com", "pypi.org"]) }), &[HostUncovered]),
        (json!({ "t": good(), "later": other(20, "**.com") }), &[LaterMiddleware]),
        (
            json!({ "t": with(good(), "order", -5), "unnumbered": other(0, "**") }),
            &[LaterMiddleware],
        ),
    ];
    for (entries, expected) in cases {
        let findings = check().of_policy(&json!({ "networkMiddlewares": entries }));
        assert_eq!(gaps(&findings), expected, "{entries}");
        assert_eq!(findings.gaps.can_be_amended, !expected.is_empty(), "{entries}");
        let Some(amended) = findings.amended_entries else { continue };
        assert_eq!(gaps(&check().of_policy(&json!({ "networkMiddlewares": amended }))), []);
        let is_talons = |entry: &&Value| entry["middleware"] == "talon";
        assert_eq!(amended.as_object().unwrap().values().filter(is_talons).count(), 1, "{amended}");
        assert_eq!(amended["later"], entries["later"], "another middleware's entry has changed");
    }
}

#[test]
fn an_endpoint_may_not_lead_to_a_governed_host_under_another_name() {
    let host = |host: &str| json!({ "host": host, "port": 443 });
    let networks = |networks: &[&str]| json!({ "allowedIps": networks, "port": 443 });
    let cases = [
        (host("api.openai.com"), None),
        (host("API.OpenAI.com"), None),
        (host("*.openai.com"), None),
        (host("**.pythonhosted.org"), None),
        (host("10.2.3.4"), None),
        (host("[fd00:0::1]"), None),
        (networks(&["10.2.8.0/24", "10.2.0.9"]), None),
        (json!({ "host": "db.corp", "allowedIps": ["10.0.0.0/8"] }), None),
        (host("203.0.113.9"), Some(Address)),
        (host("3405803785"), Some(Address)),
        (host("0xcb.0.113.9"), Some(Address)),
        (host("2001:db8::a"), Some(Address)),
        (host("::ffff:203.0.113.9"), Some(Address)),
        (host("*.*.*.9"), Some(Address)),
        (host("**"), Some(Address)),
        (networks(&["10.2.0.0/16", "10.0.0.0/8"]), Some(Address)),
        (networks(&[]), Some(Address)),
        (host("relay.example.org"), Some(Alias)),
        (host("*.example.org"), Some(Alias)),
        (host("eu.api.openai.com"), Some(Alias)),
        (host("api.openai.com."), Some(Alias)),
        (host("**.openai.com"), Some(Alias)),
        (host("e*.*.openai.com"), Some(Alias)),
        (host("host.docker.internal"), Some(Alias)),
    ];
    for (endpoint, gap) in cases {
        let findings = check().of_policy(&admitting(talon(&GOVERNED, &[]), &endpoint));
        assert_eq!(gaps(&findings), Vec::from_iter(gap), "{endpoint}");
        assert!(!findings.gaps.can_be_amended);
        let rule =
            json!({ "mergeOperations": [{ "addRule": { "rule": { "endpoints": [endpoint] } } }] });
        assert_eq!(gaps(&check().of_rules(&rule)), Vec::from_iter(gap), "{endpoint}");
        // With this entry, whatever the endpoint admits comes to Talon.
        assert_eq!(
            gaps(&check().of_policy(&admitting(talon(&["**"], &["pypi.org"]), &endpoint))),
            []
        );
    }
    let with_a_hole = admitting(talon(&["**"], &["203.*.*.*"]), &networks(&["0.0.0.0/0"]));
    assert_eq!(gaps(&check().of_policy(&with_a_hole)), [Address]);
}

#[test]
fn a_wildcard_over_a_providers_regions_needs_an_entry_that_selects_them_all() {
    let wildcard = json!({ "host": "**.openai.com" });
    let including = |pattern| talon(&[&GOVERNED[..], &[pattern]].concat(), &[]);
    let cases = [
        (including("**.openai.com"), None),
        (including("**.api.openai.com"), None),
        (including("*.api.openai.com"), Some(Alias)),
        (talon(&["**"], &["cdn.openai.com"]), None),
        (talon(&["**"], &["eu.api.openai.com"]), Some(Alias)),
        (talon(&["**"], &["e?.*.openai.com"]), Some(Alias)),
    ];
    for (entry, gap) in cases {
        let findings = check().of_policy(&admitting(entry.clone(), &wildcard));
        assert_eq!(gaps(&findings), Vec::from_iter(gap), "{entry}");
    }
    let any_name = json!({ "allowedIps": ["0.0.0.0/0"] });
    let with_a_hole = admitting(talon(&["**"], &["eu.api.openai.com"]), &any_name);
    assert_eq!(gaps(&check().of_policy(&with_a_hole)), [Address]);
}

#[test]
fn what_cannot_be_read_is_a_gap() {
    let too_many: Value = (0..11).map(|index| (index.to_string(), other(index, "a.b"))).collect();
    let policies = [
        json!("a policy"),
        json!({ "networkMiddlewares": [] }),
        json!({ "networkMiddlewares": too_many }),
        json!({ "networkMiddlewares": { "t": talon(&["**"; 33], &[]) } }),
        json!({ "networkMiddlewares": { "t": talon(&["**"], &["api.openai.com."]) } }),
        admitting(talon(&GOVERNED, &[]), &json!({ "host": 7 })),
    ];
    for policy in policies {
        assert_eq!(gaps(&check().of_policy(&policy)), [Unreadable], "{policy}");
    }
}

#[test]
fn a_cedar_permit_must_name_its_hosts() {
    let connect = r#"permit (principal, action == Sandbox::Action::"NetworkConnect", "#;
    let at = |endpoint: &str| {
        format!(r#"{connect} resource == Sandbox::NetworkEndpoint::"{endpoint}");"#)
    };
    let when = |condition: &str| format!("{connect} resource) when {{ {condition} }};");
    let unbounded = Some(UnboundedPermit);
    let cases = [
        (String::new(), None),
        (
            format!(
                r#"@id("a;b") @audit {} // permit (principal, action, resource);"#,
                at("pypi.org:443")
            ),
            None,
        ),
        (r#"permit (principal, action in [Sandbox::Action::"ReadFile"], resource);"#.into(), None),
        (
            r#"permit (principal, action, resource in Sandbox::FilesystemPath::"/tmp");"#.into(),
            None,
        ),
        ("forbid (principal, action, resource);".into(), None),
        (when(r#"context.binary_path == "/a" && resource.host like "*.pypi.org""#), None),
        (when(r#"(resource.host == "a.org" || resource.host_port == "b.org:80") && true"#), None),
        (when(r#"["a.org", "b.org"].contains(resource.host)"#), None),
        (at("203.0.113.9:443"), Some(Address)),
        (when(r#"resource.host like "*""#), Some(Address)),
        (when(r#"resource.host like "*.org""#), Some(Alias)),
        (when(r#"resource.host like "*.openai.com""#), Some(Alias)),
        (when(r#"resource.host like "eu*ai.com""#), Some(Alias)),
        ("permit (principal, action, resource);".into(), unbounded),
        (format!("{} // a\rpermit (principal, action, resource);", at("a.org:1")), unbounded),
        (when(r#"context.destination_ip.isInRange(ip("0.0.0.0/0"))"#), unbounded),
        (when(r#"resource.host == "a.org" || true"#), unbounded),
        (when(r#"!(resource.host == "a.org")"#), unbounded),
        (when(r#"resource.host != "a.org""#), unbounded),
        (when(r#"if true && resource.host == "a.org" && true then true else true"#), unbounded),
        (when(r#"resource.host == "203.0.113.\u{39}""#), unbounded),
        (format!(r#"{connect} resource) unless {{ resource.host == "a.org" }};"#), unbounded),
        ("permit (principal, action".into(), Some(Unreadable)),
        ("(".repeat(100_000), Some(Unreadable)),
    ];
    for (source, gap) in cases {
        let policy = |entry| json!({ "cedarPolicy": { "source": source }, "networkMiddlewares": { "t": entry } });
        assert_eq!(
            gaps(&check().of_policy(&policy(talon(&GOVERNED, &[])))),
            Vec::from_iter(gap),
            "{source}"
        );
        let under_every_name = gaps(&check().of_policy(&policy(talon(&["**"], &[]))));
        assert_eq!(
            under_every_name,
            Vec::from_iter(gap.filter(|gap| *gap == Unreadable)),
            "{source}"
        );
    }
    let without_entries =
        check().of_policy(&json!({ "cedarPolicy": { "source": at("api.openai.com:443") } }));
    assert_eq!(
        (gaps(&without_entries), without_entries.gaps.can_be_amended),
        (vec![HostUncovered], true)
    );
}
