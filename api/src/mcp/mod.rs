//! `/mcp`: an agent's actions as tools, over Streamable HTTP. It keeps no session, so any request
//! may go to any server.

mod endpoint;
mod result;
mod tools;

pub(crate) use endpoint::router;
