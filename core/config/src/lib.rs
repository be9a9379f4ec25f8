//! Turns `talon.config.yaml`, the agent files and the price file into one validated policy.
//!
//! A load either succeeds whole or reports every problem that it found, each with file and line.

mod agents;
mod files;
mod gateway;
mod legacy;
mod load;
mod prices;
mod problem;
mod recognizers;
mod settings;
mod sources;
#[cfg(test)]
mod tests;
mod watch;
mod yaml;

pub use files::schemas;
pub use load::{Config, Loaded};
pub use problem::Problem;
pub use settings::*;
pub use sources::{AGENT_FILE, AgentSource, CONFIG_FILE, Installation, Sources};
pub use watch::Watched;
