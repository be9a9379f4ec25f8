//! Identifies the sandbox behind a middleware call by the token of its supervisor, and the gateway behind
//! an interceptor's call by its own.

use std::time::Duration;

use talon_config::KeySource;
use talon_domain::call::Delegation;
use talon_domain::denial::IdentityFailure;
use talon_domain::ids::RuntimeRef;

use super::service::Access;
use crate::identity::token::{Bearer, RefusedToken};
use crate::identity::tokens::Tokens;
use crate::policy::active::Active;
use crate::refusals::undecided::Undecided;
use crate::requests::http::DelegatedRequest;
use crate::support::now;

/// These say how long a key that has left the key set can still be trusted.
const FILE_REFRESH: Duration = Duration::from_secs(2);
const URL_REFRESH: Duration = Duration::from_secs(60);

impl Access {
    /// Gives the sandbox that a token is for. A refusal is recorded.
    pub(crate) async fn sandbox_of_token(
        &self,
        active: &Active,
        authorization: Option<&str>,
    ) -> Result<RuntimeRef, Undecided> {
        match verify_token(active, authorization).await {
            Ok(VerifiedToken { sandbox, .. }) => Ok(sandbox),
            Err(refused) => Err(self.refuse_token(refused).await),
        }
    }

    /// Gives what the log keeps of who has delegated a request. A refusal is recorded.
    pub(crate) async fn delegation_of(
        &self,
        active: &Active,
        request: &DelegatedRequest,
    ) -> Result<Delegation, Undecided> {
        match verify_delegation(active, request).await {
            Ok(delegation) => Ok(delegation),
            Err(refused) => Err(self.refuse_token(refused).await),
        }
    }

    /// Checks that a token is the gateway's own, for this audience. A refusal is recorded.
    pub(crate) async fn check_gateway(
        &self,
        active: &Active,
        authorization: Option<&str>,
        audience: &str,
    ) -> Result<(), Undecided> {
        match verify_as(Bearer::Gateway { audience }, active, authorization).await {
            Ok(_) => Ok(()),
            Err(refused) => Err(self.refuse_token(refused).await),
        }
    }

    /// Does the same, but lets a token pass whose signature Talon's keys do not verify. A starting gateway
    /// does not serve its key yet, and may have a new one.
    pub(crate) async fn check_starting_gateway(
        &self,
        active: &Active,
        authorization: &str,
        audience: &str,
    ) -> Result<(), Undecided> {
        use IdentityFailure::{KeySourceUnavailable, KeyUnknown, SignatureInvalid};
        match verify_as(Bearer::Gateway { audience }, active, Some(authorization)).await {
            Ok(_)
            | Err(RefusedToken {
                failure: KeySourceUnavailable | KeyUnknown | SignatureInvalid,
                ..
            }) => Ok(()),
            Err(refused) => Err(self.refuse_token(refused).await),
        }
    }

    async fn refuse_token(&self, refused: RefusedToken) -> Undecided {
        self.refusals.refuse_identity(refused.failure, refused.sandbox).await
    }

    /// Fetches the gateway's keys again and again. Talon starts without them, since the gateway that
    /// serves them cannot start without Talon.
    pub(crate) async fn keep_refreshing_gateway_keys(&self) {
        loop {
            let mut pause = FILE_REFRESH;
            if let Some(tokens) = self.policy.active().ok().and_then(|active| active.tokens.clone())
            {
                tokens.refresh().await;
                if matches!(tokens.identity.keys, KeySource::Url { .. }) {
                    pause = URL_REFRESH;
                }
            }
            tokio::time::sleep(pause).await;
        }
    }
}

/// Gives the keys that have verified the token, and the sandbox that it names.
async fn verify_as<'a>(
    bearer: Bearer<'_>,
    active: &'a Active,
    authorization: Option<&str>,
) -> Result<(&'a Tokens, Option<RuntimeRef>), RefusedToken> {
    let authorization = authorization.ok_or(IdentityFailure::Missing)?;
    let tokens = active.tokens.as_ref().ok_or(IdentityFailure::KeySourceUnavailable)?;
    Ok((tokens, tokens.verify(authorization, bearer, now()).await?))
}

struct VerifiedToken<'a> {
    by: &'a Tokens,
    sandbox: RuntimeRef,
}

async fn verify_token<'a>(
    active: &'a Active,
    authorization: Option<&str>,
) -> Result<VerifiedToken<'a>, RefusedToken> {
    let (by, sandbox) = verify_as(Bearer::Supervisor, active, authorization).await?;
    Ok(VerifiedToken { by, sandbox: sandbox.ok_or(IdentityFailure::ClaimsInvalid)? })
}

async fn verify_delegation(
    active: &Active,
    request: &DelegatedRequest,
) -> Result<Delegation, RefusedToken> {
    let VerifiedToken { by, sandbox } =
        verify_token(active, request.authorization.as_deref()).await?;
    if sandbox.as_str() != request.sandbox {
        let failure = IdentityFailure::ContextMismatch;
        return Err(RefusedToken { failure, sandbox: Some(sandbox) });
    }
    Ok(Delegation {
        issuer: by.identity.issuer.clone(),
        audience: by.identity.audience.clone(),
        sandbox,
        registration: request.registration.parse().ok(),
        request: request.request_id.parse().ok(),
        limit_bytes: request.limit_bytes,
        wrong_phase: request.wrong_phase,
        hooks: request.hooks,
    })
}
