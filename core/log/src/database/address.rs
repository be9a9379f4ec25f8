//! Says where the database is and how to connect to it, from a PostgreSQL URL.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, Host, TargetSessionAttrs};

use super::options::{UrlOptions, invalid};
use super::password_file;
use super::tls::Tls;
use crate::LogError;

const DEFAULT_PORT: u16 = 5432;
/// Where Linux distributions and the official image keep the server's socket.
const DEFAULT_SOCKET_DIRECTORY: &str = "/var/run/postgresql";

#[derive(Clone)]
pub(super) struct Address {
    /// The settings that all endpoints share. They name no host.
    config: Config,
    /// There is at least one.
    pub(super) endpoints: Vec<Endpoint>,
    pub(super) tls: Tls,
    password_file: Option<PathBuf>,
}

/// One of the hosts that a URL lists.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Endpoint {
    pub(super) host: Host,
    /// If it is given, the host's name is not looked up.
    pub(super) address: Option<IpAddr>,
    pub(super) port: u16,
}

impl Address {
    /// It also reads the files that the URL names, so that a mistake in them shows at once.
    pub(super) fn parse(url: &str) -> Result<Self, LogError> {
        let mut options = UrlOptions::parse(url)?;
        let endpoints = take_endpoints(&mut options)?;
        let mut tls = Tls::take_from(&mut options, endpoints.iter().all(Endpoint::is_local))?;
        let password_file = options.take("passfile").map(PathBuf::from);
        let mut config = options.into_config()?;
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_channel_binding() == ChannelBinding::Require {
            tls.require();
        }
        let address = Self { config, endpoints, tls, password_file };
        address.tls.connector().map_err(invalid)?;
        for endpoint in &address.endpoints {
            address.config_for(endpoint).map_err(invalid)?;
        }
        Ok(address)
    }

    /// The settings that all endpoints share.
    pub(super) fn shared_config(&self) -> &Config {
        &self.config
    }

    /// The driver's settings for one endpoint. The password file is read anew, since it may be rotated.
    pub(super) fn config_for(&self, endpoint: &Endpoint) -> Result<Config, String> {
        let mut config = self.config.clone();
        match &endpoint.host {
            Host::Tcp(name) => config.host(name),
            Host::Unix(path) => config.host_path(path),
        };
        if let Some(address) = endpoint.address {
            config.hostaddr(address);
        }
        config.port(endpoint.port);
        if let Some(file) = &self.password_file
            && config.get_password().is_none_or(<[u8]>::is_empty)
        {
            let lines = std::fs::read_to_string(file)
                .map_err(|error| format!("cannot read passfile: {error}"))?;
            let user = config.get_user().unwrap_or_default();
            let database = config.get_dbname().unwrap_or(user);
            let wanted =
                [&endpoint.name_in_password_file(), &endpoint.port.to_string(), database, user];
            if let Some(password) = password_file::look_up(&lines, wanted) {
                config.password(password);
            }
        }
        Ok(config)
    }
}

impl Endpoint {
    fn is_local(&self) -> bool {
        let is_local_host = match &self.host {
            Host::Tcp(name) => {
                name == "localhost"
                    || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
            }
            Host::Unix(_) => true,
        };
        is_local_host && self.address.is_none_or(|address| address.is_loopback())
    }

    fn name_in_password_file(&self) -> String {
        match &self.host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(path) if path == Path::new(DEFAULT_SOCKET_DIRECTORY) => "localhost".into(),
            Host::Unix(path) => path.display().to_string(),
        }
    }
}

/// Names, addresses and ports are matched by their places in three lists.
fn take_endpoints(options: &mut UrlOptions) -> Result<Vec<Endpoint>, LogError> {
    let hosts = match options.take("host") {
        Some(list) => list.split(',').map(host_named).collect(),
        None => options.before_query.get_hosts().to_vec(),
    };
    let addresses: Vec<Option<IpAddr>> = take_list(options, "hostaddr")?.unwrap_or_default();
    let ports: Vec<Option<u16>> = match take_list(options, "port")? {
        Some(ports) => ports,
        None => options.before_query.get_ports().iter().copied().map(Some).collect(),
    };
    let count = hosts.len().max(addresses.len()).max(1);
    if !hosts.is_empty() && !addresses.is_empty() && hosts.len() != addresses.len() {
        return Err(invalid("give one hostaddr for each host"));
    }
    if ports.len() > 1 && ports.len() != count {
        return Err(invalid("give one port, or one for each host"));
    }
    let mut endpoints = Vec::new();
    for index in 0..count {
        let address = addresses.get(index).copied().flatten();
        let named = hosts.get(index).filter(|host| **host != Host::Tcp(String::new()));
        let host = match (named, address) {
            (Some(host), _) => host.clone(),
            (None, Some(address)) => Host::Tcp(address.to_string()),
            (None, None) => default_host()?,
        };
        let port = ports.get(index).or(ports.first()).copied().flatten().unwrap_or(DEFAULT_PORT);
        endpoints.push(Endpoint { host, address, port });
    }
    Ok(endpoints)
}

fn host_named(name: &str) -> Host {
    if name.starts_with('/') { Host::Unix(name.into()) } else { Host::Tcp(name.into()) }
}

fn default_host() -> Result<Host, LogError> {
    if !Path::new(DEFAULT_SOCKET_DIRECTORY).is_dir() {
        return Err(invalid("it names no host; for a local socket, add host=<its directory>"));
    }
    Ok(Host::Unix(DEFAULT_SOCKET_DIRECTORY.into()))
}

/// Reads an option that lists a value for each host. An empty entry stands for the default.
fn take_list<T: std::str::FromStr>(
    options: &mut UrlOptions,
    name: &str,
) -> Result<Option<Vec<Option<T>>>, LogError> {
    let Some(list) = options.take(name) else { return Ok(None) };
    let mut entries = Vec::new();
    for entry in list.split(',') {
        let parsed = (!entry.is_empty()).then(|| entry.parse()).transpose();
        entries.push(parsed.map_err(|_| invalid(format!("invalid value for option `{name}`")))?);
    }
    Ok(Some(entries))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::tls::Encryption;

    #[test]
    fn tls_is_required_of_other_machines() {
        for (url, expected) in [
            ("postgres://u@127.0.0.1/db", Encryption::IfDemanded),
            (" postgresql://u@/db?host=/run/postgresql\r\n", Encryption::IfDemanded),
            ("postgres://u@localhost/db?sslmode=verify-full", Encryption::Always),
            ("postgres://u@localhost/db?hostaddr=192.0.2.1", Encryption::Always),
            ("postgres://u@localhost/db?host=db.example.com", Encryption::Always),
            ("postgres://u@localhost:1,db.example.com:2/db?sslmode=prefer", Encryption::Always),
            ("postgres://u@db.example.com/db?sslmode=disable", Encryption::Never),
        ] {
            assert_eq!(Address::parse(url).unwrap().tls.encryption, expected, "{url}");
        }
    }

    #[test]
    fn each_host_gets_all_the_other_settings() {
        let url =
            "postgres://u:p?w@old/d?host=one,two&port=1,&options=-cx%3D'a+b'&keepalives_count=5";
        let address = Address::parse(url).unwrap();
        let shared = "user=u password=p?w dbname=d options='-cx=\\'a+b\\'' keepalives_retries=5 \
            application_name=talon target_session_attrs=read-write";
        let configs: Vec<_> = address
            .endpoints
            .iter()
            .map(|endpoint| address.config_for(endpoint).unwrap())
            .collect();
        let expected = ["host=one port=1", "host=two port=5432"]
            .map(|place| format!("{place} {shared}").parse::<Config>().unwrap());
        assert_eq!(configs, expected);
    }

    #[test]
    fn a_message_names_the_mistake_and_never_the_password() {
        for (url, expected) in [
            ("mysql://u:hunter2@h", "expected postgres://"),
            ("postgres://u:hunter2@h:port", "`port`"),
            ("postgres://u:hunter2@h?port=hunter2", "`port`"),
            ("postgres://u:hunter2@h?sslmode=yes", "sslmode is"),
            ("postgres://u:hunter2@h?sslmod=require", "unknown option `sslmod`"),
            ("postgres://u@h?password=a&hunter2=b", "malformed name"),
            ("postgres://u@h?sslpassword=hunter2", "openssl pkey"),
            ("postgres://u:hunter2@h?gssencmode=require", "gssencmode is"),
            ("postgres://u:hunter2@h?sslcert=/none/hunter2", "sslcert needs sslkey"),
            ("postgres://u:hunter2@h?sslrootcert=/none/hunter2", "cannot read sslrootcert"),
            ("postgres://u:hunter2@h?sslrootcert=/dev/null", "sslrootcert holds no certificate"),
            ("postgres://u@h?passfile=/none/hunter2", "cannot read passfile"),
            ("postgres://u:hunter2@one,two/db?hostaddr=127.0.0.1", "one hostaddr for each"),
            ("postgres://u:hunter2@one,two/db?port=1,2,3", "one port"),
        ] {
            let message = Address::parse(url).err().unwrap().to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{url}: {message}");
        }
    }
}
