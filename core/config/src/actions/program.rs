//! Decides which programs an agent's file may run as MCP servers. Writing that file must never be enough
//! to run code, so the installation's own file lists them.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use talon_domain::ids::SecretName;

use super::flaw::{Flaw, flaw};
use crate::problem::Report;
use crate::yaml::Document;
use crate::{Problem, Program, Sources};

const COMMANDS_MAX: usize = 256;
/// This bounds a command's words and its variables together.
const COMMAND_BYTES_MAX: usize = 64 * 1024;

/// These programs run whatever their arguments name.
const LAUNCHERS: [&str; 24] = [
    "bash", "bun", "bunx", "dash", "deno", "docker", "dotnet", "env", "java", "node", "npm", "npx",
    "perl", "php", "pipx", "pnpm", "podman", "python", "ruby", "sh", "uv", "uvx", "yarn", "zsh",
];

/// A variable with one of these names makes a loader, a runtime or a common tool run other code, or
/// trust another place to download it from.
const LOADING_VARIABLES: [&str; 28] = [
    "BASHOPTS",
    "BASH_ENV",
    "BROWSER",
    "CLASSPATH",
    "CURL_CA_BUNDLE",
    "DOTNET_STARTUP_HOOKS",
    "EDITOR",
    "ENV",
    "GCONV_PATH",
    "GIT_ASKPASS",
    "GIT_EDITOR",
    "GIT_PAGER",
    "HOME",
    "JAVA_HOME",
    "JAVA_TOOL_OPTIONS",
    "JDK_JAVA_OPTIONS",
    "OPENSSL_CONF",
    "OPENSSL_MODULES",
    "PAGER",
    "PATH",
    "PHPRC",
    "REQUESTS_CA_BUNDLE",
    "SHELL",
    "SHELLOPTS",
    "SSH_ASKPASS",
    "VIRTUAL_ENV",
    "ZDOTDIR",
    "_JAVA_OPTIONS",
];
/// So does one whose name starts with one of these.
const LOADING_PREFIXES: [&str; 25] = [
    "BUN_",
    "CORECLR_",
    "COREPACK_",
    "DENO_",
    "DOCKER_",
    "DYLD_",
    "GEM_",
    "GIT_CONFIG",
    "GIT_EX",
    "GIT_PROXY",
    "GIT_PYTHON",
    "GIT_SSH",
    "GIT_SSL",
    "LD_",
    "NODE_",
    "NPM_CONFIG_",
    "PERL",
    "PIP_",
    "PNPM_",
    "PYTHON",
    "RUBY",
    "SSL_CERT_",
    "UV_",
    "XDG_CONFIG_",
    "YARN_",
];
/// These start like those, and load nothing.
const HARMLESS_VARIABLES: [&str; 4] =
    ["NODE_ENV", "PYTHONIOENCODING", "PYTHONUNBUFFERED", "PYTHONUTF8"];

/// One entry of `mcp.allowed_commands`.
struct AllowedCommand {
    /// A name to look for in `PATH`, or an absolute path.
    program: PathBuf,
    first_arguments: Vec<String>,
}

pub(crate) struct AllowedCommands {
    commands: Vec<AllowedCommand>,
    sources: Sources,
}

impl AllowedCommands {
    pub(crate) fn read(
        entries: Vec<String>,
        sources: &Sources,
        document: &Document,
        report: &mut Report,
    ) -> Result<Self, Problem> {
        if entries.len() > COMMANDS_MAX {
            return Err(document.problem("mcp.allowed_commands", format!("at most {COMMANDS_MAX}")));
        }
        let mut allowed = Self { commands: Vec::new(), sources: sources.clone() };
        for (index, entry) in entries.iter().enumerate() {
            let key = format!("mcp.allowed_commands.{index}");
            let words = shlex::split(entry).unwrap_or_default();
            let Some((program, first_arguments)) = words.split_first() else {
                return Err(document.problem(&key, "expected a program, with any quotes closed"));
            };
            let program = allowed.locate(program, &document.path);
            if first_arguments.is_empty() && is_a_launcher(&program) {
                let message = "this program runs whatever its arguments name, so any agent's file can \
                    run any code; add the arguments that name the server";
                report.warnings.push(document.problem(&key, message));
            }
            allowed
                .commands
                .push(AllowedCommand { program, first_arguments: first_arguments.into() });
        }
        Ok(allowed)
    }

    /// Checks the command and the variables of a source in the agent's file at `file`.
    pub(super) fn program(
        &self,
        command: Vec<String>,
        variables: BTreeMap<String, String>,
        secrets: BTreeMap<String, SecretName>,
        file: &Path,
    ) -> Result<Program, Flaw> {
        check_texts(&command, &variables)?;
        for name in variables.keys() {
            check_variable(name).map_err(|message| Flaw::new("env", message))?;
        }
        for name in secrets.keys() {
            check_variable(name).map_err(|message| Flaw::new("secrets", message))?;
            if variables.contains_key(name) {
                return flaw("secrets", &format!("env has {name} too"));
            }
        }
        let Some((written, arguments)) = command.split_first() else {
            return flaw("command", "required");
        };
        let program = self.locate(written, file);
        let allows_it = |allowed: &AllowedCommand| {
            allowed.program == program && arguments.starts_with(&allowed.first_arguments)
        };
        if !self.commands.iter().any(allows_it) {
            let advice = if written.contains(' ') {
                "write the program and each argument as entries of their own"
            } else {
                "add the program there in the same form as here, either by name or by path"
            };
            let file = self.sources.config_file.display();
            let message =
                format!("no entry of mcp.allowed_commands in {file} allows this command; {advice}");
            return flaw("command", &message);
        }
        Ok(Program {
            path: self.below_the_config(&program),
            arguments: arguments.into(),
            directory: self.below_the_config(&self.sources.resolve(file, ".")),
            variables,
            secrets,
        })
    }

    /// A name without a `/` stays as it is. A path is resolved from the file that holds it, by its text
    /// alone, so that the path which is compared is the one that is run.
    fn locate(&self, program: &str, file: &Path) -> PathBuf {
        if !program.contains('/') {
            return program.into();
        }
        let mut located = PathBuf::new();
        for component in self.sources.resolve(file, program).components() {
            if component == Component::ParentDir {
                located.pop();
            } else {
                located.push(component);
            }
        }
        located
    }

    /// The nodes of one log share these settings, and may each keep their files in another place.
    fn below_the_config(&self, path: &Path) -> PathBuf {
        let base = self.sources.config_file.parent();
        match base.and_then(|base| path.strip_prefix(base).ok()) {
            Some(relative) => Path::new(".").join(relative),
            None => path.into(),
        }
    }
}

fn is_a_launcher(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let without_version =
        name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.');
    LAUNCHERS.contains(&without_version)
}

fn check_texts(command: &[String], variables: &BTreeMap<String, String>) -> Result<(), Flaw> {
    let texts = || command.iter().chain(variables.keys()).chain(variables.values());
    if texts().map(String::len).sum::<usize>() > COMMAND_BYTES_MAX {
        return flaw("command", "with its variables, it has at most 64 KiB");
    }
    if texts().any(|text| text.contains('\0')) {
        return flaw("command", "neither it nor a variable can hold a NUL character");
    }
    Ok(())
}

fn check_variable(name: &str) -> Result<(), String> {
    let is_in_a_name = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    if name.is_empty() || !name.bytes().all(is_in_a_name) {
        return Err("a variable's name has letters, digits and `_`".into());
    }
    let in_capitals = name.to_ascii_uppercase();
    let loads_code = LOADING_VARIABLES.contains(&in_capitals.as_str())
        || LOADING_PREFIXES.iter().any(|prefix| in_capitals.starts_with(prefix));
    if loads_code && !HARMLESS_VARIABLES.contains(&name) {
        return Err(format!(
            "{name} can make a program run other code; set it in a script that \
             mcp.allowed_commands lists"
        ));
    }
    Ok(())
}
