//! Keeps the generation up to what MCP servers list, as far as an operator has accepted that.
//!
//! `service` asks the servers. `survey` works out what one listing means for one agent, and `wording` which
//! of a changed tool's words may reach a model. `findings` keeps what is left for an operator.

pub(crate) mod findings;
pub(crate) mod service;
mod survey;
mod wording;
