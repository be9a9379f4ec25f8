//! Takes a PostgreSQL URL apart as libpq does. No message repeats a value, since it may be a password.

use std::collections::BTreeMap;

use tokio_postgres::Config;

use super::outage::describe;
use crate::LogError;

/// libpq's options that mean nothing here. Talon always speaks UTF-8, never compresses, has no GSSAPI, and
/// takes only a host that accepts writes.
const IGNORED: &[&str] = &[
    "client_encoding",
    "gssdelegation",
    "gsslib",
    "krbsrvname",
    "sslcompression",
    "target_session_attrs",
];

/// libpq's options that Talon lacks and must not pass over, each with what to do instead.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("service", "write the service's settings in the URL"),
    ("sslpassword", "decrypt the key with `openssl pkey`, and name the result in sslkey"),
    ("require_auth", "use channel_binding=require, or sslmode=verify-full"),
    ("requirepeer", "protect the socket's directory instead"),
];

pub(super) fn invalid(why: impl std::fmt::Display) -> LogError {
    LogError::Database(format!("log.postgres_url: {why}"))
}

/// A URL's parts. An option of its query outranks the same setting before the query.
pub(super) struct UrlOptions {
    /// The user, password, hosts, ports and database that come before the query.
    pub(super) before_query: Config,
    query: BTreeMap<String, String>,
}

impl UrlOptions {
    pub(super) fn parse(url: &str) -> Result<Self, LogError> {
        let url = url.trim();
        let Some(("postgres" | "postgresql", rest)) = url.split_once("://") else {
            return Err(invalid("expected postgres://user:password@host/database"));
        };
        // A password may hold a `?`.
        let login_end = rest.find(['@', '/']).filter(|at| rest[*at..].starts_with('@'));
        let (login, rest) = rest.split_at(login_end.unwrap_or(0));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let before_query = format!("postgres://{login}{place}").parse();
        let mut options = Self {
            before_query: before_query.map_err(|error| invalid(describe(&error)))?,
            query: BTreeMap::new(),
        };
        // To libpq, a `+` is not a space.
        for (name, value) in url::form_urlencoded::parse(query.replace('+', "%2B").as_bytes()) {
            let (name, value) = in_current_spelling(&name, &value);
            options.query.insert(name.into(), value.into());
        }
        options.query.retain(|name, value| !value.is_empty() && !IGNORED.contains(&name.as_str()));
        options.check_supported()?;
        Ok(options)
    }

    fn check_supported(&mut self) -> Result<(), LogError> {
        for (name, instead) in UNSUPPORTED {
            if self.query.contains_key(*name) {
                return Err(invalid(format!("{name} is not supported; {instead}")));
            }
        }
        match self.take("gssencmode").as_deref() {
            None | Some("disable" | "prefer") => Ok(()),
            Some(_) => Err(invalid("gssencmode is disable or prefer; Talon encrypts with TLS")),
        }
    }

    /// Takes an option out, so that the driver does not get it. Of several values, the last counts.
    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.query.remove(name)
    }

    /// The driver's settings, from the options that are left. They name no host.
    pub(super) fn into_config(mut self) -> Result<Config, LogError> {
        let fallback_name = self.take("fallback_application_name");
        let mut settings = String::new();
        for (name, value) in &self.query {
            if name.is_empty() || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_')) {
                return Err(invalid("its query has an option with a malformed name"));
            }
            let quoted = value.replace('\\', "\\\\").replace('\'', "\\'");
            settings += &format!("{name}='{quoted}' ");
        }
        let mut config: Config = settings.parse().map_err(|error| invalid(describe(&error)))?;
        let earlier = &self.before_query;
        if let (None, Some(user)) = (config.get_user(), earlier.get_user()) {
            config.user(user);
        }
        if let (None, Some(password)) = (config.get_password(), earlier.get_password()) {
            config.password(password);
        }
        if let (None, Some(database)) = (config.get_dbname(), earlier.get_dbname()) {
            config.dbname(database);
        }
        if config.get_application_name().is_none() {
            config.application_name(fallback_name.as_deref().unwrap_or("talon"));
        }
        Ok(config)
    }
}

/// libpq keeps two older ways to ask for TLS, and the driver has a name of its own for one option.
fn in_current_spelling<'a>(name: &'a str, value: &'a str) -> (&'a str, &'a str) {
    match (name, value) {
        ("ssl", "true") | ("requiressl", "1") => ("sslmode", "require"),
        ("requiressl", _) => ("sslmode", "prefer"),
        ("keepalives_count", _) => ("keepalives_retries", value),
        _ => (name, value),
    }
}
