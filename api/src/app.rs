//! The state that REST, MCP and the console give their handlers.

use std::sync::Arc;

use talon_runtime::{Lease, Party, Resource, Share, Talon};
use tokio_util::sync::CancellationToken;

use crate::error::ApiError;

#[derive(Clone)]
pub(crate) struct App {
    pub(crate) talon: Arc<Talon>,
    /// This is cancelled when the server stops, which ends waits, feeds and downloads.
    pub(crate) shutdown: CancellationToken,
    /// In a handler, this is the share of the request's caller.
    pub(crate) share: Share,
}

impl App {
    pub(crate) fn new(talon: Arc<Talon>, shutdown: CancellationToken) -> Self {
        Self { share: talon.admission().share_of(Party::Strangers), talon, shutdown }
    }

    /// Counts a long poll or a feed against its caller's share, until the lease is dropped.
    pub(crate) fn place_to_wait(&self) -> Result<Lease, ApiError> {
        Ok(self.share.take(Resource::Waiters, 1)?)
    }
}
