//! Tests OpenShell's contract: negotiation, the manifest, and the things that are easy to get
//! wrong.

use prost::Message;
use serde_json::json;
use talon_proto::*;
use talon_standins::samples::{chat, chat_of_size};
use talon_standins::{Gateway, HookVersion, Request};

use crate::rig::*;

on_both_hooks!(
    negotiation_is_reciprocal,
    the_manifest_advertises_the_request_phase_alone_to_gateways_and_supervisors,
    nothing_in_a_sandbox_policy_or_request_selects_an_agent,
    the_largest_message_is_decided_and_a_larger_body_is_a_recorded_denial,
    a_compressed_body_is_a_recorded_denial,
    a_replacement_that_outgrows_the_limit_is_denied,
    a_result_has_a_body_only_if_changed_and_never_too_many_findings,
    a_wrong_phase_a_missing_target_and_a_websocket_are_denied,
);

async fn describe(
    rig: &Rig,
    change: impl FnOnce(&mut PeerMetadata),
) -> Result<MiddlewareManifest, String> {
    let mut gateway = rig.supervisor.metadata();
    change(&mut gateway);
    let gateway = Some(gateway).filter(|metadata| *metadata != PeerMetadata::default());
    let answer =
        rig.supervisor.client.clone().describe(MiddlewareDescribeRequest { gateway }).await;
    answer.map(tonic::Response::into_inner).map_err(|status| {
        assert_eq!(status.code(), tonic::Code::FailedPrecondition);
        status.message().split(':').next().unwrap().into()
    })
}

async fn negotiation_is_reciprocal() {
    const EXTRA: &str = "openshell.future.thing";
    type Case = (fn(&mut PeerMetadata), Option<&'static str>);
    let cases: [Case; 10] = [
        (|metadata| metadata.protocol_version = Some(ProtocolVersion { major: 1, minor: 7 }), None),
        (|metadata| metadata.supported_capabilities.push(EXTRA.into()), None),
        (|metadata| *metadata = PeerMetadata::default(), Some("peer_metadata_missing")),
        (|metadata| metadata.protocol_version = None, Some("peer_metadata_missing")),
        (
            |metadata| metadata.protocol_version = Some(ProtocolVersion { major: 2, minor: 0 }),
            Some("peer_protocol_version_incompatible"),
        ),
        (
            |metadata| metadata.required_capabilities.push(EXTRA.into()),
            Some("peer_capability_missing"),
        ),
        (|metadata| metadata.supported_capabilities.clear(), Some("peer_capability_missing")),
        (|metadata| metadata.implementation_version.clear(), Some("peer_metadata_invalid")),
        (
            |metadata| metadata.supported_capabilities.push("talon.pii.v1".into()),
            Some("peer_metadata_invalid"),
        ),
        (
            |metadata| metadata.supported_capabilities.extend([EXTRA.into(), EXTRA.into()]),
            Some("peer_metadata_invalid"),
        ),
    ];
    let rig = Rig::start("{}", "").await;
    for (change, code) in cases {
        assert_eq!(describe(&rig, change).await.err().as_deref(), code);
    }
}

async fn the_manifest_advertises_the_request_phase_alone_to_gateways_and_supervisors() {
    let rig = Rig::start("{}", "").await;
    let manifest = describe(&rig, |_| {}).await.unwrap();
    assert_eq!(manifest.expected_audience, Gateway::AUDIENCE);
    // These bytes say operation 1, phase 1, 4 MiB, and ten seconds in field 104, not 4.
    let binding = [0x08, 1, 0x10, 1, 0x18, 0x80, 0x80, 0x80, 2, 0xc2, 0x06, 2, 0x08, 10];
    assert_eq!(manifest.bindings.iter().map(Message::encode_to_vec).collect::<Vec<_>>(), [binding]);
    rig.supervisor.describe(&rig.site.gateway.token("any-sandbox")).await.unwrap();
}

async fn nothing_in_a_sandbox_policy_or_request_selects_an_agent() {
    let rig = Rig::start("{}", "").await;
    let choice = prost_types::Struct { fields: [("agent".to_owned(), "a".into())].into() };
    let validate = async |config| {
        let request = ValidateConfigRequest { config, middleware_name: "talon".into() };
        rig.supervisor.client.clone().validate_config(request).await.unwrap().into_inner()
    };
    assert!(validate(None).await.valid && validate(Some(Default::default())).await.valid);
    let refused = validate(Some(choice.clone())).await;
    let survives =
        |character: char| character.is_ascii_alphanumeric() || " _-:".contains(character);
    assert!(!refused.valid && refused.reason.len() <= 160 && refused.reason.chars().all(survives));

    let mut evaluation = hello_from("other").header("x-talon-agent-id", "a").evaluation();
    (evaluation.config, evaluation.middleware_name) = (Some(choice), "a".into());
    evaluation.context.as_mut().unwrap().sandbox = "a".into();
    let result = rig.supervisor.evaluate(evaluation, Some(&rig.site.gateway.token("other"))).await;
    assert_eq!(result.unwrap().reason_code, "workload_identity_unbound");
    assert_eq!(rig.last_record().await["enforcement"]["runtime"]["policy_ref"], "a");
}

async fn the_largest_message_is_decided_and_a_larger_body_is_a_recorded_denial() {
    let rig = Rig::start(REDACT, "").await;
    let limit = PAYLOAD_BYTES_MAX as usize;
    let padded = |body| Request::chat("a", body).header("x-padding", &"x".repeat(60_000));
    assert_eq!(rig.send(&padded(chat_of_size(limit))).await, ALLOWED);
    assert_eq!(
        rig.evaluate(&padded(chat_of_size(limit + 1))).await.reason_code,
        "payload_too_large"
    );
    assert_eq!(rig.last_record().await["request"]["body_bytes"], limit + 1);
}

async fn a_compressed_body_is_a_recorded_denial() {
    let rig = Rig::start("{}", "").await;
    let listing =
        Request { method: "GET", ..Request::post("a", "api.openai.com", "/v1/models", "x") };
    for request in [ask("hello"), listing] {
        let after_an_empty_value = request.clone().header("content-encoding", "");
        for request in [request, after_an_empty_value] {
            assert_eq!(
                rig.send(&request.header("content-encoding", "gzip")).await,
                "body_compressed"
            );
        }
        assert_eq!(rig.last_record().await["policy_decision"]["reason_code"], "body_compressed");
    }
}

#[tokio::test]
async fn the_setting_chooses_what_the_manifest_requires_and_both_hooks_are_always_served() {
    let mut rig = Rig::start(REDACT, "").await;
    let config = rig.site.read("talon.config.yaml").unwrap();
    let refused = Err("peer_capability_missing".to_owned());
    let cases = [
        ("", Ok(false), Ok(false)),
        ("http_hooks: v1", Ok(false), Ok(false)),
        ("http_hooks: v2", refused, Ok(true)),
        ("http_hooks: newest", Ok(false), Ok(true)),
    ];
    for (setting, for_an_old_gateway, for_a_new_gateway) in cases {
        rig.site.write("talon.config.yaml", format!("{config}    {setting}\n")).unwrap();
        rig.restart().await;
        let expectations =
            [(HookVersion::V1, for_an_old_gateway), (HookVersion::V2, for_a_new_gateway)];
        for (hooks, requires_v2) in expectations {
            rig.supervisor.hooks = hooks;
            let talon = describe(&rig, |_| {}).await.map(|manifest| manifest.extension.unwrap());
            assert_eq!(talon.map(|talon| talon.requires(HTTP_HOOKS_V2)), requires_v2, "{setting}");
            assert_eq!(rig.send(&ask("ana@example.org")).await, ALLOWED);
            assert_says(rig.forwarded(), "[EMAIL]");
        }
    }
}

#[tokio::test]
async fn a_body_that_the_registration_withholds_never_passes_unseen() {
    use_hooks_v2();
    let mut rig = Rig::start("{}", "").await;
    rig.supervisor.registration.max_payload_bytes = 16;
    assert_eq!(rig.send(&ask("hello")).await, "middleware_unavailable");
}

async fn a_replacement_that_outgrows_the_limit_is_denied() {
    let site = site(REDACT, "");
    let body = chat("gpt-4o-mini", "a@b.de");
    site.edit_config("4194304", &body.len().to_string()).unwrap();
    let rig = Rig::on(site).await;
    assert_eq!(rig.send(&Request::chat("a", body)).await, "replacement_too_large");
    assert_eq!(rig.last_record().await["classification"]["pii_redacted"], false);
    assert_says(rig.supervisor.describe("").await.unwrap_err(), "max_payload_bytes is 4194304");
}

async fn a_result_has_a_body_only_if_changed_and_never_too_many_findings() {
    let recognizer = |n| json!({"name": format!("R{n}"), "supported_entity": format!("E{n}"), "patterns": [{"regex": format!("zq{n}x")}]});
    let baseline = json!({"defaults": {"pii_action": "redact"}, "custom_recognizers": (0..24).map(recognizer).collect::<Vec<_>>()});
    let rig = Rig::start(&baseline.to_string(), "").await;
    let clean = rig.evaluate(&ask("hello")).await;
    assert_eq!(
        (clean.has_body, clean.findings.len(), &*clean.metadata["talon_agent"]),
        (false, 0, "a")
    );

    let found = rig.evaluate(&ask("ana@example.org, bo@example.org")).await.findings;
    let found: Vec<_> =
        found.iter().map(|finding| (&*finding.r#type, &*finding.label, finding.count)).collect();
    assert_eq!(found, [("talon.pii.email", "redacted", 2)]);

    let built_in = "a@example.org; +44 20 7946 0123; 203.0.113.9; DE89370400440532013000; 4111 1111 1111 1111; \
                    536-22-8726; passport C01X00T47; VAT DE136695976; DNI 12345678Z; IMSI 262011234567890";
    let custom: String = (0..24).map(|n| format!(" zq{n}x")).collect();
    assert_eq!(
        rig.evaluate(&ask(&format!("{built_in}{custom}"))).await.findings.len(),
        FINDINGS_MAX
    );
    assert!(
        rig.last_record().await["classification"]["pii_detected"].as_array().unwrap().len()
            > FINDINGS_MAX
    );
}

async fn a_wrong_phase_a_missing_target_and_a_websocket_are_denied() {
    let rig = Rig::start("{}", "").await;
    type Case = (fn(&mut HttpRequestEvaluation), &'static str);
    let cases: [Case; 4] = [
        (
            |evaluation| evaluation.set_phase(SupervisorMiddlewarePhase::PreReturn),
            "phase_unsupported",
        ),
        (|evaluation| evaluation.phase = 77, "phase_unsupported"),
        (|evaluation| evaluation.target = None, "target_missing"),
        (
            |evaluation| evaluation.target.as_mut().unwrap().scheme = "wss".into(),
            "websocket_not_governed",
        ),
    ];
    for (change, code) in cases {
        let mut evaluation = ask("hello").evaluation();
        change(&mut evaluation);
        let result = rig.supervisor.evaluate(evaluation, Some(&rig.site.gateway.token("a"))).await;
        assert_eq!(result.unwrap().reason_code, code);
        assert_eq!(rig.last_record().await["policy_decision"]["reason_code"], code);
    }
    let upgrade =
        Request { method: "GET", ..Request::post("a", "api.openai.com", "/v1/models", "") };
    let upgrade = upgrade.header("upgrade", "websocket").header("sec-websocket-key", "x");
    assert_eq!(rig.send(&upgrade).await, "websocket_not_governed");
}

#[tokio::test]
async fn the_probe_says_what_would_stop_a_gateway() {
    let mut rig = Rig::start("{}", "").await;
    let endpoint = rig.server().middleware.clone();
    let other = site("{}", "");
    let registration =
        rig.site.read("openshell/gateway.toml").unwrap().replace("https://127.0.0.1:0", &endpoint);
    rig.site.keep_port(rig.server()).unwrap();
    assert_says(rig.site.run("openshell probe").unwrap(), "protocol 1.0 negotiated");

    let other_ca = other.path("openshell/ca.pem").display().to_string();
    let own_ca = rig.site.path("openshell/ca.pem").display().to_string();
    let cases = [
        ("middleware:talon", "middleware:other", "Talon expects the audience"),
        ("4194304", "4194305", "is not 1 to 4194304"),
        ("\"10s\"", "\"1m\"", "a whole number with ms or s"),
        ("https://", "http://", "needs allow_insecure_transport"),
        (&own_ca, &other_ca, "check the CA file"),
        ("ca.pem", "server.pem", "Talon's own certificate"),
        (
            "[[",
            "[openshell.gateway.gateway_jwt]\ngateway_id = 'gw-2'\n[[",
            "Talon expects openshell-gateway:openshell",
        ),
    ];
    rig.site.write("g.toml", &registration).unwrap();
    rig.site.run("openshell probe --gateway-toml g.toml").unwrap();
    for (from, to, message) in cases {
        rig.site.write("g.toml", registration.replace(from, to)).unwrap();
        assert_says(failure(&rig.site, "openshell probe --gateway-toml g.toml"), message);
    }
    rig.stop().await;
    assert_says(failure(&rig.site, "openshell probe"), "is `talon serve` running");
}
