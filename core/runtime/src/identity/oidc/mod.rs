//! Talks OpenID Connect to the company's identity provider, by the code flow with PKCE.
//!
//! No message of this module repeats a token, a secret or a person's name.

mod failure;
mod statement;
mod transport;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use failure::SignInFailure;
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreProviderMetadata,
    CoreTokenResponse,
};
use openidconnect::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge,
    PkceCodeVerifier, RedirectUrl, RefreshToken, Scope, SubjectIdentifier, TokenResponse,
};
use secrecy::{ExposeSecret, SecretString};
pub(crate) use statement::Statement;
use statement::{Claims, verified_claims};
use talon_config::Sso;
use transport::Transport;

use crate::storage::accounts::Account;
use crate::support::egress::Egress;

/// A key that the provider has withdrawn is believed for at most this long.
const METADATA_LIFETIME: Duration = Duration::from_secs(300);
/// Anyone can begin a sign-in, so a provider that is down is not asked more often than this.
const FAILURE_LIFETIME: Duration = Duration::from_secs(1);
const USUAL_SCOPES: [&str; 2] = ["email", "profile"];
/// Some providers refuse a scope that they do not know.
const SCOPES_IF_OFFERED: [&str; 2] = ["groups", "offline_access"];

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// The values that tie the provider's answer to one browser's request.
pub(crate) struct RequestSecrets {
    pub(crate) state: String,
    pub(crate) nonce: String,
    pub(crate) code_verifier: String,
}

/// What came of asking for the provider's metadata and keys.
struct Discovery {
    issuer: String,
    at: Instant,
    outcome: Result<CoreProviderMetadata, SignInFailure>,
}

#[derive(Default)]
pub(crate) struct IdentityProvider {
    latest: tokio::sync::Mutex<Option<Discovery>>,
}

/// The provider under one generation's settings.
pub(crate) struct Connection<'a> {
    provider: &'a IdentityProvider,
    sso: &'a Sso,
    client_secret: Option<SecretString>,
    transport: Transport,
}

impl IdentityProvider {
    pub(crate) fn under<'a>(
        &'a self,
        sso: &'a Sso,
        client_secret: Option<SecretString>,
        egress: Arc<Egress>,
    ) -> Connection<'a> {
        Connection {
            provider: self,
            sso,
            client_secret,
            transport: Transport::new(egress, &sso.issuer),
        }
    }
}

impl Connection<'_> {
    /// The provider's endpoints and keys, as they were no longer ago than `age_max`.
    async fn metadata(&self, age_max: Duration) -> Result<CoreProviderMetadata, SignInFailure> {
        let mut latest = self.provider.latest.lock().await;
        if let Some(Discovery { issuer, at, outcome }) = &*latest
            && *issuer == self.sso.issuer
            && at.elapsed() < if outcome.is_ok() { age_max } else { FAILURE_LIFETIME }
        {
            return outcome.clone();
        }
        let issuer = IssuerUrl::new(self.sso.issuer.clone()).map_err(SignInFailure::unavailable)?;
        let discovered = CoreProviderMetadata::discover_async(issuer, &self.transport).await;
        let outcome = discovered.map_err(SignInFailure::from);
        *latest = Some(Discovery {
            issuer: self.sso.issuer.clone(),
            at: Instant::now(),
            outcome: outcome.clone(),
        });
        outcome
    }

    fn client(&self, metadata: CoreProviderMetadata) -> Result<Client, SignInFailure> {
        let secret = self
            .client_secret
            .as_ref()
            .map(|secret| ClientSecret::new(secret.expose_secret().into()));
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic = methods
            .is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let redirect_url =
            RedirectUrl::new(self.sso.redirect_url.clone()).map_err(SignInFailure::unavailable)?;
        Ok(CoreClient::from_provider_metadata(
            metadata,
            ClientId::new(self.sso.client_id.clone()),
            secret,
        )
        .set_redirect_uri(redirect_url)
        .set_auth_type(if takes_basic {
            AuthType::BasicAuth
        } else {
            AuthType::RequestBody
        }))
    }

    /// Checks that the provider answers as the issuer, and that its keys can be read.
    pub(crate) async fn check(&self) -> Result<(), SignInFailure> {
        self.metadata(Duration::ZERO).await?;
        Ok(())
    }

    /// The provider's page at which a person signs in.
    pub(crate) async fn authorization_url(
        &self,
        secrets: RequestSecrets,
    ) -> Result<String, SignInFailure> {
        let metadata = self.metadata(METADATA_LIFETIME).await?;
        let scopes = self.scopes(&metadata);
        let client = self.client(metadata)?;
        let RequestSecrets { state, nonce, code_verifier } = secrets;
        let challenge =
            PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(code_verifier));
        let mut request = client
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                || CsrfToken::new(state),
                || Nonce::new(nonce),
            )
            .set_pkce_challenge(challenge)
            .add_scopes(scopes.into_iter().map(Scope::new));
        for (name, value) in &self.sso.extra_parameters {
            request = request.add_extra_param(name, value);
        }
        let (url, ..) = request.url();
        Ok(url.into())
    }

    /// The scopes besides `openid`, which the client adds by itself.
    fn scopes(&self, metadata: &CoreProviderMetadata) -> Vec<String> {
        if let Some(configured) = &self.sso.scopes {
            return configured.iter().filter(|scope| *scope != "openid").cloned().collect();
        }
        let offered = metadata.scopes_supported().map(Vec::as_slice).unwrap_or_default();
        let is_offered = |wanted: &&str| offered.iter().any(|scope| scope.as_str() == *wanted);
        let optional = SCOPES_IF_OFFERED.into_iter().filter(is_offered);
        USUAL_SCOPES.into_iter().chain(optional).map(String::from).collect()
    }

    /// Trades the code that a browser has brought for the provider's word on its person.
    pub(crate) async fn redeem(
        &self,
        code: &str,
        secrets: RequestSecrets,
    ) -> Result<(Account, Statement), SignInFailure> {
        let client = self.client(self.metadata(METADATA_LIFETIME).await?)?;
        let request = client
            .exchange_code(AuthorizationCode::new(code.into()))
            .map_err(SignInFailure::unavailable)?;
        let request = request.set_pkce_verifier(PkceCodeVerifier::new(secrets.code_verifier));
        let tokens = request.request_async(&self.transport).await?;
        let id_token = tokens.id_token().ok_or(SignInFailure::InvalidToken("is missing"))?;
        let mut claims = self.verify(&client, &id_token.to_string(), Some(&secrets.nonce)).await?;
        if !claims.has(&self.sso.name_claim) || !claims.has(&self.sso.groups_claim) {
            claims.fill_in(self.user_info(&client, &tokens, claims.subject()).await?);
        }
        let account = Account {
            issuer: self.sso.issuer.clone(),
            subject: claims.subject().into(),
            refresh_token: tokens.refresh_token().map(|token| token.secret().clone()),
        };
        Ok((account, claims.statement(self.sso)?))
    }

    /// Uses a refresh token. Many providers take each only once, so the caller must keep the new one even
    /// if [`groups_in`](Self::groups_in) then fails.
    pub(crate) async fn refresh(&self, refresh_token: &str) -> Result<Refreshed, SignInFailure> {
        let client = self.client(self.metadata(METADATA_LIFETIME).await?)?;
        let token = RefreshToken::new(refresh_token.into());
        let request = client.exchange_refresh_token(&token).map_err(SignInFailure::unavailable)?;
        let tokens = request.request_async(&self.transport).await?;
        Ok(Refreshed { client, tokens })
    }

    /// The groups that an account is in now.
    pub(crate) async fn groups_in(
        &self,
        refreshed: &Refreshed,
        subject: &str,
    ) -> Result<Vec<String>, SignInFailure> {
        let Refreshed { client, tokens } = refreshed;
        let mut claims = Claims::default();
        if let Some(id_token) = tokens.id_token() {
            claims = self.verify(client, &id_token.to_string(), None).await?;
            if claims.subject() != subject {
                return Err(SignInFailure::InvalidToken("is about another account"));
            }
        }
        if !claims.has(&self.sso.groups_claim) {
            claims.fill_in(self.user_info(client, tokens, subject).await?);
        }
        claims.groups(self.sso)
    }

    /// A token that no known key has signed may follow a rotation, so the keys are fetched again. Only the
    /// provider itself can cause that, since tokens come straight from it.
    async fn verify(
        &self,
        client: &Client,
        id_token: &str,
        nonce: Option<&str>,
    ) -> Result<Claims, SignInFailure> {
        match verified_claims(client, id_token, nonce) {
            Err(SignInFailure::UnknownSigner) => {
                let with_new_keys = self.client(self.metadata(Duration::ZERO).await?)?;
                verified_claims(&with_new_keys, id_token, nonce)
            }
            verified => verified,
        }
    }

    /// Many providers keep some claims out of the ID token, and give them only here.
    async fn user_info(
        &self,
        client: &Client,
        tokens: &CoreTokenResponse,
        subject: &str,
    ) -> Result<Claims, SignInFailure> {
        let subject = Some(SubjectIdentifier::new(subject.into()));
        let Ok(request) = client.user_info(tokens.access_token().clone(), subject) else {
            // The provider has no such endpoint.
            return Ok(Claims::default());
        };
        Ok(Claims::of_user_info(&request.request_async(&self.transport).await?))
    }
}

/// The provider's answer to a refresh token.
pub(crate) struct Refreshed {
    client: Client,
    tokens: CoreTokenResponse,
}

impl Refreshed {
    /// The refresh token to use next time, if the provider has replaced the old one.
    pub(crate) fn next_token(&self) -> Option<String> {
        self.tokens.refresh_token().map(|token| token.secret().clone())
    }
}
