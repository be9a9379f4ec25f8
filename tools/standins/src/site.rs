//! A scratch installation of the real `talon` program.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Gateway, Supervisor};

const CONFIG: &str = "talon.config.yaml";
const RESPONSES_ON: &str = "response_governance: {enabled: true}";
const RESPONSES_OFF: &str = "response_governance: {enabled: false}";

pub struct Site {
    pub gateway: Gateway,
    /// The database of a shared log.
    pub postgres_url: Option<String>,
    program: PathBuf,
    dir: TempDir,
}

#[derive(Debug)]
pub struct Output {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Site {
    /// An empty directory under `parent`.
    pub fn empty(program: &Path, parent: &Path) -> Result<Self> {
        let dir = TempDir::with_prefix_in("talon-", parent)?;
        Ok(Self {
            gateway: Gateway::new("key-1"),
            postgres_url: None,
            program: program.into(),
            dir,
        })
    }

    /// Configures two providers and the request phase. `baseline` is the organization's policy, in
    /// YAML's flow style.
    pub fn configured(self, baseline: &str) -> Result<Self> {
        self.run("openshell setup --host 127.0.0.1 --port 0")?;
        self.write("openshell/jwks.json", self.gateway.jwks())?;
        fs::create_dir(self.path("agents"))?;
        let openshell = self.read("openshell/talon.yaml")?.replace(RESPONSES_ON, RESPONSES_OFF);
        let config = format!(
            "data_dir: data
agents_dir: agents
gateway:
  providers:
    openai: {{enabled: true}}
    anthropic: {{enabled: true}}
  organization_policy: {baseline}
{openshell}"
        );
        self.write(CONFIG, config)?;
        Ok(self)
    }

    /// With the same files and the operator's two keys, and nothing else.
    pub fn another_node(&self) -> Result<Self> {
        let empty =
            Self::empty(&self.program, self.dir.path().parent().unwrap_or(self.dir.path()))?;
        let node = Self {
            gateway: self.gateway.clone(),
            postgres_url: self.postgres_url.clone(),
            ..empty
        };
        for name in
            [CONFIG, "agents", "openshell", "data/keys/signing.key", "data/keys/secrets.key"]
        {
            for (path, bytes) in self.files(name)? {
                node.write(&path.strip_prefix(self.dir.path())?.to_string_lossy(), bytes)?;
            }
        }
        Ok(node)
    }

    /// Turns the response hook on. `more` is further keys of its block, each after a comma.
    pub fn govern_responses(&self, more: &str) -> Result<()> {
        self.edit_config(RESPONSES_OFF, &RESPONSES_ON.replace('}', &format!("{more}}}")))
    }

    /// Adds a provider at a stand-in, with a key in the vault. `more` is further keys of its block.
    pub fn proxy_to(&self, name: &str, address: SocketAddr, more: &str) -> Result<()> {
        let rest = self.read(CONFIG)?.replace(&format!("    {name}: {{enabled: true}}\n"), "");
        let block =
            format!("enabled: true, base_url: 'http://{address}', secret_name: {name}-key, {more}");
        self.write(
            CONFIG,
            rest.replacen("  providers:\n", &format!("  providers:\n    {name}: {{{block}}}\n"), 1),
        )?;
        self.run(&format!("secrets set {name}-key vault-key-of-{name}")).map(drop)
    }

    /// Writes an agent's file, bound to the sandbox of the same name. `more` follows the `agent` block.
    pub fn agent(&self, name: &str, more: &str) -> Result<()> {
        let file = format!(
            "agent:
  name: {name}
  key: {{secret_name: {name}-talon-key}}
  workload_identity:
    bindings: [{{runtime: openshell, subject: 'spiffe://openshell/sandbox/{name}'}}]
{more}
"
        );
        self.write(&format!("agents/{name}/agent.talon.yaml"), file)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn read(&self, name: &str) -> Result<String> {
        fs::read_to_string(self.path(name)).with_context(|| format!("cannot read {name}"))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        Ok(fs::write(path, content)?)
    }

    pub fn edit_config(&self, from: &str, to: &str) -> Result<()> {
        let config = self.read(CONFIG)?;
        ensure!(config.contains(from), "the configuration has no `{from}`");
        self.write(CONFIG, config.replacen(from, to, 1))
    }

    /// Every file below a directory, with its bytes.
    pub fn files(&self, dir: &str) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        let mut files = Vec::new();
        for found in walkdir::WalkDir::new(self.path(dir)).sort_by_file_name() {
            let path = found?.into_path();
            if path.is_file() {
                files.push((path.clone(), fs::read(path)?));
            }
        }
        Ok(files)
    }

    /// Changes one bit of the store where `text` first occurs, and says in which file and where.
    pub fn change_a_byte(&self, text: &str) -> Result<(PathBuf, usize)> {
        for (path, mut bytes) in self.files("data/store")? {
            if let Some(at) = bytes.windows(text.len()).position(|it| it == text.as_bytes()) {
                bytes[at] ^= 1;
                fs::write(&path, bytes)?;
                return Ok((path.strip_prefix(self.dir.path())?.into(), at));
            }
        }
        bail!("the store does not hold `{text}`")
    }

    /// `talon` with these words as its arguments, out of reach of the user's own installation.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(&self.program);
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"TALON_"))
        {
            command.env_remove(name);
        }
        command.args(words.split_whitespace()).current_dir(&self.dir).env("HOME", self.dir.path());
        command.stdin(Stdio::null()).env("TALON_DRAIN_SECONDS", "3");
        command.envs(self.postgres_url.iter().map(|it| ("TALON_POSTGRES_URL", it)));
        command
    }

    pub fn try_run(&self, words: &str) -> Result<Output> {
        Output::of(&mut self.command(words))
    }

    /// The standard output of a command that must succeed.
    pub fn run(&self, words: &str) -> Result<String> {
        let Output { success, stdout, stderr } = self.try_run(words)?;
        ensure!(success, "`talon {words}` failed: {stdout}{stderr}");
        Ok(stdout)
    }

    pub fn json(&self, words: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&format!("{words} --json"))?)?)
    }

    pub fn serve(&self) -> Result<Server> {
        self.serve_with(&mut self.command("serve --port 0"))
    }

    /// Returns once the server says that it is ready. Its log goes to `serve.log`.
    pub fn serve_with(&self, command: &mut Command) -> Result<Server> {
        let log = fs::File::options().create(true).append(true).open(self.path("serve.log"))?;
        let mut child = command.stdout(Stdio::piped()).stderr(log).spawn()?;
        let lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        let mut server = Server { child, rest: String::new(), middleware: String::new() };
        for line in lines {
            match line?.split_once(": ") {
                Some(("REST API", url)) => server.rest = url.into(),
                Some(("OpenShell middleware", url)) => server.middleware = url.into(),
                Some(("Ready", _)) => return Ok(server),
                _ => {}
            }
        }
        bail!("the server did not start: {}", self.read("serve.log")?)
    }

    /// Makes later starts use this server's port, as a registration needs.
    pub fn keep_port(&self, server: &Server) -> Result<()> {
        self.edit_config("127.0.0.1:0", server.middleware.trim_start_matches("https://"))
    }

    pub fn supervisor(&self, endpoint: &str) -> Result<Supervisor> {
        Supervisor::new(endpoint, self.read("openshell/ca.pem")?.as_bytes())
    }
}

impl Output {
    pub fn of(command: &mut Command) -> Result<Self> {
        let output = command.output()?;
        let [stdout, stderr] = [output.stdout, output.stderr].map(String::from_utf8);
        Ok(Self { success: output.status.success(), stdout: stdout?, stderr: stderr? })
    }
}

/// A running `talon serve`. Dropping it kills it, with no chance to tidy up.
pub struct Server {
    pub rest: String,
    pub middleware: String,
    child: Child,
}

impl Server {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn pause(&self, is_paused: bool) -> Result<()> {
        Ok(kill_process(
            Pid::from_child(&self.child),
            if is_paused { Signal::STOP } else { Signal::CONT },
        )?)
    }

    /// Asks it to shut down, and waits.
    pub async fn stop(self) -> Result<()> {
        kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        let status = self.exited().await?;
        ensure!(status.success(), "the server ended with {status}");
        Ok(())
    }

    pub async fn exited(mut self) -> Result<ExitStatus> {
        Ok(tokio::task::spawn_blocking(move || self.child.wait()).await??)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
