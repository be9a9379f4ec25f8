//! The console: pages over the same queries and services that REST uses. It holds no rule, computes no
//! status, and no GET changes anything but the one that brings the identity provider's answer.

mod account;
mod agent;
mod agent_parts;
mod attention;
mod call;
mod chart;
mod cookies;
mod costs;
mod document;
mod evidence;
mod evidence_filter;
mod fields;
mod filters;
mod first_steps;
mod fleet;
mod fleet_table;
mod forms;
mod inbox;
mod layout;
mod line;
mod live;
mod markup;
mod operation_parts;
mod own_keys;
mod paging;
mod policy_table;
mod providers;
mod record;
mod review;
mod review_forms;
mod routes;
mod search;
mod session;
mod sessions;
mod sign_in;
mod single_sign_on;
mod tenants;
mod text;
mod timeline;
mod values;
mod viewer;
mod worklist;

pub(crate) use routes::router;
pub use routes::routes;
