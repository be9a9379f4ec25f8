//! Tests the console over plain HTTP, and what a server tells those who run it.

mod access;
mod browser;
mod finding;
mod operating;
mod pages;

use reqwest::{Method, RequestBuilder, Response};

use crate::rig::Rig;

/// A browser that follows no redirect.
struct Visitor {
    origin: String,
    cookie: String,
}

fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text.split_once(start).unwrap_or_else(|| panic!("no `{start}` in {text}"));
    rest.split_once(end).unwrap().0
}

impl Visitor {
    fn at(rig: &Rig) -> Self {
        Self { origin: rig.server().rest.clone(), cookie: String::new() }
    }

    async fn with(rig: &Rig, key: &str) -> Self {
        let mut visitor = Self::at(rig);
        visitor.sign_in(key).await;
        visitor
    }

    async fn sign_in(&mut self, key: &str) {
        let response = self.form("/sign-in", &[("key", key)]).send().await.unwrap();
        self.cookie = header(&response, "set-cookie").split(';').next().unwrap().into();
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let client = talon_runtime::http_client(&self.origin, None).unwrap().build().unwrap();
        client
            .request(method, format!("{}/console{path}", self.origin))
            .header("cookie", &self.cookie)
    }

    fn form(&self, path: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        let body =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.request(Method::POST, path).body(body)
    }

    async fn get(&self, path: &str) -> Response {
        self.request(Method::GET, path).send().await.unwrap()
    }

    async fn page(&self, path: &str) -> String {
        let response = self.get(path).await;
        assert_eq!(response.status(), 200, "{path}");
        response.text().await.unwrap()
    }

    async fn token(&self) -> String {
        between(&self.page("/reviews").await, "name=\"csrf\" value=\"", "\"").into()
    }

    /// Submits a form as one of the console's own pages would, and returns the answer's status.
    async fn submit(&self, path: &str, fields: &[(&str, &str)]) -> u16 {
        let token = self.token().await;
        self.form(path, &[fields, &[("csrf", &token)]].concat())
            .send()
            .await
            .unwrap()
            .status()
            .as_u16()
    }
}

/// Finds the page of the operation that has this approval.
async fn review_of(rig: &Rig, approval: &str) -> String {
    let operation = rig.admin(&format!("GET /v1/operations/{approval}")).await;
    format!("/reviews/{}", operation["operation_ref"].as_str().unwrap())
}

/// The first page that an operator sees.
pub(crate) async fn fleet_page(rig: &Rig) -> String {
    Visitor::with(rig, &rig.admin_key()).await.page("").await
}
