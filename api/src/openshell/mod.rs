//! The supervisor middleware and the gateway interceptor for NVIDIA OpenShell. OpenShell shows Talon a
//! sandbox's traffic and the gateway's own calls over gRPC, and enforces the answers itself.

mod admission;
mod call;
mod hook_stream;
mod interceptor;
mod messages;
mod middleware;
mod policy;
mod request;
mod response;
mod result;
mod server;
mod service;
mod v2;
mod websocket;

pub use interceptor::{INTERCEPTED_RPCS, InterceptedRpc};
pub use policy::{PolicyCheck, PolicyFindings};
pub use server::{TlsError, connections, serve, transport};
