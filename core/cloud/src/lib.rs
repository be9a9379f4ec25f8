//! Authenticates requests to AWS Bedrock, Google Vertex AI and Azure OpenAI.
//!
//! Credentials come from the one [`CredentialSource`] that the operator chose. This crate never
//! falls back to another, so it asks a metadata address only if that source means one. No error
//! quotes a secret.
//!
//! The clouds' own libraries do the work, and need the cargo feature `full`. A build without it has
//! the same API, and answers every request with [`CloudError::NotInThisBuild`].

mod authenticator;
mod error;
#[cfg(feature = "full")]
mod full;
mod source;
#[cfg(not(feature = "full"))]
mod stub;

pub use authenticator::{Authenticator, HttpClientFactory};
pub use error::CloudError;
pub use source::{
    AssumedRole, AwsKeys, AwsSource, AzureIdentity, AzureSource, CredentialSource, GoogleSource,
};

/// Whether this build has the feature `full`, without which nothing can be authenticated.
pub const IS_FULL_BUILD: bool = cfg!(feature = "full");
