//! Downloads a model's files from huggingface.co, or from the mirror that `HF_ENDPOINT` names.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::header::LOCATION;
use reqwest::{Response, StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};

use crate::support::blocking;
use crate::support::egress::Egress;

const ENDPOINT_DEFAULT: &str = "https://huggingface.co";
/// The largest models that Talon can run have about 2 GiB of weights.
const FILE_BYTES_MAX: u64 = 4 << 30;
const REDIRECTS_MAX: usize = 5;
const SILENCE_MAX: Duration = Duration::from_secs(300);

pub(super) struct Hub<'a> {
    endpoint: String,
    /// This opens private and gated repositories.
    token: Option<SecretString>,
    egress: &'a Egress,
}

impl<'a> Hub<'a> {
    /// Reads the variables that the hub's own clients read.
    pub(super) fn of_this_process(egress: &'a Egress) -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| ENDPOINT_DEFAULT.into());
        let endpoint = endpoint.trim_end_matches('/').to_owned();
        Self { endpoint, token: variable("HF_TOKEN").map(Into::into), egress }
    }

    /// Gives the model's folder below `downloads`. A folder that is there is whole, and is never renewed.
    pub(super) async fn fetch(
        &self,
        repository: &str,
        revision: &str,
        downloads: &Path,
    ) -> Result<PathBuf, String> {
        let parent = downloads.join(repository);
        let folder = parent.join(revision);
        if folder.is_dir() {
            return Ok(folder);
        }
        tracing::info!("downloading the model {repository} at {revision}");
        let unwritable = |error| format!("cannot write below {}: {error}", parent.display());
        std::fs::create_dir_all(&parent).map_err(unwritable)?;
        let unfinished = tempfile::tempdir_in(&parent).map_err(unwritable)?;
        for file in talon_ner::FILES {
            let url = format!("{}/{repository}/resolve/{revision}/{}", self.endpoint, file.name);
            let failed =
                |why| format!("cannot download {} of {repository} at {revision}: {why}", file.name);
            let response = self.get(&url).await.map_err(failed)?;
            match response.status() {
                StatusCode::OK => {
                    save(response, &unfinished.path().join(file.name)).await.map_err(failed)?
                }
                StatusCode::NOT_FOUND if !file.is_required => {}
                status => {
                    return Err(failed(format!(
                        "the hub answers {status}; check the name, and set HF_TOKEN for a private model"
                    )));
                }
            }
        }
        match std::fs::rename(unfinished.path(), &folder) {
            // Another process may have been quicker.
            Err(error) if !folder.is_dir() => Err(unwritable(error)),
            _ => Ok(folder),
        }
    }

    /// The hub sends its callers on to other hosts. Each needs a client of its own, since it may be
    /// reached through another proxy, and none of them gets the token.
    async fn get(&self, url: &str) -> Result<Response, String> {
        let mut url = Url::parse(url).map_err(|error| format!("HF_ENDPOINT is no URL: {error}"))?;
        let hub = url.clone();
        for _ in 0..=REDIRECTS_MAX {
            let builder =
                self.egress.http_client(url.as_str(), None).map_err(|fault| fault.to_string())?;
            let builder = builder.connect_timeout(SILENCE_MAX).read_timeout(SILENCE_MAX);
            let mut request = builder.build().map_err(|error| error.to_string())?.get(url.clone());
            if let Some(token) = self.token.as_ref().filter(|_| url.origin() == hub.origin()) {
                request = request.bearer_auth(token.expose_secret());
            }
            let sent = request.send().await;
            let response =
                sent.map_err(|error| self.egress.explain(url.as_str(), &error).to_string())?;
            if !response.status().is_redirection() {
                return Ok(response);
            }
            let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
            let next = location.and_then(|location| url.join(location).ok());
            let is_as_safe = |next: &Url| next.scheme() == "https" || next.scheme() == hub.scheme();
            url = next
                .filter(is_as_safe)
                .ok_or("the hub redirects to an address that is not https")?;
        }
        Err("the hub redirects too often".into())
    }
}

async fn save(mut response: Response, path: &Path) -> Result<(), String> {
    let unwritable = |error| format!("cannot write {}: {error}", path.display());
    let mut file = std::fs::File::create(path).map_err(unwritable)?;
    let mut bytes = 0;
    while let Some(chunk) =
        response.chunk().await.map_err(|error| error.without_url().to_string())?
    {
        bytes += chunk.len() as u64;
        if bytes > FILE_BYTES_MAX {
            return Err("it is larger than 4 GiB; choose a smaller model".into());
        }
        file = blocking(move || file.write_all(&chunk).map(|()| file)).await.map_err(unwritable)?;
    }
    blocking(move || file.sync_all()).await.map_err(unwritable)
}
