//! Tests agents' keys and the people who hold them or sign in. This file has the company that they share.

mod approvals;
mod browser;
mod command_line;
mod erasure;
mod keys;
mod real_provider;
mod sign_ins;

use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};
use talon_standins::samples::chat;
use talon_standins::{IdentityProvider, Provider, Site};

pub(crate) use self::browser::{Browser, PUBLIC_URL};
use crate::actions::{Desk, FORTY};
use crate::rig::*;

pub(crate) const GROUPS: &str = "{platform: {roles: [admin]}, audit: {roles: [reader]}, \
    finance: {roles: [approver], approver_groups: [finance]}, dev: {agents: [a]}}";

/// Has a site take sign-ins from an issuer. `more` is further keys of the `sso` block, each after a comma.
pub(crate) fn use_single_sign_on(site: &Site, issuer: &str, groups: &str, more: &str) {
    let sso = format!("sso: {{issuer: '{issuer}', client_id: talon, groups: {groups}{more}}}");
    site.edit_config("gateway:\n", &format!("public_url: {PUBLIC_URL}\n{sso}\ngateway:\n"))
        .unwrap();
}

/// Gives the account `name` the address `<name>@example.com` and these groups.
pub(crate) fn hire(directory: &IdentityProvider, name: &str, groups: &[&str]) {
    directory
        .set_account(name, json!({ "email": format!("{name}@example.com"), "groups": groups }));
}

/// A [`Desk`] with a model provider behind its proxy, and an identity provider.
struct Company {
    desk: Desk,
    directory: IdentityProvider,
}

impl Deref for Company {
    type Target = Desk;

    fn deref(&self) -> &Desk {
        &self.desk
    }
}

impl DerefMut for Company {
    fn deref_mut(&mut self) -> &mut Desk {
        &mut self.desk
    }
}

impl Company {
    async fn open(approvals: &str, more: &str) -> Self {
        let directory = IdentityProvider::start().await.unwrap();
        let (site, payments) = Desk::site(approvals).await;
        let provider = Provider::start().await.unwrap();
        site.proxy_to("openai", provider.address, "").unwrap();
        use_single_sign_on(&site, &directory.issuer, GROUPS, more);
        let mut desk = Desk { rig: Rig::on(site).await, payments };
        desk.provider = provider;
        Self { desk, directory }
    }

    /// Hires someone, and signs them in to the console.
    async fn console_of(&self, name: &str, groups: &[&str]) -> Browser {
        hire(&self.directory, name, groups);
        let mut browser = Browser::of(name, self);
        assert_eq!(browser.sign_in().await.status, 200);
        browser
    }

    /// Hires someone, and gives the token that `talon login` would get for them.
    async fn token_of(&self, name: &str, groups: &[&str]) -> String {
        hire(&self.directory, name, groups);
        Browser::of(name, self).token().await
    }
}

/// Issues a key of the agent `a`, and gives its id and the key.
pub(crate) async fn issue_key(rig: &Rig, request: Value) -> (String, String) {
    let (status, issued) =
        answer(rig.rest("POST /v1/agents/a/keys", &rig.admin_key()).json(&request)).await;
    assert_eq!(status, 200, "{issued}");
    (issued["id"].as_str().unwrap().into(), issued["key"].as_str().unwrap().into())
}

/// Makes a model call, and gives `allowed` or the message of its refusal.
pub(crate) async fn call_with(rig: &Rig, key: &str) -> String {
    let request = rig
        .rest("POST /v1/proxy/openai/v1/chat/completions", key)
        .body(chat("gpt-4o-mini", "hello"));
    match answer(request).await {
        (200, _) => ALLOWED.into(),
        (status, body) => format!("{status} {}", body["error"]["message"]),
    }
}

/// Establishes a refund with this key, and gives its approval's id.
pub(crate) async fn request_with(rig: &Rig, key: &str, id: &str) -> String {
    let arguments = FORTY.replace("A-1", id);
    let body = format!(r#"{{"operation_id":"{id}","action":"refund","arguments":{arguments}}}"#);
    let (_, established) = answer(rig.rest("POST /v1/action-operations", key).body(body)).await;
    established["operation"]["approval"]["id"].as_str().unwrap().into()
}

pub(crate) async fn status_of(rig: &Rig, call: &str, key: &str) -> u16 {
    answer(rig.rest(call, key)).await.0
}
