//! A scratch PostgreSQL server, from the machine's own programs.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::Output;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Postgres {
    pub url: String,
    dir: TempDir,
}

fn succeed(command: &mut Command) -> Result<String> {
    let output = Output::of(command)
        .with_context(|| format!("cannot run {:?}; install PostgreSQL", command.get_program()))?;
    ensure!(
        output.success,
        "{:?} failed: {}{}",
        command.get_program(),
        output.stdout,
        output.stderr
    );
    Ok(output.stdout)
}

/// What `psql` prints, a row on each line.
pub fn sql(url: &str, statement: &str) -> Result<String> {
    succeed(Command::new("psql").args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-c", statement, url]))
        .map(|it| it.trim().into())
}

impl Postgres {
    /// `settings` are lines of `postgresql.conf`, and `files` lie beside it.
    pub fn start(settings: &str, files: &[(&str, String)]) -> Result<Self> {
        let (port, dir) = (TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(), TempDir::new()?);
        let server = Self { url: format!("postgres://talon@127.0.0.1:{port}/postgres"), dir };
        let hand_over = |path: &Path| std::os::unix::fs::chown(path, owner(), None);
        hand_over(server.dir.path())?;
        succeed(server.program("initdb").args([
            "--no-sync",
            "--auth=trust",
            "--username=talon",
            "--no-locale",
        ]))?;
        let settings = format!(
            "listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = ''\n{settings}\n"
        );
        for (name, text) in files.iter().chain([&("postgresql.auto.conf", settings)]) {
            let path = server.dir.path().join(name);
            std::fs::write(&path, text)?;
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600))?;
            hand_over(&path)?;
        }
        server.resume().map(|()| server)
    }

    /// Debian keeps the server's programs off the PATH.
    fn program(&self, name: &str) -> Command {
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let found =
            versions.map(|it| it.path().join("bin").join(name)).filter(|it| it.exists()).max();
        let mut command = Command::new(found.unwrap_or_else(|| PathBuf::from(name)));
        command.env("PGDATA", self.dir.path()).current_dir(self.dir.path());
        owner().map(|it| command.uid(it));
        command
    }

    pub fn resume(&self) -> Result<()> {
        succeed(self.program("pg_ctl").args(["start", "--log", "server.log"])).map(drop)
    }

    /// With no chance to tidy up.
    pub fn crash(&self) -> Result<()> {
        succeed(self.program("pg_ctl").args(["stop", "--mode", "immediate"])).map(drop)
    }
}

fn owner() -> Option<u32> {
    rustix::process::geteuid().is_root().then_some(NOBODY)
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash().ok();
    }
}
