//! Reads and writes the console's cookies.

use std::time::Duration;

use axum::http::{HeaderMap, header};
use cookie::{Cookie, SameSite};
use talon_domain::ids::Digest;
use talon_runtime::{BegunSignIn, SignIn};

/// One of the console's cookies.
pub(super) struct ConsoleCookie {
    name: String,
    path: &'static str,
    lifetime: Duration,
}

impl ConsoleCookie {
    /// It holds the sign-in.
    pub(super) fn sign_in() -> Self {
        Self { name: "talon_console".into(), path: "/console", lifetime: SignIn::LIFETIME }
    }

    /// It holds the tenant that a person with several has chosen. It grants nothing.
    pub(super) fn tenant() -> Self {
        Self { name: "talon_tenant".into(), ..Self::sign_in() }
    }

    /// It holds a sign-in that waits for the identity provider. Each has its own, so that several tabs can
    /// sign in at once.
    pub(super) fn begun_sign_in(state: Digest) -> Self {
        Self {
            name: format!("talon_sso_{state}"),
            path: "/console/sso",
            lifetime: BegunSignIn::LIFETIME,
        }
    }

    /// Its value in a request, or an empty text.
    pub(super) fn value_in(&self, headers: &HeaderMap) -> String {
        for line in headers.get_all(header::COOKIE) {
            // Other programs on the same host set cookies too, and theirs may hold any bytes.
            let line = String::from_utf8_lossy(line.as_bytes());
            let mut well_formed = Cookie::split_parse(&*line).flatten();
            if let Some(ours) = well_formed.find(|cookie| cookie.name() == self.name) {
                return ours.value().into();
            }
        }
        String::new()
    }

    /// The value of `Set-Cookie` that keeps it for its lifetime.
    pub(super) fn set(&self, value: &str, is_secure: bool) -> String {
        // `Strict` would make a link from a chat room look signed out, and lose the provider's answer.
        Cookie::build((&*self.name, value))
            .path(self.path)
            .http_only(true)
            .same_site(SameSite::Lax)
            .max_age(cookie::time::Duration::seconds_f64(self.lifetime.as_secs_f64()))
            .secure(is_secure)
            .to_string()
    }

    /// The value of `Set-Cookie` that makes the browser forget it.
    pub(super) fn clear(self) -> String {
        Self { lifetime: Duration::ZERO, ..self }.set("", false)
    }
}
