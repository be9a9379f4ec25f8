//! Checks a server's certificate against the file in `sslrootcert`.
//!
//! rustls judges first, by the rules of the web. libpq also takes three kinds of certificate that those
//! rules refuse, and that PostgreSQL's manual tells people to make: a self-signed one that is marked as a
//! CA, one of X.509 version 1, and one that names its host only in its common name.

use std::net::IpAddr;
use std::sync::Arc;

use tokio_rustls::rustls::client::WebPkiServerVerifier;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{
    CertificateDer, CertificateRevocationListDer, ServerName, SubjectPublicKeyInfoDer, UnixTime,
};
use tokio_rustls::rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use x509_cert::der::asn1::Any;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{NameConstraints, SubjectAltName};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::{Certificate, Version};

/// Whether the certificate must be for the host that the URL names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum NameCheck {
    Required,
    Skipped,
}

#[derive(Debug)]
pub(super) struct ServerVerifier {
    /// With none, any certificate is taken.
    roots: Option<Roots>,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
struct Roots {
    by_web_rules: Arc<WebPkiServerVerifier>,
    /// The roots that may vouch for a certificate which the web's rules refuse.
    direct_issuers: Vec<Certificate>,
    name_check: NameCheck,
}

impl ServerVerifier {
    pub(super) fn trusting_anyone(provider: &CryptoProvider) -> Self {
        Self { roots: None, algorithms: provider.signature_verification_algorithms }
    }

    pub(super) fn trusting(
        certificates: Vec<CertificateDer<'static>>,
        revocations: Vec<CertificateRevocationListDer<'static>>,
        name_check: NameCheck,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self, String> {
        let mut direct_issuers = Vec::new();
        // Only rustls applies revocations and a root's limits on names, so with either it has the last word.
        if revocations.is_empty() {
            let parsed = certificates.iter().filter_map(|der| Certificate::from_der(der).ok());
            direct_issuers.extend(parsed.filter(has_no_name_constraints));
        }
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates);
        let by_web_rules =
            WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone())
                .with_crls(revocations)
                .enforce_revocation_expiration()
                .build()
                .map_err(|error| format!("cannot use sslrootcert or sslcrl: {error}"))?;
        let roots = Roots { by_web_rules, direct_issuers, name_check };
        Ok(Self { roots: Some(roots), algorithms: provider.signature_verification_algorithms })
    }

    /// Whether a root has signed it, and it is of version 1 or is itself among the roots.
    fn is_directly_trusted(&self, roots: &Roots, certificate: &Certificate) -> bool {
        let is_excused = is_version_1(certificate) || roots.direct_issuers.contains(certificate);
        let has_signed = |root| self.has_signed(root, certificate) == Some(true);
        is_excused && roots.direct_issuers.iter().any(has_signed)
    }

    /// `None` if either certificate is malformed.
    fn has_signed(&self, issuer: &Certificate, certificate: &Certificate) -> Option<bool> {
        if issuer.tbs_certificate.subject != certificate.tbs_certificate.issuer {
            return Some(false);
        }
        let key = &issuer.tbs_certificate.subject_public_key_info;
        let key_kind = algorithm_id(&key.algorithm)?;
        let signature_kind = algorithm_id(&certificate.signature_algorithm)?;
        let algorithm = self.algorithms.all.iter().find(|algorithm| {
            *algorithm.public_key_alg_id() == key_kind
                && *algorithm.signature_alg_id() == signature_kind
        })?;
        let signed = certificate.tbs_certificate.to_der().ok()?;
        let key = key.subject_public_key.as_bytes()?;
        Some(algorithm.verify_signature(key, &signed, certificate.signature.as_bytes()?).is_ok())
    }
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let judged = roots.by_web_rules.verify_server_cert(
            end_entity,
            intermediates,
            host,
            ocsp_response,
            now,
        );
        let Err(refusal) = judged else { return judged };
        let Ok(certificate) = Certificate::from_der(end_entity) else { return Err(refusal) };
        // rustls looks at the name last, so that refusal means that the chain is good.
        if !is_about_the_name(&refusal) {
            if !self.is_directly_trusted(roots, &certificate) {
                return Err(refusal);
            }
            check_dates(&certificate, now)?;
        }
        if roots.name_check == NameCheck::Required && !is_for_host(&certificate, host) {
            return Err(CertificateError::NotValidForName.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if key_of_version_1(certificate).is_some() {
            // rustls checks a signature against a bare key only with the schemes of TLS 1.3.
            return self.verify_tls13_signature(message, certificate, signature);
        }
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.algorithms;
        match key_of_version_1(certificate) {
            Some(key) => {
                crypto::verify_tls13_signature_with_raw_key(message, &key, signature, algorithms)
            }
            None => crypto::verify_tls13_signature(message, certificate, signature, algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn is_about_the_name(refusal: &Error) -> bool {
    use CertificateError::{NotValidForName, NotValidForNameContext};
    matches!(refusal, Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
}

fn is_version_1(certificate: &Certificate) -> bool {
    certificate.tbs_certificate.version == Version::V1
}

fn key_of_version_1(der: &CertificateDer<'_>) -> Option<SubjectPublicKeyInfoDer<'static>> {
    let certificate = Certificate::from_der(der).ok().filter(is_version_1)?;
    Some(certificate.tbs_certificate.subject_public_key_info.to_der().ok()?.into())
}

fn has_no_name_constraints(certificate: &Certificate) -> bool {
    matches!(certificate.tbs_certificate.get::<NameConstraints>(), Ok(None))
}

/// rustls names an algorithm by what is inside its identifier's sequence.
fn algorithm_id(identifier: &AlgorithmIdentifierOwned) -> Option<Vec<u8>> {
    Some(Any::encode_from(identifier).ok()?.value().to_vec())
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = &certificate.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet);
    }
    if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired);
    }
    Ok(())
}

/// As in libpq, the common name counts only if no alternative name is of the host's own kind.
fn is_for_host(certificate: &Certificate, host: &ServerName<'_>) -> bool {
    let host = host.to_str();
    let address = host.parse::<IpAddr>().ok();
    let Ok(extension) = certificate.tbs_certificate.get::<SubjectAltName>() else { return false };
    let alternatives = extension.map(|(_is_critical, names)| names.0).unwrap_or_default();
    let mut has_hosts_kind = false;
    for alternative in &alternatives {
        let fits = match alternative {
            GeneralName::DnsName(name) => {
                has_hosts_kind |= address.is_none();
                name_fits(name.as_bytes(), &host)
            }
            GeneralName::IpAddress(_) => {
                has_hosts_kind |= address.is_some();
                address.is_some_and(|address| GeneralName::from(address) == *alternative)
            }
            _ => false,
        };
        if fits {
            return true;
        }
    }
    let mut attributes =
        certificate.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let common_name = attributes.find(|attribute| attribute.oid == COMMON_NAME);
    !has_hosts_kind && common_name.is_some_and(|name| name_fits(name.value.value(), &host))
}

/// A leading `*` stands for one label.
fn name_fits(name: &[u8], host: &str) -> bool {
    match (name.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, hosts_domain))) => {
            domain.eq_ignore_ascii_case(hosts_domain.as_bytes())
        }
        _ => name.eq_ignore_ascii_case(host.as_bytes()),
    }
}
