//! The state that the gRPC services share.

use std::sync::Arc;

use talon_config::OpenShell;
use talon_runtime::Talon;
use tonic::Status;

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
