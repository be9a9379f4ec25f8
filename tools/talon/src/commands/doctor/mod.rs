//! `talon doctor` checks the files, the keys, the log and the state, and says how to mend them.

mod network;
mod state;

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use secrecy::ExposeSecret;
use talon_api::rest::Verification;
use talon_config::{Config, Installation, KeySource, Loaded, Network, OpenShell, Problem};
use talon_domain::detection::DetectorKind;
use talon_runtime::{DataDir, Talon};

pub(super) use self::network::check_gateway_keys;
use self::network::{check_gateway_keys_by, check_providers};
use self::state::check_state;
use crate::checks::Checks;
use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::count;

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
            check_every_record(context, &installation, &mut checks).await;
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

async fn check_every_record(context: &Context, installation: &Installation, checks: &mut Checks) {
    let is_here = context.options.url.is_none();
    if is_here && !DataDir::new(&installation.data_dir).has_log() {
        return;
    }
    match super::log::verification(context, None).await {
        Ok(Verification::Intact { records, .. }) => {
            checks.pass("records", format_args!("all {records} verify, with their tree"))
        }
        Ok(Verification::Damaged(damage)) => checks.fail("records", damage),
        Err(error) => checks.warn("records", format_args!("they could not be verified: {error:#}")),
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
