//! A URL's TLS options, and the connector that they make.
//!
//! They mean what they mean to libpq, except that Talon never takes an unverified certificate from another
//! machine, nor falls back to plain text there.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{
    CertificateDer, CertificateRevocationListDer, PrivateKeyDer,
};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::version::{TLS12, TLS13};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, SupportedProtocolVersion};

use super::options::{UrlOptions, invalid};
use super::server_certificate::{NameCheck, ServerVerifier};
use crate::LogError;

/// The versions that libpq has names for, the oldest first.
const VERSION_NAMES: [&str; 4] = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// When a connection over TCP is encrypted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Encryption {
    Never,
    /// Only if the server refuses plain text. This is for a server on the same machine.
    IfDemanded,
    Always,
}

/// Whose certificates are taken.
#[derive(Clone)]
enum Trust {
    /// Anyone's, where plain text would have done too.
    Anyone,
    /// Those that the system's roots have issued for the host's name. They issue to anyone, so the name
    /// is checked in every mode.
    System,
    File(PathBuf, NameCheck),
}

#[derive(Clone)]
struct ClientFiles {
    certificate: PathBuf,
    key: PathBuf,
}

#[derive(Clone)]
pub(super) struct Tls {
    pub(super) encryption: Encryption,
    trust: Trust,
    client: Option<ClientFiles>,
    revocations_file: Option<PathBuf>,
    revocations_directory: Option<PathBuf>,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_host_name: bool,
}

impl Tls {
    /// `is_local` says that the URL names no other machine.
    pub(super) fn take_from(options: &mut UrlOptions, is_local: bool) -> Result<Self, LogError> {
        let mode = options.take("sslmode");
        let roots = options.take("sslrootcert");
        let encryption = match mode.as_deref() {
            Some("disable") => Encryption::Never,
            None | Some("allow" | "prefer") if is_local && roots.is_none() => {
                Encryption::IfDemanded
            }
            None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => {
                Encryption::Always
            }
            Some(_) => {
                let modes = "disable, allow, prefer, require, verify-ca or verify-full";
                return Err(invalid(format!("sslmode is {modes}")));
            }
        };
        let name_check = match mode.as_deref() {
            None | Some("verify-full") => NameCheck::Required,
            Some(_) => NameCheck::Skipped,
        };
        let trust = match roots.as_deref() {
            _ if encryption != Encryption::Always => Trust::Anyone,
            None | Some("system") => Trust::System,
            Some(file) => Trust::File(file.into(), name_check),
        };
        let client = take_client_files(options)?.filter(|_| encryption != Encryption::Never);
        let tls = Self {
            encryption,
            trust,
            client,
            revocations_file: options.take("sslcrl").map(PathBuf::from),
            revocations_directory: options.take("sslcrldir").map(PathBuf::from),
            versions: take_versions(options)?,
            sends_host_name: options.take("sslsni").is_none_or(|value| value == "1"),
        };
        let has_revocations = tls.revocations_file.is_some() || tls.revocations_directory.is_some();
        if has_revocations && matches!(tls.trust, Trust::System) {
            return Err(invalid("sslcrl and sslcrldir need a file in sslrootcert"));
        }
        Ok(tls)
    }

    /// Gives up plain text, unless the URL has turned TLS off.
    pub(super) fn require(&mut self) {
        if self.encryption == Encryption::IfDemanded {
            self.encryption = Encryption::Always;
        }
    }

    /// Reads the files anew, so that a certificate can be renewed without a restart.
    pub(super) fn connector(&self) -> Result<MakeRustlsConnect, String> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&self.versions)
            .map_err(|error| error.to_string())?;
        let builder = match &self.trust {
            Trust::System => builder.with_root_certificates(SYSTEM_ROOTS.clone()),
            Trust::Anyone => {
                let verifier = ServerVerifier::trusting_anyone(&provider);
                builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
            }
            Trust::File(path, name_check) => {
                let roots = read_certificates("sslrootcert", path)?;
                let verifier =
                    ServerVerifier::trusting(roots, self.revocations()?, *name_check, &provider)?;
                builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
            }
        };
        let mut config = match &self.client {
            Some(files) => {
                let identity = SingleCertAndKey::from(files.read(&provider)?);
                builder.with_client_cert_resolver(Arc::new(identity))
            }
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = self.sends_host_name;
        // A server demands this of a client with `sslnegotiation=direct`.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }

    fn revocations(&self) -> Result<Vec<CertificateRevocationListDer<'static>>, String> {
        let mut lists = Vec::new();
        if let Some(file) = &self.revocations_file {
            lists.extend(read_pem("sslcrl", file)?);
        }
        if let Some(directory) = &self.revocations_directory {
            let cannot_read = |error| format!("cannot read sslcrldir: {error}");
            for entry in std::fs::read_dir(directory).map_err(cannot_read)? {
                let path = entry.map_err(cannot_read)?.path();
                if path.is_file() {
                    lists.extend(read_pem("sslcrldir", &path)?);
                }
            }
        }
        let is_asked_for = self.revocations_file.is_some() || self.revocations_directory.is_some();
        if is_asked_for && lists.is_empty() {
            return Err("sslcrl or sslcrldir holds no revocation list in PEM form".into());
        }
        Ok(lists)
    }
}

impl ClientFiles {
    /// rustls would compare the key with the certificate, and cannot read the version 1 certificates that
    /// `openssl x509 -req` makes. The server refuses a pair that does not match.
    fn read(&self, provider: &CryptoProvider) -> Result<CertifiedKey, String> {
        let chain = read_certificates("sslcert", &self.certificate)?;
        let bytes =
            std::fs::read(&self.key).map_err(|error| format!("cannot read sslkey: {error}"))?;
        let key = PrivateKeyDer::from_pem_slice(&bytes).or_else(|_| PrivateKeyDer::try_from(bytes));
        let key = key.ok().and_then(|key| provider.key_provider.load_private_key(key).ok());
        let unusable =
            "sslkey holds no usable private key; decrypt an encrypted one with `openssl pkey`";
        Ok(CertifiedKey::new(chain, key.ok_or(unusable)?))
    }
}

fn take_client_files(options: &mut UrlOptions) -> Result<Option<ClientFiles>, LogError> {
    let certificate = options.take("sslcert");
    let key = options.take("sslkey");
    match options.take("sslcertmode").as_deref() {
        None | Some("allow") => {}
        Some("disable") => return Ok(None),
        Some(_) => return Err(invalid("sslcertmode is allow or disable")),
    }
    let Some(certificate) = certificate else { return Ok(None) };
    let key = key.ok_or_else(|| invalid("sslcert needs sslkey"))?;
    Ok(Some(ClientFiles { certificate: certificate.into(), key: key.into() }))
}

fn take_versions(
    options: &mut UrlOptions,
) -> Result<Vec<&'static SupportedProtocolVersion>, LogError> {
    // The names are in the order of their versions, as text too.
    let mut take_limit = |option: &str, default: &'static str| {
        let Some(value) = options.take(option) else { return Ok(default) };
        let name = VERSION_NAMES.into_iter().find(|name| name.eq_ignore_ascii_case(&value));
        name.ok_or_else(|| invalid(format!("{option} is TLSv1.2 or TLSv1.3")))
    };
    let oldest = take_limit("ssl_min_protocol_version", "TLSv1.2")?;
    let newest = take_limit("ssl_max_protocol_version", "TLSv1.3")?;
    let mut versions = Vec::new();
    for (name, version) in [("TLSv1.3", &TLS13), ("TLSv1.2", &TLS12)] {
        if (oldest..=newest).contains(&name) {
            versions.push(version);
        }
    }
    if versions.is_empty() {
        return Err(invalid("its limits on the TLS version leave neither TLSv1.2 nor TLSv1.3"));
    }
    Ok(versions)
}

fn read_certificates(option: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates = read_pem(option, path)?;
    if certificates.is_empty() {
        return Err(format!("{option} holds no certificate in PEM form"));
    }
    Ok(certificates)
}

fn read_pem<T: PemObject>(option: &str, path: &Path) -> Result<Vec<T>, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {option}: {error}"))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let objects: Result<_, _> = T::pem_slice_iter(text.as_bytes()).collect();
    objects.map_err(|error| format!("cannot read {option}: {error}"))
}
