//! Finds the files, and the few settings that are needed even when the files are broken.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};

use secrecy::SecretString;

use crate::Problem;
use crate::yaml::Document;

pub const CONFIG_FILE: &str = "talon.config.yaml";
pub const AGENT_FILE: &str = "agent.talon.yaml";

/// Where the configuration comes from. It does not change while Talon runs.
#[derive(Clone)]
pub struct Sources {
    pub config_file: PathBuf,
    /// The user named the file, or it was there at the start. Otherwise it may be absent.
    required: bool,
    /// Another file to take the `gateway:` block from.
    pub(crate) gateway_file: Option<PathBuf>,
    variables: BTreeMap<String, String>,
}

/// Enough to open the data directory.
#[derive(Debug, Clone)]
pub struct Installation {
    pub data_dir: PathBuf,
    pub signing_key: Option<SecretString>,
    pub secrets_key: Option<SecretString>,
    pub admin_key: Option<SecretString>,
    pub agents: AgentSource,
    pub log_level: Option<String>,
    pub log_format: Option<String>,
    /// With it, the data directory holds a copy of a log that several nodes share.
    pub postgres_url: Option<SecretString>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AgentSource {
    Dir(PathBuf),
    File { path: PathBuf, named: bool },
}

fn absolute(path: &Path) -> PathBuf {
    path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

impl Sources {
    /// `variables` is the environment. An empty variable counts as unset.
    pub fn discover(
        config_file: Option<&Path>,
        gateway_file: Option<&Path>,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        let wanted = |(name, value): &(String, String)| {
            (name.starts_with("TALON_") || name == "HOME") && !value.is_empty()
        };
        let variables = variables.into_iter().filter(wanted).collect();
        let here = absolute(Path::new(CONFIG_FILE));
        let mut sources =
            Self { config_file: here.clone(), required: false, gateway_file: None, variables };
        let at_home = sources.home().map(|home| home.join(".talon").join(CONFIG_FILE));
        let found = at_home.filter(|at_home| !here.exists() && at_home.exists());
        sources.config_file = config_file.map(absolute).or(found).unwrap_or(here);
        sources.required = config_file.is_some() || sources.config_file.exists();
        let gateway_file = gateway_file.or(sources.variable("gateway_config").map(Path::new));
        sources.gateway_file = gateway_file.map(absolute).filter(|it| *it != sources.config_file);
        sources
    }

    fn home(&self) -> Option<&Path> {
        self.variables.get("HOME").map(Path::new)
    }

    /// `TALON_<KEY>` overrides the top-level key of that name.
    pub(crate) fn variable(&self, key: &str) -> Option<&str> {
        self.variables.get(&format!("TALON_{}", key.to_uppercase())).map(String::as_str)
    }

    /// A path as a file gives it: from that file's directory, or from `~`.
    pub(crate) fn resolve(&self, file: &Path, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let from_home =
            self.home().zip(path.strip_prefix("~").ok()).map(|(home, it)| home.join(it));
        absolute(&from_home.unwrap_or_else(|| file.parent().unwrap_or(file).join(path)))
    }

    pub(crate) fn read_config(&self) -> Result<Document, Problem> {
        match self.required || self.config_file.exists() {
            true => Document::read(&self.config_file),
            false => Ok(Document::empty(&self.config_file)),
        }
    }

    /// Works on a file that does not parse too, by reading a key's line alone. That is how a
    /// restart finds the log, and in it the last good policy.
    pub fn installation(&self) -> Result<Installation, Problem> {
        let problem = match self.read_config() {
            Ok(config) => return self.installation_in(&config),
            Err(problem) => problem,
        };
        let bytes = std::fs::read(&self.config_file).map_err(|_| problem.clone())?;
        let text = String::from_utf8_lossy(&bytes);
        let wanted = [
            "data_dir",
            "signing_key",
            "secrets_key",
            "agents_dir",
            "default_policy",
            "postgres_url",
            "log: {",
        ];
        let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim_start());
        let lines: Vec<_> =
            lines.filter(|it| wanted.iter().any(|key| it.starts_with(key))).collect();
        let config = Document::parse(&self.config_file, lines.join("\n").as_bytes());
        config.and_then(|config| self.installation_in(&config)).map_err(|_| problem)
    }

    pub(crate) fn installation_in(&self, config: &Document) -> Result<Installation, Problem> {
        let in_file = |key: &str| config.root.child(key)?.scalar().filter(|it| !it.is_empty());
        let text = |key: &str| self.variable(key).or_else(|| in_file(key)).map(str::to_owned);
        let path = |key: &str| {
            let from_variable = self.variable(key).map(|path| self.resolve(Path::new("."), path));
            from_variable.or_else(|| Some(self.resolve(&config.path, in_file(key)?)))
        };
        let data_dir = path("data_dir").or_else(|| Some(self.home()?.join(".talon")));
        let no_home = || config.problem("data_dir", "set it, since HOME is not set");
        let agents = match (path("agents_dir"), path("default_policy")) {
            (Some(dir), _) => AgentSource::Dir(dir),
            (None, Some(path)) => AgentSource::File { path, named: true },
            (None, None) => {
                AgentSource::File { path: self.resolve(&config.path, AGENT_FILE), named: false }
            }
        };
        Ok(Installation {
            data_dir: data_dir.ok_or_else(no_home)?,
            signing_key: text("signing_key").map(Into::into),
            secrets_key: text("secrets_key").map(Into::into),
            admin_key: self.variable("admin_key").map(Into::into),
            agents,
            log_level: text("log_level"),
            log_format: text("log_format"),
            postgres_url: self
                .variable("postgres_url")
                .or_else(|| config.root.child("log")?.child("postgres_url")?.scalar())
                .or_else(|| in_file("postgres_url"))
                .filter(|it| !it.is_empty())
                .map(Into::into),
        })
    }
}
