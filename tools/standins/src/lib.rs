//! What the demo, the tests and the benchmark put around a real Talon. The gateway and the supervisor
//! follow OpenShell's contracts as written down; none of this is OpenShell, or a model.

mod aws_events;
mod contract;
mod destination;
mod dialects;
mod gateway;
mod gateway_api;
mod hooks;
mod identity_provider;
pub mod nuisance;
mod postgres;
mod preload;
mod provider;
mod recorder;
pub mod samples;
mod sandbox_front;
mod site;
mod supervisor;
mod terminal;
mod tool_server;

pub use aws_events::aws_event;
pub use destination::{Act, Destination, Received};
pub use dialects::{Dialect, Turn};
pub use gateway::Gateway;
pub use gateway_api::{GatewayApi, Principal, Refused};
pub use hooks::{Delivery, HookVersion, ResponseStage, SocketStage};
pub use identity_provider::IdentityProvider;
pub use postgres::{Postgres, sql};
pub use preload::compile_preload;
pub use provider::{Provider, Reply, ScriptedReply};
pub use recorder::{RecordedCall, Recorder};
pub use sandbox_front::SandboxFront;
pub use site::{Output, Server, Site};
pub use supervisor::{Outcome, Request, Supervisor, stage_failure};
pub use terminal::run_at_terminal;
pub use tool_server::ToolServer;

fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the system gives random numbers");
    bytes
}

/// Returns a random id in the shape of a UUID, as OpenShell's ids are.
fn random_id() -> String {
    let hex = hex::encode(random::<16>());
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// Returns a client for plain HTTP on loopback. It ignores proxy settings and trusts no CA.
pub fn http() -> reqwest::Client {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build();
    client.expect("a client with no roots and no proxy needs nothing from the system")
}
