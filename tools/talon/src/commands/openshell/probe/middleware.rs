//! Checks the middleware: its manifest, the hooks that this selects, and that those answer.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use talon_proto::http_hooks_client::HttpHooksClient;
use talon_proto::http_request_hook_event::Event;
use talon_proto::http_request_hook_result::Result as HookAnswer;
use talon_proto::supervisor_middleware_client::SupervisorMiddlewareClient;
use talon_proto::{
    HTTP_HOOKS_V2, HttpRequestEvaluation, HttpRequestHookEvent, MiddlewareDescribeRequest,
    MiddlewareManifest, SupervisorMiddlewareOperation as Operation, ValidateConfigRequest,
    manifest_faults_for, peer,
};
use tonic::transport::Channel;

use super::connection::within;
use crate::checks::Checks;
use crate::commands::openshell::registration::{
    REQUEST_BINDING, RESPONSE_BINDING, Registered, WEBSOCKET_BINDING,
};
use crate::commands::openshell::version::Version;
use crate::output::list;

/// The code with which Talon denies a call that has no token.
pub(super) const NO_TOKEN: &str = "workload_identity_required";

/// Without a `version`, it asks as a gateway that has both versions of the hooks.
pub(super) async fn check(
    channel: Channel,
    registered: &Registered,
    version: Option<Version>,
    checks: &mut Checks,
) {
    let version = version.unwrap_or(Version::WITH_HOOKS_V2);
    let manifest = match check_manifest(channel.clone(), registered, version, checks).await {
        Ok(manifest) => manifest,
        Err(error) => return checks.fail("describe", error),
    };
    if let Err(error) = check_bindings(&manifest, registered, version) {
        checks.fail("bindings", error);
    }
    let is_v2 = manifest.extension.as_ref().is_some_and(|talon| talon.requires(HTTP_HOOKS_V2));
    match check_hooks(channel.clone(), registered, version, is_v2).await {
        Ok(summary) => checks.pass("hooks", summary),
        Err(error) => checks.fail("hooks", error),
    }
    match (offered_bindings(&manifest).contains(RESPONSE_BINDING), is_v2) {
        (true, true) => checks.pass("streams", "redacted as they stream, with pseudonyms restored"),
        (true, false) => {
            checks.pass("streams", "cut at a match; with http_hooks: v2 they are redacted")
        }
        (false, _) => checks.warn("streams", "response_governance is off, so no reply is read"),
    }
    match check_config(channel, registered).await {
        Ok(()) => checks.pass("policy", "Talon's entry in a sandbox policy needs no config"),
        Err(error) => checks.fail("policy", error),
    }
}

async fn check_manifest(
    channel: Channel,
    registered: &Registered,
    version: Version,
    checks: &mut Checks,
) -> Result<MiddlewareManifest> {
    let registration = &registered.registration;
    let mut gateway = peer("openshell/gateway", &version.to_string());
    if version.has_hooks_v2() {
        gateway = gateway.supporting(HTTP_HOOKS_V2);
    }
    let request = MiddlewareDescribeRequest { gateway: Some(gateway.clone()) };
    let mut client = SupervisorMiddlewareClient::new(channel);
    let manifest = match within(registration.timeout, client.describe(request)).await {
        Ok(manifest) => manifest.into_inner(),
        Err(error)
            if !version.has_hooks_v2() && error.to_string().contains("peer_capability_missing") =>
        {
            bail!(
                "{error}; OpenShell {version} needs gateway.openshell.http_hooks to be v1 or newest"
            )
        }
        Err(error) => return Err(error),
    };
    checks.pass("describe", "protocol 1.0 negotiated");

    let faults = manifest_faults_for(&gateway, &manifest, registration);
    for fault in &faults {
        checks.fail("manifest", fault);
    }
    let limit = registration.max_payload_bytes;
    if faults.is_empty() {
        checks.pass("manifest", format_args!("audience {}, {limit} bytes", registration.audience));
    }
    if manifest.bindings.iter().any(|binding| binding.max_payload_bytes > limit) {
        checks.warn("manifest", "Talon's payload limit is above the registration's, so a redacted body can outgrow that unrecorded");
    }
    Ok(manifest)
}

fn offered_bindings(manifest: &MiddlewareManifest) -> BTreeSet<&'static str> {
    let name_of = |operation| match operation {
        Operation::HttpRequest => Some(REQUEST_BINDING),
        Operation::HttpResponse => Some(RESPONSE_BINDING),
        Operation::WebsocketMessage => Some(WEBSOCKET_BINDING),
        Operation::Unspecified => None,
    };
    manifest.bindings.iter().filter_map(|binding| name_of(binding.operation())).collect()
}

/// Under `allowlist` a gateway starts without a hook that Talon relies on, so that fails here too.
fn check_bindings(
    manifest: &MiddlewareManifest,
    registered: &Registered,
    version: Version,
) -> Result<()> {
    let Registered { binding_policy, bindings, .. } = registered;
    let has_the_keys = binding_policy.is_some() || bindings.is_some();
    ensure!(
        version.has_binding_policy() || !has_the_keys,
        "OpenShell {version} does not start with binding_policy or bindings"
    );
    let offered = offered_bindings(manifest);
    match (binding_policy.as_deref().unwrap_or("dynamic"), bindings) {
        ("dynamic", None) => Ok(()),
        ("dynamic", Some(_)) => bail!("bindings need a binding_policy of allowlist or exact"),
        ("allowlist" | "exact", listed) => {
            let listed: BTreeSet<_> = listed.iter().flatten().map(String::as_str).collect();
            ensure!(listed == offered, "the registration must list exactly {}", list(offered));
            Ok(())
        }
        _ => bail!("binding_policy is dynamic, allowlist or exact"),
    }
}

/// Calls the request hook that the manifest selects, with no token. Talon records the refusal.
async fn check_hooks(
    channel: Channel,
    registered: &Registered,
    version: Version,
    is_v2: bool,
) -> Result<String> {
    ensure!(
        is_v2 || version.has_hooks_v1(),
        "OpenShell {version} has no v1 hooks; set gateway.openshell.http_hooks to v2"
    );
    let timeout = registered.registration.timeout;
    let (code, summary) = if is_v2 {
        (
            within(timeout, code_from_v2(channel)).await?,
            format!("v2, for OpenShell {} and later", Version::WITH_HOOKS_V2),
        )
    } else {
        (within(timeout, code_from_v1(channel)).await?, "v1, for OpenShell before 0.2.0".to_owned())
    };
    ensure!(code == NO_TOKEN, "a request with no token was not denied as {NO_TOKEN}");
    Ok(format!("{summary}; a request with no token is denied"))
}

async fn code_from_v1(channel: Channel) -> Result<String, tonic::Status> {
    let mut client = SupervisorMiddlewareClient::new(channel);
    let result = client.evaluate_http_request(HttpRequestEvaluation::default()).await?;
    Ok(result.into_inner().reason_code)
}

async fn code_from_v2(channel: Channel) -> Result<String, tonic::Status> {
    let preflight = HttpRequestHookEvent { event: Some(Event::Preflight(Box::default())) };
    let mut client = HttpHooksClient::new(channel);
    let mut results =
        client.evaluate_http_request_hook(tokio_stream::once(preflight)).await?.into_inner();
    match results.message().await?.and_then(|message| message.result) {
        Some(HookAnswer::Deny(denial)) => Ok(denial.diagnostics.unwrap_or_default().reason_code),
        _ => Ok(String::new()),
    }
}

async fn check_config(channel: Channel, registered: &Registered) -> Result<()> {
    let registration = &registered.registration;
    let request = ValidateConfigRequest {
        config: Some(Default::default()),
        middleware_name: registration.name.clone(),
    };
    let mut client = SupervisorMiddlewareClient::new(channel);
    let answer = within(registration.timeout, client.validate_config(request)).await?.into_inner();
    ensure!(answer.valid, "a sandbox policy would be refused: {}", answer.reason);
    Ok(())
}
