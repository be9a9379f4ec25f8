//! Finds the files, and the few settings that are needed even when the files are broken.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};

use secrecy::SecretString;

use crate::Problem;
use crate::salvage::{self, LostKey};
use crate::yaml::Document;

/// The name of the installation's file.
pub const CONFIG_FILE: &str = "talon.config.yaml";
/// The name of each agent's file.
pub const AGENT_FILE: &str = "agent.talon.yaml";

/// Where the configuration comes from. It does not change while Talon runs.
#[derive(Clone)]
pub struct Sources {
    /// An absolute path. There may be no file at it.
    pub config_file: PathBuf,
    /// The user named the file, or it was there at the start. Otherwise it may be absent.
    required: bool,
    /// Another file to take the `gateway:` block from.
    pub(crate) gateway_file: Option<PathBuf>,
    variables: BTreeMap<String, String>,
}

/// The settings that are enough to open the data directory. Variables override the file.
#[derive(Debug, Clone)]
pub struct Installation {
    pub data_dir: PathBuf,
    /// With `None`, the key is in a file in the data directory. So it is for the next two.
    pub signing_key: Option<SecretString>,
    pub secrets_key: Option<SecretString>,
    pub admin_key: Option<SecretString>,
    pub agents: AgentSource,
    pub log_level: Option<String>,
    pub log_format: Option<String>,
    /// If this is set, the data directory holds a copy of a log that several nodes share.
    pub postgres_url: Option<SecretString>,
}

/// Where the agents' files are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AgentSource {
    /// Every agent's file below this directory.
    Dir(PathBuf),
    /// One file. It may be absent, unless the configuration has `named` it.
    File { path: PathBuf, named: bool },
}

fn absolute(path: &Path) -> PathBuf {
    path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

impl Sources {
    /// Takes the named file, or else the one in the current directory, or else that in `~/.talon`.
    ///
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
        sources.gateway_file =
            gateway_file.map(absolute).filter(|file| *file != sources.config_file);
        sources
    }

    fn home(&self) -> Option<&Path> {
        self.variables.get("HOME").map(Path::new)
    }

    /// `TALON_<KEY>` overrides the top-level key of that name.
    pub(crate) fn variable(&self, key: &str) -> Option<&str> {
        self.variables.get(&variable_name(key)).map(String::as_str)
    }

    /// A path as a file gives it: from that file's directory, or from `~`.
    pub(crate) fn resolve(&self, file: &Path, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        if let Some(home) = self.home()
            && let Ok(below_home) = path.strip_prefix("~")
        {
            return absolute(&home.join(below_home));
        }
        absolute(&file.parent().unwrap_or(file).join(path))
    }

    pub(crate) fn read_config(&self) -> Result<Document, Problem> {
        if self.required || self.config_file.exists() {
            Document::read(&self.config_file)
        } else {
            Ok(Document::empty(&self.config_file))
        }
    }

    /// Where the log is, and its keys.
    ///
    /// This works on a file that does not parse too, which is how a restart finds the log, and in it
    /// the last good policy. It fails if the mistake hides one of these settings, unless a variable
    /// gives that setting.
    pub fn installation(&self) -> Result<Installation, Problem> {
        match self.read_config() {
            Ok(config) => self.installation_in(&config),
            Err(problem) => self.installation_despite(problem),
        }
    }

    pub(crate) fn installation_in(&self, config: &Document) -> Result<Installation, Problem> {
        let installation = self.installation_from(|key| salvage::setting_in(&config.root, key));
        installation.ok_or_else(|| config.problem("data_dir", "set it, since HOME is not set"))
    }

    /// `problem` says why the file does not load, and is the error if nothing can be salvaged.
    fn installation_despite(&self, problem: Problem) -> Result<Installation, Problem> {
        let Ok(bytes) = std::fs::read(&self.config_file) else { return Err(problem) };
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let mut wanted = salvage::KEYS.to_vec();
        wanted.retain(|key| self.variable(key).is_none());
        match salvage::settings(&text, &wanted) {
            Ok(found) => {
                self.installation_from(|key| found.get(key).map(String::as_str)).ok_or(problem)
            }
            Err(LostKey(key)) => {
                let variable = variable_name(key);
                let advice = format!("`{key}` cannot be read, so mend the file or set {variable}");
                Err(Problem { message: format!("{}; {advice}", problem.message), ..problem })
            }
        }
    }

    /// `in_file` gives a setting as the file has it. `None` if nothing says where the data is.
    fn installation_from<'f>(
        &self,
        in_file: impl Fn(&str) -> Option<&'f str>,
    ) -> Option<Installation> {
        let text = |key: &str| self.variable(key).or_else(|| in_file(key)).map(str::to_owned);
        let path = |key: &str| match self.variable(key) {
            Some(path) => Some(self.resolve(Path::new("."), path)),
            None => Some(self.resolve(&self.config_file, in_file(key)?)),
        };
        let agents = if let Some(dir) = path("agents_dir") {
            AgentSource::Dir(dir)
        } else if let Some(path) = path("default_policy") {
            AgentSource::File { path, named: true }
        } else {
            AgentSource::File { path: self.resolve(&self.config_file, AGENT_FILE), named: false }
        };
        Some(Installation {
            data_dir: path("data_dir").or_else(|| Some(self.home()?.join(".talon")))?,
            signing_key: text("signing_key").map(Into::into),
            secrets_key: text("secrets_key").map(Into::into),
            admin_key: self.variable("admin_key").map(Into::into),
            agents,
            log_level: text("log_level"),
            log_format: text("log_format"),
            postgres_url: text("postgres_url").map(Into::into),
        })
    }
}

fn variable_name(key: &str) -> String {
    format!("TALON_{}", key.to_uppercase())
}
