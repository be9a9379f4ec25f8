//! Gives a handler the permit that it names, or refuses the request before the handler runs. The
//! runtime's rules decide who gets which.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use talon_runtime::{Permit, VerifiedCaller};

use super::routing::PermitExtractor;
use crate::error::ApiError;

/// The permit `P` of the caller that admission has identified.
pub(crate) struct Permitted<P>(pub(crate) P);

impl<P> PermitExtractor for Permitted<P> {
    type Permit = P;
}

impl<P: Permit, State: Sync> FromRequestParts<State> for Permitted<P> {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, _: &State) -> Result<Self, ApiError> {
        Ok(Self(P::of(request.extensions.get::<VerifiedCaller>())?))
    }
}
