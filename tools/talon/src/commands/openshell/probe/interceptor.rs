//! Checks the interceptor: that it answers, and that its registrations show it every call that it needs.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use talon_config::OpenShell;
use talon_proto::interceptor::gateway_interceptor_client::GatewayInterceptorClient;
use talon_proto::interceptor::{
    DescribeRequest, GatewayInterceptorPhase as Phase, InterceptorEvaluation, InterceptorManifest,
};
use talon_proto::{interceptor_peer, negotiate};
use tonic::transport::Channel;

use super::connection::{Target, within};
use super::middleware::NO_TOKEN;
use crate::checks::Checks;
use crate::commands::openshell::registration::{InterceptorTable, Registered, phase_name};

const CHECK: &str = "interceptor";
const TIMEOUT: Duration = Duration::from_secs(5);

/// One phase of one RPC, by the names that a registration uses.
#[derive(PartialEq)]
struct Call {
    rpc: String,
    phase: String,
}

pub(super) async fn check(
    channel: Channel,
    registered: &Registered,
    settings: Option<&OpenShell>,
    checks: &mut Checks,
) {
    let tables = registered.interceptors.as_deref();
    let is_on = settings.is_some_and(|settings| settings.interceptor.is_some());
    if !is_on && tables.is_none_or(<[_]>::is_empty) {
        return checks.pass(CHECK, "off, so a policy that leaves Talon out is not noticed");
    }
    let manifest = match check_service(channel).await {
        Ok(manifest) => manifest,
        Err(error) => return checks.fail(CHECK, error),
    };
    checks.pass(CHECK, "it negotiates, and denies a call with no token");
    let Some(tables) = tables else {
        return checks.warn(CHECK, "its registrations are checked only with --gateway-toml");
    };

    let mut faults = Vec::new();
    for table in tables {
        if let Err(error) = check_registration(table, &manifest, settings).await {
            faults.push(format!("{}: {error}", table.name));
        }
    }
    faults.extend(coverage_faults(tables, &manifest));
    if faults.is_empty() {
        checks.pass(CHECK, "it is shown every call that it needs, and policy changes fail closed");
    }
    for fault in faults {
        checks.fail(CHECK, fault);
    }
}

async fn check_service(channel: Channel) -> Result<InterceptorManifest> {
    let mut client = GatewayInterceptorClient::new(channel);
    let gateway = interceptor_peer("openshell/gateway", "0.1.10");
    let request = DescribeRequest { gateway: Some(gateway.clone()) };
    let manifest = within(TIMEOUT, client.describe(request)).await?.into_inner();
    if let Err(mismatch) = negotiate(&gateway, manifest.extension.as_ref()) {
        bail!("{mismatch}");
    }
    let result =
        within(TIMEOUT, client.evaluate(InterceptorEvaluation::default())).await?.into_inner();
    ensure!(
        !result.allowed && result.reason.contains(NO_TOKEN),
        "a call with no token was not denied"
    );
    Ok(manifest)
}

fn calls_wanted(manifest: &InterceptorManifest) -> Vec<Call> {
    let mut calls = Vec::new();
    for binding in &manifest.bindings {
        let rpc = binding.selector.clone().unwrap_or_default().rpc;
        calls.extend(
            binding.phases().map(|phase| Call { rpc: rpc.clone(), phase: phase_name(phase) }),
        );
    }
    calls
}

/// Each call that a registration lists, and whether it fails open.
fn calls_listed(table: &InterceptorTable) -> Vec<(Call, bool)> {
    let mut calls = Vec::new();
    for binding in &table.bindings {
        let policy = binding.failure_policy.as_ref().or(table.failure_policy.as_ref());
        let fails_open = policy.is_some_and(|policy| policy == "fail_open");
        let call = |phase: &String| Call { rpc: binding.rpc.clone(), phase: phase.clone() };
        calls.extend(binding.phases.iter().map(|phase| (call(phase), fails_open)));
    }
    calls
}

async fn check_registration(
    table: &InterceptorTable,
    manifest: &InterceptorManifest,
    settings: Option<&OpenShell>,
) -> Result<()> {
    ensure!(
        table.binding_policy.as_deref() == Some("allowlist"),
        "binding_policy must be allowlist, since no one failure policy suits all of the manifest"
    );
    ensure!(
        !table.allow_insecure_transport,
        "an insecure registration sends no token, so every call is denied"
    );
    let default_audience = format!("urn:openshell:extension:interceptor:{}", table.name);
    let audience = table.audience.as_ref().unwrap_or(&default_audience);
    let expected = &manifest.expected_audience;
    ensure!(audience == expected, "Talon expects the audience {expected}, and this has {audience}");

    let wanted = calls_wanted(manifest);
    for (call, fails_open) in calls_listed(table) {
        let Call { rpc, phase } = &call;
        ensure!(wanted.contains(&call), "Talon does not take {phase} of {rpc}");
        if *phase == phase_name(Phase::PostCommit) {
            ensure!(fails_open, "the gateway does not start unless {phase} of {rpc} is fail_open");
        } else {
            ensure!(
                !fails_open,
                "{phase} of {rpc} is fail_open, so any policy passes while Talon is down"
            );
        }
    }
    let ca_file = table.tls_ca_cert_path.as_deref();
    Target { endpoint: &table.grpc_endpoint, ca_file, insecure: false }.connect(settings).await?;
    Ok(())
}

fn coverage_faults(tables: &[InterceptorTable], manifest: &InterceptorManifest) -> Vec<String> {
    if tables.is_empty() {
        return vec![
            "the file does not register it; `talon openshell setup --interceptor` writes that"
                .into(),
        ];
    }
    let listed: Vec<_> = tables.iter().flat_map(calls_listed).map(|(call, _)| call).collect();
    let mut faults = Vec::new();
    for call in calls_wanted(manifest) {
        let Call { rpc, phase } = &call;
        match listed.iter().filter(|other| **other == call).count() {
            0 => faults.push(format!("no registration has {phase} of {rpc}")),
            1 => {}
            _ => faults.push(format!("{phase} of {rpc} is registered twice")),
        }
    }
    faults
}
