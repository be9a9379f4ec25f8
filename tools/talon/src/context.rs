//! The options that every command takes, and the configuration and logging that they select.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use talon_config::{Config, Installation, Sources};
use talon_runtime::{DataDir, Fault, History};
use url::Url;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Options {
    /// The configuration file [default: ./talon.config.yaml, then ~/.talon/talon.config.yaml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Take the `gateway:` block from this file instead
    #[arg(long, global = true, value_name = "FILE")]
    gateway_config: Option<PathBuf>,
    /// Call the server at this URL, instead of using the data directory
    #[arg(long, global = true)]
    pub(crate) url: Option<Url>,
    /// Trust this CA for an https --url
    #[arg(long, global = true, requires = "url", value_name = "FILE")]
    pub(crate) ca_file: Option<PathBuf>,
    /// error, warn, info, debug or trace [default: info]
    #[arg(long, global = true, value_name = "LEVEL")]
    log_level: Option<String>,
    #[arg(long, global = true, value_parser = ["console", "json"], value_name = "FORMAT")]
    log_format: Option<String>,
    /// The same as --log-level debug
    #[arg(short, long, global = true)]
    verbose: bool,
}

/// What every command is given: the global options, and the files that they point to.
pub(crate) struct Context {
    pub(crate) options: Options,
    pub(crate) sources: Sources,
}

/// Finds the configuration from the given paths, this process's environment and the usual places.
pub(crate) fn discover(config: Option<&Path>, gateway_config: Option<&Path>) -> Sources {
    let environment = std::env::vars_os().map(|(name, value)| {
        (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned())
    });
    Sources::discover(config, gateway_config, environment)
}

impl Context {
    pub(crate) fn new(options: Options) -> Self {
        let sources = discover(options.config.as_deref(), options.gateway_config.as_deref());
        Self { options, sources }
    }

    /// Returns the file that `--config` names, if it names one.
    pub(crate) fn named_config(&self) -> Option<&Path> {
        self.options.config.as_deref()
    }

    /// Loads and validates the files. The error lists every problem in them.
    pub(crate) fn config(&self) -> Result<Config> {
        Ok(self.sources.load().config.map_err(Fault::Config)?)
    }

    /// Opens the installation's log for a replay, and leaves a running server its disk reserve.
    pub(crate) fn history(&self, installation: &Installation) -> Result<History, Fault> {
        History::of_directory_leaving(installation, || DataDir::configured_reserve(&self.sources))
    }

    /// Prints progress to standard error while a command opens the log, which can take as long as
    /// a server's start.
    pub(crate) fn show_progress(&self) {
        use tracing_subscriber::prelude::*;
        let lines = tracing_subscriber::fmt::layer()
            .without_time()
            .with_level(false)
            .with_target(false)
            .log_internal_errors(false)
            .with_writer(std::io::stderr);
        let progress = tracing_subscriber::filter::Targets::new()
            .with_target(talon_engine::PROGRESS_TARGET, tracing::Level::INFO);
        // It fails only if the command has opened the log before, and so shows progress already.
        tracing_subscriber::registry().with(lines).with(progress).try_init().ok();
    }

    /// Starts the server's logging. Only Talon's own messages are logged, so that no library can
    /// put a header or a body there.
    pub(crate) fn start_logging(&self, installation: &Installation) -> Result<()> {
        self.start_logging_with(
            installation.log_level.as_deref(),
            installation.log_format.as_deref(),
        )
    }

    /// The same with these defaults in place of an installation's.
    pub(crate) fn start_logging_with(
        &self,
        level: Option<&str>,
        format: Option<&str>,
    ) -> Result<()> {
        use tracing_subscriber::prelude::*;
        let options = &self.options;
        let verbose = options.verbose.then_some("debug");
        let level = options.log_level.as_deref().or(verbose).or(level);
        let Ok(level) = level.unwrap_or("info").parse::<tracing::Level>() else {
            bail!("the log level is error, warn, info, debug or trace");
        };
        let layer =
            tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
        let format = options.log_format.as_deref().or(format);
        let is_json = format.is_some_and(|format| format.eq_ignore_ascii_case("json"));
        let layer = if is_json { layer.json().boxed() } else { layer.boxed() };
        let ours = tracing_subscriber::filter::Targets::new().with_target("talon", level);
        tracing_subscriber::registry().with(layer).with(ours).init();
        Ok(())
    }
}
