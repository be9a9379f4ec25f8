//! A scratch installation of the real `talon` program.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind};
use std::net::SocketAddr;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Gateway, HookVersion, Supervisor};

const CONFIG: &str = "talon.config.yaml";
const RESPONSES_ON: &str = "response_governance: {enabled: true}";
const RESPONSES_OFF: &str = "response_governance: {enabled: false}";

/// A directory with Talon's files and data, which is removed when this is dropped. Every file name
/// that a method takes is relative to it.
pub struct Site {
    /// The gateway whose tokens this installation trusts.
    pub gateway: Gateway,
    /// The database of a shared log. Every command gets it as `TALON_POSTGRES_URL`.
    pub postgres_url: Option<String>,
    /// The HTTP hooks that its supervisors call.
    hooks: HookVersion,
    program: PathBuf,
    dir: TempDir,
}

/// What a command printed, and whether it exited with status 0.
#[derive(Debug)]
pub struct Output {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Site {
    /// Makes an empty directory under `parent`. Commands there run `program`.
    pub fn empty(program: &Path, parent: &Path) -> Result<Self> {
        let dir = TempDir::with_prefix_in("talon-", parent)?;
        Ok(Self {
            gateway: Gateway::new("key-1"),
            postgres_url: None,
            hooks: HookVersion::V1,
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

    /// Makes a second site with the same files, gateway, database and operator's keys, but no log.
    pub fn another_node(&self) -> Result<Self> {
        let parent = self.dir.path().parent().unwrap_or(self.dir.path());
        let empty = Self::empty(&self.program, parent)?;
        let node = Self {
            gateway: self.gateway.clone(),
            postgres_url: self.postgres_url.clone(),
            hooks: self.hooks,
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

    /// Has Talon ask for the second version of the HTTP hooks, and this site's supervisors call it.
    pub fn use_hooks_v2(&mut self) -> Result<()> {
        self.hooks = HookVersion::V2;
        self.add_to_openshell("http_hooks: v2")
    }

    /// Adds a line to the `openshell` block, such as `interceptor: {enabled: true}`.
    pub fn add_to_openshell(&self, line: &str) -> Result<()> {
        self.edit_config("    request_timeout:", &format!("    {line}\n    request_timeout:"))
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

    /// Writes an agent's file, bound to the sandbox of the same name. `more` follows the `agent`
    /// block.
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

    /// Returns the full path of a file in the site, whether or not it exists.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Reads a file as UTF-8.
    pub fn read(&self, name: &str) -> Result<String> {
        fs::read_to_string(self.path(name)).with_context(|| format!("cannot read {name}"))
    }

    /// Writes or replaces a file, and makes its directories.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        Ok(fs::write(path, content)?)
    }

    /// Replaces the first `from` in the configuration file. Fails if there is none.
    pub fn edit_config(&self, from: &str, to: &str) -> Result<()> {
        let config = self.read(CONFIG)?;
        ensure!(config.contains(from), "the configuration has no `{from}`");
        self.write(CONFIG, config.replacen(from, to, 1))
    }

    /// Returns the full path and the bytes of every file below a directory, in the order of names.
    pub fn files(&self, dir: &str) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        let mut files = Vec::new();
        for found in walkdir::WalkDir::new(self.path(dir)).sort_by_file_name() {
            let path = found?.into_path();
            if !path.is_file() {
                continue;
            }
            match fs::read(&path) {
                Ok(bytes) => files.push((path, bytes)),
                // A running server renames and removes temporary files, such as its next checkpoint.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(files)
    }

    /// Copies every file below one directory into another, which is emptied first.
    pub fn copy_dir(&self, from: &str, to: &str) -> Result<()> {
        if self.path(to).exists() {
            fs::remove_dir_all(self.path(to))?;
        }
        for found in walkdir::WalkDir::new(self.path(from)) {
            let source = found?.into_path();
            let target = self.path(to).join(source.strip_prefix(self.path(from))?);
            if source.is_dir() {
                fs::create_dir(target)?;
            } else {
                fs::copy(source, target)?;
            }
        }
        Ok(())
    }

    /// Changes one bit of the store where `text` first occurs. Returns the file and the offset.
    pub fn change_a_byte(&self, text: &str) -> Result<(PathBuf, usize)> {
        for (path, bytes) in self.files("data/store")? {
            if let Some(at) = bytes.windows(text.len()).position(|window| window == text.as_bytes())
            {
                // The rest of the file stays as it is, since a server may be appending to it.
                fs::File::options()
                    .write(true)
                    .open(&path)?
                    .write_all_at(&[bytes[at] ^ 1], at as u64)?;
                return Ok((path.strip_prefix(self.dir.path())?.into(), at));
            }
        }
        bail!("the store does not hold `{text}`")
    }

    /// Prepares `talon` with these words as its arguments. They are split at white space, with no
    /// quoting. The command is out of reach of the user's own installation and proxy.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(&self.program);
        for (name, _) in std::env::vars_os() {
            let is_of_a_proxy = name.to_ascii_lowercase().as_encoded_bytes().ends_with(b"_proxy");
            if is_of_a_proxy || name.as_encoded_bytes().starts_with(b"TALON_") {
                command.env_remove(name);
            }
        }
        command.args(words.split_whitespace()).current_dir(&self.dir).env("HOME", self.dir.path());
        command.env_remove("XDG_CONFIG_HOME");
        command.stdin(Stdio::null()).env("TALON_DRAIN_SECONDS", "3");
        if let Some(url) = &self.postgres_url {
            command.env("TALON_POSTGRES_URL", url);
        }
        command
    }

    /// Runs a command to its end. A command that fails is not an error here.
    pub fn try_run(&self, words: &str) -> Result<Output> {
        Output::of(&mut self.command(words))
    }

    /// Runs a command that must succeed, and returns its standard output.
    pub fn run(&self, words: &str) -> Result<String> {
        let Output { success, stdout, stderr } = self.try_run(words)?;
        ensure!(success, "`talon {words}` failed: {stdout}{stderr}");
        Ok(stdout)
    }

    /// Runs a command with `--json` added, and parses its output. The command must succeed.
    pub fn json(&self, words: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&format!("{words} --json"))?)?)
    }

    /// Starts a server with its API on a free port, and returns once it is ready.
    pub fn serve(&self) -> Result<Server> {
        self.serve_with(&mut self.command("serve --port 0"))
    }

    /// Starts `talon witness serve` on this port, with its directory in the site. 0 takes a free port.
    pub fn serve_witness(&self, name: &str, port: u16) -> Result<Server> {
        self.serve_with(
            &mut self.command(&format!("witness serve --dir witness --name {name} --port {port}")),
        )
    }

    /// Starts this `serve` command, and returns once it is ready. Its log is added to `serve.log`.
    pub fn serve_with(&self, command: &mut Command) -> Result<Server> {
        let log = fs::File::options().create(true).append(true).open(self.path("serve.log"))?;
        let mut child = command.stdout(Stdio::piped()).stderr(log).spawn()?;
        let lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        let mut server = Server { child, rest: String::new(), middleware: String::new() };
        for line in lines {
            match line?.split_once(": ") {
                Some(("REST API" | "Witness", url)) => server.rest = url.into(),
                Some(("OpenShell middleware", url)) => server.middleware = url.into(),
                Some(("Ready", _)) => return Ok(server),
                _ => {}
            }
        }
        bail!("the server did not start: {}", self.read("serve.log")?)
    }

    /// Makes later starts use this server's middleware port, as a registration needs.
    pub fn keep_port(&self, server: &Server) -> Result<()> {
        self.edit_config("127.0.0.1:0", server.middleware.trim_start_matches("https://"))
    }

    /// Returns a supervisor that calls `endpoint` and trusts this site's CA.
    pub fn supervisor(&self, endpoint: &str) -> Result<Supervisor> {
        let mut supervisor = Supervisor::new(endpoint, self.read("openshell/ca.pem")?.as_bytes())?;
        supervisor.hooks = self.hooks;
        Ok(supervisor)
    }
}

impl Output {
    /// Runs the command to its end. Fails if it cannot start, or prints anything but UTF-8.
    pub fn of(command: &mut Command) -> Result<Self> {
        let output = command.output()?;
        Ok(Self {
            success: output.status.success(),
            stdout: String::from_utf8(output.stdout)?,
            stderr: String::from_utf8(output.stderr)?,
        })
    }
}

/// A running `talon serve`. Dropping it kills it, with no chance to tidy up.
pub struct Server {
    /// The URL of the REST API or the witness, with no path.
    pub rest: String,
    /// The URL of the OpenShell middleware. It is empty if that is not enabled.
    pub middleware: String,
    child: Child,
}

impl Server {
    /// Returns the id of the server's process.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Freezes the process or lets it go on. Its connections stay open meanwhile.
    pub fn pause(&self, is_paused: bool) -> Result<()> {
        let signal = if is_paused { Signal::STOP } else { Signal::CONT };
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Asks the server to shut down, and waits. Fails unless it exits with status 0.
    pub async fn stop(self) -> Result<()> {
        kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        let status = self.exited().await?;
        ensure!(status.success(), "the server ended with {status}");
        Ok(())
    }

    /// Waits for the server to exit by itself.
    pub async fn exited(mut self) -> Result<ExitStatus> {
        Ok(tokio::task::spawn_blocking(move || self.child.wait()).await??)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A failure means that the process is gone already.
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
