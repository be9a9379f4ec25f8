//! A browser that is signed in to the console.

use std::convert::Infallible;

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem;
use reqwest::header::HeaderValue;
use reqwest::{Client, RequestBuilder, Response};
use talon_runtime::http_client;
use talon_standins::{Server, Site};
use tokio::sync::Notify;

/// The admin's session in the console of one server.
pub(crate) struct Browser {
    http: Client,
    console_url: String,
    cookie: HeaderValue,
}

impl Browser {
    pub(crate) async fn sign_in(site: &Site, server: &Server) -> Result<Self> {
        let http = http_client("http://", None)?.build()?;
        let console_url = format!("{}/console", server.rest);
        let form = format!("key={}", site.read("data/keys/admin.key")?);
        let response = http.post(format!("{console_url}/sign-in")).body(form).send().await?;
        let cookie = response.headers().get("set-cookie").context("no cookie")?.clone();
        Ok(Self { http, console_url, cookie })
    }

    /// Prepares a request for what follows `/console` in a URL.
    pub(crate) fn get(&self, page: &str) -> RequestBuilder {
        self.http.get(format!("{}{page}", self.console_url)).header("cookie", self.cookie.clone())
    }

    /// Keeps the first page current as console.js does, until that fails. Each page that arrives
    /// is counted in `pages`.
    pub(crate) async fn watch_first_page(&self, pages: &mut usize) -> Result<Infallible> {
        // However many changes are announced during a fetch, one more fetch follows it.
        let is_stale = Notify::new();
        tokio::select! {
            failure = self.listen(&is_stale) => failure,
            failure = self.refresh(&is_stale, pages) => failure,
        }
    }

    async fn listen(&self, is_stale: &Notify) -> Result<Infallible> {
        let mut changes = fetch(self.get("/live")).await?;
        while let Some(chunk) = changes.chunk().await? {
            if memmem::find(&chunk, b"data:").is_some() {
                is_stale.notify_one();
            }
        }
        bail!("the stream of changes ended")
    }

    async fn refresh(&self, is_stale: &Notify, pages: &mut usize) -> Result<Infallible> {
        loop {
            is_stale.notified().await;
            fetch(self.get("")).await?.bytes().await?;
            *pages += 1;
        }
    }
}

/// Sends a request, and fails unless the status is 200. A redirection would be to the sign-in page.
pub(crate) async fn fetch(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await?;
    ensure!(response.status() == 200, "{} answered {}", response.url(), response.status());
    Ok(response)
}
