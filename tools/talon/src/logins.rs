//! The file in which `talon login` keeps this user's sign-ins, one for each server.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use talon_domain::ids::TenantId;
use url::Url;

/// A sign-in to one server.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Login {
    pub(crate) url: Url,
    pub(crate) token: String,
    /// The tenant to work in, for someone who has several.
    pub(crate) tenant: Option<TenantId>,
    pub(crate) ca_file: Option<PathBuf>,
}

/// The latest sign-in comes last.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Logins(Vec<Login>);

/// It is `None` for a user with no home directory.
fn path() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_CONFIG_HOME").filter(|dir| !dir.is_empty());
    let settings_dir =
        named.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".config")));
    Some(settings_dir?.join("talon").join("logins.json"))
}

impl Logins {
    pub(crate) fn load() -> Result<Self> {
        let Some(path) = path() else { return Ok(Self::default()) };
        let damaged =
            || format!("cannot read {}; remove it, and run `talon login` again", path.display());
        match std::fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).with_context(damaged),
            // A service's user may have a home that it cannot look into, and has signed in nowhere.
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
            {
                Ok(Self::default())
            }
            Err(error) => Err(error).with_context(damaged),
        }
    }

    /// The sign-in to this server, or with no server the latest.
    pub(crate) fn find(&self, url: Option<&Url>) -> Option<&Login> {
        self.0.iter().rfind(|login| url.is_none_or(|url| login.url == *url))
    }

    /// Replaces the sign-in to a server, or forgets it. Only this user can read the file.
    pub(crate) fn replace(mut self, url: &Url, login: Option<Login>) -> Result<()> {
        self.0.retain(|other| other.url != *url);
        self.0.extend(login);
        let path =
            path().context("set HOME or XDG_CONFIG_HOME, so that the sign-in can be kept")?;
        let write = || -> Result<()> {
            let dir = path.with_file_name("");
            std::fs::create_dir_all(&dir)?;
            let mut draft = tempfile::NamedTempFile::new_in(&dir)?;
            draft.write_all(&serde_json::to_vec_pretty(&self)?)?;
            draft.persist(&path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}
