//! Verifies the token that an OpenShell gateway issues to a sandbox's supervisor. It knows neither
//! agents nor the log.

pub(crate) mod key_set;
pub(crate) mod oidc;
pub(crate) mod token;
pub(crate) mod tokens;
