//! The console: pages over the same queries and services that REST uses. It holds no rule, computes no
//! status, and no GET changes anything but the one that brings the identity provider's answer.

mod account;
mod agent;
mod agent_parts;
mod chart;
mod cookies;
mod document;
mod evidence;
mod fields;
mod fleet;
mod forms;
mod inbox;
mod layout;
mod line;
mod live;
mod markup;
mod operation_parts;
mod own_keys;
mod record;
mod review;
mod routes;
mod session;
mod sessions;
mod sign_in;
mod single_sign_on;
mod tenants;
mod text;
mod timeline;
mod viewer;
mod worklist;

pub(crate) use routes::router;
pub use routes::routes;
