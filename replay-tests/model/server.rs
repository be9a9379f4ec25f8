//! A real `llama-server` with a small model, which `.ci/install-model` provides.

use std::fs::File;
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use talon_standins::{Site, http};

use crate::rig::eventually;

const LOG_FILE: &str = "llama-server.log";

/// A running model server. Dropping this kills it.
pub(super) struct ModelServer {
    process: Child,
    api_key: String,
    port: u16,
}

impl ModelServer {
    /// Returns once the model is loaded. The server refuses a call that has none of `api_keys`.
    pub(super) async fn start(site: &Site, api_keys: &[&str]) -> Self {
        let program = std::env::var_os("LANE_LLAMA_SERVER")
            .expect("LANE_LLAMA_SERVER names the llama-server program; see docs/testing.md");
        let model = std::env::var_os("LANE_MODEL")
            .expect("LANE_MODEL names the model's GGUF file; see docs/testing.md");
        let log = File::create(site.path(LOG_FILE)).unwrap();
        let process = Command::new(program)
            .arg("--model")
            .arg(model)
            .args(["--host", "127.0.0.1", "--port", "0", "--offline"])
            .args(["--threads", "1", "--parallel", "1", "--ctx-size", "1024", "--temp", "0"])
            .args(["--embeddings", "--pooling", "mean", "--metrics"])
            .args(["--api-key", &api_keys.join(",")])
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .expect("llama-server can be run");

        // The process has its owner before the wait, so that a failed start kills it too.
        let mut server = Self { process, api_key: api_keys[0].into(), port: 0 };
        eventually(async || {
            let log = site.read(LOG_FILE).unwrap();
            if let Some(status) = server.process.try_wait().unwrap() {
                panic!("llama-server ended with {status}:\n{log}");
            }
            let Some(port) = announced_port(&log) else { return false };
            server.port = port;
            true
        })
        .await;
        server
    }

    pub(super) fn address(&self) -> SocketAddr {
        SocketAddr::from(([127, 0, 0, 1], self.port))
    }

    /// Returns how many tokens the server has generated since it started, by its own metrics.
    pub(super) async fn generated_tokens(&self) -> u64 {
        let url = format!("http://{}/metrics", self.address());
        let response = http().get(url).bearer_auth(&self.api_key).send().await.unwrap();
        let metrics = response.text().await.unwrap();
        let count =
            metrics.lines().find_map(|line| line.strip_prefix("llamacpp:tokens_predicted_total "));
        count.expect(&metrics).parse().unwrap()
    }
}

impl Drop for ModelServer {
    fn drop(&mut self) {
        // These fail only if the server has ended already.
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// Returns the port that the server says it listens on, once that line of its log is complete.
fn announced_port(log: &str) -> Option<u16> {
    let (_, rest) = log.split_once("server is listening on http://127.0.0.1:")?;
    let (port, _) = rest.split_once('\n')?;
    port.trim().parse().ok()
}
