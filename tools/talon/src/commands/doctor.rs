//! `talon doctor`.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use secrecy::ExposeSecret;
use talon_api::rest::{AgentList, ConfigStatus, CredentialView, SecretView};
use talon_config::{Installation, KeySource, Loaded, OpenShell, Problem};
use talon_domain::ActionVerdict;
use talon_projections::catalog::ActionView;
use talon_runtime::{DataDir, WebhookStatus, fetch_keys};

use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::{Checks, count, list};

const ADMIN_KEY_BYTES_MIN: usize = 16;

#[derive(clap::Args)]
pub(crate) struct Doctor {
    #[arg(long, value_parser = ["text", "json"], default_value = "text")]
    format: String,
    /// The same as --format json
    #[arg(long)]
    json: bool,
    /// Fetch nothing over the network
    #[arg(long)]
    skip_upstream: bool,
}

impl Doctor {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let mut checks = Checks::default();
        let Loaded { config, warnings, .. } = context.sources.load();
        warnings.iter().for_each(|warning| checks.warn("files", warning));
        let errors = config.as_ref().err().cloned().unwrap_or_default();
        errors.iter().for_each(|error| checks.fail("files", error));
        if let Ok(config) = &config {
            let (agents, providers) = (config.policy.agents.len(), config.policy.providers.len());
            checks.pass(
                "files",
                format_args!("{}, {}", count(agents, "agent"), count(providers, "provider")),
            );
            checks.pass("prices", &config.settings.prices);
            if let Some(Err(error)) =
                config.settings.api_tls.as_ref().map(talon_api::rest::tls_acceptor)
            {
                checks.fail("tls", error);
            }
            match &config.settings.openshell {
                Some(openshell) => self.check_middleware(openshell, &mut checks).await,
                None => checks
                    .warn("openshell", "not enabled; `talon openshell setup` writes its settings"),
            }
        }
        if let Ok(installation) = context.sources.installation() {
            check_keys(&installation, &mut checks);
            let opened = async |client: &Client| {
                let log = match (client.served, DataDir::new(&installation.data_dir).has_log()) {
                    (true, _) => "a server is running on it",
                    _ if installation.postgres_url.is_some() => {
                        "it is in PostgreSQL, and verifies from this node's copy on"
                    }
                    (false, true) => "its recent records and its checkpoint verify",
                    (false, false) => "there is none yet; `talon serve` starts it",
                };
                checks.pass("log", log);
                check_state(client, [&errors, &warnings], &mut checks).await
            };
            if let Err(error) = context.with_client(Need::Read, opened).await {
                checks.fail("log", error);
            }
        }
        checks.report(self.json || self.format == "json")
    }

    async fn check_middleware(&self, settings: &OpenShell, checks: &mut Checks) {
        match (&settings.tls, talon_api::openshell::transport(settings.tls.as_ref())) {
            (None, _) => {
                checks.warn("tls", "off, so OpenShell sends no token and every request is denied")
            }
            (Some(_), Ok(_)) => checks.pass("tls", "the certificate and its key load"),
            (Some(_), Err(error)) => checks.fail("tls", error),
        }
        if !(self.skip_upstream && matches!(settings.identity.keys, KeySource::Url { .. })) {
            check_gateway_keys(&settings.identity.keys, checks).await;
        }
    }
}

/// Only a warning, since a gateway cannot serve its keys before Talon runs.
pub(super) async fn check_gateway_keys(source: &KeySource, checks: &mut Checks) {
    const UNTIL_THEN: &str = "every request is denied until it can";
    match fetch_keys(source).await {
        Ok(keys) if keys.is_empty() => {
            checks.warn("jwks", format_args!("no Ed25519 key to use; {UNTIL_THEN}"))
        }
        Ok(keys) => checks.pass("jwks", count(keys.len(), "key")),
        Err(error) => checks.warn("jwks", format_args!("{error}; {UNTIL_THEN}")),
    }
}

/// The key files that others than their owner may read.
fn exposed_key_files(keys: &Path) -> io::Result<Vec<PathBuf>> {
    let mut exposed = Vec::new();
    for file in std::fs::read_dir(keys)? {
        let file = file?;
        if file.metadata()?.permissions().mode() & 0o077 != 0 {
            exposed.push(file.path());
        }
    }
    Ok(exposed)
}

fn check_keys(installation: &Installation, checks: &mut Checks) {
    let keys = DataDir::new(&installation.data_dir).keys();
    match exposed_key_files(&keys) {
        Ok(files) => {
            for file in files {
                let file = file.display();
                checks.warn("keys", format_args!("others may read {file}; set its mode to 600"));
            }
        }
        // The keys come from the environment, or the first start will make them.
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => checks.warn("keys", format_args!("cannot check {}: {error}", keys.display())),
    }
    if installation
        .admin_key
        .as_ref()
        .is_some_and(|key| key.expose_secret().len() < ADMIN_KEY_BYTES_MIN)
    {
        checks.warn("keys", "TALON_ADMIN_KEY is short enough to guess");
    }
}

/// `reported` is what the files alone gave, as errors and warnings.
async fn check_state(
    client: &Client,
    reported: [&[Problem]; 2],
    checks: &mut Checks,
) -> Result<()> {
    let status: ConfigStatus = client.get(&["config"], &()).await?;
    let is_new = |problem: &&Problem| !reported.iter().any(|known| known.contains(problem));
    status.errors.iter().filter(is_new).for_each(|error| checks.fail("policy", error));
    status.warnings.iter().filter(is_new).for_each(|warning| checks.warn("policy", warning));
    let Some(generation) = status.generation else { return Ok(()) };
    match status.errors.is_empty() && reported[0].is_empty() {
        true => checks.pass("policy", format_args!("generation {generation}")),
        false => checks
            .warn("policy", format_args!("the last good generation, {generation}, stays in force")),
    }

    let secrets: Vec<SecretView> = client.get(&["secrets"], &()).await?;
    checks.pass("vault", count(secrets.len(), "secret"));
    let secrets: BTreeSet<_> = secrets.iter().map(|secret| secret.name.as_str()).collect();
    for name in status.provider_secret_names.iter().filter(|it| !secrets.contains(it.as_str())) {
        checks.warn("vault", format_args!("to use the proxy, run `talon secrets set {name}`"));
    }
    for agent in client.get::<AgentList>(&["agents"], &()).await?.agents {
        let (name, key) = (&agent.name, &agent.key_secret_name);
        if !key.is_empty() && !secrets.contains(key.as_str()) {
            checks.warn(
                "vault",
                format_args!("agent {name} has no key yet; run `talon secrets set {key}`"),
            );
        }
        if !agent.attention.is_empty() {
            checks.warn("agents", format_args!("{name}: {}", list(&agent.attention)));
        }
    }
    for WebhookStatus { name, backlog, last_error } in
        client.get::<Vec<_>>(&["webhooks"], &()).await?
    {
        match last_error {
            Some(error) => checks.warn(
                "webhooks",
                format_args!("{name} is {} behind: {error}", count(backlog, "event")),
            ),
            None => checks
                .pass("webhooks", format_args!("{name} has {} to come", count(backlog, "event"))),
        }
    }
    check_actions(client, &secrets, checks).await
}

async fn check_actions(
    client: &Client,
    secrets: &BTreeSet<&str>,
    checks: &mut Checks,
) -> Result<()> {
    let credentials: Vec<CredentialView> = client.get(&["credentials"], &()).await?;
    for action in client.get::<Vec<ActionView>>(&["actions"], &()).await? {
        let (name, secret) =
            (format!("{} of agent {}", action.name, action.agent_id), &action.auth_secret_name);
        if action.verdict == ActionVerdict::Allow {
            let unless =
                if action.rules.is_empty() { "" } else { ", unless an argument rule matches" };
            checks.warn("actions", format_args!("{name} needs no approval{unless}"));
        }
        if !action.source_problem.is_empty() {
            checks.warn("sources", format_args!("{name}: {}", action.source_problem));
        }
        if !secret.is_empty() && !secrets.contains(secret.as_str()) {
            checks.warn(
                "vault",
                format_args!("{name} cannot be sent until you run `talon secrets set {secret}`"),
            );
        }
        for rule in &action.rules {
            let of_tenant = credentials.iter().filter(|it| {
                it.revoked_at.is_none() && it.tenant_id.as_ref() == Some(&action.tenant_id)
            });
            let able = of_tenant
                .filter(|it| it.groups.iter().any(|group| rule.approver_groups.contains(group)))
                .count();
            let (needed, groups) =
                (count(rule.required_approvals.into(), "approver"), list(&rule.approver_groups));
            if able < rule.required_approvals.into() {
                checks.warn("approvers", format_args!("rule {} on {name} needs {needed} in {groups}, and has {able}; run `talon approver add`", rule.id));
            }
        }
    }
    Ok(())
}
