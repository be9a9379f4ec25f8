//! Makes a one-off CA and the one certificate that it signs. OpenShell takes no self-signed
//! certificate as a root. The CA's key is never stored, so there is no PKI to guard.

use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};

/// The name of the CA's certificate, which lies beside the server's.
pub(super) const CA_FILE: &str = "ca.pem";
/// This is the longest validity that every common TLS client accepts.
pub(super) const VALID_DAYS: u32 = 825;
const DAY: Duration = Duration::from_secs(86_400);

/// The two certificates and the server's private key, each in PEM.
pub(super) struct Certificates {
    pub(super) ca: String,
    pub(super) server: String,
    pub(super) server_key: String,
}

fn parameters(name: &str, hosts: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut parameters = CertificateParams::new(hosts)?;
    parameters.distinguished_name.push(DnType::CommonName, name);
    // The validity starts yesterday, for a peer whose clock is behind.
    parameters.not_before = (SystemTime::now() - DAY).into();
    parameters.not_after = parameters.not_before + DAY * VALID_DAYS;
    Ok(parameters)
}

/// Makes a new CA, and a server certificate that is valid for each of `hosts`.
pub(super) fn issue(hosts: Vec<String>) -> Result<Certificates, rcgen::Error> {
    let mut ca = parameters("Talon operator CA", Vec::new())?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

    let mut server = parameters("Talon middleware", hosts)?;
    let key = KeyPair::generate()?;
    server.is_ca = IsCa::ExplicitNoCa;
    server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    server.use_authority_key_identifier_extension = true;
    Ok(Certificates {
        ca: ca.pem(),
        server: server.signed_by(&key, &ca)?.pem(),
        server_key: key.serialize_pem(),
    })
}
