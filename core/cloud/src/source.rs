//! Where a provider's credentials come from. These types hold no secret.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The cloud, and the one place that its credentials are taken from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CredentialSource {
    Aws(AwsSource),
    Google(GoogleSource),
    Azure(AzureSource),
}

impl CredentialSource {
    /// Whether requests must come with the text of a vault entry. Other sources ignore one.
    pub fn needs_vault_entry(&self) -> bool {
        match self {
            Self::Aws(aws) => aws.keys == AwsKeys::Vault,
            Self::Google(google) => *google == GoogleSource::Vault,
            Self::Azure(azure) => matches!(azure.identity, AzureIdentity::ClientSecret { .. }),
        }
    }
}

/// Requests are signed with SigV4.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AwsSource {
    /// The region that requests are signed for, and whose STS endpoint is used.
    pub region: String,
    /// The service that requests are signed for. By default it is `bedrock-mantle` if the host's
    /// name has that label, and `bedrock` otherwise.
    pub service: Option<String>,
    pub keys: AwsKeys,
    /// A role to assume with `keys`. Requests are then signed with the role's temporary keys.
    pub assume_role: Option<AssumedRole>,
}

/// Where AWS access keys come from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum AwsKeys {
    /// The vault entry holds the AWS CLI's JSON, `NAME=value` lines or the console's CSV file.
    Vault,
    /// `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY` and, if it is set, `AWS_SESSION_TOKEN`.
    Environment,
    /// A profile in AWS's shared files. It asks a metadata address only if its `credential_source`
    /// names one.
    Profile { name: String },
    /// `AWS_WEB_IDENTITY_TOKEN_FILE` and `AWS_ROLE_ARN`, which EKS sets for a service account.
    WebIdentity,
    /// The endpoint that ECS or EKS Pod Identity names in `AWS_CONTAINER_CREDENTIALS_*`.
    Container,
    /// The EC2 instance metadata service, version 2.
    InstanceMetadata,
}

/// An IAM role that is assumed through STS.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AssumedRole {
    pub arn: String,
    /// The value that the role's trust policy asks for, if it asks for one.
    pub external_id: Option<String>,
    /// The name that CloudTrail shows. It is `talon` by default.
    pub session_name: Option<String>,
}

/// Where Google Cloud's bearer tokens come from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GoogleSource {
    /// The vault entry holds a credentials file, such as a service account's key. A file for
    /// workload identity federation asks a metadata address only if it names one.
    Vault,
    /// The metadata server of GKE, Compute Engine or Cloud Run.
    MetadataServer,
}

/// Requests carry a bearer token from Microsoft Entra.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AzureSource {
    pub identity: AzureIdentity,
    /// It is `https://cognitiveservices.azure.com/.default` by default.
    pub scope: Option<String>,
    /// An `https` URL. It defaults to `AZURE_AUTHORITY_HOST`, and then to the public cloud's.
    /// A managed identity does not use it.
    pub authority_host: Option<String>,
}

/// How Talon proves to Entra who it is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum AzureIdentity {
    /// The vault entry holds the secret's value, or the JSON of `az ad sp create-for-rbac`.
    ClientSecret { tenant_id: String, client_id: String },
    /// A federated token in a file. The fields default to `AZURE_TENANT_ID`, `AZURE_CLIENT_ID` and
    /// `AZURE_FEDERATED_TOKEN_FILE`, which AKS sets.
    WorkloadIdentity {
        tenant_id: Option<String>,
        client_id: Option<String>,
        token_file: Option<PathBuf>,
    },
    /// The identity of the virtual machine, App Service or container app. `client_id` chooses a
    /// user-assigned identity in place of the system-assigned one.
    ManagedIdentity { client_id: Option<String> },
}
