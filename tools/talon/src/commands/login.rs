//! `talon login`, `logout` and `whoami`: a person's sign-in to a server, through its identity provider.

use std::io;
use std::net::Ipv4Addr;

use anyhow::{Context as _, Result, bail, ensure};
use axum::Router;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::routing::get;
use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use talon_api::rest::Me;
use talon_domain::ids::TenantId;
use talon_runtime::{BegunSignIn, LoginSecret};
use tokio::net::TcpListener;
use tokio::sync::watch;
use url::Url;

use super::agents::print_keys;
use crate::client::send;
use crate::context::Context;
use crate::logins::{Login, Logins};
use crate::output::{self, fields, list, note, say, time};

#[derive(clap::Args)]
pub(crate) struct LogIn {
    /// Work in this tenant, if you have several [default: the first of them]
    #[arg(long)]
    tenant: Option<TenantId>,
    /// Print the address, and open no browser
    #[arg(long)]
    no_browser: bool,
    /// Paste a code from a browser on another machine, as over SSH
    #[arg(long)]
    paste: bool,
}

#[derive(clap::Args)]
pub(crate) struct WhoAmI {
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize)]
struct FromBrowser {
    code: String,
}

impl LogIn {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let before = Logins::load()?.find(context.options.url.as_ref()).cloned();
        let url = context.options.url.clone().or(before.as_ref().map(|login| login.url.clone()));
        let url =
            url.context("give the server, as in `talon login --url https://talon.example.com`")?;
        let ca_file = match &context.options.ca_file {
            Some(path) => Some(std::path::absolute(path)?),
            None => before.as_ref().and_then(|login| login.ca_file.clone()),
        };
        let start = url.join("/console/sso")?;
        let probe = context.http_client(&url, ca_file.as_deref())?.get(start.clone()).send().await;
        let has_sso = probe.context("cannot reach the server")?.status().is_redirection();
        ensure!(has_sso, "{url} has no single sign-on; its talon.config.yaml needs `sso`");

        let token = if self.paste { by_pasting(start)? } else { self.by_loopback(start).await? };
        let login = Login {
            url: url.clone(),
            token: token.expose_secret().into(),
            tenant: self.tenant,
            ca_file,
        };
        let without_tenant = Login { tenant: None, ..login.clone() };
        let me: Me = context.client_with(&without_tenant)?.get(&["me"], &()).await?;
        if let Some(tenant) = &login.tenant {
            let tenants = me.rights.tenants();
            let is_theirs = me.rights.admin || me.rights.reads_all || tenants.contains(tenant);
            ensure!(is_theirs, "{tenant} is not one of your tenants, which are: {}", list(tenants));
        }
        Logins::load()?.replace(&url, Some(login.clone()))?;
        if let Some(before) = before {
            // It may have ended already, and otherwise it does by itself.
            sign_out(context, &before).await.ok();
        }
        print(&login, &me)
    }

    /// The server sends the browser on to a port of this machine, which no one elsewhere can listen on.
    async fn by_loopback(&self, mut start: Url) -> Result<SecretString> {
        let secret = LoginSecret::random();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        start
            .query_pairs_mut()
            .append_pair("challenge", &secret.challenge().to_string())
            .append_pair("port", &listener.local_addr()?.port().to_string());
        note(format_args!(
            "Sign in at this address. If that is refused, press Ctrl-C. For a browser on another machine, use --paste.\n{start}"
        ));
        if !self.no_browser {
            // The address has been printed for the case that there is no browser.
            open::that_detached(start.as_str()).ok();
        }
        match tokio::time::timeout(BegunSignIn::LIFETIME, receive_token(listener, secret)).await {
            Ok(token) => token,
            Err(_) => bail!("no one signed in within 10 minutes"),
        }
    }
}

async fn receive_token(listener: TcpListener, secret: LoginSecret) -> Result<SecretString> {
    let (sender, received) = watch::channel(None);
    let answer = async move |Query(FromBrowser { code }): Query<FromBrowser>| match secret
        .token_for(&code)
    {
        Some(token) => {
            sender.send_replace(Some(token));
            (StatusCode::OK, "You have signed in to Talon, and can close this page.")
        }
        None => (StatusCode::BAD_REQUEST, "This code belongs to another `talon login`."),
    };
    let mut arrival = received.clone();
    let until_received = async move {
        // The sender lives as long as the server that waits for this.
        arrival.changed().await.ok();
    };
    axum::serve(listener, Router::new().route("/", get(answer)))
        .with_graceful_shutdown(until_received)
        .await?;
    let token = received.borrow().clone();
    token.context("the browser brought no code")
}

fn by_pasting(mut start: Url) -> Result<SecretString> {
    let secret = LoginSecret::random();
    start.query_pairs_mut().append_pair("challenge", &secret.challenge().to_string());
    note(format_args!("Sign in at this address, and paste the code that it shows:\n{start}"));
    let mut code = String::new();
    io::stdin().read_line(&mut code).context("cannot read the code")?;
    secret
        .token_for(code.trim())
        .context("that is not the whole code of this sign-in; run `talon login` again")
}

async fn sign_out(context: &Context, login: &Login) -> Result<()> {
    send(context.client_with(login)?.request(Method::DELETE, &["me", "sign-in"])).await?;
    Ok(())
}

pub(crate) async fn log_out(context: &Context) -> Result<()> {
    let login = context.login()?;
    let ended = sign_out(context, &login).await;
    Logins::load()?.replace(&login.url, None)?;
    match ended {
        Ok(()) => say(format_args!("Signed out of {}", login.url)),
        Err(error) => {
            note(format_args!("warning: the server did not sign you out: {error:#}"));
            say(format_args!(
                "Forgot the sign-in to {}. Any copy of it ends within 12 hours.",
                login.url
            ))
        }
    }
}

impl WhoAmI {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let login = context.login()?;
        let me: Me = context.client_with(&login)?.get(&["me"], &()).await?;
        if self.json {
            return output::json(&me);
        }
        print(&login, &me)?;
        if me.keys.is_empty() { Ok(()) } else { print_keys(&me.keys) }
    }
}

fn print(login: &Login, me: &Me) -> Result<()> {
    let tenants = me.rights.tenants();
    let has_a_choice = tenants.len() > 1 && !me.rights.admin && !me.rights.reads_all;
    let tenant = login.tenant.as_ref().or(tenants.first().copied()).filter(|_| has_a_choice);
    fields([
        ("Signed in as", format!("{} ({})", me.name, me.id)),
        ("Server", login.url.to_string()),
        ("Rights", me.rights.to_string()),
        (
            "Tenant",
            list(tenant.map(|tenant| format!("{tenant}; `talon login --tenant` chooses another"))),
        ),
        ("Until", time(me.expires_at)),
    ])
}
