//! Verifies the token that an OpenShell gateway issues to a sandbox's supervisor.

mod allowance;
mod flood;
mod key_set;
mod token;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use flood::Flood;
pub use key_set::fetch_keys;
use talon_config::KeySource;
use talon_domain::{Delegation, IdentityFailure, RuntimeRef};
pub(crate) use tokens::Tokens;

use crate::{Active, DelegatedRequest, Share, Talon, Undecided, now};

/// How long a key that has left the key set can still be trusted.
const FILE_REFRESH: Duration = Duration::from_secs(2);
const URL_REFRESH: Duration = Duration::from_secs(60);

#[derive(Debug)]
struct Refused {
    failure: IdentityFailure,
    /// Known only if the gateway signed it.
    sandbox: Option<RuntimeRef>,
}

impl From<IdentityFailure> for Refused {
    fn from(failure: IdentityFailure) -> Self {
        Self { failure, sandbox: None }
    }
}

impl Talon {
    /// A refusal is recorded.
    pub(crate) async fn identified(
        &self,
        request: &DelegatedRequest,
    ) -> Result<(Arc<Active>, Delegation), Undecided> {
        let active = self.active().or(Err(Undecided::LogUnavailable))?;
        match Self::identify(&active, request).await {
            Ok(delegation) => Ok((active, delegation)),
            Err(Refused { failure, sandbox }) => Err(self.refuse_identity(failure, sandbox).await),
        }
    }

    /// The share of the agent whose sandbox this token is for, before any message is read. A refusal
    /// is recorded.
    pub async fn admit_supervisor(&self, authorization: Option<&str>) -> Result<Share, Undecided> {
        let active = self.active().or(Err(Undecided::LogUnavailable))?;
        match Self::verify_token(&active, authorization).await {
            Ok((_, sandbox)) => Ok(self.share_of_sandbox(&active, &sandbox).await),
            Err(Refused { failure, sandbox }) => Err(self.refuse_identity(failure, sandbox).await),
        }
    }

    async fn verify_token<'a>(
        active: &'a Active,
        authorization: Option<&str>,
    ) -> Result<(&'a Tokens, RuntimeRef), Refused> {
        let authorization = authorization.ok_or(IdentityFailure::Missing)?;
        let tokens = active.tokens.as_ref().ok_or(IdentityFailure::KeySourceUnavailable)?;
        Ok((tokens, tokens.verify(authorization, now()).await?))
    }

    async fn identify(active: &Active, request: &DelegatedRequest) -> Result<Delegation, Refused> {
        let (tokens, sandbox) =
            Self::verify_token(active, request.authorization.as_deref()).await?;
        if sandbox.as_str() != request.sandbox {
            return Err(Refused {
                failure: IdentityFailure::ContextMismatch,
                sandbox: Some(sandbox),
            });
        }
        Ok(Delegation {
            issuer: tokens.identity.issuer.clone(),
            audience: tokens.identity.audience.clone(),
            sandbox,
            registration: request.registration.parse().ok(),
            request: request.request_id.parse().ok(),
            limit_bytes: request.limit_bytes,
            wrong_phase: request.wrong_phase,
            hooks: request.hooks,
        })
    }

    /// Talon starts without keys, since the gateway that serves them cannot start without Talon.
    pub(crate) async fn refresh_keys(&self) {
        loop {
            let mut pause = FILE_REFRESH;
            if let Some(tokens) = self.active().ok().and_then(|active| active.tokens.clone()) {
                tokens.refresh().await;
                if matches!(tokens.identity.keys, KeySource::Url { .. }) {
                    pause = URL_REFRESH;
                }
            }
            tokio::time::sleep(pause).await;
        }
    }
}
