//! vllm-router as a floor: a pass-through in Rust that inspects and records nothing.

use std::net::SocketAddr;
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::child::{Running, free_address};
use crate::proxy_load::{CHAT_PATH, Endpoint};

pub(crate) const NAME: &str = "vllm-router";

/// Starts it on loopback, in front of the provider. At its default level it logs nothing for a call.
pub(crate) async fn start(provider: SocketAddr) -> Result<(Running, Endpoint)> {
    let address = free_address()?;
    let metrics = free_address()?;
    let mut command = Command::new(NAME);
    command
        .args(["--host", "127.0.0.1", "--port", &address.port().to_string()])
        .args(["--prometheus-host", "127.0.0.1", "--prometheus-port", &metrics.port().to_string()])
        .args(["--worker-urls", &format!("http://{provider}")])
        .args(["--policy", "round_robin", "--disable-retries"])
        // Its calls must not go to a proxy that the environment names.
        .env("NO_PROXY", "127.0.0.1")
        .stdout(Stdio::null());
    let running = Running::listening(&mut command, address).await?;
    Ok((running, Endpoint { address, path: CHAT_PATH }))
}
