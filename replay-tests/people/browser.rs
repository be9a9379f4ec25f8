//! A browser that keeps cookies and follows redirects, from Talon to the identity provider and back.

use std::collections::BTreeMap;

use reqwest::Method;
use secrecy::ExposeSecret;
use talon_runtime::LoginSecret;
use url::Url;

use crate::rig::Rig;

/// The browser sends a request for this address to its server, whichever port that has now.
pub(crate) const PUBLIC_URL: &str = "http://talon.test";

#[derive(Clone)]
pub(crate) struct Browser {
    /// The account that it signs in with at the provider.
    subject: String,
    pub(crate) server: String,
    /// All its hosts are on loopback, where ports do not keep cookies apart.
    cookies: BTreeMap<String, String>,
}

/// The last answer of a chain of redirects.
#[derive(Debug)]
pub(crate) struct Page {
    pub(crate) url: Url,
    pub(crate) status: u16,
    pub(crate) text: String,
}

impl Page {
    pub(crate) fn between(&self, start: &str, end: &str) -> &str {
        let (_, rest) =
            self.text.split_once(start).unwrap_or_else(|| panic!("no `{start}` in {self:?}"));
        rest.split_once(end).unwrap().0
    }
}

impl Browser {
    pub(crate) fn of(subject: &str, rig: &Rig) -> Self {
        Self {
            subject: subject.into(),
            server: rig.server().rest.clone(),
            cookies: BTreeMap::new(),
        }
    }

    /// Sends one request, and gives its answer with the address that this leads on to.
    async fn step(&mut self, mut url: Url, form: Option<String>) -> (Page, Option<Url>) {
        if url.query_pairs().any(|(name, _)| name == "response_type") {
            url.query_pairs_mut().append_pair("login_hint", &self.subject);
        }
        let address = url.as_str().replacen(PUBLIC_URL, &self.server, 1);
        let client = talon_runtime::http_client(&address, None).unwrap().build().unwrap();
        let cookies: Vec<_> =
            self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let method = if form.is_some() { Method::POST } else { Method::GET };
        let request = client.request(method, address).header("cookie", cookies.join("; "));
        let response = request.body(form.unwrap_or_default()).send().await.unwrap();
        for line in response.headers().get_all("set-cookie") {
            let pair = line.to_str().unwrap().split(';').next().unwrap();
            match pair.split_once('=').unwrap() {
                (name, "") => self.cookies.remove(name),
                (name, value) => self.cookies.insert(name.into(), value.into()),
            };
        }
        let next =
            response.headers().get("location").map(|to| url.join(to.to_str().unwrap()).unwrap());
        let status = response.status().as_u16();
        (Page { url, status, text: response.text().await.unwrap() }, next)
    }

    /// `address` is whole, or a path of Talon's.
    async fn follow(&mut self, address: &str, form: Option<String>) -> Page {
        let (mut page, mut next) =
            self.step(Url::parse(PUBLIC_URL).unwrap().join(address).unwrap(), form).await;
        while let Some(url) = next {
            (page, next) = self.step(url, None).await;
        }
        page
    }

    pub(crate) async fn open(&mut self, address: &str) -> Page {
        self.follow(address, None).await
    }

    /// Goes as far as the provider's answer, and gives the address that would bring it to Talon.
    pub(crate) async fn begin_sign_in(&mut self) -> String {
        let mut url = Url::parse(PUBLIC_URL).unwrap().join("/console/sso").unwrap();
        while url.path() != "/console/sso/callback" {
            let (page, next) = self.step(url, None).await;
            url = next.unwrap_or_else(|| panic!("{page:?}"));
        }
        url.into()
    }

    pub(crate) async fn sign_in(&mut self) -> Page {
        self.open("/console/sso").await
    }

    pub(crate) async fn sign_in_with_key(&mut self, key: &str) -> Page {
        self.follow("/console/sign-in", Some(format!("key={key}"))).await
    }

    pub(crate) async fn is_signed_in(&mut self) -> bool {
        self.open("/console").await.url.path() != "/console/sign-in"
    }

    /// Submits a form as one of the console's own pages would.
    pub(crate) async fn submit(&mut self, path: &str, fields: &str) -> Page {
        let page = self.open("/console").await;
        let token = page.between("name=\"csrf\" value=\"", "\"");
        self.follow(path, Some(format!("{fields}&csrf={token}"))).await
    }

    /// Does what `talon login --paste` and its person do, and gives the token.
    pub(crate) async fn token(&mut self) -> String {
        let secret = LoginSecret::random();
        let page = self.open(&format!("/console/sso?challenge={}", secret.challenge())).await;
        secret.token_for(page.between("id=\"code\">", "<")).unwrap().expose_secret().into()
    }
}
