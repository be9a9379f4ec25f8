//! The supervisor middleware for NVIDIA OpenShell. OpenShell shows Talon a sandbox's requests,
//! responses and WebSocket messages over gRPC, and enforces the answers itself.

mod admission;
mod call;
mod hook_stream;
mod messages;
mod middleware;
mod request;
mod response;
mod result;
mod server;
mod service;
mod v2;
mod websocket;

pub use server::{TlsError, connections, serve, transport};
