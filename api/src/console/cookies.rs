//! Reads and writes the cookie that holds a sign-in.

use axum::http::{HeaderMap, header};
use cookie::time::Duration;
use cookie::{Cookie, CookieBuilder, SameSite};
use talon_runtime::SignIn;

const NAME: &str = "talon_console";

/// The value of the console's cookie, or an empty text.
pub(super) fn value_in(headers: &HeaderMap) -> String {
    for line in headers.get_all(header::COOKIE) {
        // Other programs on the same host set cookies too, and theirs may hold any bytes.
        let line = String::from_utf8_lossy(line.as_bytes());
        let mut well_formed = Cookie::split_parse(&*line).flatten();
        if let Some(ours) = well_formed.find(|cookie| cookie.name() == NAME) {
            return ours.value().into();
        }
    }
    String::new()
}

/// The value of `Set-Cookie` that keeps a sign-in for its lifetime.
pub(super) fn set(value: &str, is_secure: bool) -> String {
    let lifetime = Duration::seconds_f64(SignIn::LIFETIME.as_secs_f64());
    with_value(value).max_age(lifetime).secure(is_secure).to_string()
}

/// The value of `Set-Cookie` that makes the browser forget its sign-in.
pub(super) fn clear() -> String {
    with_value("").max_age(Duration::ZERO).to_string()
}

fn with_value(value: &str) -> CookieBuilder<'_> {
    // `Strict` would make a link from a chat room look signed out.
    Cookie::build((NAME, value)).path("/console").http_only(true).same_site(SameSite::Lax)
}
