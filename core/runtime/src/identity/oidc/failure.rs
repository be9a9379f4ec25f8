//! Why someone could not be signed in, in words for them and for whoever runs Talon.

use std::fmt::Display;

use hyper::StatusCode;
use openidconnect::core::CoreErrorResponseType;
use openidconnect::{
    ClaimsVerificationError, DiscoveryError, RequestTokenError, StandardErrorResponse,
    UserInfoError,
};

use crate::error::Fault;

/// Why a sign-in through the identity provider has failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SignInFailure {
    #[error("single sign-on is not set up; add `sso` to talon.config.yaml")]
    NotConfigured,
    #[error("the identity provider cannot be used: {0}")]
    Unavailable(String),
    #[error(
        "this sign-in was begun in another browser, or more than 10 minutes ago; sign in again"
    )]
    NotBegunHere,
    #[error("the identity provider refused the sign-in ({0})")]
    Refused(String),
    /// The provider no longer takes a code or a refresh token.
    #[error("the identity provider's code has expired or been used; sign in again")]
    GrantEnded,
    #[error("the identity provider's ID token {0}")]
    InvalidToken(&'static str),
    #[error("the identity provider's ID token is not signed by any key that it publishes")]
    UnknownSigner,
    #[error(
        "the identity provider gave no `{0}` claim of 1 to 256 bytes; check sso.name_claim and sso.scopes"
    )]
    NoName(String),
    #[error(
        "the identity provider says that your e-mail address is not verified; verify it there, \
         or have sso.name_claim name another claim"
    )]
    NameNotVerified,
    #[error(
        "you are in too many groups for the identity provider to list; \
         have it send only the groups that are assigned to Talon"
    )]
    GroupsLeftOut,
    #[error(
        "the identity provider named no group of yours in `{0}`; check sso.groups_claim and sso.scopes"
    )]
    NoGroups(String),
    #[error("none of your groups is in sso.groups; the identity provider named {}", .0.join(", "))]
    NoRights(Vec<String>),
    #[error(
        "Talon knows your name as another account's; an admin can free it with `talon people offboard`, \
         or with `talon audit erase --person` if you have been renamed to it"
    )]
    NameTaken,
    #[error("{0}")]
    NotRecorded(String),
}

impl SignInFailure {
    pub(crate) fn unavailable(cause: impl Display) -> Self {
        Self::Unavailable(cause.to_string())
    }

    /// Whether the cause lies with Talon or the provider, and not with the person who tried.
    pub fn is_a_fault(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::NotRecorded(_))
    }
}

impl From<Fault> for SignInFailure {
    fn from(fault: Fault) -> Self {
        Self::NotRecorded(fault.to_string())
    }
}

impl From<DiscoveryError<Self>> for SignInFailure {
    fn from(error: DiscoveryError<Self>) -> Self {
        match error {
            DiscoveryError::Request(failure) => failure,
            DiscoveryError::Response(status, ..) => Self::Unavailable(format!(
                "it answered {status} when asked for its metadata; check sso.issuer"
            )),
            DiscoveryError::Validation(cause) => {
                Self::Unavailable(format!("{cause}; check sso.issuer"))
            }
            _ => Self::unavailable("its metadata or its keys cannot be read; check sso.issuer"),
        }
    }
}

impl From<RequestTokenError<Self, StandardErrorResponse<CoreErrorResponseType>>> for SignInFailure {
    fn from(error: RequestTokenError<Self, StandardErrorResponse<CoreErrorResponseType>>) -> Self {
        match error {
            RequestTokenError::Request(failure) => failure,
            RequestTokenError::ServerResponse(answer) => match answer.error() {
                CoreErrorResponseType::InvalidGrant => Self::GrantEnded,
                denied if denied.as_ref() == "access_denied" => {
                    Self::Refused("access_denied".into())
                }
                CoreErrorResponseType::InvalidClient => Self::unavailable(
                    "it refused Talon as a client; check sso.client_id and the client's secret",
                ),
                other => {
                    Self::Unavailable(format!("it answered {}", other.as_ref().escape_debug()))
                }
            },
            RequestTokenError::Parse(..) | RequestTokenError::Other(_) => {
                Self::unavailable("its token endpoint's answer cannot be read")
            }
        }
    }
}

impl From<UserInfoError<Self>> for SignInFailure {
    fn from(error: UserInfoError<Self>) -> Self {
        match error {
            UserInfoError::Request(failure) => failure,
            UserInfoError::Response(
                status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN),
                ..,
            ) => Self::Refused(format!("its UserInfo endpoint answered {status}")),
            UserInfoError::Response(status, ..) => {
                Self::Unavailable(format!("its UserInfo endpoint answered {status}"))
            }
            _ => Self::unavailable(
                "its UserInfo endpoint's answer cannot be read, or is about another account",
            ),
        }
    }
}

impl From<ClaimsVerificationError> for SignInFailure {
    fn from(error: ClaimsVerificationError) -> Self {
        Self::InvalidToken(match error {
            ClaimsVerificationError::SignatureVerification(_) => return Self::UnknownSigner,
            ClaimsVerificationError::Expired(_) => "has expired; check the clocks",
            ClaimsVerificationError::InvalidAudience(_) => "is meant for another client",
            ClaimsVerificationError::InvalidIssuer(_) => "is from another issuer",
            ClaimsVerificationError::InvalidNonce(_) => "belongs to another sign-in",
            _ => "is of a kind that Talon cannot verify",
        })
    }
}
