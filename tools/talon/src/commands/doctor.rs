//! `talon doctor` checks the files, the keys, the log and the state, and says how to mend them.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use secrecy::ExposeSecret;
use talon_api::rest::{
    AgentList, ConfigStatus, CredentialView, SecretView, SourceProblemView, SourceReport, SsoStatus,
};
use talon_config::{Config, Installation, KeySource, Loaded, Network, OpenShell, Problem};
use talon_domain::access::Rights;
use talon_domain::action::ActionVerdict;
use talon_domain::detection::DetectorKind;
use talon_projections::catalog::{ActionView, RuleView};
use talon_runtime::{DataDir, Talon, WebhookStatus, now};

use super::secrets::guessable_key;
use crate::checks::Checks;
use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::{count, list};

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
    /// Also try to reach each provider. No key is sent, and nothing is charged
    #[arg(long, conflicts_with = "skip_upstream")]
    providers: bool,
}

/// The problems that loading the files gave. The server's report of the same ones is left out.
struct FileProblems {
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
}

impl FileProblems {
    fn contains(&self, problem: &Problem) -> bool {
        self.errors.contains(problem) || self.warnings.contains(problem)
    }
}

impl Doctor {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let mut checks = Checks::default();
        let Loaded { config, warnings, .. } = context.sources.load();
        let mut problems = FileProblems { errors: Vec::new(), warnings };
        for warning in &problems.warnings {
            checks.warn("files", warning);
        }
        match config {
            Ok(config) => {
                self.check_config(&config, &mut checks).await;
                check_detectors(&config, context, &mut checks).await;
            }
            Err(errors) => problems.errors = errors,
        }
        for error in &problems.errors {
            checks.fail("files", error);
        }
        if let Ok(installation) = context.sources.installation() {
            check_keys(&installation, &mut checks);
            let check = async |client: &Client| {
                checks.pass("log", describe_log(client, &installation));
                check_state(client, &problems, &mut checks).await
            };
            if let Err(error) = context.with_client(Need::Read, check).await {
                checks.fail("log", error);
            }
        }
        checks.report(self.json || self.format == "json")
    }

    async fn check_config(&self, config: &Config, checks: &mut Checks) {
        let agents = count(config.policy.agents.len(), "agent");
        let providers = count(config.policy.providers.len(), "provider");
        checks.pass("files", format_args!("{agents}, {providers}"));
        checks.pass("prices", &config.settings.prices);
        if let Some(tls) = &config.settings.api_tls
            && let Err(error) = talon_api::rest::tls_acceptor(tls)
        {
            checks.fail("tls", error);
        }
        match &config.settings.openshell {
            Some(openshell) => {
                self.check_middleware(openshell, &config.settings.network, checks).await
            }
            None => {
                checks.warn("openshell", "not enabled; `talon openshell setup` writes its settings")
            }
        }
        if self.providers {
            check_providers(config, checks).await;
        }
    }

    async fn check_middleware(&self, settings: &OpenShell, network: &Network, checks: &mut Checks) {
        match (&settings.tls, talon_api::openshell::transport(settings.tls.as_ref())) {
            (None, _) => {
                checks.warn("tls", "off, so OpenShell sends no token and every request is denied")
            }
            (Some(_), Ok(_)) => checks.pass("tls", "the certificate and its key load"),
            (Some(_), Err(error)) => checks.fail("tls", error),
        }
        if !(self.skip_upstream && matches!(settings.identity.keys, KeySource::Url { .. })) {
            check_gateway_keys_by(network, &settings.identity.keys, checks).await;
        }
    }
}

async fn check_detectors(config: &Config, context: &Context, checks: &mut Checks) {
    // A data directory that cannot be found is among the problems of the files.
    let Ok(installation) = context.sources.installation() else { return };
    for check in Talon::check_detectors(config, &context.sources, &installation.data_dir).await {
        let name = match check.kind {
            DetectorKind::Model => "model",
            DetectorKind::Presidio => "scanner",
        };
        match check.result {
            Ok(what_works) => checks.pass(name, what_works),
            Err(why) => checks.fail(name, why),
        }
    }
}

/// Says what is known of the log, given that a client could be made for it.
fn describe_log(client: &Client, installation: &Installation) -> &'static str {
    if client.served {
        "a server is running on it"
    } else if installation.postgres_url.is_some() {
        "it is in PostgreSQL, and verifies from this node's copy on"
    } else if DataDir::new(&installation.data_dir).has_log() {
        "its recent records and its checkpoint verify"
    } else {
        "there is none yet; `talon serve` starts it"
    }
}

/// Asks all providers at once for their list of models, with no key.
async fn check_providers(config: &Config, checks: &mut Checks) {
    let Some(proxy) = &config.settings.proxy else {
        return checks.warn("providers", "none is tried, since gateway.enabled is false");
    };
    if config.policy.providers.is_empty() {
        return checks.warn("providers", "none is enabled under gateway.providers");
    }
    let egress = Talon::egress(&config.settings.network);
    let mut tries = Vec::new();
    for (name, provider) in &config.policy.providers {
        let tried = egress.clone().try_provider(provider.clone(), proxy.connect);
        tries.push((name, tokio::spawn(tried)));
    }
    for (name, tried) in tries {
        let reached = match tried.await.unwrap_or_else(|error| Err(error.to_string())) {
            Ok(reached) => reached,
            Err(why) => {
                checks.fail("providers", format_args!("{name}: {why}"));
                continue;
            }
        };
        match reached.status {
            200..300 => checks.pass("providers", format_args!("{name}: {reached}")),
            400 | 401 | 403 if !reached.may_be_the_proxys => {
                checks.pass("providers", format_args!("{name}: {reached}, as no key was sent"))
            }
            _ if reached.may_be_the_proxys => {
                let fix = "the proxy may have answered in its place, so check the proxy's log";
                checks.fail("providers", format_args!("{name}: {reached}; {fix}"))
            }
            300..400 | 404 => {
                let fix = "check its base_url, unless it has no list of models";
                checks.warn("providers", format_args!("{name}: {reached}; {fix}"))
            }
            _ => checks.warn("providers", format_args!("{name}: {reached}")),
        }
    }
}

/// Checks that the gateway's keys can be had, with the proxy that the environment names.
pub(super) async fn check_gateway_keys(source: &KeySource, checks: &mut Checks) {
    check_gateway_keys_by(&Network::default(), source, checks).await;
}

/// A failure is only a warning, since a gateway cannot serve its keys before Talon runs.
async fn check_gateway_keys_by(network: &Network, source: &KeySource, checks: &mut Checks) {
    const UNTIL_THEN: &str = "every request is denied until it can";
    match Talon::egress(network).fetch_keys(source).await {
        Ok(keys) if keys.is_empty() => {
            checks.warn("jwks", format_args!("no Ed25519 key to use; {UNTIL_THEN}"))
        }
        Ok(keys) => checks.pass("jwks", count(keys.len(), "key")),
        Err(error) => checks.warn("jwks", format_args!("{error}; {UNTIL_THEN}")),
    }
}

/// Lists the key files that someone other than their owner may read.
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

/// Checks the policy in force, and that what it names exists.
async fn check_state(client: &Client, reported: &FileProblems, checks: &mut Checks) -> Result<()> {
    let status: ConfigStatus = client.get(&["config"], &()).await?;
    for error in status.errors.iter().filter(|error| !reported.contains(error)) {
        checks.fail("policy", error);
    }
    for warning in status.warnings.iter().filter(|warning| !reported.contains(warning)) {
        checks.warn("policy", warning);
    }
    let Some(generation) = status.generation else { return Ok(()) };
    if status.errors.is_empty() && reported.errors.is_empty() {
        checks.pass("policy", format_args!("generation {generation}"));
    } else {
        checks
            .warn("policy", format_args!("the last good generation, {generation}, stays in force"));
    }

    let secrets: Vec<SecretView> = client.get(&["secrets"], &()).await?;
    checks.pass("vault", count(secrets.len(), "secret"));
    for secret in secrets.iter().filter(|secret| secret.guessable) {
        checks.warn("vault", guessable_key(&secret.name));
    }
    let secrets: BTreeSet<_> = secrets.iter().map(|secret| secret.name.as_str()).collect();
    for name in &status.provider_secret_names {
        if !secrets.contains(name.as_str()) {
            checks.warn("vault", format_args!("to use the proxy, run `talon secrets set {name}`"));
        }
    }
    check_agents(client, &secrets, checks).await?;
    check_webhooks(client, checks).await?;
    check_sources(client, checks).await?;
    let sso: SsoStatus = client.get(&["sso"], &()).await?;
    check_single_sign_on(&sso, checks);
    check_actions(client, &secrets, &sso, checks).await
}

fn check_single_sign_on(sso: &SsoStatus, checks: &mut Checks) {
    if let Some(warning) = &sso.warning {
        checks.warn("sso", warning);
    }
    match (&sso.problem, &sso.redirect_url) {
        (Some(problem), _) => checks.fail("sso", problem),
        (None, Some(url)) => {
            checks.pass("sso", format_args!("the identity provider answers, and must allow {url}"))
        }
        (None, None) => {}
    }
}

async fn check_agents(
    client: &Client,
    secrets: &BTreeSet<&str>,
    checks: &mut Checks,
) -> Result<()> {
    let fleet: AgentList = client.get(&["agents"], &()).await?;
    for agent in fleet.agents {
        let name = &agent.name;
        let key = &agent.key_secret_name;
        if !key.is_empty() && !secrets.contains(key.as_str()) {
            checks.warn(
                "vault",
                format_args!(
                    "agent {name} has no key yet in the vault; run `talon secrets set {key}`, \
                     or take `key` out of its file if it has only issued keys"
                ),
            );
        }
        if !agent.attention.is_empty() {
            checks.warn("agents", format_args!("{name}: {}", list(&agent.attention)));
        }
        if !agent.missed_creations.is_empty() {
            checks.warn("sandboxes", agent.missed_creations_in_words());
        }
    }
    Ok(())
}

async fn check_webhooks(client: &Client, checks: &mut Checks) -> Result<()> {
    let webhooks: Vec<WebhookStatus> = client.get(&["webhooks"], &()).await?;
    for webhook in webhooks {
        let name = &webhook.name;
        let events = count(webhook.backlog, "event");
        match (webhook.attention(), &webhook.last_error) {
            (Some(attention), _) => checks.warn("webhooks", attention),
            (None, Some(error)) => {
                checks.warn("webhooks", format_args!("{name} is {events} behind: {error}"))
            }
            (None, None) => checks.pass("webhooks", format_args!("{name} has {events} to come")),
        }
        for warning in &webhook.warnings {
            checks.warn("webhooks", format_args!("{name}: {warning}"));
        }
    }
    Ok(())
}

async fn check_sources(client: &Client, checks: &mut Checks) -> Result<()> {
    let SourceReport { changes, problems } = client.get(&["sources"], &()).await?;
    for SourceProblemView { agent_id, source, problem } in problems {
        checks.warn("sources", format_args!("{source} of agent {agent_id}: {problem}"));
    }
    if !changes.is_empty() {
        let tools = count(changes.len(), "new or reworded tool");
        checks.warn(
            "sources",
            format_args!("not accepted yet: {tools}; see `talon actions changes`"),
        );
    }
    Ok(())
}

async fn check_actions(
    client: &Client,
    secrets: &BTreeSet<&str>,
    sso: &SsoStatus,
    checks: &mut Checks,
) -> Result<()> {
    let credentials: Vec<CredentialView> = client.get(&["credentials"], &()).await?;
    for action in client.get::<Vec<ActionView>>(&["actions"], &()).await? {
        let name = format!("{} of agent {}", action.name, action.agent_id);
        let secret = &action.auth_secret_name;
        if action.verdict == ActionVerdict::Allow {
            let unless =
                if action.rules.is_empty() { "" } else { ", unless one of its rules applies" };
            checks.warn("actions", format_args!("{name} needs no approval{unless}"));
        }
        // A source that cannot be used is named once, and not for each of its wildcard tools.
        let is_of_its_source = action.wildcard && action.input_schema.is_some();
        if !action.source_problem.is_empty() && !is_of_its_source {
            checks.warn("sources", format_args!("{name}: {}", action.source_problem));
        }
        if !secret.is_empty() && !secrets.contains(secret.as_str()) {
            checks.warn(
                "vault",
                format_args!("{name} cannot be sent until you run `talon secrets set {secret}`"),
            );
        }
        for rule in &action.rules {
            let able = credentials
                .iter()
                .filter(|credential| may_approve(credential, &action, rule))
                .count();
            // Only the identity provider knows how many people one of its groups has.
            let has_a_group =
                sso.groups.values().any(|rights| group_may_approve(rights, &action, rule));
            if able < rule.required_approvals.into() && !has_a_group {
                let needed = count(rule.required_approvals.into(), "approver");
                let groups = list(&rule.approver_groups);
                let message = format!(
                    "rule {} on {name} needs {needed} in {groups}, and has {able}; run `talon approver add`",
                    rule.id
                );
                checks.warn("approvers", message);
            }
        }
    }
    Ok(())
}

fn group_may_approve(rights: &Rights, action: &ActionView, rule: &RuleView) -> bool {
    let groups = rights.approves.get(&action.tenant_id);
    groups.is_some_and(|groups| rule.approver_groups.iter().any(|group| groups.contains(group)))
}

fn may_approve(credential: &CredentialView, action: &ActionView, rule: &RuleView) -> bool {
    credential.works_at(now())
        && credential.tenant_id.as_ref() == Some(&action.tenant_id)
        && credential.groups.iter().any(|group| rule.approver_groups.contains(group))
}
