//! A provider's `auth:` block, which says how Talon proves itself to a cloud.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

/// Where a provider's credentials come from. Talon tries no other place.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AuthBlock {
    pub(crate) r#type: AuthType,
    /// For AWS: the region that requests are signed for. The default is the one in `base_url`.
    pub(crate) aws_region: Option<String>,
    /// For AWS: a role to assume with the credentials.
    pub(crate) role_arn: Option<String>,
    /// For AWS: the value that the role's trust policy asks for.
    pub(crate) external_id: Option<String>,
    /// For `aws_profile`: its name. The default is `default`.
    pub(crate) profile: Option<String>,
    /// For Entra. A workload identity has AZURE_TENANT_ID as its default.
    pub(crate) tenant_id: Option<String>,
    /// For Entra. A workload identity has AZURE_CLIENT_ID as its default.
    pub(crate) client_id: Option<String>,
    /// For `entra_workload_identity`. The default is AZURE_FEDERATED_TOKEN_FILE.
    pub(crate) token_file: Option<PathBuf>,
    /// For Entra. The default is `https://cognitiveservices.azure.com/.default`.
    pub(crate) scope: Option<String>,
    /// For Entra in a sovereign cloud. The default is AZURE_AUTHORITY_HOST, or the public cloud's.
    pub(crate) authority_host: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AuthType {
    /// The vault entry in `secret_name` is sent as it is.
    ApiKey,
    /// SigV4, with the access keys in `secret_name`.
    AwsKeys,
    /// SigV4, with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
    AwsEnvironment,
    /// SigV4, with a profile in AWS's shared files.
    AwsProfile,
    /// SigV4, with the role of an EKS service account.
    AwsWebIdentity,
    /// SigV4, with the role of an ECS task or an EKS pod. It asks a metadata address.
    AwsContainer,
    /// SigV4, with the role of an EC2 instance. It asks a metadata address.
    AwsInstanceMetadata,
    /// The service account's key, or the file for workload identity federation, in `secret_name`.
    GoogleCredentials,
    /// The service account of a GKE workload or a Google machine. It asks a metadata address.
    GoogleMetadataServer,
    /// An Entra token, for the client secret in `secret_name`.
    EntraClientSecret,
    /// An Entra token, for the federated token that AKS mounts.
    EntraWorkloadIdentity,
    /// An Entra token, for the machine's identity. It asks a metadata address.
    EntraManagedIdentity,
}
