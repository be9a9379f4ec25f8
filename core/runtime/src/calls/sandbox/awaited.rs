//! Keeps what a sandbox's reply needs of its request, between the two hooks.
//!
//! That includes the values behind pseudonyms, and the conversation for flow rules. They are never written
//! anywhere, so only the process that decided a request has them.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use talon_domain::ids::Seq;
use talon_inspect::Pseudonyms;

use crate::admission::lease::Lease;
use crate::admission::pool::Resource;
use crate::admission::share::Share;
use crate::calls::flow::RequestToTrace;
use crate::support::locked;

const FORGET_EVERY: Duration = Duration::from_secs(1);

/// What Talon changed in a request and has to undo in its reply, and what it judges that reply by.
#[derive(Default)]
pub(super) struct RequestChanges {
    pub(super) pseudonyms: Option<Pseudonyms>,
    /// Talon asked for a stream's usage, and the sandbox did not.
    pub(super) hides_usage: bool,
    pub(super) to_trace: Option<Box<RequestToTrace>>,
}

struct AwaitedReply {
    changes: RequestChanges,
    due: Instant,
    _memory: Lease,
}

/// The replies that this process expects to be shown, by the record of their request's decision.
#[derive(Default)]
pub(crate) struct AwaitedReplies(Mutex<BTreeMap<Seq, AwaitedReply>>);

impl AwaitedReplies {
    /// Keeps a request's changes until its reply comes, or for as long as `wait`.
    pub(super) fn keep(&self, call: Seq, changes: RequestChanges, share: &Share, wait: Duration) {
        if changes.pseudonyms.is_none() && !changes.hides_usage && changes.to_trace.is_none() {
            return;
        }
        let value_bytes = changes.pseudonyms.as_ref().map_or(0, Pseudonyms::bytes);
        // The request is allowed already. If this overdraws the share, the agent's next one is refused.
        let mut memory = share.empty_lease(Resource::ModelRequests);
        let body_bytes = changes.to_trace.as_ref().map_or(0, |request| request.body.len());
        memory.resize(size_of::<AwaitedReply>() + value_bytes + body_bytes);
        let due = Instant::now() + wait;
        locked(&self.0).insert(call, AwaitedReply { changes, due, _memory: memory });
    }

    /// Gives a request's changes, and forgets them.
    pub(super) fn take(&self, call: Seq) -> Option<RequestChanges> {
        locked(&self.0).remove(&call).map(|awaited| awaited.changes)
    }

    /// OpenShell does not say when a request gets no reply, so this keeps forgetting the overdue ones.
    pub(crate) async fn keep_forgetting_overdue(&self) {
        loop {
            tokio::time::sleep(FORGET_EVERY).await;
            let now = Instant::now();
            locked(&self.0).retain(|_, awaited| awaited.due > now);
        }
    }
}
