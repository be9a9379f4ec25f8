//! Takes the place of the module `full` in a build without that feature.

use http::{HeaderMap, Method};
use secrecy::SecretString;

use crate::{CloudError, CredentialSource, HttpClientFactory};

pub(crate) struct CredentialStore;

impl CredentialStore {
    pub(crate) fn new(_source: CredentialSource, _http_clients: HttpClientFactory) -> Self {
        Self
    }

    pub(crate) async fn credentials(
        &self,
        _vault_entry: Option<&SecretString>,
    ) -> Result<Credentials, CloudError> {
        Err(CloudError::NotInThisBuild)
    }
}

/// This build never has credentials, so the type has no values.
pub(crate) enum Credentials {}

impl Credentials {
    pub(crate) fn apply(
        &self,
        _method: &Method,
        _url: &str,
        _headers: &mut HeaderMap,
        _body: &[u8],
    ) -> Result<Vec<SecretString>, CloudError> {
        match *self {}
    }
}
