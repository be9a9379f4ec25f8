//! Why a request could not be authenticated.

/// Each message names the cause and the fix. None holds a secret or any text of the vault entry.
/// It may name hosts, profiles and files, so it is meant for the operator.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CloudError {
    #[error(
        "this build of Talon cannot sign in to AWS, Google Cloud or Azure, because it lacks the \
         feature `full`; use the release archive, or run \
         `cargo install --locked --path tools/talon --features full`"
    )]
    NotInThisBuild,

    #[error("the vault entry is missing or empty; it must hold {expected}")]
    VaultEntryMissing { expected: &'static str },

    #[error("the vault entry cannot be used, because {problem}; it must hold {expected}")]
    VaultEntryInvalid { problem: &'static str, expected: &'static str },

    /// The source gave no credentials. A later call may succeed.
    #[error("no credentials from {origin}: {cause}; {fix}")]
    NoCredentials { origin: &'static str, cause: String, fix: &'static str },

    #[error(
        "the credentials have already expired; replace them if they are temporary keys, and check \
         this machine's clock"
    )]
    Expired,

    /// This is a defect, or a machine on which Google's library cannot make its HTTP client.
    #[error(
        "the cloud's credential library stopped unexpectedly; check that this machine has root \
         certificates, and see the server's messages"
    )]
    LibraryStopped,

    #[error(
        "the request cannot be signed for AWS; check that the provider's URL is absolute, and that \
         the region and the keys hold only printable characters"
    )]
    Unsignable,
}
