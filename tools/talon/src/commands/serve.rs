//! `talon serve`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use talon_api::{Listener, openshell, proxy, rest};
use talon_projections::FOLDS;
use talon_runtime::{AdminKey, DataDir, Mode, Talon};
use tokio::net::{TcpListener, UnixListener};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::client::lock_unless_served;
use crate::context::Context;
use crate::output::{count, say};

/// How long the calls that are cut off at shutdown get to tell their callers so.
const FAREWELL: Duration = Duration::from_secs(2);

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

impl Serve {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let installation = context.sources.installation()?;
        context.start_logging(&installation)?;
        // Each open stream takes two descriptors, and the usual soft limit is 1,024.
        let most = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).ok();
        let dir = DataDir::new(&installation.data_dir);
        if !dir.has_log() {
            // With no last good policy to fall back on, fail before any key is made.
            context.config()?;
        }
        let mut told = None;
        let talon = loop {
            let lock = lock_unless_served(&dir, true).await?;
            let lock = lock.with_context(|| {
                format!("a server is already running on {}", dir.path().display())
            })?;
            let (sources, admin_key) =
                (context.sources.clone(), AdminKey::to_serve(&installation)?);
            match Talon::open(sources, installation.clone(), admin_key, (Mode::Serve, lock), FOLDS)
                .await
            {
                Err(fault) if fault.may_pass() => {
                    if told.replace(fault.to_string()) != Some(fault.to_string()) {
                        tracing::warn!("{fault}; Talon keeps trying");
                    }
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
                opened => break opened?,
            }
        };
        let (socket, _open_dir) = dir.socket();
        let served = self.serve(&talon, &dir, &socket).await;
        fs::remove_file(socket).ok();
        talon.close().await?;
        served
    }

    async fn serve(
        &self,
        talon: &Arc<Talon>,
        dir: &DataDir,
        socket: &std::path::Path,
    ) -> Result<()> {
        let (shutdown, mut listeners) = (CancellationToken::new(), JoinSet::<Result<()>>::new());
        let stopping = || shutdown.clone().cancelled_owned();
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let (active, mut addresses) = (talon.active()?, Vec::new());

        let listener = bind(&format!("{}:{}", bracketed(&self.host), self.port), "--port").await?;
        let tls = active
            .settings
            .api_tls
            .as_ref()
            .map(rest::tls_acceptor)
            .transpose()
            .map_err(anyhow::Error::msg)?;
        let (scheme, address) =
            (if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
        if tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!(
                "keys cross the network in clear text; set api.tls, or put TLS in front"
            );
        }
        addresses.push(format!("REST API: {scheme}://{address}"));
        addresses.push(format!("Console: {scheme}://{address}/console"));
        addresses.push(format!("MCP: {scheme}://{address}/mcp"));
        let router = rest::router(talon.clone(), shutdown.clone());
        let mut public = router.clone();
        if let Some(settings) = &active.settings.proxy {
            addresses.push(format!("Proxy: {scheme}://{address}{}/<provider>", settings.prefix));
            public = proxy::router(talon.clone(), &settings.prefix).fallback_service(public);
        }
        let api = rest::serve(self.limited(listener), tls, public, stopping());
        listeners.spawn(async {
            api.await;
            Ok(())
        });

        if let Some(settings) = active.settings.openshell.clone() {
            let transport = openshell::transport(settings.tls.as_ref())?;
            let listener = bind(&settings.listen, "gateway.openshell.listen").await?;
            let scheme = if settings.tls.is_some() { "https" } else { "http" };
            addresses.push(format!("OpenShell middleware: {scheme}://{}", listener.local_addr()?));
            let middleware = openshell::serve(
                talon.clone(),
                settings,
                (transport, self.limited(listener)),
                stopping(),
            );
            listeners.spawn(async { Ok(middleware.await?) });
        }

        // This process holds the directory's lock, so a socket that is there is a dead server's.
        fs::remove_file(socket).ok();
        let listener = UnixListener::bind(socket)
            .with_context(|| format!("cannot make {}", socket.display()))?;
        fs::set_permissions(socket, Permissions::from_mode(0o600))?;
        let commands = axum::serve(listener, router).with_graceful_shutdown(stopping());
        listeners.spawn(async { Ok(commands.await?) });

        for name in talon.missing_secrets().await? {
            tracing::warn!("the vault has no {name}, which only the proxy and REST need");
        }
        let agents = count(active.settings.profiles.len(), "agent");
        addresses.push(format!("Ready: {agents}, data in {}", dir.path().display()));
        // A server goes on when no one reads its output.
        say(addresses.join("\n")).ok();
        drop(active);

        let mut ended = None;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            () = talon.engine().failed() => {}
            () = talon.run_timers() => {}
            listener = listeners.join_next() => ended = listener,
        }
        tracing::info!("shutting down");
        shutdown.cancel();
        if !end_within(&mut listeners, Duration::from_secs(self.drain_seconds.into())).await {
            tracing::warn!("the drain is over, so the calls that are still open end in an error");
            talon.interrupt_calls();
            end_within(&mut listeners, FAREWELL).await;
        }
        ended.transpose()?.unwrap_or(Ok(()))
    }

    fn limited(&self, listener: TcpListener) -> Listener {
        Listener::new(listener, Duration::from_secs(self.write_timeout_seconds.into()))
    }
}

/// Whether the listeners have finished all their requests in this time.
async fn end_within(listeners: &mut JoinSet<Result<()>>, time: Duration) -> bool {
    let all_ended = async { while listeners.join_next().await.is_some() {} };
    tokio::time::timeout(time, all_ended).await.is_ok()
}

/// An IPv6 address as it stands before a port.
pub(super) fn bracketed(host: &str) -> String {
    if host.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{host}]") } else { host.into() }
}

async fn bind(address: &str, setting: &str) -> Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address} (see {setting})"))
}
