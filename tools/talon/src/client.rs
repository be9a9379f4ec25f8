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
use talon_api::rest::{self, Me};
use talon_config::{Installation, Network};
use talon_domain::ids::TenantId;
use talon_projections::FOLDS;
use talon_runtime::{AdminKey, DataDir, Lock, Mode, Startup, Talon, Verifier, http_client};
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::context::Context;
use crate::logins::{Login, Logins};
use crate::output::note;

const LOCK_POLL: Duration = Duration::from_millis(20);
/// How long a command waits for the lock before it says that it is waiting.
const SILENT_WAIT: Duration = Duration::from_secs(3);
const PAGE_ITEMS: usize = 1000;

/// What a command needs of the log, if no server is running and it must open the log itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// The command works on a private snapshot and changes nothing.
    Read,
    /// The command holds the directory's lock alone, and may append.
    Write,
    /// The command only verifies the log, which works on a damaged log too.
    Verify,
}

/// Waits for the directory's lock. Returns `None` as soon as a server answers on its socket.
pub(crate) async fn lock_unless_served(dir: &DataDir, to_write: bool) -> Result<Option<Lock>> {
    let mut patient_until = Some(Instant::now() + SILENT_WAIT);
    loop {
        if let Some(lock) = dir.try_lock(to_write)? {
            return Ok(Some(lock));
        }
        let (socket, _open_dir) = dir.socket();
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

/// Calls the REST API with one key. An answer with an error status becomes an `Err`.
pub(crate) struct Client {
    http: reqwest::Client,
    base: Url,
    key: SecretString,
    /// The tenant that a person with several works in.
    tenant: Option<TenantId>,
    /// Whether a running server answers, and not a router of this process.
    pub(crate) served: bool,
    /// A long socket path goes through this open directory, so it must outlive the client's calls.
    _open_dir: Option<File>,
    /// The directory that holds the socket of this process's own router.
    _private_dir: Option<TempDir>,
}

/// A client, and what the command must close when it has finished with it.
struct Connection {
    client: Client,
    /// The runtime that this process opened because no server was running.
    opened: Option<Arc<Talon>>,
}

/// Reads `TALON_APPROVER_KEY`. Fails with advice if it is unset or blank.
fn approver_key() -> Result<SecretString> {
    match std::env::var("TALON_APPROVER_KEY") {
        Ok(key) if !key.trim().is_empty() => Ok(key.trim().into()),
        _ => bail!(
            "set TALON_APPROVER_KEY to an approver's credential; `talon approver add` issues one. With single sign-on, run `talon login`"
        ),
    }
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

    /// A client of a running server, with the admin key. It never opens the log or takes its lock, so a
    /// command that runs for long can use it without keeping a server from starting.
    pub(crate) fn client_of_a_server(&self) -> Result<Client> {
        if let Some(login) = self.login_in_use()? {
            return self.client_with(&login);
        }
        match self.options.url.clone() {
            Some(base) => self.client_at(base, None),
            None => {
                let dir = DataDir::new(&self.sources.installation()?.data_dir);
                self.client_on(&dir, None)
            }
        }
    }

    /// Runs `work` with a client that has the credential in `TALON_APPROVER_KEY`.
    pub(crate) async fn as_approver<T>(
        &self,
        need: Need,
        work: impl AsyncFnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        match (approver_key(), self.login_in_use()?) {
            (Err(_), Some(login)) => work(&self.client_with(&login)?).await,
            (key, _) => self.with_key(need, Some(key?), work).await,
        }
    }

    /// Whether the command has an approver's credential, or the sign-in of someone who approves.
    pub(crate) async fn is_approver(&self) -> Result<bool> {
        let approves = |me: Me| !me.rights.approves.is_empty();
        Ok(approver_key().is_ok() || self.person().await?.is_some_and(approves))
    }

    /// The person as whom an approver's commands act, if those use a sign-in.
    pub(crate) async fn person(&self) -> Result<Option<Me>> {
        match self.login_in_use()? {
            Some(login) if approver_key().is_err() => {
                self.client_with(&login)?.get(&["me"], &()).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The sign-in that stands in for the admin key. That is the one to `--url`, unless `TALON_ADMIN_KEY` is
    /// set. With no `--url` it is the latest, unless this machine has an installation of its own.
    fn login_in_use(&self) -> Result<Option<Login>> {
        let url = self.options.url.as_ref();
        let installation = self.sources.installation().ok();
        let is_passed_over = match url {
            Some(_) => installation.is_some_and(|found| found.admin_key.is_some()),
            None => {
                self.named_config().is_some()
                    || self.sources.config_file.exists()
                    || installation.is_none_or(|found| found.data_dir.exists())
            }
        };
        if is_passed_over {
            return Ok(None);
        }
        Ok(Logins::load()?.find(url).cloned())
    }

    /// The sign-in to `--url`, or else the latest, for a command that only a person can give.
    pub(crate) fn login(&self) -> Result<Login> {
        let login = Logins::load()?.find(self.options.url.as_ref()).cloned();
        login.context("you are not signed in; run `talon login --url <the server>`")
    }

    /// A client that acts as the person who has signed in.
    pub(crate) fn client_with(&self, login: &Login) -> Result<Client> {
        let ca_file = self.options.ca_file.as_ref().or(login.ca_file.as_ref());
        let client = self.client_over_tcp(
            login.url.clone(),
            login.token.as_str().into(),
            ca_file.map(AsRef::as_ref),
        )?;
        Ok(Client { tenant: login.tenant.clone(), ..client })
    }

    /// Reads with the approver's credential if one is set, since its holder may have no other key.
    /// Otherwise it reads with the admin key.
    pub(crate) async fn read_as_approver_or_admin<T>(
        &self,
        work: impl AsyncFnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        self.with_key(Need::Read, approver_key().ok(), work).await
    }

    async fn with_key<T>(
        &self,
        need: Need,
        key: Option<SecretString>,
        work: impl AsyncFnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        let Connection { client, opened } = self.connect(need, key).await?;
        let result = work(&client).await;
        if let Some(talon) = opened {
            talon.close().await?;
        }
        result
    }

    /// Tries a sign-in, then `--url`, then a server on the data directory, then a router of this process.
    async fn connect(&self, need: Need, key: Option<SecretString>) -> Result<Connection> {
        if key.is_none()
            && let Some(login) = self.login_in_use()?
        {
            return Ok(Connection { client: self.client_with(&login)?, opened: None });
        }
        if let Some(base) = self.options.url.clone() {
            return Ok(Connection { client: self.client_at(base, key)?, opened: None });
        }
        let installation = self.sources.installation()?;
        // The file of sign-ins is not needed here, so a damaged one must not stop the command.
        if let Some(login) = Logins::load().unwrap_or_default().find(None) {
            let here = installation.data_dir.display();
            note(format_args!(
                "Using the installation in {here}. For your sign-in, add --url {}",
                login.url
            ));
        }
        let dir = DataDir::new(&installation.data_dir);
        match lock_unless_served(&dir, need == Need::Write).await? {
            Some(lock) => self.connect_in_process(need, key, installation, lock).await,
            None => Ok(Connection { client: self.client_on(&dir, key)?, opened: None }),
        }
    }

    fn client_at(&self, base: Url, key: Option<SecretString>) -> Result<Client> {
        self.client_over_tcp(base, self.key_for_server(key)?, self.options.ca_file.as_deref())
    }

    /// A client for the routes that need no key.
    pub(crate) fn http_client(
        &self,
        base: &Url,
        ca_file: Option<&Path>,
    ) -> Result<reqwest::Client> {
        Ok(Talon::egress(&self.network()).http_client(base.as_str(), ca_file)?.build()?)
    }

    fn client_over_tcp(
        &self,
        base: Url,
        key: SecretString,
        ca_file: Option<&Path>,
    ) -> Result<Client> {
        let http = self.http_client(&base, ca_file)?;
        Ok(Client {
            http,
            base,
            key,
            tenant: None,
            served: true,
            _open_dir: None,
            _private_dir: None,
        })
    }

    fn client_on(&self, dir: &DataDir, key: Option<SecretString>) -> Result<Client> {
        let (socket, open_dir) = dir.socket();
        Client::on_socket(&socket, self.key_for_server(key)?, open_dir, None)
    }

    /// A server must stay within reach while the files are broken, so a mistake in them only warns.
    fn network(&self) -> Network {
        self.sources.network().unwrap_or_else(|problem| {
            note(format_args!("{problem}; going on without the file's network settings"));
            Network::default()
        })
    }

    /// Returns the given key, or else the admin key that a running server expects.
    fn key_for_server(&self, key: Option<SecretString>) -> Result<SecretString> {
        match key {
            Some(key) => Ok(key),
            None => Ok(AdminKey::to_call(&self.sources.installation()?)?.expose().into()),
        }
    }

    /// Opens the log, and serves the REST router on a socket that only this process knows.
    async fn connect_in_process(
        &self,
        need: Need,
        key: Option<SecretString>,
        installation: Installation,
        lock: Lock,
    ) -> Result<Connection> {
        let admin_key = AdminKey::for_one_command();
        let key = key.unwrap_or_else(|| admin_key.expose().into());
        let mut opened = None;
        let router = if need == Need::Verify {
            rest::verification_router(Verifier::of_stopped(&installation, lock)?, admin_key)
        } else {
            self.show_progress();
            let mode = if need == Need::Write { Mode::Write } else { Mode::Read };
            let sources = self.sources.clone();
            let startup =
                Startup { sources, installation, admin_key, mode, lock, projections: FOLDS };
            let talon = Talon::start(startup).await?;
            opened = Some(talon.clone());
            rest::router(talon, CancellationToken::new())
        };
        let private_dir = TempDir::new()?;
        let (socket, open_dir) = DataDir::new(private_dir.path()).socket();
        let listener = UnixListener::bind(&socket)?;
        tokio::spawn(axum::serve(listener, router).into_future());
        let client = Client::on_socket(&socket, key, open_dir, Some(private_dir))?;
        Ok(Connection { client, opened })
    }
}

impl Client {
    fn on_socket(
        socket: &Path,
        key: SecretString,
        open_dir: Option<File>,
        private_dir: Option<TempDir>,
    ) -> Result<Self> {
        let base: Url = "http://talon".parse()?;
        let http = http_client(base.as_str(), None)?.unix_socket(socket).build()?;
        let served = private_dir.is_none();
        Ok(Self {
            http,
            base,
            key,
            tenant: None,
            served,
            _open_dir: open_dir,
            _private_dir: private_dir,
        })
    }

    /// Starts a request for `path` below `/v1`. Each part is escaped, so that a name stays one part.
    pub(crate) fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut parts) = url.path_segments_mut() {
            parts.pop_if_empty().push("v1").extend(path);
        }
        let request = self.http.request(method, url).bearer_auth(self.key.expose_secret());
        match &self.tenant {
            Some(tenant) => request.header("x-talon-tenant", tenant.as_str()),
            None => request,
        }
    }

    /// Sends a GET and decodes the JSON answer. Pass `&()` for no query.
    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
    ) -> Result<T> {
        fetch_json(self.request(Method::GET, path).query(query)).await
    }

    /// Sends a POST without a body and decodes the JSON answer.
    pub(crate) async fn post<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        fetch_json(self.request(Method::POST, path)).await
    }

    /// Sends a POST with a JSON body and decodes the JSON answer.
    pub(crate) async fn post_json<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        fetch_json(self.request(Method::POST, path).json(body)).await
    }

    /// Hands each page of a list to `take`, which returns how many items the page held.
    /// It stops after `limit` items. A limit of 0 reads the whole list.
    pub(crate) async fn pages<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
        limit: usize,
        mut take: impl FnMut(T) -> usize,
    ) -> Result<()> {
        let mut left = if limit == 0 { usize::MAX } else { limit };
        let mut cursor = None;
        loop {
            let request = self
                .request(Method::GET, path)
                .query(query)
                .query(&[("cursor", &cursor)])
                .query(&[("limit", left.min(PAGE_ITEMS))]);
            let response = send(request).await?;
            cursor = next_cursor(&response);
            let taken = take(response.json().await?);
            left = left.saturating_sub(taken);
            if left == 0 || cursor.is_none() {
                return Ok(());
            }
        }
    }

    /// Collects up to `limit` items of a list. A limit of 0 collects all of them.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
        limit: usize,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let gather = |mut items: Vec<T>| {
            let count = items.len();
            all.append(&mut items);
            count
        };
        self.pages(path, query, limit, gather).await?;
        Ok(all)
    }
}

/// Sends a request. If the status is an error, the result is an `Err` with the server's message.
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

/// Sends a request as [`send`] does, and decodes the JSON answer.
pub(crate) async fn fetch_json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    let response = send(request).await?;
    Ok(response.json().await?)
}

/// Finds the next page's cursor in the `Link` header. The last page has none.
fn next_cursor(response: &Response) -> Option<String> {
    let link = response.headers().get("link")?.to_str().ok()?;
    let (_, rest) = link.rsplit_once("cursor=")?;
    let (cursor, _) = rest.split_once('>')?;
    Some(cursor.to_owned())
}
