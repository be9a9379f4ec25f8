//! How a command reaches the REST router: a running server's, or one of its own.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use reqwest::{Method, RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use talon_api::rest;
use talon_projections::FOLDS;
use talon_runtime::{AdminKey, DataDir, Lock, Mode, Talon, Verifier, http_client};
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::context::Context;
use crate::output::note;

const LOCK_POLL: Duration = Duration::from_millis(20);
const PAGE_ITEMS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Read,
    Write,
    /// The log's verification alone, which works on a damaged log too.
    Verify,
}

/// The directory's lock, or `None` as soon as a server answers on its socket.
pub(crate) async fn lock_unless_served(dir: &DataDir, to_write: bool) -> Result<Option<Lock>> {
    let mut patient_until = Some(Instant::now() + Duration::from_secs(3));
    loop {
        if let Some(lock) = dir.try_lock(to_write)? {
            return Ok(Some(lock));
        }
        let (socket, _dir) = dir.socket();
        if UnixStream::connect(socket).await.is_ok() {
            return Ok(None);
        }
        if patient_until.take_if(|until| Instant::now() > *until).is_some() {
            note(format_args!(
                "waiting for another talon process to release {}",
                dir.path().display()
            ));
        }
        tokio::time::sleep(LOCK_POLL).await;
    }
}

pub(crate) struct Client {
    http: reqwest::Client,
    base: Url,
    key: SecretString,
    /// Whether a running server answers, and not a router of this process.
    pub(crate) served: bool,
    _socket_dir: (Option<File>, Option<TempDir>),
}

pub(crate) fn approver_key() -> Result<SecretString> {
    let key = std::env::var("TALON_APPROVER_KEY")
        .ok()
        .map(|key| key.trim().to_owned())
        .filter(|key| !key.is_empty());
    key.map(Into::into).context(
        "set TALON_APPROVER_KEY to an approver's credential; `talon approver add` issues one",
    )
}

impl Context {
    /// Runs `work` with a client that has the admin key, and then closes whatever it had to open.
    pub(crate) async fn with_client<T>(
        &self,
        need: Need,
        work: impl AsyncFnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        self.with_key(need, None, work).await
    }

    pub(crate) async fn as_approver<T>(
        &self,
        need: Need,
        work: impl AsyncFnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        self.with_key(need, Some(approver_key()?), work).await
    }

    async fn with_key<T>(
        &self,
        need: Need,
        key: Option<SecretString>,
        work: impl AsyncFnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        let (client, own) = self.connect(need, key).await?;
        let result = work(&client).await;
        if let Some(talon) = own {
            talon.close().await?;
        }
        result
    }

    async fn connect(
        &self,
        need: Need,
        key: Option<SecretString>,
    ) -> Result<(Client, Option<Arc<Talon>>)> {
        let to_call = || {
            key.clone().map_or_else(
                || anyhow::Ok(AdminKey::to_call(&self.sources.installation()?)?.expose().into()),
                Ok,
            )
        };
        if let Some(base) = self.options.url.clone() {
            let http = http_client(base.as_str(), self.options.ca_file.as_deref())?.build()?;
            return Ok((
                Client { http, base, key: to_call()?, served: true, _socket_dir: (None, None) },
                None,
            ));
        }
        let installation = self.sources.installation()?;
        let dir = DataDir::new(&installation.data_dir);
        let Some(lock) = lock_unless_served(&dir, need == Need::Write).await? else {
            let (socket, dir) = dir.socket();
            return Ok((Client::on_socket(&socket, to_call()?, (dir, None))?, None));
        };

        let admin_key = AdminKey::for_one_command();
        let key = key.unwrap_or_else(|| admin_key.expose().into());
        let (router, own) = if need == Need::Verify {
            (rest::verification_router(Verifier::of_stopped(&installation, lock)?, admin_key), None)
        } else {
            self.show_progress();
            let mode = if need == Need::Write { Mode::Write } else { Mode::Read };
            let talon =
                Talon::open(self.sources.clone(), installation, admin_key, (mode, lock), FOLDS)
                    .await?;
            (rest::router(talon.clone(), CancellationToken::new()), Some(talon))
        };
        let private = TempDir::new()?;
        let (socket, dir) = DataDir::new(private.path()).socket();
        tokio::spawn(axum::serve(UnixListener::bind(&socket)?, router).into_future());
        Ok((Client::on_socket(&socket, key, (dir, Some(private)))?, own))
    }
}

impl Client {
    fn on_socket(
        socket: &Path,
        key: SecretString,
        dirs: (Option<File>, Option<TempDir>),
    ) -> Result<Self> {
        let base: Url = "http://talon".parse()?;
        let http = http_client(base.as_str(), None)?.unix_socket(socket).build()?;
        Ok(Self { http, base, key, served: dirs.1.is_none(), _socket_dir: dirs })
    }

    /// `path` comes after `/v1`. Each part is escaped, so that a name stays one part.
    pub(crate) fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut parts) = url.path_segments_mut() {
            parts.pop_if_empty().push("v1").extend(path);
        }
        self.http.request(method, url).bearer_auth(self.key.expose_secret())
    }

    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
    ) -> Result<T> {
        Ok(send(self.request(Method::GET, path).query(query)).await?.json().await?)
    }

    pub(crate) async fn post<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        Ok(send(self.request(Method::POST, path)).await?.json().await?)
    }

    pub(crate) async fn post_json<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        Ok(send(self.request(Method::POST, path).json(body)).await?.json().await?)
    }

    /// Hands over a list page by page, up to `limit` items. `take` says how many a page held.
    pub(crate) async fn pages<T: DeserializeOwned>(
        &self,
        (path, query): (&[&str], &impl Serialize),
        limit: Option<usize>,
        mut take: impl FnMut(T) -> Result<usize>,
    ) -> Result<()> {
        let (mut left, mut cursor) = (limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX), None);
        loop {
            let request =
                self.request(Method::GET, path).query(query).query(&[("cursor", &cursor)]);
            let response = send(request.query(&[("limit", left.min(PAGE_ITEMS))])).await?;
            let link = response.headers().get("link").and_then(|link| link.to_str().ok());
            cursor = link.and_then(|link| {
                Some(link.rsplit_once("cursor=")?.1.split_once('>')?.0.to_owned())
            });
            left = left.saturating_sub(take(response.json().await?)?);
            if left == 0 || cursor.is_none() {
                return Ok(());
            }
        }
    }

    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        route: (&[&str], &impl Serialize),
        limit: Option<usize>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let gather = |mut items: Vec<T>| {
            let count = items.len();
            all.append(&mut items);
            Ok(count)
        };
        self.pages(route, limit, gather).await.map(|()| all)
    }
}

/// Turns an error's body into its message.
pub(crate) async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.context("cannot reach the server")?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body: Value = response.json().await.unwrap_or_default();
    match body["error"]["message"].as_str().or(body["error"].as_str()) {
        Some(message) => bail!("{message}"),
        None => bail!("the server answered {status}"),
    }
}
