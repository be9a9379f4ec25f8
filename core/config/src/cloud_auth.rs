//! Validates a provider's `auth:` block, and turns it into the source of its credentials.

use std::collections::BTreeMap;

use talon_cloud::{
    AssumedRole, AwsKeys, AwsSource, AzureIdentity, AzureSource, CloudError, CredentialSource,
    GoogleSource, IS_FULL_BUILD,
};
use talon_domain::family::Family;
use talon_domain::ids::ProviderName;

use crate::cloud_urls::aws_region_in;
use crate::files::auth::{AuthBlock, AuthType};
use crate::files::config::ProviderBlock;
use crate::files::shared::ProviderRef;
use crate::gateway::GatewayReader;
use crate::urls::plain_url;

/// What is wrong, and under which key of the provider's block.
struct Fault {
    key: &'static str,
    message: String,
}

fn fault<T>(key: &'static str, message: impl Into<String>) -> Result<T, Fault> {
    Err(Fault { key, message: message.into() })
}

impl GatewayReader<'_> {
    /// The source of each enabled provider that needs more than a key. It is no policy, since it can
    /// name accounts and files.
    pub(crate) fn credential_sources(
        &mut self,
        blocks: &BTreeMap<String, ProviderBlock>,
    ) -> BTreeMap<ProviderName, CredentialSource> {
        let mut sources = BTreeMap::new();
        for (written, block) in blocks.iter().filter(|(_, block)| block.enabled == Some(true)) {
            // A name that is not valid is reported when its provider is read.
            let Ok(ProviderRef(name)) = ProviderRef::try_from(written.clone()) else { continue };
            let source = self.credential_source(block).map_err(|Fault { key, message }| {
                self.document.problem(&format!("gateway.providers.{written}.{key}"), message)
            });
            if let Some(Some(source)) = self.report.take(source) {
                sources.insert(name, source);
            }
        }
        sources
    }

    fn credential_source(&self, block: &ProviderBlock) -> Result<Option<CredentialSource>, Fault> {
        let has_secret = block.secret_name.is_some();
        let source = match &block.auth {
            Some(auth) => self.source_of(auth, block)?,
            None if block.api_family == Some(Family::Vertex) && has_secret => {
                Some(CredentialSource::Google(GoogleSource::Vault))
            }
            None => None,
        };
        let Some(source) = source else { return Ok(None) };
        match (source.needs_vault_entry(), has_secret) {
            (true, false) => fault("auth.type", "this type needs a vault entry in secret_name"),
            (false, true) => {
                fault("secret_name", "auth.type takes no vault entry, so leave this out")
            }
            _ if !IS_FULL_BUILD => {
                let key = if block.auth.is_some() { "auth.type" } else { "secret_name" };
                fault(key, CloudError::NotInThisBuild.to_string())
            }
            _ => Ok(Some(source)),
        }
    }

    fn source_of(
        &self,
        auth: &AuthBlock,
        block: &ProviderBlock,
    ) -> Result<Option<CredentialSource>, Fault> {
        check_keys(auth)?;
        let AuthBlock { tenant_id, client_id, profile, .. } = auth;
        let source = match auth.r#type {
            AuthType::ApiKey => return Ok(None),
            AuthType::AwsKeys => aws(auth, block, AwsKeys::Vault)?,
            AuthType::AwsEnvironment => aws(auth, block, AwsKeys::Environment)?,
            AuthType::AwsProfile => {
                let name = profile.clone().unwrap_or("default".into());
                aws(auth, block, AwsKeys::Profile { name })?
            }
            AuthType::AwsWebIdentity => aws(auth, block, AwsKeys::WebIdentity)?,
            AuthType::AwsContainer => aws(auth, block, AwsKeys::Container)?,
            AuthType::AwsInstanceMetadata => aws(auth, block, AwsKeys::InstanceMetadata)?,
            AuthType::GoogleCredentials => CredentialSource::Google(GoogleSource::Vault),
            AuthType::GoogleMetadataServer => {
                CredentialSource::Google(GoogleSource::MetadataServer)
            }
            AuthType::EntraClientSecret => {
                let Some((tenant_id, client_id)) = tenant_id.clone().zip(client_id.clone()) else {
                    return fault("auth.type", "this type needs auth.tenant_id and auth.client_id");
                };
                entra(auth, AzureIdentity::ClientSecret { tenant_id, client_id })?
            }
            AuthType::EntraWorkloadIdentity => {
                let resolve = |file| self.sources.resolve(&self.document.path, file);
                let token_file = auth.token_file.as_deref().map(resolve);
                let tenant_id = tenant_id.clone();
                let client_id = client_id.clone();
                entra(auth, AzureIdentity::WorkloadIdentity { tenant_id, client_id, token_file })?
            }
            AuthType::EntraManagedIdentity => {
                entra(auth, AzureIdentity::ManagedIdentity { client_id: client_id.clone() })?
            }
        };
        Ok(Some(source))
    }
}

/// A key that the type would ignore is an error, since its writer expects it to count.
fn check_keys(auth: &AuthBlock) -> Result<(), Fault> {
    use AuthType::*;
    let kind = auth.r#type;
    let is_aws = matches!(
        kind,
        AwsKeys | AwsEnvironment | AwsProfile | AwsWebIdentity | AwsContainer | AwsInstanceMetadata
    );
    let asks_entra = matches!(kind, EntraClientSecret | EntraWorkloadIdentity);
    let is_entra = asks_entra || kind == EntraManagedIdentity;
    let keys = [
        ("auth.aws_region", auth.aws_region.is_some(), is_aws),
        ("auth.role_arn", auth.role_arn.is_some(), is_aws),
        ("auth.external_id", auth.external_id.is_some(), auth.role_arn.is_some()),
        ("auth.profile", auth.profile.is_some(), kind == AwsProfile),
        ("auth.tenant_id", auth.tenant_id.is_some(), asks_entra),
        ("auth.client_id", auth.client_id.is_some(), is_entra),
        ("auth.token_file", auth.token_file.is_some(), kind == EntraWorkloadIdentity),
        ("auth.scope", auth.scope.is_some(), is_entra),
        ("auth.authority_host", auth.authority_host.is_some(), asks_entra),
    ];
    match keys.into_iter().find(|(_, is_set, is_read)| *is_set && !is_read) {
        Some((key, ..)) => fault(key, "it has no effect with the rest of this auth block"),
        None => Ok(()),
    }
}

fn aws(auth: &AuthBlock, block: &ProviderBlock, keys: AwsKeys) -> Result<CredentialSource, Fault> {
    let in_url = block.base_url.as_deref().and_then(aws_region_in);
    let Some(region) = auth.aws_region.as_ref().map(|region| region.to_lowercase()).or(in_url)
    else {
        return fault("auth.type", "SigV4 needs auth.aws_region, since base_url names no region");
    };
    if region.is_empty() || !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    {
        return fault("auth.aws_region", "expected a region such as eu-central-1");
    }
    let external_id = auth.external_id.clone();
    let assume_role =
        auth.role_arn.clone().map(|arn| AssumedRole { arn, external_id, session_name: None });
    Ok(CredentialSource::Aws(AwsSource { region, service: None, keys, assume_role }))
}

fn entra(auth: &AuthBlock, identity: AzureIdentity) -> Result<CredentialSource, Fault> {
    let is_secure = |url: &String| plain_url(url).is_some_and(|url| url.scheme() == "https");
    if !auth.authority_host.as_ref().is_none_or(is_secure) {
        return fault("auth.authority_host", "expected an https URL");
    }
    let scope = auth.scope.clone();
    let authority_host = auth.authority_host.clone();
    Ok(CredentialSource::Azure(AzureSource { identity, scope, authority_host }))
}
