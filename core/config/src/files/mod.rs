//! The shape of each file as users write it. The doc comments become the schemas' descriptions.

pub(crate) mod actions;
pub(crate) mod agent;
pub(crate) mod auth;
mod block;
pub(crate) mod config;
pub(crate) mod detection;
pub(crate) mod flow;
pub(crate) mod organization;
pub(crate) mod prices;
pub(crate) mod shared;
pub(crate) mod sso;
pub(crate) mod webhooks;

use schemars::Schema;

use crate::yaml::schema_of;

/// The JSON Schema of each kind of file, for editors, with the name that it is published under.
pub fn schemas() -> [(&'static str, Schema); 3] {
    [
        ("talon.config.schema.json", schema_of::<config::ConfigFile>()),
        ("agent.talon.schema.json", schema_of::<agent::AgentFile>()),
        ("pricing.schema.json", schema_of::<prices::PriceFile>()),
    ]
}
