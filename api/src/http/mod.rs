//! The HTTP plumbing that the adapters share. Nothing here knows a handler.

pub(crate) mod admission;
pub(crate) mod body;
pub(crate) mod download;
pub(crate) mod feed;
pub(crate) mod headers;
pub(crate) mod identify;
pub(crate) mod permits;
pub(crate) mod rejections;
pub(crate) mod routing;
pub(crate) mod server;
