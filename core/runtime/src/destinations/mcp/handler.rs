//! Answers what a server asks of Talon within a session, and hears its notices.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientResult, ErrorCode, Implementation, ServerNotification,
    ServerRequest,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ErrorData, RoleClient, Service};
use tokio::sync::Notify;

use super::upstream::Upstream;
use crate::support::locked;

/// The servers that have said that their tools have changed.
#[derive(Default)]
pub(crate) struct ChangeNotices {
    changed: Mutex<BTreeSet<Upstream>>,
    arrived: Notify,
}

impl ChangeNotices {
    pub(crate) fn add(&self, upstream: &Upstream) {
        locked(&self.changed).insert(upstream.clone());
        self.arrived.notify_one();
    }

    /// Waits for a notice, and takes all that have come.
    pub(crate) async fn take(&self) -> BTreeSet<Upstream> {
        self.arrived.notified().await;
        std::mem::take(&mut locked(&self.changed))
    }
}

#[derive(Clone)]
pub(super) struct Handler {
    pub(super) upstream: Upstream,
    pub(super) notices: Arc<ChangeNotices>,
    /// How often the server has asked for a person's input.
    pub(super) refused_inputs: Arc<AtomicU64>,
}

impl Service<RoleClient> for Handler {
    /// What a reviewer approved must be all that a tool acts on, so Talon gives it no further input.
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        if request.method() == "elicitation/create" {
            self.refused_inputs.fetch_add(1, Ordering::SeqCst);
            let message = "Talon cannot ask for input during a call";
            return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, message, None));
        }
        // The library's plain client answers a ping, has no roots, and refuses to ask a model.
        Service::<RoleClient>::handle_request(&(), request, context).await
    }

    async fn handle_notification(
        &self,
        notification: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        if matches!(notification, ServerNotification::ToolListChangedNotification(_)) {
            self.notices.add(&self.upstream);
        }
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let talon = Implementation::new("talon", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), talon)
    }
}
