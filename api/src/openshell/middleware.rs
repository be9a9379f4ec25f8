//! The state that the gRPC services share.

use std::sync::Arc;

use talon_config::OpenShell;
use talon_runtime::Talon;
use tonic::{Request, Status};

use super::call::GrpcCall;

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone)]
pub(super) struct Middleware {
    pub(super) talon: Arc<Talon>,
    /// The settings stay as they were at start-up, since a gateway reads the manifest only once.
    pub(super) settings: Arc<OpenShell>,
}

impl Middleware {
    pub(super) fn require_response_governance(&self) -> Result<(), Status> {
        if !self.settings.hooks.responses {
            return Err(Status::unimplemented("gateway.openshell.response_governance is off"));
        }
        Ok(())
    }
}

/// Turns admission's refusal into a gRPC error, for the calls that have no coded denial.
pub(super) fn unless_refused<T>(request: &Request<T>) -> Result<(), Status> {
    match GrpcCall::of(request).as_deref().and_then(GrpcCall::refusal) {
        Some(refusal) => Err(Status::resource_exhausted(refusal.message())),
        None => Ok(()),
    }
}
