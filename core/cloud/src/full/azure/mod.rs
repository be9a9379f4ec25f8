//! Gets Microsoft Entra tokens for the one identity that the source names.

mod connector;

use std::sync::Arc;

use azure_core::cloud::CustomConfiguration;
use azure_core::credentials::{Secret, TokenCredential};
use azure_core::http::{ClientOptions, FixedRetryOptions, RetryOptions};
use azure_identity::{
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions,
    ManagedIdentityCredential, ManagedIdentityCredentialOptions, UserAssignedId,
    WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use http::HeaderMap;
use serde_json::Value;

use self::connector::Connector;
use super::cache::Expiring;
use super::cause::{self, Cause};
use super::credentials::{BearerToken, Credentials};
use super::fetcher::{Attempt, Step};
use super::transport::{Route, Transport};
use crate::{AzureIdentity, AzureSource, CloudError};

const DEFAULT_SCOPE: &str = "https://cognitiveservices.azure.com/.default";

const EXPECTED: &str = "the client secret's value, or the JSON of `az ad sp create-for-rbac`";
const CLIENT_SECRET: Step = Step {
    origin: "the Azure client secret",
    fix: "check the tenant id, the client id and the authority host, and that the vault holds the \
          value of an unexpired secret and not its id",
};
const WORKLOAD_IDENTITY: Step = Step {
    origin: "Azure workload identity",
    fix: "check AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_FEDERATED_TOKEN_FILE, or the settings \
          that replace them, and the application's federated credential",
};
const MANAGED_IDENTITY: Step = Step {
    origin: "the Azure managed identity",
    fix: "check that Talon runs on Azure, and that the identity is assigned to its machine or app",
};

pub(super) async fn fetch(
    source: &AzureSource,
    vault_text: &str,
    attempt: &Attempt,
) -> Result<Expiring<Credentials>, CloudError> {
    let credential = credential(source, vault_text, &attempt.transport)?;
    let scope = source.scope.as_deref().unwrap_or(DEFAULT_SCOPE);
    attempt.run(step_of(&source.identity), ask(&*credential, scope)).await
}

fn step_of(identity: &AzureIdentity) -> Step {
    match identity {
        AzureIdentity::ClientSecret { .. } => CLIENT_SECRET,
        AzureIdentity::WorkloadIdentity { .. } => WORKLOAD_IDENTITY,
        AzureIdentity::ManagedIdentity { .. } => MANAGED_IDENTITY,
    }
}

/// A credential is made for each fetch, so that a federated token's file is read anew.
fn credential(
    source: &AzureSource,
    vault_text: &str,
    transport: &Transport,
) -> Result<Arc<dyn TokenCredential>, CloudError> {
    // The constructors send nothing, and their messages quote only settings.
    let misconfigured =
        |error: azure_core::Error| step_of(&source.identity).error(error.to_string());
    Ok(match source.identity.clone() {
        AzureIdentity::ClientSecret { tenant_id, client_id } => {
            let secret = client_secret(vault_text)?;
            let client_options = client_options(source, transport, Route::Egress);
            let options = ClientSecretCredentialOptions { client_options };
            ClientSecretCredential::new(&tenant_id, client_id, secret, Some(options))
                .map_err(misconfigured)?
        }
        AzureIdentity::WorkloadIdentity { tenant_id, client_id, token_file } => {
            let client_options = client_options(source, transport, Route::Egress);
            let options = WorkloadIdentityCredentialOptions {
                credential_options: ClientAssertionCredentialOptions { client_options },
                tenant_id,
                client_id,
                token_file_path: token_file,
            };
            WorkloadIdentityCredential::new(Some(options)).map_err(misconfigured)?
        }
        AzureIdentity::ManagedIdentity { client_id } => {
            let options = ManagedIdentityCredentialOptions {
                user_assigned_id: client_id.map(UserAssignedId::ClientId),
                client_options: client_options(source, transport, Route::Direct),
            };
            ManagedIdentityCredential::new(Some(options)).map_err(misconfigured)?
        }
    })
}

fn client_secret(text: &str) -> Result<Secret, CloudError> {
    if text.is_empty() {
        return Err(CloudError::VaultEntryMissing { expected: EXPECTED });
    }
    if !text.starts_with('{') {
        return Ok(Secret::new(text.to_owned()));
    }
    let invalid = |problem| CloudError::VaultEntryInvalid { problem, expected: EXPECTED };
    let json: Value = serde_json::from_str(text).map_err(|_| invalid("it is not valid JSON"))?;
    let secret = json["password"].as_str().or(json["clientSecret"].as_str());
    let secret = secret.ok_or(invalid("it has neither `password` nor `clientSecret`"))?;
    Ok(Secret::new(secret.to_owned()))
}

fn client_options(source: &AzureSource, transport: &Transport, route: Route) -> ClientOptions {
    let cloud = source.authority_host.clone().map(|authority_host| {
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host = authority_host;
        Arc::new(cloud.into())
    });
    let connector = Arc::new(Connector { transport: transport.clone(), route });
    ClientOptions {
        cloud,
        transport: Some(azure_core::http::Transport::new(connector)),
        // The default of eight retries would keep calls waiting until the deadline.
        retry: RetryOptions::fixed(FixedRetryOptions { max_retries: 2, ..Default::default() }),
        ..ClientOptions::default()
    }
}

async fn ask(
    credential: &dyn TokenCredential,
    scope: &str,
) -> Result<Expiring<Credentials>, Cause> {
    // The library's error is dropped, because it quotes the reply. The transport knows the cause.
    let answer = credential.get_token(&[scope], None).await.map_err(|_| cause::UNUSABLE_ANSWER)?;
    let token = BearerToken::new(answer.token.secret(), HeaderMap::new());
    let value = Credentials::Bearer(token.ok_or(cause::UNUSABLE_ANSWER)?);
    Ok(Expiring { value, expires_at: answer.expires_on.into() })
}
