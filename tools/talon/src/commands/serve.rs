//! `talon serve` opens the log, starts the listeners, and shuts them down in order.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use axum::Router;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use talon_api::{Listener, openshell, proxy, rest};
use talon_config::{Installation, OpenShell, Settings};
use talon_projections::FOLDS;
use talon_projections::evidence::Evidence;
use talon_runtime::{AdminKey, DataDir, Mode, Startup, Talon};
use tokio::net::{TcpListener, UnixListener};
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::client::lock_unless_served;
use crate::context::Context;
use crate::output::{bracketed, count, say};
use crate::signals::stop_requested;

/// How long the calls that are cut off at shutdown get to tell their callers so.
const FAREWELL: Duration = Duration::from_secs(2);
/// How long the server waits before it tries again to open a log that is unavailable.
const OPEN_RETRY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// The REST API's port. 0 takes a free one
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// The REST API's address
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// How long requests in flight get to finish at shutdown
    #[arg(long, env = "TALON_DRAIN_SECONDS", default_value_t = 25)]
    drain_seconds: u16,
    /// How long a caller may leave an answer unread before its connection is closed
    #[arg(
        long,
        env = "TALON_WRITE_TIMEOUT_SECONDS",
        default_value_t = 60,
        value_parser = clap::value_parser!(u16).range(1..)
    )]
    write_timeout_seconds: u16,
    /// The Go Talon needs this flag. Here the file decides.
    #[arg(long = "gateway", hide = true)]
    _gateway: bool,
}

/// The listeners that have been started.
#[derive(Default)]
struct Listeners {
    tasks: JoinSet<Result<()>>,
    /// Cancelling this makes each listener stop accepting, and finish its requests.
    shutdown: CancellationToken,
    /// The lines that tell the operator where the server listens.
    announcements: Vec<String>,
}

impl Listeners {
    /// Returns a future that is ready once the shutdown has begun.
    fn stopping(&self) -> WaitForCancellationFutureOwned {
        self.shutdown.clone().cancelled_owned()
    }

    /// Waits for every listener to finish its requests, and returns whether all did in this time.
    async fn end_within(&mut self, time: Duration) -> bool {
        let all_ended = async { while self.tasks.join_next().await.is_some() {} };
        tokio::time::timeout(time, all_ended).await.is_ok()
    }
}

impl Serve {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let installation = context.sources.installation()?;
        context.start_logging(&installation)?;
        raise_descriptor_limit();
        let dir = DataDir::new(&installation.data_dir);
        if !dir.has_log() {
            // With no last good policy to fall back on, fail before any key is made.
            context.config()?;
        }
        let talon = open(context, &installation, &dir).await?;
        talon.webhooks().describe_evidence_with(|entry| Some(json!(Evidence::of(entry)?)));
        let (socket, _open_dir) = dir.socket();
        let served = self.serve(&talon, &dir, &socket).await;
        // A socket that stays behind refuses connections, and the next server replaces it.
        fs::remove_file(socket).ok();
        talon.close().await?;
        served
    }

    /// Serves until a signal arrives, the writer fails or a listener ends.
    async fn serve(&self, talon: &Arc<Talon>, dir: &DataDir, socket: &Path) -> Result<()> {
        let stop = stop_requested()?;
        let mut listeners = self.start_listeners(talon, dir, socket).await?;

        let mut ended = None;
        tokio::select! {
            () = stop => {}
            () = talon.health().failed() => {}
            () = talon.run_timers() => {}
            listener = listeners.tasks.join_next() => ended = listener,
        }
        self.drain(talon, &mut listeners).await;
        match ended {
            Some(listener) => listener?,
            None => Ok(()),
        }
    }

    /// Starts every listener that the settings enable, and then prints their addresses.
    async fn start_listeners(
        &self,
        talon: &Arc<Talon>,
        dir: &DataDir,
        socket: &Path,
    ) -> Result<Listeners> {
        let mut listeners = Listeners::default();
        let active = talon.policy().active()?;
        let router = rest::router(talon.clone(), listeners.shutdown.clone());
        self.start_api(talon, &active.settings, router.clone(), &mut listeners).await?;
        if let Some(settings) = active.settings.openshell.clone() {
            self.start_middleware(talon, settings, &mut listeners).await?;
        }
        start_command_socket(socket, router, &mut listeners)?;

        for name in talon.health().missing_secrets().await? {
            tracing::warn!("the vault has no {name}, which only the proxy and REST need");
        }
        for name in talon.health().guessable_keys().await {
            tracing::warn!("{}", super::secrets::guessable_key(&name));
        }
        let agents = count(active.settings.profiles.len(), "agent");
        listeners.announcements.push(format!("Ready: {agents}, data in {}", dir.path().display()));
        // A server goes on when no one reads its output.
        say(listeners.announcements.join("\n")).ok();
        Ok(listeners)
    }

    /// Starts the port that the REST API, the console, MCP and the proxy share.
    async fn start_api(
        &self,
        talon: &Arc<Talon>,
        settings: &Settings,
        mut router: Router,
        listeners: &mut Listeners,
    ) -> Result<()> {
        let listener = bind(&format!("{}:{}", bracketed(&self.host), self.port), "--port").await?;
        let tls = match &settings.api_tls {
            Some(tls) => Some(rest::tls_acceptor(tls).map_err(anyhow::Error::msg)?),
            None => None,
        };
        let scheme = if tls.is_some() { "https" } else { "http" };
        let address = listener.local_addr()?;
        if tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!(
                "keys cross the network in clear text; set api.tls, or put TLS in front"
            );
        }
        listeners.announcements.extend([
            format!("REST API: {scheme}://{address}"),
            format!("Console: {scheme}://{address}/console"),
            format!("MCP: {scheme}://{address}/mcp"),
        ]);
        if let Some(settings) = &settings.proxy {
            let prefix = &settings.prefix;
            listeners.announcements.push(format!("Proxy: {scheme}://{address}{prefix}/<provider>"));
            router = proxy::root_router(talon.clone()).fallback_service(router);
            router = proxy::router(talon.clone(), prefix).fallback_service(router);
        }
        let api = rest::serve(self.limited(listener), tls, router, listeners.stopping());
        listeners.tasks.spawn(async {
            api.await;
            Ok(())
        });
        Ok(())
    }

    async fn start_middleware(
        &self,
        talon: &Arc<Talon>,
        settings: OpenShell,
        listeners: &mut Listeners,
    ) -> Result<()> {
        let transport = openshell::transport(settings.tls.as_ref())?;
        let listener = bind(&settings.listen, "gateway.openshell.listen").await?;
        let scheme = if settings.tls.is_some() { "https" } else { "http" };
        let address = listener.local_addr()?;
        listeners.announcements.push(format!("OpenShell middleware: {scheme}://{address}"));
        let middleware = openshell::serve(
            talon.clone(),
            settings,
            (transport, self.limited(listener)),
            listeners.stopping(),
        );
        listeners.tasks.spawn(async { Ok(middleware.await?) });
        Ok(())
    }

    /// Lets the requests in flight finish, and cuts off those that outlast `--drain-seconds`.
    async fn drain(&self, talon: &Talon, listeners: &mut Listeners) {
        tracing::info!("shutting down");
        listeners.shutdown.cancel();
        if !listeners.end_within(Duration::from_secs(self.drain_seconds.into())).await {
            talon.interrupt_calls();
            tracing::warn!("the drain is over, so the calls that are still open end in an error");
            listeners.end_within(FAREWELL).await;
        }
    }

    /// Wraps a listener so that it closes a connection whose caller leaves an answer unread.
    fn limited(&self, listener: TcpListener) -> Listener {
        Listener::new(listener, Duration::from_secs(self.write_timeout_seconds.into()))
    }
}

/// Each open stream takes two descriptors, and the usual soft limit is only 1,024.
fn raise_descriptor_limit() {
    let most = getrlimit(Resource::Nofile).maximum;
    // If the limit cannot be raised, the server works within the one that it has.
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).ok();
}

/// Opens the log to serve it. It keeps trying while the fault may pass, as a database's absence may.
async fn open(context: &Context, installation: &Installation, dir: &DataDir) -> Result<Arc<Talon>> {
    let program = std::env::current_exe().context("cannot find this program's own file")?;
    talon_runtime::read_pdfs_with(program, vec![crate::READ_PDF.into()]);
    let mut last_warning = String::new();
    loop {
        let lock = lock_unless_served(dir, true).await?;
        let lock = lock
            .with_context(|| format!("a server is already running on {}", dir.path().display()))?;
        let startup = Startup {
            sources: context.sources.clone(),
            installation: installation.clone(),
            admin_key: AdminKey::to_serve(installation)?,
            mode: Mode::Serve,
            lock,
            projections: FOLDS,
        };
        match Talon::start(startup).await {
            Err(fault) if fault.may_pass() => {
                let warning = fault.to_string();
                if warning != last_warning {
                    tracing::warn!("{warning}; Talon keeps trying");
                    last_warning = warning;
                }
                tokio::time::sleep(OPEN_RETRY).await;
            }
            opened => return Ok(opened?),
        }
    }
}

/// Serves the REST router on the socket in the data directory, which commands use.
fn start_command_socket(socket: &Path, router: Router, listeners: &mut Listeners) -> Result<()> {
    // This process holds the directory's lock, so a socket that is there is a dead server's.
    // Usually there is none, and one that cannot be removed makes the bind fail.
    fs::remove_file(socket).ok();
    let listener =
        UnixListener::bind(socket).with_context(|| format!("cannot make {}", socket.display()))?;
    fs::set_permissions(socket, Permissions::from_mode(0o600))?;
    let commands = axum::serve(listener, router).with_graceful_shutdown(listeners.stopping());
    listeners.tasks.spawn(async { Ok(commands.await?) });
    Ok(())
}

/// Listens on `address`. A failure names `setting`, with which the operator can change it.
pub(super) async fn bind(address: &str, setting: &str) -> Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address} (see {setting})"))
}
