//! OpenShell's contracts for supervisor middleware and gateway interceptors: the generated messages
//! and services, and the rules that both peers apply to them.

mod json;
mod negotiation;
mod startup;

mod openshell {
    pub(crate) mod extension {
        pub(crate) mod v1 {
            tonic::include_proto!("openshell.extension.v1");
        }
    }
    pub(crate) mod gateway_interceptor {
        pub mod v1 {
            tonic::include_proto!("openshell.gateway_interceptor.v1");
        }
    }
    pub(crate) mod middleware {
        pub(crate) mod v1 {
            tonic::include_proto!("openshell.middleware.v1");
        }
    }
}

pub use json::{json_of, json_of_value, protobuf_of};
pub use negotiation::{HTTP_HOOKS_V2, Mismatch, check_peer, interceptor_peer, negotiate, peer};
pub use openshell::extension::v1::*;
pub use openshell::gateway_interceptor::v1 as interceptor;
pub use openshell::middleware::v1::*;
pub use startup::{Registration, manifest_faults, manifest_faults_for};

/// The largest payload limit that a registration or a binding may name.
pub const PAYLOAD_BYTES_MAX: u64 = 4 * 1024 * 1024;
/// A result with more findings is a failure of the stage, whatever its decision.
pub const FINDINGS_MAX: usize = 32;
