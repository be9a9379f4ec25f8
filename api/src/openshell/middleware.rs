//! The state that both gRPC services share.

use std::sync::Arc;

use talon_config::OpenShell;
use talon_runtime::Talon;

#[derive(Clone)]
pub(super) struct Middleware {
    pub(super) talon: Arc<Talon>,
    /// The settings stay as they were at start-up, since a gateway reads the manifest only once.
    pub(super) settings: Arc<OpenShell>,
}
