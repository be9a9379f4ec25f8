//! Tests OpenShell's response and WebSocket hooks.

mod responses;
mod websockets;
