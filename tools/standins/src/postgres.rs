//! A scratch PostgreSQL server, from the machine's own programs.

use std::fs::Permissions;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::Output;

/// PostgreSQL refuses to run as root, so root runs it as this user.
const NOBODY: u32 = 65_534;

/// A server on a free port of loopback. Dropping this stops it and removes its data.
pub struct Postgres {
    /// Connects to the database `postgres` as a superuser, with no password.
    pub url: String,
    address: SocketAddr,
    dir: TempDir,
}

/// Runs a program that must succeed, and gives its standard output.
fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_owned();
    let output = Output::of(command)
        .with_context(|| format!("cannot run {program:?}; install PostgreSQL"))?;
    ensure!(output.success, "{program:?} failed: {}{}", output.stdout, output.stderr);
    Ok(output.stdout)
}

/// Runs statements with `psql`, in one transaction. Gives the rows that it prints, one on each line.
pub fn sql(url: &str, statement: &str) -> Result<String> {
    let rows =
        run(Command::new("psql").args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-c", statement, url]))?;
    Ok(rows.trim().into())
}

impl Postgres {
    /// Returns once the server takes connections. `settings` are lines of `postgresql.conf`, and
    /// `files` are the names and texts of files to put beside that.
    pub fn start(settings: &str, files: &[(&str, String)]) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let url = format!("postgres://talon@{address}/postgres");
        let server = Self { url, address, dir: TempDir::new()? };
        give_to_server(server.dir.path())?;
        let options = ["--no-sync", "--auth=trust", "--username=talon", "--no-locale"];
        run(server.program("initdb").args(options))?;

        for (name, text) in files {
            server.write_private_file(name, text)?;
        }
        let port = address.port();
        let listen = "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''";
        let settings = format!("{listen}\nport = {port}\n{settings}\n");
        server.write_private_file("postgresql.auto.conf", &settings)?;
        server.resume()?;
        Ok(server)
    }

    /// Where the server listens. That stays the same after a crash.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The server's data directory, from which the paths in its settings start.
    pub fn directory(&self) -> &Path {
        self.dir.path()
    }

    /// Makes a new schema, and gives a URL that uses it. For whoever connects by that URL,
    /// `clock_timestamp()` is the value of the SQL expression `clock`.
    pub fn url_with_clock(&self, schema: &str, clock: &str) -> Result<String> {
        let create = format!(
            "CREATE SCHEMA {schema};
            CREATE FUNCTION {schema}.clock_timestamp() RETURNS timestamptz LANGUAGE plpgsql
                AS $$ BEGIN RETURN {clock}; END $$"
        );
        sql(&self.url, &create)?;
        // A built-in function can be hidden only if its schema is named, and named later.
        Ok(format!("{}?options=-csearch_path%3D{schema}%2Cpg_catalog", self.url))
    }

    /// Starts the server again after a [`crash`](Self::crash), and waits until it takes connections.
    pub fn resume(&self) -> Result<()> {
        run(self.program("pg_ctl").args(["start", "--log", "server.log"]))?;
        Ok(())
    }

    /// Stops the server at once, with no chance to tidy up.
    pub fn crash(&self) -> Result<()> {
        run(self.program("pg_ctl").args(["stop", "--mode", "immediate"]))?;
        Ok(())
    }

    fn write_private_file(&self, name: &str, text: &str) -> Result<()> {
        let path = self.dir.path().join(name);
        std::fs::write(&path, text)?;
        std::fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        give_to_server(&path)
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(debian_program(name).unwrap_or_else(|| name.into()));
        command.env("PGDATA", self.dir.path()).current_dir(self.dir.path());
        if let Some(user) = server_user() {
            command.uid(user);
        }
        command
    }
}

/// Debian keeps the server's programs off the PATH, in a directory for each version.
fn debian_program(name: &str) -> Option<PathBuf> {
    let versions = std::fs::read_dir("/usr/lib/postgresql").ok()?.flatten();
    let programs = versions.map(|version| version.path().join("bin").join(name));
    programs.filter(|program| program.exists()).max()
}

/// It is `None` if the server can run as this process's own user.
fn server_user() -> Option<u32> {
    rustix::process::geteuid().is_root().then_some(NOBODY)
}

fn give_to_server(path: &Path) -> Result<()> {
    Ok(std::os::unix::fs::chown(path, server_user(), None)?)
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // This fails if the server is down already, which is all that is wanted.
        self.crash().ok();
    }
}
