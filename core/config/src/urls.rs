//! The URLs that Talon will call.

use url::{Host, Url};

/// The message for a URL that [`secure_url`] refuses.
pub(crate) const SECURE: &str =
    "expected https, or http on loopback, with no user name or password";

/// The message for a URL that [`allowed_url`] refuses.
pub(crate) const ALLOWED: &str = "expected https, or http on loopback, with no user name or password; \
    `allow_http: true` allows plain HTTP to another host";

/// A [`secure_url`], or any [`plain_url`] where the file says `allow_http`.
pub(crate) fn allowed_url(text: &str, allows_http: bool) -> Option<Url> {
    if allows_http { plain_url(text) } else { secure_url(text) }
}

/// The URL, if it is http or https with no credentials in it.
pub(crate) fn plain_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
    })
}

/// A [`plain_url`] that is https, or leads to this machine.
pub(crate) fn secure_url(text: &str) -> Option<Url> {
    plain_url(text).filter(|url| match url.host() {
        _ if url.scheme() == "https" => true,
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    })
}
