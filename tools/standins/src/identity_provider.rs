//! A small OpenID Connect provider, which signs in whoever `login_hint` names with no password.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ed25519_dalek::{Signer, SigningKey};
use reqwest::Url;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{random, random_id};

type Parameters = BTreeMap<String, String>;

/// What a code or a refresh token stands for. Each works once.
struct Grant {
    subject: String,
    nonce: Option<String>,
}

#[derive(Default)]
struct Directory {
    /// The claims of each account, by its subject.
    accounts: BTreeMap<String, Value>,
    grants: BTreeMap<String, Grant>,
    is_down: bool,
}

/// A running provider. Its client is `talon`, which has no secret.
#[derive(Clone)]
pub struct IdentityProvider {
    /// The issuer, which is also its address.
    pub issuer: String,
    key: SigningKey,
    directory: Arc<Mutex<Directory>>,
}

impl IdentityProvider {
    /// Starts one on a free port of the loopback address.
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let provider = Self {
            issuer: format!("http://{}", listener.local_addr()?),
            key: SigningKey::from_bytes(&random()),
            directory: Arc::default(),
        };
        let router = Router::new()
            .route("/.well-known/openid-configuration", get(metadata))
            .route("/keys", get(keys))
            .route("/authorize", get(authorize))
            .route("/token", post(token))
            .with_state(provider.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(provider)
    }

    fn directory(&self) -> MutexGuard<'_, Directory> {
        self.directory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds an account, or replaces its claims.
    pub fn set_account(&self, subject: &str, claims: Value) {
        self.directory().accounts.insert(subject.into(), claims);
    }

    /// Removes an account, whose refresh tokens are then refused.
    pub fn remove_account(&self, subject: &str) {
        self.directory().accounts.remove(subject);
    }

    /// While it is down, it answers every request for tokens with 503.
    pub fn set_down(&self, is_down: bool) {
        self.directory().is_down = is_down;
    }

    fn grant(&self, grant: Grant) -> String {
        let id = random_id();
        self.directory().grants.insert(id.clone(), grant);
        id
    }

    fn id_token(&self, grant: &Grant, mut claims: Value) -> String {
        let now = jiff::Timestamp::now().as_second();
        claims["iss"] = json!(self.issuer);
        claims["sub"] = json!(grant.subject);
        claims["aud"] = json!("talon");
        claims["iat"] = json!(now);
        claims["exp"] = json!(now + 600);
        claims["nonce"] = json!(grant.nonce);
        let header = json!({ "alg": "EdDSA", "kid": "only" });
        let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        format!("{signed}.{}", BASE64.encode(self.key.sign(signed.as_bytes()).to_bytes()))
    }
}

async fn metadata(State(provider): State<IdentityProvider>) -> Json<Value> {
    let issuer = &provider.issuer;
    Json(json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
        "jwks_uri": format!("{issuer}/keys"),
        "response_types_supported": ["code"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["EdDSA"],
    }))
}

async fn keys(State(provider): State<IdentityProvider>) -> Json<Value> {
    let public = BASE64.encode(provider.key.verifying_key());
    Json(json!({ "keys": [{ "kty": "OKP", "crv": "Ed25519", "kid": "only", "x": public }] }))
}

async fn authorize(
    State(provider): State<IdentityProvider>,
    Query(mut asked): Query<Parameters>,
) -> Result<Redirect, StatusCode> {
    let mut take = |name: &str| asked.remove(name).ok_or(StatusCode::BAD_REQUEST);
    let code = provider.grant(Grant { subject: take("login_hint")?, nonce: Some(take("nonce")?) });
    let back =
        Url::parse_with_params(&take("redirect_uri")?, [("code", code), ("state", take("state")?)]);
    Ok(Redirect::to(back.or(Err(StatusCode::BAD_REQUEST))?.as_str()))
}

async fn token(
    State(provider): State<IdentityProvider>,
    form: String,
) -> (StatusCode, Json<Value>) {
    let asked: Parameters = form_urlencoded::parse(form.as_bytes()).into_owned().collect();
    let mut directory = provider.directory();
    if directory.is_down {
        return (StatusCode::SERVICE_UNAVAILABLE, Json(Value::Null));
    }
    let presented = asked.get("code").or(asked.get("refresh_token"));
    let grant = presented.and_then(|id| directory.grants.remove(id));
    let claims = grant.as_ref().and_then(|grant| directory.accounts.get(&grant.subject)).cloned();
    drop(directory);
    let Some((grant, claims)) = grant.zip(claims) else {
        return (StatusCode::BAD_REQUEST, Json(json!({ "error": "invalid_grant" })));
    };
    let tokens = json!({
        "token_type": "Bearer",
        "access_token": random_id(),
        "id_token": provider.id_token(&grant, claims),
        "refresh_token": provider.grant(Grant { nonce: None, ..grant }),
    });
    (StatusCode::OK, Json(tokens))
}
