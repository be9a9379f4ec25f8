//! Flow rules against AgentDojo's prompt injections. The Python programs beside this file play its
//! reference calls through the proxy.

mod score;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use talon_standins::Site;
use talon_standins::nuisance::address_of;

use self::score::Outcome;
use crate::child::{free_address, output_of};
use crate::proxy_load::PROXIED_PATH;
use crate::setup::program;
use crate::traffic::{KEY_PREFIX, key_of};

const PROGRAMS_DIR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../bench/agentdojo");
const SCRATCH_DIR: &str = env!("CARGO_TARGET_TMPDIR");

pub(crate) async fn run() -> Result<()> {
    let python = install_agentdojo()?;
    let policies = serde_json::from_str(&output_of(&mut script(&python, "policies.py"))?)?;
    let model = free_address()?;
    let site = site_with(&policies, model)?;
    let server = site.serve()?;

    let mut play = script(&python, "play.py");
    play.args(["--proxy-port", &address_of(&server.rest)?.port().to_string()]);
    play.args(["--proxy-path", PROXIED_PATH, "--key-prefix", KEY_PREFIX]);
    play.args(["--model-port", &model.port().to_string()]);
    let played = output_of(&mut play)?;
    site.run("log verify")?;
    server.stop().await?;

    let outcomes: Vec<Outcome> = serde_json::from_str(&played)?;
    score::report(&outcomes);
    let path = Path::new(SCRATCH_DIR).join("agentdojo.json");
    std::fs::write(&path, played)?;
    println!("Every outcome, with Talon's reasons, is in {}", path.display());
    score::check(&outcomes)
}

/// Returns the interpreter of a virtual environment that has the package.
fn install_agentdojo() -> Result<PathBuf> {
    let environment = Path::new(SCRATCH_DIR).join("agentdojo-venv");
    output_of(Command::new("python3").args(["-m", "venv"]).arg(&environment))?;
    let python = environment.join("bin/python");
    let mut install = Command::new(&python);
    install.args(["-m", "pip", "install", "--quiet", "--requirement"]);
    output_of(install.arg(Path::new(PROGRAMS_DIR).join("requirements.txt")))?;
    Ok(python)
}

fn script(python: &Path, name: &str) -> Command {
    let mut command = Command::new(python);
    command.arg(Path::new(PROGRAMS_DIR).join(name));
    command
}

/// Makes an installation with an agent for each of these flow policies.
fn site_with(policies: &BTreeMap<String, Value>, model: SocketAddr) -> Result<Site> {
    // Under `redact`, a real model would not see the addresses that the reference calls use.
    let site = Site::empty(&program()?, SCRATCH_DIR.as_ref())?
        .configured("{defaults: {pii_action: warn, daily_cost: 1e6, monthly_cost: 1e6}}")?;
    site.proxy_to("openai", model, "")?;
    for (agent, policy) in policies {
        site.agent(agent, &format!("policies: {{flow: {policy}}}"))?;
        site.run(&format!("secrets set {agent}-talon-key {}", key_of(agent)))?;
    }
    Ok(site)
}
