//! The supervisor's side of the streaming hooks, which holds each result to the contract.

pub(crate) mod request_v2;
mod response;
mod response_v1;
mod response_v2;
mod socket;

pub use response::{Delivery, ResponseStage};
pub use socket::SocketStage;

/// The version of the HTTP hooks through which a supervisor shows requests and responses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum HookVersion {
    /// `EvaluateHttpRequest` and `HttpResponsePreReturn`, as in OpenShell 0.1.3.
    #[default]
    V1,
    /// `HttpHooks`, as in OpenShell 0.1.10.
    V2,
}
