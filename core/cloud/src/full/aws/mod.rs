//! Gets AWS keys from the one provider that the source names.
//!
//! `aws-config` asks the instance metadata service when it has no region or no credentials
//! provider. Every configuration that is made here must therefore settle both.

mod connector;
mod signer;
mod vault_entry;

use std::time::{Duration, SystemTime};

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::environment::EnvironmentVariableCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials as Keys;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;

pub(super) use self::signer::Signer;
use super::cache::Expiring;
use super::cause::{self, Cause};
use super::credentials::Credentials;
use super::fetcher::{Attempt, Step};
use super::transport::Route;
use crate::{AssumedRole, AwsKeys, AwsSource, CloudError};

/// Keys without an expiry are read again within this time, so that an edited profile takes effect.
const PERMANENT_KEYS_LIFETIME: Duration = Duration::from_secs(10 * 60);
const DEFAULT_SESSION_NAME: &str = "talon";

const ENVIRONMENT: Step = Step {
    origin: "AWS's environment variables",
    fix: "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for the server",
};
const PROFILE: Step = Step {
    origin: "the AWS profile",
    fix: "check it with `aws sts get-caller-identity --profile <name>` as the server's user; \
          a profile that uses SSO or `aws login` must be wrapped in a `credential_process`",
};
const WEB_IDENTITY: Step = Step {
    origin: "AWS web identity",
    fix: "check AWS_WEB_IDENTITY_TOKEN_FILE, AWS_ROLE_ARN and the role's trust policy",
};
const CONTAINER: Step = Step {
    origin: "AWS's container endpoint",
    fix: "check that the task or pod has a role, which sets AWS_CONTAINER_CREDENTIALS_RELATIVE_URI \
          or AWS_CONTAINER_CREDENTIALS_FULL_URI",
};
const INSTANCE_METADATA: Step = Step {
    origin: "the EC2 instance metadata service",
    fix: "check that the instance has a role, and that its metadata hop limit is at least 2 if \
          Talon runs in a container",
};
const ASSUME_ROLE: Step = Step {
    origin: "the AWS role to assume",
    fix: "check the role's ARN, trust policy and external id, and that the keys are valid and may \
          call sts:AssumeRole",
};

pub(super) async fn fetch(
    source: &AwsSource,
    vault_text: &str,
    attempt: &Attempt,
) -> Result<Expiring<Credentials>, CloudError> {
    let region = Region::new(source.region.clone());
    let mut keys = own_keys(&source.keys, vault_text, &region, attempt).await?;
    if let Some(role) = &source.assume_role {
        keys = attempt.run(ASSUME_ROLE, assume_role(role, keys, region, attempt)).await?;
    }
    let expires_at = keys.expiry().unwrap_or_else(|| SystemTime::now() + PERMANENT_KEYS_LIFETIME);
    Ok(Expiring { value: Credentials::Aws(Signer::new(keys, source)), expires_at })
}

async fn own_keys(
    choice: &AwsKeys,
    vault_text: &str,
    region: &Region,
    attempt: &Attempt,
) -> Result<Keys, CloudError> {
    let config = |route| {
        ProviderConfig::without_region()
            .with_region(Some(region.clone()))
            .with_http_client(connector::http_client(&attempt.transport, route))
    };
    let container = || EcsCredentialsProvider::builder().configure(&config(Route::Direct)).build();
    let instance = || ImdsCredentialsProvider::builder().configure(&config(Route::Direct)).build();
    match choice {
        AwsKeys::Vault => vault_entry::parse(vault_text),
        AwsKeys::Environment => {
            attempt.run(ENVIRONMENT, ask(EnvironmentVariableCredentialsProvider::new())).await
        }
        AwsKeys::Profile { name } => {
            // A profile's `credential_source` would otherwise take the same route as STS.
            let provider = ProfileFileCredentialsProvider::builder()
                .configure(&config(Route::Egress))
                .profile_name(name)
                .with_custom_provider("EcsContainer", container())
                .with_custom_provider("Ec2InstanceMetadata", instance())
                .build();
            attempt.run(PROFILE, ask(provider)).await
        }
        AwsKeys::WebIdentity => {
            let builder = WebIdentityTokenCredentialsProvider::builder();
            attempt.run(WEB_IDENTITY, ask(builder.configure(&config(Route::Egress)).build())).await
        }
        AwsKeys::Container => attempt.run(CONTAINER, ask(container())).await,
        AwsKeys::InstanceMetadata => attempt.run(INSTANCE_METADATA, ask(instance())).await,
    }
}

async fn assume_role(
    role: &AssumedRole,
    keys: Keys,
    region: Region,
    attempt: &Attempt,
) -> Result<Keys, Cause> {
    let config = aws_config::defaults(BehaviorVersion::latest())
        .region(region)
        .credentials_provider(keys)
        .http_client(connector::http_client(&attempt.transport, Route::Egress))
        .load()
        .await;
    let mut builder = AssumeRoleProvider::builder(&role.arn)
        .configure(&config)
        .session_name(role.session_name.as_deref().unwrap_or(DEFAULT_SESSION_NAME));
    if let Some(external_id) = &role.external_id {
        builder = builder.external_id(external_id);
    }
    ask(builder.build().await).await
}

async fn ask(provider: impl ProvideCredentials) -> Result<Keys, Cause> {
    provider.provide_credentials().await.map_err(|error| describe(&error).into())
}

fn describe(error: &CredentialsError) -> String {
    // A profile wraps the error of the provider that it names.
    let innermost = cause::chain(error).filter_map(|cause| cause.downcast_ref()).last();
    let innermost: &CredentialsError = innermost.unwrap_or(error);
    match innermost {
        // These messages name settings. The other kinds can quote a reply or a program's output.
        CredentialsError::CredentialsNotLoaded(_) | CredentialsError::InvalidConfiguration(_) => {
            match std::error::Error::source(innermost) {
                Some(reason) => reason.to_string(),
                None => "it names no keys".into(),
            }
        }
        _ => cause::unreadable_file(error).unwrap_or_else(|| cause::UNUSABLE_ANSWER.into()),
    }
}
